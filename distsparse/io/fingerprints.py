"""A digest of an input that changes whenever the input does."""

import hashlib
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.formats.memory import variable_rows
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.stores import locations

_VERSION_KEYS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")


def fingerprint(source: Any, options: ReadOptions = DEFAULT_OPTIONS) -> str:
    """Digest every file's name, size and ETag or modification time, or the values in memory."""
    digest = hashlib.sha256()
    for part in (source, options.labels) if options.labels else (source,):
        on_disk = isinstance(part, str | os.PathLike)
        for content in _versions(locations.absolute(part)) if on_disk else _values(part):
            digest.update(content)
    return digest.hexdigest()[:32]


def _versions(location: str) -> Iterator[bytes]:
    files, path = locations.filesystem(location)
    if not files.exists(path):
        raise InputError(f"{location} does not exist.")
    members = formats.files_read(location)
    if locations.is_local(location):
        for member in members:
            status = Path(member).stat()
            yield repr((member, status.st_size, status.st_mtime_ns)).encode()
        return
    # One listing answers for all of a folder's files.
    listing = files.find(path, detail=True) if files.isdir(path) else {}
    for member in members:
        details = listing.get(path + member.removeprefix(location)) or files.info(member)
        version = next((details[key] for key in _VERSION_KEYS if key in details), None)
        yield repr((member, details["size"], str(version))).encode()


def _values(source: Any) -> Iterator[Any]:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="data")
    if isinstance(source, xr.Dataset):
        for name in sorted(source.variables, key=str):
            yield repr((name, source[name].dims)).encode()
            yield from _values(source.variables[name])
    elif isinstance(source, pd.DataFrame):
        yield repr(source.columns.tolist()).encode()
        yield from _values(pd.util.hash_pandas_object(source).to_numpy())
    elif isinstance(source, xr.Variable):
        yield from _variable_values(source)
    elif hasattr(source, "nnz"):
        matrix = source.tocsr()
        for part in (np.array(matrix.shape), matrix.indptr, matrix.indices, matrix.data):
            yield from _values(part)
    elif hasattr(source, "dask"):
        # Computing it here could take as long as the job. The name digests the graph.
        yield source.name.encode()
    else:
        array = np.asarray(source)
        yield repr((array.shape, array.dtype)).encode()
        is_text = array.dtype.kind in "OT"
        yield pickle.dumps(list(map(str, array.flat))) if is_text else array.ravel().view(np.uint8)


def _variable_values(variable: xr.Variable) -> Iterator[Any]:
    if variable.ndim < 2 or variable.chunks:
        yield from _values(variable.data)
        return
    data = variable_rows(variable)
    for block in [data] if isinstance(data, np.ndarray) else data.blocks():
        yield from _values(block)
