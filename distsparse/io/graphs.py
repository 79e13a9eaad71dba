"""A given graph as a symmetric adjacency whose vertices are the samples."""

import logging
import os
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.contents import Contents, Request
from distsparse.io.datasets import as_dataset
from distsparse.io.edges import VertexIndex, check_weights, edge_parts, load_matrix
from distsparse.io.files import reading
from distsparse.io.labels import as_text
from distsparse.io.limits import check_shape
from distsparse.io.names import counted
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.stores import locations

logger = logging.getLogger(__name__)


def read_graph(source: Any, ids: np.ndarray | None = None) -> scipy.sparse.csr_array:
    """A symmetric adjacency matrix, whose vertices are the samples `ids` if those are given."""
    return _read_graph(source, ids)[0]


def open_graph_dataset(
    source: locations.Location, options: ReadOptions = DEFAULT_OPTIONS, *, quiet: bool = False
) -> tuple[xr.Dataset, scipy.sparse.csr_array]:
    """A graph's vertices as samples with no features, labelled by `labels`, and its adjacency."""
    location = locations.absolute(source)
    request = Request(location, options, "cluster", label_file=formats.read_label_file(options))
    if request.label_file is None:
        raise InputError(f"{location} is a graph. Give its vertices' labels with `labels`.")
    adjacency, names = _read_graph(location, None, name_vertices=True, quiet=quiet)
    contents = Contents("graph", np.empty((adjacency.shape[0], 0)), ids=names)
    contents.first_id = int(formats.format_of(location) == "MatrixMarket")
    return as_dataset(contents, request, quiet=quiet), adjacency


def _read_graph(
    source: Any, ids: np.ndarray | None, *, name_vertices: bool = False, quiet: bool = False
) -> tuple[scipy.sparse.csr_array, np.ndarray | None]:
    if isinstance(source, str | os.PathLike):
        place = locations.absolute(source)
        with reading(place, "a graph"):
            matrix = load_matrix(place, None if ids is None else len(ids))
    else:
        place, matrix = "The given graph", scipy.sparse.coo_array(source)
    if matrix is None:
        parts = [part.read_names() for part in edge_parts(place)]
        sources, targets, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
        ends = np.concatenate([sources, targets])
        if ids is None and (name_vertices or ends.dtype == object):
            ids = (
                pd.unique(np.array(list(map(as_text, ends)), object))
                if ends.dtype == object
                else np.unique(ends)
            )
        elif ids is not None and _counts_from_one(ends, ids):
            logger.info(f"{place} numbers its vertices from 1")
            ends = ends - 1
        if ids is not None:
            ends = VertexIndex(ids).find(ends, place)
        elif ends.min() < 0:
            raise InputError(f"{place} names its vertices, but the samples have no ids.")
        rows, columns = np.split(ends.astype(np.int64, copy=False), 2)
        size = int(ends.max()) + 1 if ids is None else len(ids)
        matrix = scipy.sparse.coo_array((weights, (rows, columns)), shape=(size, size))
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{place} has the shape {matrix.shape}; an adjacency matrix is square.")
    if ids is not None and len(ids) != matrix.shape[0]:
        raise InputError(
            f"{place} has {matrix.shape[0]:,} vertices, but there are {len(ids):,} samples."
        )
    check_shape(place, matrix.shape[:1])
    check_weights((matrix.row, matrix.col, matrix.data), place)
    listed = _greatest_weights(matrix)
    adjacency = listed.maximum(listed.T)
    if not quiet:
        n_edges = counted(scipy.sparse.triu(adjacency, 1).nnz, "edge")
        note = "\n  Edges listed in one direction were symmetrised" * bool(
            (adjacency != listed).nnz
        )
        logger.info(f"Read {place} (graph): {matrix.shape[0]:,} vertices, {n_edges}{note}")
    return adjacency, ids


def _greatest_weights(matrix: scipy.sparse.coo_array) -> scipy.sparse.csr_array:
    """Of an edge that is listed twice, the greater weight is kept."""
    adjacency = scipy.sparse.csr_array(matrix.astype(float, copy=False))
    if adjacency.nnz < matrix.nnz:  # SciPy has added up the repeats.
        edges = pd.DataFrame({"row": matrix.row, "column": matrix.col, "weight": matrix.data})
        adjacency.data[:] = edges.groupby(["row", "column"])["weight"].max().to_numpy()
    return adjacency


def _counts_from_one(ends: np.ndarray, ids: np.ndarray) -> bool:
    are_row_numbers = ids.dtype.kind in "iu" and np.array_equal(ids, np.arange(len(ids)))
    return are_row_numbers and ends.dtype != object and 0 < ends.min() <= ends.max() == len(ids)
