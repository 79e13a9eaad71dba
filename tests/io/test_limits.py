import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import pytest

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


MATRIX_MARKET = "%%MatrixMarket matrix coordinate real general\n"
OVERSIZED = {
    "a.npy": (npy, "is cut short"),
    "a.npz": (npz, "the limit"),
    "a.idx": (lambda path: path.write_bytes(struct.pack(">4I", 0x803, 2**31, 28, 28)), "cut short"),
    "huge.png": (lambda path: png(path, 50_000), "more pixels than the limit"),
    "large.png": (lambda path: png(path, 12_000), "more pixels than the limit"),
    "photo.png": (lambda path: png(path, 5_000), "`resize"),
    "a.h5": (hdf5, "holds no values"),
    "a.xlsx": (workbook, "the limit"),
    "wide.svm": (lambda path: path.write_text("1 2000000000:1\n"), "the limit"),
    "a.mtx": (lambda path: path.write_text(f"{MATRIX_MARKET}9 9 {10**11}\n"), "the limit"),
    "tall.mtx": (lambda path: path.write_text(f"{MATRIX_MARKET}{10**10} 9 1\n1 1 1"), "the limit"),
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
