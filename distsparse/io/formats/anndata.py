"""AnnData's .h5ad files, read by h5py: cells are the samples, and `obs` holds the labels."""

from functools import partial

import h5py
import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Data, Request
from distsparse.io.formats.containers import SparseRows, samples_first
from distsparse.io.formats.hdf5 import Hdf5Rows, open_hdf5, stored_array
from distsparse.io.labels import as_texts, choose_label, find_named
from distsparse.io.limits import check_shape, check_sparse_shape, check_unpacked
from distsparse.io.names import listed, quoted
from distsparse.samples.rows import read_csr_rows

_SPARSE_PARTS = ("data", "indices", "indptr")


def read_anndata(request: Request) -> Contents:
    location = request.location
    with open_hdf5(location) as root:
        if not isinstance(root.get("obs"), h5py.Group):
            raise InputError(
                f"{location} has no table 'obs' in the layout of AnnData 0.7 or later."
            )
        key = _matrix_key(root, request)
        contents = Contents("AnnData", _open_matrix(root, key, location))
        contents.notes.append(f"Samples from {quoted(key)}")
        obs = root["obs"]
        names = [name for name in obs if name not in (obs.attrs["_index"], "__categories")]
        asked = find_named(names, request.options.id_column, "id_column", request)
        id_column = obs.attrs["_index"] if asked is None else names[asked]
        contents.ids = as_texts(_column(obs, id_column, location)[0])
        if not key.startswith("obsm/"):
            var = root["raw/var" if key == "raw/X" else "var"]
            contents.feature_names = as_texts(_column(var, var.attrs["_index"], location)[0])
        categories = [p for p, name in enumerate(names) if _categories_of(obs, name)]
        label = choose_label(
            names,
            range(len(names)),
            lambda named: [] if request.like else named or categories,
            request,
        )
        if label is not None:
            contents.labels, contents.labeled = _column(obs, names[label], location)
            contents.label_column = names[label]
    return contents


def _matrix_key(root: h5py.File, request: Request) -> str:
    keys = [key for key in ("X", "raw/X") if key in root]
    keys += [f"{group}/{name}" for group in ("layers", "obsm") for name in root.get(group, ())]
    wanted = request.options.features or "X"
    for key in keys:
        if key in (wanted, f"layers/{wanted}", f"obsm/{wanted}", f"{wanted}/X"):
            return key
    raise InputError(
        f"{request.location} has no matrix {quoted(wanted)}. Choose one of {listed(keys, 20)} "
        "with `features`."
    )


def _open_matrix(root: h5py.File, key: str, location: str) -> Data:
    matrix = root[key]
    if isinstance(matrix, h5py.Dataset):
        return Hdf5Rows(location, stored_array(root, key, location), tuple(range(matrix.ndim)))
    n_rows, n_columns = map(int, matrix.attrs["shape"])
    check_shape(location, (n_rows, n_columns))
    parts = [stored_array(matrix, part, location) for part in _SPARSE_PARTS]
    check_sparse_shape(location, (n_rows, n_columns), parts[0].size)
    if matrix.attrs["encoding-type"] == "csr_matrix":
        keys = [f"{key}/{part}" for part in _SPARSE_PARTS]
        return SparseRows(partial(open_hdf5, location), keys, (n_rows, n_columns))
    # Stored gene by gene, no cell is whole until all are read.
    check_unpacked(location, (2, *parts[0].shape), np.float64)
    return samples_first(read_csr_rows(parts, 0, n_columns, n_rows), samples_last=True)


def _categories_of(table: h5py.Group, name: str) -> tuple[str, str] | None:
    """Where a categorical column keeps its codes and its categories, now or in AnnData 0.7."""
    if isinstance(table[name], h5py.Group) and "categories" in table[name]:
        return f"{name}/codes", f"{name}/categories"
    return (name, f"__categories/{name}") if f"__categories/{name}" in table else None


def _column(table: h5py.Group, name: str, place: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, and a mask of those that are not missing."""

    def load(key: str) -> np.ndarray:
        array = stored_array(table, key, place)
        check_unpacked(place, array.shape, array.dtype)
        return array[()]

    if parts := _categories_of(table, name):
        codes, categories = load(parts[0]), _column(table, parts[1], place)[0]
        return (categories[codes] if len(categories) else codes), codes >= 0
    if isinstance(table[name], h5py.Group):
        return load(f"{name}/values"), ~load(f"{name}/mask")
    values = load(name)
    return values, np.ones(len(values), bool)
