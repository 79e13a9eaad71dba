import csv

import fsspec
import numpy as np
import pandas as pd
import pytest

from distsparse import InputError, export
from distsparse.cli.app import main
from distsparse.io import export as exporting
from distsparse.stores import groups, locations
from tests.stores.made_cubes import make_cube

SCORES = np.linspace(-1, 1, 14, dtype="f4").reshape(7, 2)


@pytest.fixture
def cube(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_SLAB_CELLS", 1)
    answers = [-1, 1, 1, -2, -1, 1, 1]
    ids = ["z", "007", "a,b", "é", 'q"', "m", "b"]
    return make_cube(tmp_path / "out.zarr", "clustering", [-1, 1], ids, label=answers, score=SCORES)


def test_csv_keeps_ids_order_and_labels_and_adds_every_variable(cube, tmp_path):
    assert main(["export", str(cube), "-o", str(tmp_path / "out.csv")]) == 0
    table = pd.read_csv(tmp_path / "out.csv", dtype={"sample": str, "label": str}, na_filter=False)
    assert list(table) == [
        *("sample", "label", "given_label", "confidence", "runner_up", "novelty", "suspicion"),
        *("suspect", "status", "score_-1", "score_1"),
    ]
    assert table["sample"].tolist() == ["z", "007", "a,b", "é", 'q"', "m", "b"]
    assert table["label"].tolist() == ["-1", "1", "1", "", "-1", "1", "1"]
    np.testing.assert_array_equal(table.iloc[:, -2:].to_numpy("f4"), SCORES)


def test_parquet_keeps_types_at_a_url(cube):
    export(cube, "memory://exports/out.parquet")
    assert export(cube, "memory://exports/out.parquet") == 7
    with fsspec.open("memory://exports/out.parquet") as file:
        table = pd.read_parquet(file, dtype_backend="numpy_nullable")
    assert table["label"].tolist() == [-1, 1, 1, pd.NA, -1, 1, 1]
    assert locations.list_names("memory://exports") == [".out.parquet.distsparse", "out.parquet"]


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    names = ["=SUM(A1)", "+A1", "-2+3", "@x", "\t=1", "a;=1", "-1", "-2.5e3", "<script>"]
    cube = make_cube(tmp_path / "out.zarr", "clustering", names, names, label=names)
    export(cube, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    safe = [f"'{name}" for name in names[:5]] + names[5:]
    assert [row[:2] for row in rows] == [[name, name] for name in safe]
    assert header[-9] == "score_=SUM(A1)"
    assert '"a;=1"' in (tmp_path / "out.csv").read_text()


def test_only_an_earlier_export_is_replaced(cube, tmp_path):
    export(cube, tmp_path / "out.csv")
    export(cube, tmp_path / "out.csv")
    (tmp_path / "train.csv").write_text("sample,label,a\n")
    with pytest.raises(InputError, match="`overwrite=True`"):
        export(cube, tmp_path / "train.csv")
    assert (tmp_path / "train.csv").read_text() == "sample,label,a\n"
    assert export(cube, tmp_path / "train.csv", overwrite=True) == 7


def test_a_table_that_looks_like_an_export_is_kept(cube, tmp_path):
    export(cube, sheet := tmp_path / "out.csv")
    sheet.write_text(edited := sheet.read_text().replace("007", "008"))
    with pytest.raises(InputError, match="was edited"):
        export(cube, sheet)
    assert sheet.read_text() == edited


def test_the_jobs_input_is_never_replaced(cube, tmp_path):
    (source := tmp_path / "data.csv").write_text("1,2")
    groups.publish(cube, {"inputs": {"data": str(source)}})
    with pytest.raises(InputError, match="overlaps the input"):
        export(cube, source, overwrite=True)


def test_a_cube_that_is_replaced_meanwhile_gives_no_table(cube, tmp_path, monkeypatch):
    def replace_cube(*arguments):
        groups.publish(cube, {"result_id": "another"})

    monkeypatch.setattr(exporting, "_write_parquet", replace_cube)
    with pytest.raises(InputError, match="has been replaced"):
        export(cube, tmp_path / "out.parquet")
    assert locations.list_names(tmp_path) == ["out.zarr"]


def test_an_unfinished_cube_is_refused(cube, tmp_path):
    groups.publish(cube, {"complete": False})
    with pytest.raises(InputError, match="unfinished"):
        export(cube, tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()
