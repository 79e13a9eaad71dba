"""Arrays stored as a header and raw values: .npy, the members of an .npz, and MNIST's IDX."""

import io
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, cast

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Data, Request
from distsparse.io.files import compression_of, open_file, reading
from distsparse.io.formats import idx_labels_beside
from distsparse.io.formats.containers import (
    Container,
    checked_sparse,
    read_container,
    samples_first,
)
from distsparse.io.limits import check_shape, check_unpacked
from distsparse.io.names import quoted
from distsparse.samples.rows import IN_MEMORY_BYTES, Rows, collect, rows_per_block
from distsparse.samples.types import Block
from distsparse.stores import locations

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class FileRows(Rows):
    """Rows that follow one another in an uncompressed file."""

    def __init__(self, location: str, offset: int, header: Header) -> None:
        super().__init__(header.shape, header.dtype)
        self.location, self.offset, self.stored_dtype = location, offset, header.dtype

    def read(self, start: int, stop: int) -> np.ndarray:
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        with reading(self.location, "an array"), open_file(self.location) as file:
            file.seek(self.offset + start * row_bytes)
            shape = (stop - start, *self.shape[1:])
            return _read_values(file, Header(shape, False, self.stored_dtype), self.location)


def npy_header(file: IO[bytes]) -> Header:
    if np.lib.format.read_magic(file) == (1, 0):
        return Header(*np.lib.format.read_array_header_1_0(file))
    return Header(*np.lib.format.read_array_header_2_0(file))


def idx_header(file: IO[bytes]) -> Header:
    code, n_axes = struct.unpack(">2xBB", file.read(4))
    shape = struct.unpack(f">{n_axes}I", file.read(4 * n_axes))
    return Header(shape, False, np.dtype(_IDX_TYPES[code]))


def read_npy(request: Request) -> Contents:
    return Contents("npy", _open_samples(request, npy_header))


def read_idx(request: Request) -> Contents:
    contents = Contents("IDX", _open_samples(request, idx_header))
    if request.label_file is None and (beside := idx_labels_beside(request.location)):
        with reading(beside, "IDX"):
            contents.labels = read_whole(beside, idx_header)
        contents.notes.append(f"Labels from {beside}")
    return contents


def read_whole(location: str, read_header: Callable[[IO[bytes]], Header]) -> np.ndarray:
    with open_file(location) as file:
        return _read_values(file, read_header(file), location)


def read_npz(request: Request) -> Contents:
    with open_file(request.location) as file, zipfile.ZipFile(file) as archive:
        arrays = Archive(archive, request.location)
        if arrays.is_sparse_matrix:
            samples_last = request.options.samples_in == "columns"
            return Contents("SciPy npz", samples_first(arrays.sparse_matrix(), samples_last))

        def open_samples(name: str, samples_last: bool) -> Data:
            with archive.open(f"{name}.npy") as member:
                header = arrays.header(name, member)
                return _unpack(member, header, samples_last, arrays.place(name), request)

        return read_container(Container("npz", arrays.shapes, arrays.load, open_samples), request)


class Archive:
    """The arrays of an .npz file, each checked against its declared size before it is read."""

    def __init__(self, archive: zipfile.ZipFile, location: str) -> None:
        self.archive, self.location = archive, location
        self.shapes = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    self.shapes[name.removesuffix(".npy")] = npy_header(member).shape
        self.is_sparse_matrix = {"format", "shape", "data"} <= self.shapes.keys()

    def place(self, name: str) -> str:
        return f"{self.location}, array {quoted(name)},"

    def header(self, name: str, member: IO[bytes]) -> Header:
        header = npy_header(member)
        check_unpacked(self.place(name), header.shape, header.dtype)
        size = self.archive.getinfo(f"{name}.npy").file_size
        _check_header(header, size - member.tell(), self.place(name))
        return header

    def load(self, name: str) -> np.ndarray:
        with self.archive.open(f"{name}.npy") as member:
            return _read_values(member, self.header(name, member), self.place(name))

    def sparse_matrix(self) -> Block:
        from scipy.sparse import load_npz

        check_shape(self.location, (int(self.load("shape").max()),))
        for name in self.shapes:
            with self.archive.open(f"{name}.npy") as member:
                self.header(name, member)
        with open_file(self.location) as file:
            return checked_sparse(load_npz(file), self.location)


def _open_samples(request: Request, read_header: Callable[[IO[bytes]], Header]) -> Data:
    location, samples_last = request.location, request.options.samples_in == "columns"
    with open_file(location) as file:
        header = read_header(file)
        if not compression_of(location):
            files, path = locations.filesystem(location)
            _check_header(header, files.size(path) - file.tell(), location)
            if not (samples_last or header.fortran_order) and len(header.shape) > 1:
                return FileRows(location, file.tell(), header)
        check_unpacked(location, header.shape, header.dtype)
        return _unpack(file, header, samples_last, location, request)


def _unpack(
    file: IO[bytes], header: Header, samples_last: bool, place: str, request: Request
) -> Data:
    if samples_last or header.fortran_order or header.n_bytes <= IN_MEMORY_BYTES:
        return samples_first(_read_values(file, header, place), samples_last)
    check_shape(place, header.shape)

    def blocks() -> Iterator[np.ndarray]:
        (n_rows, *shape), step = header.shape, rows_per_block(header.shape, header.dtype)
        for start in range(0, n_rows, step):
            block = Header((min(step, n_rows - start), *shape), False, header.dtype)
            yield _read_values(file, block, place)

    # Features that are to be left out must not reach the place where the blocks are put.
    return (collect if request.options.ignore_columns else request.collect)(blocks())


def _check_header(header: Header, n_bytes: int, place: str) -> None:
    if header.dtype.hasobject:
        raise InputError(
            f"{place} holds pickled Python objects, which could run code. Save it again as "
            "numbers or text, for example with .astype(str)."
        )
    if n_bytes < header.n_bytes:
        raise InputError(
            f"{place} is cut short: it declares the shape {header.shape}, which takes "
            f"{header.n_bytes:,} bytes, but its values end after {n_bytes:,}."
        )


def _read_values(file: IO[bytes], header: Header, place: str) -> np.ndarray:
    check_unpacked(place, header.shape, header.dtype)
    buffer = np.empty(header.n_bytes, np.uint8)
    # In pieces, since a decompressor would first build a second copy of the whole.
    step = 2**20
    n_bytes, readinto = 0, cast(io.BufferedIOBase, file).readinto
    while n_bytes < len(buffer) and (count := readinto(buffer[n_bytes:][:step].data)):
        n_bytes += count
    _check_header(header, n_bytes, place)
    values = buffer.view(header.dtype).astype(header.dtype.newbyteorder("="), copy=False)
    return values.reshape(header.shape, order="F" if header.fortran_order else "C")
