"""Inputs that are Python objects: xarray data sets, DataFrames, AnnData and arrays."""

import copy
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Data, Request
from distsparse.io.formats.containers import (
    Container,
    checked_sparse,
    read_container,
    samples_first,
)
from distsparse.io.labels import as_texts
from distsparse.samples.rows import IN_MEMORY_BYTES, ArrayRows, LazyArray, Rows, rows_per_block


def read_object(source: object, request: Request) -> Contents:
    if hasattr(source, "obs") and hasattr(source, "var_names"):
        from distsparse.io.formats.cells.anndata import read_anndata_object

        return read_anndata_object(source, request)
    if isinstance(source, pd.DataFrame) or (hasattr(source, "dask") and hasattr(source, "columns")):
        from distsparse.io.formats.tabular.frames import read_frame

        return read_frame(source, request)
    if hasattr(source, "nnz"):
        matrix = checked_sparse(source, request.location)
        return Contents("array", samples_first(matrix, request.options.samples_in == "columns"))
    if not isinstance(source, xr.Dataset | xr.DataArray):
        if not hasattr(source, "shape"):
            raise InputError(
                f"Cannot read a {type(source).__name__}. Give a path, a URL, an xarray data set, "
                "a DataFrame, an AnnData or an array."
            )
        if hasattr(source, "compute_chunk_sizes") and np.isnan(source.shape).any():
            source = copy.copy(source).compute_chunk_sizes()
        source = xr.DataArray(source)
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="data")
    return read_xarray(source, request)


def read_xarray(dataset: xr.Dataset, request: Request, *, stored: bool = False) -> Contents:
    """Read a data set. If it is `stored`, its lazy variables can be read from any process."""
    if "sample" in dataset.dims:
        late = {
            name: variable.transpose("sample", ...)
            for name, variable in dataset.data_vars.items()
            if "sample" in variable.dims[1:]
        }
        dataset = dataset.assign(late)
    # The coordinate y of images is no array of labels.
    axes = {str(name) for name in dataset.dims if name != "sample"}
    variables = {str(name): value for name, value in dataset.variables.items() if name not in axes}
    dimensions: list[Hashable] = []

    def open_samples(name: str, samples_last: bool) -> Data:
        variable = variables[name]
        if samples_last and variable.dims[0] != "sample":
            variable = variable.transpose(variable.dims[-1], ...)
        dimensions.extend(variable.dims)
        return variable_rows(variable, stored=stored)

    shapes = {name: variable.shape for name, variable in variables.items()}
    container = Container("xarray", shapes, lambda name: variables[name].to_numpy(), open_samples)
    contents = read_container(container, request)
    contents.notes.clear()
    contents.kind = "signals" if dataset.attrs.get("kind") == "signals" else None
    contents.column_kinds = dataset.attrs.get("column_kinds")
    contents.column_roles = dataset.attrs.get("column_roles")
    if dimensions[0] in dataset.coords and contents.ids is None:
        ids = dataset[dimensions[0]].to_numpy()
        contents.ids = ids if ids.dtype.kind in "iu" else as_texts(ids)
    if len(dimensions) == 2 and dimensions[1] in dataset.coords:
        contents.feature_names = as_texts(dataset[dimensions[1]].to_numpy())
    return contents


def variable_rows(variable: xr.Variable, *, stored: bool = False) -> np.ndarray | Rows:
    """A variable's values if they are small or in memory, and otherwise `Rows` that read them."""
    chunks = variable.chunks and variable.chunks[0]
    chunk_rows = max(chunks or variable.encoding.get("chunks", ())[:1] or (1,))
    # Asking a variable that is backed by a file for its `data` would read it whole.
    is_backed = bool({"chunks", "source"} & variable.encoding.keys())
    if stored or chunks or (is_backed and variable.nbytes > IN_MEMORY_BYTES):
        block_rows = max(1, rows_per_block(variable.shape, variable.dtype) // chunk_rows)
        return ArrayRows(variable, shared=stored, block_rows=block_rows * chunk_rows)
    data = variable.data
    return data.rows if isinstance(data, LazyArray) else np.asarray(data)
