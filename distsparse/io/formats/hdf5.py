"""HDF5 files, whose arrays are read a block at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import h5py
import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import compression_of, open_file, reading
from distsparse.io.formats.containers import Container, read_container
from distsparse.io.limits import check_shape
from distsparse.io.names import quoted
from distsparse.samples.rows import Rows, rows_per_block
from distsparse.stores import locations


@contextmanager
def open_hdf5(location: str) -> Iterator[h5py.File]:
    with reading(location, "HDF5"), ExitStack() as stack:
        root = None
        if locations.is_local(location) and not compression_of(location):
            # This fails if the caller holds the file open with a lock, as a backed AnnData does.
            with suppress(OSError):
                root = h5py.File(location, "r", locking=False)
        if root is None:
            root = h5py.File(stack.enter_context(open_file(location)), "r")
        with root:
            yield root


def stored_array(group: h5py.Group, name: str, place: str) -> h5py.Dataset:
    """An array whose values are in this file, rather than absent or in another one."""
    is_linked = isinstance(group.get(name, getlink=True), h5py.ExternalLink)
    if is_linked or (array := group[name]).external or array.is_virtual:
        raise InputError(f"{place}, array {quoted(name)}, refers to another file.")
    if array.size and not array.id.get_storage_size():
        raise InputError(
            f"{place}, array {quoted(name)}, declares the shape {array.shape} but holds no values."
        )
    return array


class Hdf5Rows(Rows):
    """An array seen with its axes in the order `axes`, the first of which is the samples'."""

    def __init__(self, location: str, array: h5py.Dataset, axes: tuple[int, ...]) -> None:
        shape = tuple(array.shape[axis] for axis in axes)
        check_shape(f"{location}, array {quoted(array.name)},", shape)
        chunk_rows = array.chunks[axes[0]] if array.chunks else 1
        n_chunks = max(1, rows_per_block(shape, array.dtype) // chunk_rows)
        super().__init__(shape, array.dtype, n_chunks * chunk_rows)
        self.location, self.name, self.axes = location, array.name, axes

    def read(self, start: int, stop: int) -> np.ndarray:
        with open_hdf5(self.location) as root:
            block = root[self.name][(slice(None),) * self.axes[0] + (slice(start, stop),)]
        return np.ascontiguousarray(block.transpose(self.axes), self.dtype)


def layout_of(location: str) -> str:
    """The name of the format: HDF5, or one that is built on it."""
    with open_hdf5(location) as root:
        if root.attrs.get("encoding-type") == "anndata":
            return "AnnData"
        own = (n for n in root if isinstance(root.get(n, getlink=True), h5py.HardLink))
        groups = (root[name] for name in own if isinstance(root[name], h5py.Group))
        is_counts = any("barcodes" in group and "indptr" in group for group in groups)
        return "Cell Ranger HDF5" if is_counts else "HDF5"


def read_hdf5(request: Request) -> Contents:
    location = request.location
    with open_hdf5(location) as root:
        shapes: dict[str, tuple[int, ...]] = {}

        def note_shape(name: str, item: h5py.HLObject) -> None:
            if isinstance(item, h5py.Dataset) and item.shape:
                shapes[name] = item.shape

        def open_samples(name: str, samples_last: bool) -> Hdf5Rows:
            axes = np.roll(np.arange(len(shapes[name])), int(samples_last))
            return Hdf5Rows(location, stored_array(root, name, location), tuple(axes.tolist()))

        def load(name: str) -> np.ndarray:
            return stored_array(root, name, location)[()]

        root.visititems(note_shape)
        return read_container(Container("HDF5", shapes, load, open_samples), request)
