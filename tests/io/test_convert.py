import numpy as np
import pandas as pd
import pytest
import xarray as xr

from distsparse.cli.app import main
from distsparse.io.tables import text
from distsparse.samples import rows
from tests.io.opening import labels, opened

X = np.random.default_rng(0).normal(size=(100, 4))
FRAME = pd.DataFrame(X, pd.Index([f"é{i}" for i in range(100)], name="id"), list("abcd"))
FRAME["label"] = ["x", "y", "", "-2"] * 25


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(text, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(rows, "BLOCK_BYTES", 7 * 32)
    FRAME.to_csv("a.csv")


@pytest.mark.parametrize(("options", "shape"), [([], (4,)), (["--image-shape", "2x2"], (2, 2))])
def test_a_table_streams_into_a_store_that_plain_xarray_opens(options, shape):
    assert main(["convert", "a.csv", "-o", "a.zarr", *options]) == 0
    stored = xr.open_zarr("a.zarr")
    np.testing.assert_array_equal(stored["data"], X.reshape(100, *shape))
    assert stored["data"].chunks[0][:2] == (7, 7)
    assert stored["sample"].to_numpy().tolist() == list(FRAME.index)
    assert labels(opened("a.zarr", "cluster")) == ["x", "y", None, "-2"] * 25


@pytest.mark.parametrize(
    ("last_line", "message"), [("z,1,2", "line 102"), ("z,1,inf,3,4,x", "'z' and the columns 'b'")]
)
def test_a_late_fault_leaves_no_output_and_keeps_the_old_one(tmp_path, capsys, last_line, message):
    (tmp_path / "bad.csv").write_text(FRAME.to_csv() + last_line, encoding="utf-8")
    assert main(["convert", "a.csv", "-o", "old.zarr"]) == 0
    for output in ("new.zarr", "old.zarr"):
        assert main(["convert", "bad.csv", "-o", output, "--overwrite"]) == 2
        assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "bad.csv", "old.zarr"]
    assert opened("old.zarr").sizes["sample"] == 100


def test_only_a_store_of_ours_is_replaced_and_only_when_asked():
    assert main(["convert", "a.csv", "-o", "a.csv", "--overwrite"]) == 2
    assert main(["convert", "a.csv", "-o", "a.zarr"]) == 0
    assert main(["convert", "a.csv", "-o", "a.zarr"]) == 2
    assert main(["convert", "a.zarr", "-o", "a.zarr", "--overwrite"]) == 2
    assert main(["convert", "a.csv", "-o", "a.zarr", "--overwrite"]) == 0
    np.testing.assert_array_equal(xr.open_zarr("a.zarr")["data"], X)
