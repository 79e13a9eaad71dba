import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr

from distsparse import InputError, convert
from distsparse.io import limits
from distsparse.io.graphs import open_graph
from tests.io.opening import opened, refusal

CAPPED = """
import contextlib, io, json, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from distsparse.cli.app import main
results = {}
for path in sys.argv[1:]:
    start = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()) as error:
        status = main(["convert", path, "-o", path + ".zarr"])
    results[path] = status, error.getvalue(), time.process_time() - start
print(json.dumps(results))
"""


def npy_header(file, shape):
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )


def npy(path):
    with path.open("wb") as file:
        npy_header(file, (10**6, 10**5))


def npz(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("X.npy", "w") as file:
        npy_header(file, (10**6, 10**5))


def png(path, side):
    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", (10**8, 10**4), "f8", chunks=(10, 100))


def workbook(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(path)


def long_line(path, start, unit, n_mebibytes):
    """Compressed members that follow one another are one file."""
    member = gzip.compress(unit * (2**20 // len(unit)), 1)
    path.write_bytes(gzip.compress(start) + member * n_mebibytes)


def packed_npy(path):
    with gzip.open(path, "wb") as file:
        npy_header(file, (10**6, 10**5))


def matlab(path):
    scipy.io.savemat(content := io.BytesIO(), {"X": np.ones((3, 5))})
    declared = struct.pack("<2i", 10**6, 10**5)
    path.write_bytes(content.getvalue().replace(struct.pack("<2i", 3, 5), declared))


def empty_rows(path):
    scipy.sparse.save_npz(path, scipy.sparse.coo_array(([1.0], ([0], [0])), shape=(10**9, 9)))


MATRIX_MARKET = "%%MatrixMarket matrix coordinate real general\n"
OVERSIZED = {
    "a.npy": (npy, "is cut short"),
    "a.npz": (npz, "the limit"),
    "a.idx": (lambda path: path.write_bytes(struct.pack(">4I", 0x803, 2**31, 28, 28)), "cut short"),
    "huge.png": (lambda path: png(path, 50_000), "more pixels than the limit"),
    "large.png": (lambda path: png(path, 12_000), "more pixels than the limit"),
    "photo.png": (lambda path: png(path, 5_000), "--resize"),
    "a.h5": (hdf5, "holds no values"),
    "a.xlsx": (workbook, "the limit"),
    "wide.svm": (lambda path: path.write_text("1 2000000000:1\n"), "the limit"),
    "a.mtx": (lambda path: path.write_text(f"{MATRIX_MARKET}9 9 {10**11}\n"), "the limit"),
    "tall.mtx": (lambda path: path.write_text(f"{MATRIX_MARKET}{10**10} 9 1\n1 1 1"), "the limit"),
    "empty.mtx": (
        lambda path: path.write_text(f"{MATRIX_MARKET}{10**9} {10**9} 1\n1 2 1"),
        "the limit",
    ),
    "cut.mtx": (
        lambda path: path.write_text(f"{MATRIX_MARKET}{10**9} 9 {10**9}\n1 2 1"),
        "cut short",
    ),
    "empty.npz": (empty_rows, "the limit"),
    "a.npy.gz": (packed_npy, "the limit"),
    "a.mat": (matlab, "the limit"),
    "line.csv.gz": (lambda path: long_line(path, b"", b"1,", 257), "limit of 256 MiB"),
    "cells.csv.gz": (lambda path: long_line(path, b"", b"1,", 40), "values per sample"),
    "line.svm.gz": (lambda path: long_line(path, b"1", b" 1:1", 257), "limit of 256 MiB"),
    "label.csv": (lambda path: path.write_text(f"a,label\n0.5,{'x' * 1001}\n"), "1,001 characters"),
    "id.csv": (lambda path: path.write_text(f"id,a\n{'x' * 1001},0.5\n"), "1,001 characters"),
    "classes.csv": (
        lambda path: path.write_text("a,label\n" + "".join(f"0.5,c{i}\n" for i in range(30_000))),
        "30,000 classes",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_oversized_inputs_are_refused_quickly_under_a_2_gb_cap(tmp_path):
    for name, (write, _) in OVERSIZED.items():
        write(tmp_path / name)
    command = [sys.executable, "-c", CAPPED, *OVERSIZED]
    results = json.loads(
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    )
    for name, (status, message, core_seconds) in results.items():
        assert status == 2, message
        assert name in message
        assert OVERSIZED[name][1] in message
        assert len(message.splitlines()) == 1, message
        assert core_seconds < 10
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(OVERSIZED)


def test_a_large_parquet_row_group_is_refused(tmp_path, monkeypatch):
    pd.DataFrame({"vector": list(np.arange(10.0**4).reshape(10, -1))}).to_parquet(tmp_path / "a.pq")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**4)
    assert "A row group of" in refusal(tmp_path / "a.pq", "data")


def in_npz(path, indices, pointers):
    np.savez(path, format="csc", shape=(3, 3), data=np.ones(3), indices=indices, indptr=pointers)


def in_anndata(path, indices, pointers, form="csr"):
    with h5py.File(path, "w") as file:
        file["X/data"], file["X/indices"], file["X/indptr"] = np.ones(3), indices, pointers
        file["X"].attrs.update({"encoding-type": f"{form}_matrix", "shape": (3, 3)})
        for table in ("obs", "var"):
            file[f"{table}/_index"], file[table].attrs["_index"] = list("abc"), "_index"


def in_matlab_73(path, indices, pointers):
    with h5py.File(path, "w") as file:
        file["X/data"], file["X/ir"], file["X/jc"] = np.ones(3), indices, pointers
        file["X"].attrs["MATLAB_sparse"] = 3


def in_matlab(path, indices, pointers):
    scipy.io.savemat(content := io.BytesIO(), {"X": scipy.sparse.csc_array(np.eye(3)[::-1])})
    content = content.getvalue().replace(struct.pack("<3i", 2, 1, 0), struct.pack("<3i", *indices))
    path.write_bytes(content.replace(struct.pack("<4i", 0, 1, 2, 3), struct.pack("<4i", *pointers)))


def in_store(path, indices, pointers):
    convert(scipy.sparse.eye_array(3, format="csr"), path)
    group = zarr.open_group(path, mode="r+")
    group["data_indices"][:], group["data_indptr"][:] = indices, pointers


SPARSE = {
    "a.npz": in_npz,
    "a.h5ad": in_anndata,
    "csc.h5ad": lambda *arguments: in_anndata(*arguments, "csc"),
    "v73.mat": in_matlab_73,
    "a.mat": in_matlab,
    "a.zarr": in_store,
}
MALFORMED = [
    ([0, 1, 10**8], [0, 1, 2, 3]),
    ([0, -(10**8), 2], [0, 1, 2, 3]),
    ([0, 1, 2], [0, 10**8, 2, 3]),
    ([0, 1, 2], [0, 10**8, 10**8, 0]),
    ([0, 1, 2], [0, 1, 2, 10**8]),
]


@pytest.mark.parametrize("name", SPARSE)
def test_malformed_sparse_indices_are_refused(tmp_path, name):
    SPARSE[name](tmp_path / name, [0, 1, 2], [0, 1, 2, 3])
    np.testing.assert_array_equal(opened(tmp_path / name, "data")["data"], np.eye(3))
    for number, (indices, pointers) in enumerate(MALFORMED):
        SPARSE[name](path := tmp_path / f"{number}{name}", indices, pointers)
        assert str(path) in refusal(path, "data")


@pytest.mark.parametrize(("indices", "pointers"), MALFORMED)
def test_a_malformed_matrix_in_memory_is_refused(indices, pointers):
    matrix = scipy.sparse.eye_array(3, format="csc")
    matrix.indices[:], matrix.indptr[:] = indices, pointers
    assert "damaged sparse matrix" in refusal(matrix, "data")
    with pytest.raises(InputError, match="damaged sparse matrix"):
        open_graph(matrix, opened(np.eye(3), "data"))


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.mtx", f"{MATRIX_MARKET}3 3 1\n{at} 1 1\n") for at in (0, -1, 4, 2**40)]
    + [("a.svm", f"1 {at}:1\n") for at in (-1, 2**40)],
)
def test_indices_out_of_range_in_text_are_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert name in refusal(tmp_path / name, "data")
