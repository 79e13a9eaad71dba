"""The values of an input that is a Python object, as bytes to digest."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from distsparse.io.formats.memory import variable_rows
from distsparse.stores import locations


def digest(contents: Iterable[Any]) -> str:
    """The SHA-256 of these buffers, one after another."""
    running = hashlib.sha256()
    for content in contents:
        running.update(content)
    return running.hexdigest()


def value_bytes(source: Any) -> Iterator[Any]:
    """Buffers that hold every value of `source`. A lazy one is computed, a block at a time."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="data")
    if isinstance(source, xr.Dataset):
        for name in sorted(source.variables, key=str):
            yield repr((name, source[name].dims)).encode()
            yield from value_bytes(source.variables[name])
    elif isinstance(source, pd.DataFrame):
        yield from _frame_bytes(source)
    elif isinstance(source, xr.Variable):
        yield from _variable_bytes(source)
    elif _has(source, "var_names"):
        yield from _anndata_bytes(source)
    elif _has(source, "to_delayed"):
        yield from _lazy_bytes(source)
    elif _has(source, "to_memory"):  # A sparse matrix that AnnData has left in its file.
        yield from value_bytes(source.to_memory())
    elif hasattr(source, "nnz"):
        matrix = source.tocsr()
        for part in (np.array(matrix.shape), matrix.indptr, matrix.indices, matrix.data):
            yield from value_bytes(part)
    else:
        array = np.asarray(source)
        yield repr((array.shape, array.dtype)).encode()
        is_text = array.dtype.kind in "OT"
        yield pickle.dumps(list(map(str, array.flat))) if is_text else array.ravel().view(np.uint8)


def backing_files(source: Any) -> list[str]:
    """The files and stores on this machine from which a lazy `source` is known to be read."""
    named: list[Any] = []
    if isinstance(source, xr.Dataset | xr.DataArray):
        variables = source.variables.values() if isinstance(source, xr.Dataset) else [source]
        for variable in variables:
            if not getattr(variable, "_in_memory", True):
                named += [source.encoding.get("source"), variable.encoding.get("source")]
                named += backing_files(variable.data) if variable.chunks else []
    elif _has(source, "to_delayed") and _has(source, "chunks"):
        for name, layer in getattr(source.dask, "layers", {}).items():
            if str(name).startswith("original-") and isinstance(array := layer[name], zarr.Array):
                root = getattr(array.store, "root", None) or getattr(array.store, "path", "")
                named += [Path(root, array.path)] if root else []
    return sorted({locations.absolute(name) for name in named if name and Path(name).exists()})


def _has(source: Any, attribute: str) -> bool:
    # A table answers to the names of its columns, too.
    return hasattr(type(source), attribute)


def _frame_bytes(frame: pd.DataFrame) -> Iterator[Any]:
    yield repr(frame.columns.tolist()).encode()
    try:
        hashes = pd.util.hash_pandas_object(frame)
    except TypeError, NotImplementedError:  # Some cells hold vectors.
        hashes = pd.util.hash_pandas_object(frame.astype(object).map(_cell_text))
    yield from value_bytes(hashes.to_numpy())


def _cell_text(cell: object) -> str:
    return digest(value_bytes(cell)) if isinstance(cell, np.ndarray) else repr(cell)


def _variable_bytes(variable: xr.Variable) -> Iterator[Any]:
    if variable.ndim < 2 or variable.chunks:
        yield from value_bytes(variable.data)
        return
    data = variable_rows(variable)
    for block in [data] if isinstance(data, np.ndarray) else data.blocks():
        yield from value_bytes(block)


def _anndata_bytes(cells: Any) -> Iterator[Any]:
    parts = {"X": cells.X, "obs": cells.obs, "var": cells.var_names}
    if cells.raw is not None:
        parts |= {"raw/X": cells.raw.X, "raw/var": cells.raw.var_names}
    for group in ("layers", "obsm", "obsp"):
        parts |= {f"{group}/{name}": part for name, part in getattr(cells, group).items()}
    for name in sorted(parts):
        yield name.encode()
        yield from value_bytes(parts[name])


def _lazy_bytes(collection: Any) -> Iterator[bytes]:
    """Dask's name for a collection says how it is computed, and not from which values."""
    import dask

    blocks = collection.to_delayed()
    yield repr(getattr(blocks, "shape", None)).encode()
    digests = map(dask.delayed(_block_digest, pure=False), getattr(blocks, "flat", blocks))
    yield "".join(dask.compute(*digests)).encode()


def _block_digest(block: Any) -> str:
    return digest(value_bytes(block))
