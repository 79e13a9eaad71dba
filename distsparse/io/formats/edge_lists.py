"""The edges that a file lists: MatrixMarket, SciPy .npz, or an edge list, which may be in parts."""

import os
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.contents import Request
from distsparse.io.files import list_files, open_file, reading, suffix_of
from distsparse.io.formats import sparse_text
from distsparse.io.formats.containers import checked_sparse
from distsparse.io.formats.folders import table_parts
from distsparse.io.formats.numpy_files import Archive, npy_header, read_whole
from distsparse.io.formats.tabular import parquet
from distsparse.io.labels import as_texts
from distsparse.io.names import counted, letters_of, listed, quoted
from distsparse.io.options import ReadOptions
from distsparse.io.tables.body import Body
from distsparse.io.tables.cells import is_number
from distsparse.io.tables.preview import is_comment, preview_table
from distsparse.io.tables.reading import to_ids
from distsparse.io.tables.text import TextSheet
from distsparse.samples.rows import stack
from distsparse.stores import locations

_EDGE_SUFFIXES = (".edges", ".edgelist", ".el")
_PART_SUFFIXES = (*_EDGE_SUFFIXES, ".csv", ".tsv", ".txt", ".part", ".npy")
_END_NAMES = (
    *(("source", "target"), ("src", "dst"), ("from", "to"), ("u", "v"), ("i", "j")),
    *(("row", "col"), ("node1", "node2"), ("fromnodeid", "tonodeid"), ("id1", "id2")),
)
# As the collections SNAP and KONECT begin their files.
_GRAPH_REMARK = re.compile(r"(?i)nodes:? +\d+.*edges:? +\d+|fromnodeid|^% +a?sym ")
_WEIGHT_NAMES = ("weight", "weights", "w", "value", "similarity")


class Edges(NamedTuple):
    """Edges as listed, between the samples' ids or positions. Only a matrix has `n_vertices`."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    are_positions: bool = False
    n_vertices: int | None = None


class VertexIndex:
    """Finds the samples that edges name. One serves all the parts, since it is slow to build."""

    def __init__(self, ids: np.ndarray | pd.Index) -> None:
        self._ids = pd.Index(ids)

    def place(self, edges: Edges, place: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges' rows, columns and weights."""
        sources, targets, weights, are_positions, n_vertices = edges
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            raise InputError(
                f"{place} gives the edge from {quoted(sources[bad[0]])} to "
                f"{quoted(targets[bad[0]])} the weight {weights[bad[0]]}. Weights are "
                "similarities: finite and not negative."
            )
        if n_vertices is None:
            index = VertexIndex(pd.RangeIndex(len(self._ids))) if are_positions else self
            return index._find(sources, place), index._find(targets, place), weights
        if n_vertices != len(self._ids):
            raise InputError(
                f"{place} has {n_vertices:,} vertices, but there are {len(self._ids):,} samples."
            )
        return sources, targets, weights

    def _find(self, names: np.ndarray, place: str) -> np.ndarray:
        ids = self._ids
        if not ids.is_unique:
            raise InputError(
                f"The edges in {place} cannot be placed: the samples repeat the ids "
                f"{listed(ids[ids.duplicated()].unique())}."
            )
        if names.dtype == object or ids.dtype.kind not in "iu":
            codes, distinct = pd.factorize(names)
            positions = self._texts.get_indexer(pd.Index(as_texts(distinct), object))[codes]
        else:
            positions = ids.get_indexer(pd.Index(names))
        if len(strangers := pd.unique(names[positions < 0])):
            raise InputError(
                f"{place} has vertices that are no samples: {listed(strangers)}. "
                f"The samples' ids begin with {listed(ids[:3])}."
            )
        return positions

    @cached_property
    def _texts(self) -> pd.Index:
        return pd.Index(as_texts(self._ids), object)


@dataclass(frozen=True)
class EdgePart:
    """One file or row group of a graph, which any process can read."""

    location: str
    group: parquet.RowGroup | None = None

    def read(self, vertices: VertexIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return vertices.place(self.read_names(), self.location)

    def read_names(self) -> Edges:
        location = self.location
        with reading(location, "a graph"):
            if self.group:
                return _table_edges(self.group.read(), location)
            match formats.format_of(location):
                case "MatrixMarket":
                    return matrix_edges(sparse_text.load_matrix_market(location), location)
                case "npz":
                    return _archive_edges(location)
                case "npy":
                    return _array_edges(read_whole(location, npy_header), location)
            return _text_edges(location)


def edge_parts(source: locations.Location) -> list[EdgePart]:
    location = locations.absolute(source)
    if formats.format_of(location) == "Parquet":
        return [EdgePart(group.location, group) for group in parquet.row_groups(Request(location))]
    files, path = locations.filesystem(location)
    if not files.isdir(path):
        return [EdgePart(location)]
    names = [name for name in list_files(location) if suffix_of(name) in _PART_SUFFIXES]
    names = [name for name in names if not name.lower().startswith("readme")]
    if not names:
        raise InputError(f"{location} has no edge lists.")
    return [EdgePart(f"{location}/{name}") for name in names]


def all_edges(location: str) -> Edges:
    parts = [part.read_names() for part in edge_parts(location)]
    if len(parts) == 1:
        return parts[0]
    sources, targets, weights = (np.concatenate([part[k] for part in parts]) for k in range(3))
    return Edges(sources, targets, weights)


def is_graph(source: object) -> bool:
    """Whether the input is a graph alone: a square sparse matrix, or an edge list by its names."""
    if not isinstance(source, str | os.PathLike):
        return False
    location = locations.absolute(source)
    name = formats.format_of(location)
    with reading(location, name):
        if name == "MatrixMarket":
            return len(set(sparse_text.matrix_market_header(location)[:2])) == 1
        if name == "npz":
            with open_file(location) as file, zipfile.ZipFile(file) as archive:
                arrays = Archive(archive, location)
                return arrays.is_sparse_matrix and len(set(arrays.load("shape"))) == 1
        if name == "a text table":
            location = table_parts(Request(location, role="train"), name)[0]
            head = list(islice(TextSheet(location).rows(), 10))
            remarks = " ".join(" ".join(row.cells) for row in takewhile(is_comment, head))
            header = tuple(map(letters_of, head[0].cells)) if head else ()
            is_named_so = len(header) <= 3 and header[:2] in _END_NAMES[:3]
            is_declared = _GRAPH_REMARK.search(remarks) and len(head[-1].cells) <= 3
            return is_named_so or bool(is_declared) or suffix_of(location) in _EDGE_SUFFIXES
    return False


def matrix_edges(matrix: np.ndarray | scipy.sparse.sparray, place: str) -> Edges:
    entries = scipy.sparse.coo_array(
        checked_sparse(matrix, place) if hasattr(matrix, "nnz") else matrix
    )
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise InputError(f"{place} has the shape {entries.shape}; an adjacency matrix is square.")
    return Edges(entries.row, entries.col, entries.data.astype(float), True, entries.shape[0])


def _archive_edges(location: str) -> Edges:
    with open_file(location) as file, zipfile.ZipFile(file) as archive:
        arrays = Archive(archive, location)
        if arrays.is_sparse_matrix:
            return matrix_edges(arrays.sparse_matrix(), location)
        key = next((key for key in ("edges", "edge_index") if key in arrays.shapes), None)
        if key is None:
            raise InputError(f"{location} holds neither a SciPy sparse matrix nor 'edges'.")
        edges = _array_edges(arrays.load(key), location)._replace(are_positions=True)
        if "weights" in arrays.shapes:
            weights = arrays.load("weights").astype(float).reshape(edges.weights.shape)
            return edges._replace(weights=weights)
        return edges


def _array_edges(array: np.ndarray, place: str) -> Edges:
    if array.ndim == 2 and array.shape[1] not in (2, 3):
        array = array.T
    if array.ndim != 2 or array.shape[1] not in (2, 3) or (array[:, :2] % 1).any():
        raise InputError(f"{place} needs a row for each edge: two vertices, and maybe a weight.")
    weights = array[:, 2].astype(float) if array.shape[1] == 3 else np.ones(len(array))
    return Edges(array[:, 0].astype(np.int64), array[:, 1].astype(np.int64), weights)


def _edge_columns(names: list[str] | None, width: int, place: str) -> tuple[list[int], list[int]]:
    """The columns of the two ends, and that of the weights if there is one."""
    letters = [letters_of(name) for name in names or ()]
    ends = next(
        ([*map(letters.index, pair)] for pair in _END_NAMES if set(pair) <= set(letters)), []
    )
    if not ends and width not in (2, 3):
        raise InputError(
            f"{place} has {counted(width, 'column')}. An edge list has a source, a target, and "
            "maybe a weight."
        )
    if ends:
        return ends, [column for column, name in enumerate(letters) if name in _WEIGHT_NAMES][:1]
    return [0, 1], [2] * (width == 3)


def _table_edges(table: pa.Table, place: str) -> Edges:
    ends, weight = _edge_columns(table.column_names, table.num_columns, place)
    sources, targets = (table[column].to_pandas().to_numpy() for column in ends)
    weights = table[weight[0]].to_numpy().astype(float) if weight else np.ones(len(table))
    return Edges(sources, targets, weights)


def _text_edges(location: str) -> Edges:
    sheet = TextSheet(location)
    rows = dropwhile(is_comment, sheet.rows())
    head = list(islice(rows, 100))
    if not head:
        raise InputError(f"{location} has no edges.")
    # Vertex numbers can look like a header's, so only words make one.
    first, last = head[0].cells, head[-1].cells
    letters = set(map(letters_of, first))
    has_header = any(letters.issuperset(pair) for pair in _END_NAMES[:3]) or (
        not any(map(is_number, first)) and any(map(is_number, last))
    )
    options = ReadOptions(header=has_header, decimal=None if sheet.delimiter == ";" else "point")
    table = preview_table(head, sheet, Request(location, options))
    ends, weight = _edge_columns(table.names, table.width, location)
    body = Body(sheet, table, weight, ends)
    values = stack(list(body.blocks()))
    sources, targets = (np.asarray(to_ids(body.texts(column))) for column in ends)
    return Edges(sources, targets, values[:, 0] if weight else np.ones(len(values)))
