"""zarr inputs: our data set store, and other programs' stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import getitem

import numpy as np
import xarray as xr
import zarr

from distsparse.io.contents import OPTIONS_FOR_ARRAYS, OPTIONS_FOR_TABLES, Contents, Data, Request
from distsparse.io.files import reading
from distsparse.io.formats.cells.anndata import read_stored
from distsparse.io.formats.containers import (
    Container,
    Group,
    SparseRows,
    read_container,
    samples_first,
)
from distsparse.io.formats.memory import read_xarray
from distsparse.io.limits import check_unpacked
from distsparse.samples.rows import ArrayRows, rows_per_block
from distsparse.samples.types import Block
from distsparse.stores import groups

CSR_ARRAYS = ("data_values", "data_indices", "data_indptr")


class ZarrRows(ArrayRows):
    def __init__(self, array: zarr.Array, location: str) -> None:
        chunk_rows = array.chunks[0]
        n_chunks = max(1, rows_per_block(array.shape, array.dtype) // chunk_rows)
        super().__init__(array, shared=True, block_rows=n_chunks * chunk_rows)
        self.location = location

    def read(self, start: int, stop: int) -> Block:
        with reading(f"{self.location}, rows {start:,} to {stop - 1:,},", "zarr"):
            return super().read(start, stop)


@contextmanager
def _opened(group: zarr.Group, location: str) -> Iterator[zarr.Group]:
    with reading(location, "zarr"):
        yield group


def read_zarr(request: Request) -> Contents:
    location = request.location
    if groups.store_kind(location):
        return _read_own(groups.open_store(location, "dataset"), request)
    root = zarr.open(zarr_store := groups.zarr_store(location), mode="r")
    if isinstance(root, zarr.Group) and "obs" in root and "var" in root:
        dense_rows = partial(ZarrRows, location=location)
        return read_stored(partial(_opened, root, location), getitem, dense_rows, request)
    arrays = {"data": root} if isinstance(root, zarr.Array) else dict(root.arrays())
    if names_its_axes(root):
        dataset = xr.open_zarr(zarr_store, chunks=None, consolidated=False)
        contents = read_xarray(dataset, request, stored=True)
        contents.format = "zarr"
        return contents

    def open_samples(name: str, samples_last: bool) -> Data:
        if not samples_last:
            return ZarrRows(arrays[name], location)
        check_unpacked(location, arrays[name].shape, arrays[name].dtype)
        return samples_first(arrays[name][...], samples_last)

    shapes = {name: array.shape for name, array in arrays.items()}
    container = Container("zarr", shapes, lambda name: np.asarray(arrays[name]), open_samples)
    return read_container(container, request)


def names_its_axes(root: zarr.Array | zarr.Group) -> bool:
    """Whether xarray can open the store."""
    arrays = dict(root.arrays()) if isinstance(root, zarr.Group) else {}
    return bool(arrays) and all(map(_has_dimensions, arrays.values()))


def _has_dimensions(array: zarr.Array) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or not array.shape


def _read_own(group: Group, request: Request) -> Contents:
    location = request.location
    groups.refuse_missing_chunks(group, location)

    def vector(name: str) -> np.ndarray | None:
        if name not in group:
            return None
        values = group[name][:]
        return values.astype(object) if values.dtype.kind == "T" else values

    # The options that made the store may be given again, and have done their work.
    names = vector("feature")
    is_ignored = names is None or set(names).isdisjoint(request.options.ignore_columns)
    opener, shape = partial(_opened, group, location), group.attrs.get("sparse_shape")
    data = SparseRows(opener, CSR_ARRAYS, shape) if shape else ZarrRows(group["data"], location)
    return Contents(
        "zarr",
        data,
        labels=vector("label"),
        labeled=vector("labeled"),
        ids=None if group.attrs.get("numbered") else vector("sample"),
        feature_names=names,
        label_column=group.attrs.get("label_column"),
        id_column=group.attrs.get("id_column"),
        first_index=group.attrs.get("first_index"),
        kind=group.attrs.get("sample_kind"),
        column_kinds=group.attrs.get("column_kinds"),
        column_roles=group.attrs.get("column_roles"),
        heeded=OPTIONS_FOR_TABLES if is_ignored else OPTIONS_FOR_ARRAYS,
    )
