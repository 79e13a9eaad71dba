"""AnnData as .h5ad, as zarr or in memory. Its table `obs` holds the labels."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import getitem
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import zarr

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.contents import OPTIONS_FOR_ARRAYS, Contents, Data, Request
from distsparse.io.files import reading
from distsparse.io.formats.containers import (
    Group,
    Opener,
    SparseRows,
    checked_sparse,
    samples_first,
)
from distsparse.io.labels import as_texts, choose_label, find_named
from distsparse.io.limits import check_shape, check_sparse_shape, check_unpacked
from distsparse.io.names import listed, quoted
from distsparse.samples.rows import ArrayRows, Rows, read_csr_rows
from distsparse.stores import groups, locations

if TYPE_CHECKING:
    from anndata import AnnData

SPARSE_PARTS = ("data", "indices", "indptr")

_Column = tuple[np.ndarray, np.ndarray]  # Values, and a mask of those that are not missing.
_GetArray = Callable[[Group, str], Group]


def is_anndata(source: object) -> bool:
    """Whether `source` is an AnnData object, or the location of one."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "obs") and hasattr(source, "var_names")
    if (name := formats.format_of(location := locations.absolute(source))) != "zarr":
        return name == "AnnData"
    with open_anndata(location) as (root, _):
        return isinstance(root, zarr.Group) and "obs" in root and "var" in root


@contextmanager
def open_anndata(location: str) -> Iterator[tuple[Group, _GetArray]]:
    """The root of a file or a zarr store, and the way to get its arrays."""
    if formats.format_of(location) == "zarr":
        with reading(location, "zarr"):
            yield zarr.open(groups.zarr_store(location), mode="r"), getitem
        return
    from distsparse.io.formats.hdf5 import open_hdf5, stored_array

    with open_hdf5(location) as root:
        yield root, partial(stored_array, place=location)


def sparse_parts(
    matrix: Group, get_array: _GetArray, place: str
) -> tuple[list[Group], tuple[int, ...]]:
    """The arrays of a stored sparse matrix, and its shape."""
    shape = tuple(map(int, matrix.attrs["shape"]))
    parts = [get_array(matrix, part) for part in SPARSE_PARTS]
    check_shape(place, shape)
    check_sparse_shape(place, shape, parts[0].size)
    return parts, shape


def read_h5ad(request: Request) -> Contents:
    from distsparse.io.formats.hdf5 import Hdf5Rows, open_hdf5, stored_array

    location = request.location
    return read_stored(
        partial(open_hdf5, location),
        partial(stored_array, place=location),
        lambda array: Hdf5Rows(location, array, tuple(range(array.ndim))),
        request,
    )


def read_stored(
    open_root: Opener,
    get_array: _GetArray,
    dense_rows: Callable[[Group], Rows],
    request: Request,
) -> Contents:
    """Read the layout that HDF5 and zarr share, without loading the matrix."""
    place = request.location
    with open_root() as root:
        if "obs" not in root or "_index" not in root["obs"].attrs:
            raise InputError(
                f"{place} has no table 'obs' in the layout of AnnData 0.7 or later. If it is an "
                "older file, read it with the anndata package and write it again."
            )
        keys = [key for key in ("X", "raw/X") if key in root]
        keys += [f"{g}/{name}" for g in ("layers", "obsm") if g in root for name in root[g]]
        matrix = root[key := _matrix_key(keys, request)]
        obs, names = StoredFrame(root["obs"], get_array, place), None
        data: Data
        if hasattr(matrix, "dtype"):
            data = dense_rows(get_array(root, key))
        elif "_index" in matrix.attrs:
            frame = StoredFrame(matrix, get_array, place)
            data, names = _frame_values({n: frame.series(n) for n in frame.names}, key, place)
        else:
            parts, shape = sparse_parts(matrix, get_array, place)
            n_rows, n_columns = shape
            if matrix.attrs["encoding-type"] == "csr_matrix":
                data = SparseRows(open_root, [f"{key}/{part}" for part in SPARSE_PARTS], shape)
            else:  # Stored gene by gene, no cell is whole until all are read.
                check_unpacked(place, (2, *parts[0].shape), np.float64)
                data = samples_first(read_csr_rows(parts, 0, n_columns, n_rows), samples_last=True)
        if not key.startswith("obsm/"):
            names = StoredFrame(
                root["raw/var" if key == "raw/X" else "var"], get_array, place
            ).index()
        return _with_cells(data, key, names, obs, request)


def read_anndata_object(cells: AnnData, request: Request) -> Contents:
    keys = ["X"] * (cells.X is not None) + ["raw/X"] * (cells.raw is not None)
    keys += [f"{group}/{name}" for group in ("layers", "obsm") for name in getattr(cells, group)]
    group, _, name = (key := _matrix_key(keys, request)).rpartition("/")
    owner = cells.raw if group == "raw" else cells
    matrix = getattr(cells, group)[name] if group in ("layers", "obsm") else owner.X
    names = None if group == "obsm" else as_texts(owner.var_names)
    data: Data
    if isinstance(matrix, pd.DataFrame):
        data, names = _frame_values(dict(matrix.items()), key, request.location)
    elif hasattr(matrix, "dask"):
        data = ArrayRows(matrix)
    else:
        matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
        is_sparse = hasattr(matrix, "nnz")
        matrix = checked_sparse(matrix, request.location) if is_sparse else np.asarray(matrix)
        data = samples_first(matrix, samples_last=False)
    return _with_cells(data, key, names, _HeldFrame(cells.obs), request)


def _matrix_key(keys: Sequence[str], request: Request) -> str:
    wanted = request.options.features or "X"
    for key in keys:
        if key in (wanted, f"layers/{wanted}", f"obsm/{wanted}", f"{wanted}/X"):
            return key
    raise InputError(
        f"{request.location} has no matrix {quoted(wanted)}. Choose one of {listed(keys, 20)} "
        "with `features`."
    )


def _frame_values(
    columns: dict[str, pd.Series], key: str, place: str
) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.DataFrame(columns)
    if others := list(frame.select_dtypes(exclude=["number", "bool", "boolean"])):
        raise InputError(
            f"{place}, {quoted(key)}, has columns that are not numbers: {listed(others)}."
        )
    return np.ascontiguousarray(frame.to_numpy(float, na_value=np.nan)), as_texts(frame.columns)


def _with_cells(
    data: Data,
    key: str,
    names: np.ndarray | None,
    obs: StoredFrame | _HeldFrame,
    request: Request,
) -> Contents:
    contents = Contents("AnnData", data, feature_names=names, heeded=OPTIONS_FOR_ARRAYS)
    contents.kind = None if key.startswith("obsm/") else "counts"
    contents.notes.append(f"Samples from {quoted(key)}")
    asked = find_named(obs.names, request.options.id_column, "id_column", request)
    contents.ids = obs.index() if asked is None else as_texts(obs.column(obs.names[asked])[0])

    def guess(named: list[int]) -> list[int]:
        categories = [p for p, name in enumerate(obs.names) if obs.is_categorical(name)]
        return [] if request.like else named or categories

    if (label := choose_label(obs.names, range(len(obs.names)), guess, request)) is not None:
        contents.label_column = obs.names[label]
        contents.labels, contents.labeled = obs.column(obs.names[label])
    return contents


class _HeldFrame:
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame.rename(columns=str)
        self.names = list(self._frame)

    def index(self) -> np.ndarray:
        return as_texts(self._frame.index)

    def is_categorical(self, name: str) -> bool:
        return self._frame[name].dtype == "category"

    def column(self, name: str) -> _Column:
        return self._frame[name].astype(object).to_numpy(), self._frame[name].notna().to_numpy()


class StoredFrame:
    def __init__(self, group: Group, get_array: _GetArray, place: str) -> None:
        self._group, self._get_array, self._place = group, get_array, place
        stored = sorted(set(group) - {group.attrs["_index"], "__categories"})
        self.names = [str(name) for name in group.attrs.get("column-order", stored)]

    def index(self) -> np.ndarray:
        return as_texts(self.column(self._group.attrs["_index"])[0])

    def is_categorical(self, name: str) -> bool:
        return self._categories_of(name) is not None

    def column(self, name: str) -> _Column:
        if parts := self._categories_of(name):
            codes, categories = self._load(parts[0]), self.column(parts[1])[0]
            return (categories[codes] if len(categories) else codes), codes >= 0
        if not hasattr(self._group[name], "dtype"):
            return self._load(f"{name}/values"), ~self._load(f"{name}/mask")
        values = self._load(name)
        return values, np.ones(len(values), bool)

    def series(self, name: str) -> pd.Series:
        values, is_known = self.column(name)
        return pd.Series(values).where(is_known)

    def _categories_of(self, name: str) -> tuple[str, str] | None:
        """Where a categorical column keeps its codes and its categories, now or in AnnData 0.7."""
        if not hasattr(column := self._group[name], "dtype"):
            return (f"{name}/codes", f"{name}/categories") if "categories" in column else None
        return (name, f"__categories/{name}") if f"__categories/{name}" in self._group else None

    def _load(self, key: str) -> np.ndarray:
        array = self._get_array(self._group, key)
        check_unpacked(self._place, array.shape, array.dtype)
        return array[...].astype(object) if array.dtype.kind == "T" else array[...]
