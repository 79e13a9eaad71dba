from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
LAST_RESULTS = {"1": "labels.html", "2": "checks", "3": "'done'", "4": "train_per_class"}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert LAST_RESULTS[path.name[0]] in str(outputs[-1])
    has_plot = any("image/png" in output.get("data", ()) for output in outputs)
    assert has_plot == any("plot_" in cell.source for cell in notebook.cells)
