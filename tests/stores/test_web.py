"""Inputs behind a password or a signature, on a server that may fail."""

import logging
import os
import traceback

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.io import savemat

from distsparse import InputError, open_dataset
from distsparse.cli.app import main
from distsparse.errors import StoreOutage
from distsparse.io.fingerprints import fingerprint
from distsparse.io.samples import read_rows
from tests.stores.web_server import QUERY, serving

X = np.random.default_rng(0).normal(size=(12, 3))
TABLE = pd.DataFrame(X, columns=list("abc")).assign(label=["x", "y"] * 6)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["X"] = X


WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path, index=False),
    "t.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "t.parquet": TABLE.to_parquet,
    "t.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "t.npy": lambda path: np.save(path, X),
    "t.npz": lambda path: np.savez(path, X=X),
    "t.mat": lambda path: savemat(path, {"X": X}),
    "t.h5": write_hdf5,
    "t.zarr": lambda path: zarr.create_array(path, data=X),
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WRITERS["t.csv"]("t.csv")
    with serving(tmp_path) as server:
        yield server


@pytest.mark.parametrize("name", WRITERS)
def test_a_presigned_link_is_read(server, tmp_path, name, caplog):
    WRITERS[name](tmp_path / name)
    with caplog.at_level(logging.INFO, "distsparse"):
        dataset = open_dataset(f"http://{server.host}/{name}?{QUERY}")
    np.testing.assert_allclose(read_rows(dataset), X)
    assert f"Read http://{server.host}/{name} " in caplog.text


@pytest.mark.parametrize("url", ["http://me:SECRET@{}/{}", "http://{}/{}?" + QUERY])
def test_no_secret_is_stored_or_shown(server, tmp_path, capsys, url):
    TABLE["label"].to_csv("labels.csv", index=False)
    table, labels, missing = (url.format(server.host, f"{n}.csv") for n in ("t", "labels", "no"))
    job = ["classify", table, table, "--labels", labels, "-o", "out.zarr", "--method", "nn"]
    assert main(job) == 0
    assert main([part.replace("me:", "you:") for part in job]) == 0
    assert main(["report", "out.zarr", "-o", "page.html"]) == 0
    assert main(["convert", table, "-o", "data.zarr"]) == 0
    assert main(["convert", missing, "-o", "none.zarr"]) == 2
    assert main(["convert", table, table, "-o", "none.zarr"]) == 2

    shown = "".join(capsys.readouterr())
    assert "already holds" in shown
    assert "no.csv does not exist" in shown
    assert "SECRET" not in shown
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert [file for file in files if b"SECRET" in file.read_bytes()] == []


def test_a_wrong_signature_is_named_and_not_shown(server):
    url = f"http://{server.host}/t.csv?Signature=SECRET"
    with pytest.raises(InputError, match="no permission") as raised:
        open_dataset(url)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_a_file_without_an_etag_is_known_by_its_contents(server, tmp_path):
    url, file = f"http://me:SECRET@{server.host}/t.csv", tmp_path / "t.csv"
    before, status = fingerprint(url), file.stat()
    file.write_text(file.read_text().replace("x", "z"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(url) != before


def test_a_passing_fault_is_retried_and_a_lasting_one_is_not_the_inputs(server, monkeypatch):
    url = f"http://{server.host}/t.csv?{QUERY}"
    server.failures = 5
    np.testing.assert_allclose(read_rows(open_dataset(url)), X)

    server.failures = 10**6
    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "0.1")
    with pytest.raises(StoreOutage, match="500") as raised:
        open_dataset(url)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))
    assert main(["cluster", url, "-o", "out.zarr"]) == 1
