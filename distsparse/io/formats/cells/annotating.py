"""Writing a copy of an AnnData as .h5ad, with more columns in `obs`.

The copy is made of bytes or arrays, and never parsed, so that it keeps whatever the original has.
"""

import itertools
import shutil
from collections.abc import Iterable, Mapping
from operator import getitem
from typing import IO, Any

import h5py
import numpy as np
import pandas as pd
import zarr

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.files import open_file
from distsparse.io.formats.cells.anndata import StoredFrame, open_anndata
from distsparse.kernels.threads import spans
from distsparse.samples.rows import rows_per_block

_PREFIX = "distsparse"
_TEXT = h5py.string_dtype()


def write_annotated(location: str, columns: Mapping[str, pd.Series], file: IO[bytes]) -> None:
    """Fill the empty local `file`. The `columns` get a prefix that none in `obs` has yet."""
    if formats.format_of(location) == "AnnData":
        with open_file(location) as original:
            shutil.copyfileobj(original, file)
        file.flush()
    else:
        with open_anndata(location) as (root, _), h5py.File(file.name, "w", locking=False) as copy:
            _copy_group(root, copy)
    with h5py.File(file.name, "r+", locking=False) as copy:
        if isinstance(copy.get("obs", getlink=True), h5py.ExternalLink):
            raise InputError(f"{location} keeps its table 'obs' in another file.")
        obs = copy["obs"]
        names, prefix = StoredFrame(obs, getitem, location).names, _free_prefix(obs, columns)
        for name, values in columns.items():
            _write_column(obs, prefix + name, values)
        obs.attrs["column-order"] = np.array([*names, *(prefix + n for n in columns)], _TEXT)


def _free_prefix(obs: h5py.Group, names: Iterable[str]) -> str:
    prefixes = (f"{_PREFIX}{number if number > 1 else ''}_" for number in itertools.count(1))
    return next(prefix for prefix in prefixes if not any(prefix + name in obs for name in names))


def _write_column(obs: h5py.Group, name: str, values: pd.Series) -> None:
    if values.dtype != "category":
        _write_array(obs, name, values.to_numpy())
        return
    group = obs.create_group(name)
    group.attrs.update({**_encoding("categorical"), "ordered": False})
    _write_array(group, "codes", values.cat.codes.to_numpy())
    _write_array(group, "categories", values.cat.categories.to_numpy())


def _write_array(group: h5py.Group, name: str, values: np.ndarray) -> None:
    is_text = values.dtype == object
    array = group.create_dataset(name, data=values, dtype=_TEXT if is_text else None)
    array.attrs.update(_encoding("string-array" if is_text else "array"))


def _encoding(kind: str) -> dict[str, str]:
    return {"encoding-type": kind, "encoding-version": "0.2.0"}


def _copy_group(group: zarr.Group, copy: h5py.Group) -> None:
    copy.attrs.update(group.attrs)
    for name, member in group.members():
        if isinstance(member, zarr.Group):
            _copy_group(member, copy.create_group(name))
            continue
        dtype = _hdf5_type(member.dtype)
        array = copy.create_dataset(name, member.shape, dtype)
        array.attrs.update(member.attrs)
        parts: list[Any] = [()]
        if member.ndim:
            n_chunks = max(1, rows_per_block(member.shape, dtype) // member.chunks[0])
            parts = spans(member.shape[0], n_chunks * member.chunks[0])
        for part in parts if member.size else ():
            array[part] = np.asarray(member[part]).astype(dtype)


def _hdf5_type(dtype: np.dtype) -> np.dtype:
    if dtype.names:
        return np.dtype([(name, _hdf5_type(dtype[name])) for name in dtype.names])
    return _TEXT if dtype.kind in "OTU" else dtype
