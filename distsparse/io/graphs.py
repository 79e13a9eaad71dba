"""A given graph whose vertices are the samples, read in parts."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.contents import Contents, Request
from distsparse.io.datasets import as_dataset
from distsparse.io.files import open_file
from distsparse.io.formats import edge_lists
from distsparse.io.formats.cells.anndata import is_anndata
from distsparse.io.formats.cells.neighbors import neighbor_edges
from distsparse.io.formats.edge_lists import EdgePart, Edges, VertexIndex, is_graph
from distsparse.io.labels import as_texts
from distsparse.io.names import counted
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.io.samples import ids_of
from distsparse.stores import locations

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["GivenGraph", "is_graph", "open_graph", "open_vertices"]

logger = logging.getLogger(__name__)

_ARRAYS = ("rows", "columns", "weights")


@dataclass(frozen=True)
class GivenGraph:
    """The first part of a graph, which has been read, and the `rest`, which any process can read.

    `held` has the first part's edges and the samples' ids, or names the file that they are in.
    `n_entries` estimates the non-zeros of the symmetric adjacency.
    """

    held: dict[str, np.ndarray] | str
    rest: Sequence[EdgePart]
    n_entries: int

    def shared(self, folder: str) -> Self:
        """The same graph in a form that pickles small, with what was held saved in `folder`."""
        with locations.whole_file(saved := f"{folder}/edges.npz") as file:
            rows, columns, weights = next(self.edges())
            np.savez(file, ids=self._load("ids"), rows=rows, columns=columns, weights=weights)
        return replace(self, held=saved)

    def edges(self, rank: int = 0, n_readers: int = 1) -> Iterator[tuple[np.ndarray, ...]]:
        """The rows, columns and weights of each part that falls to one reader, as listed."""
        if rank == 0:
            yield tuple(map(self._load, _ARRAYS))
        if parts := self.rest[(rank - 1) % n_readers :: n_readers]:
            vertices = VertexIndex(self._load("ids"))
            yield from (part.read(vertices) for part in parts)

    def adjacency(self) -> sparse.csr_array:
        """The whole graph, symmetrised."""
        listed = self._listed()
        return listed.maximum(listed.T)

    def _listed(self) -> sparse.csr_array:
        """Of an edge that is listed twice, the greater weight is kept."""
        rows, columns, weights = map(np.concatenate, zip(*self.edges(), strict=True))
        listed = sparse.csr_array((weights, (rows, columns)), shape=(len(self._load("ids")),) * 2)
        if listed.nnz < len(weights):  # SciPy has added up the repeats.
            listed.data[:] = pd.Series(weights).groupby([rows, columns]).max().to_numpy()
        return listed

    def _load(self, name: str) -> np.ndarray:
        if not isinstance(self.held, str):
            return self.held[name]
        with open_file(self.held) as file:
            return np.load(file)[name]


def open_graph(
    source: locations.Location | np.ndarray | sparse.sparray | AnnData,
    dataset: xr.Dataset,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> GivenGraph:
    """The samples' graph, from a file, a folder of parts, a matrix or an AnnData's neighbours."""
    ids = ids_of(dataset)
    if not isinstance(source, str | os.PathLike):
        place = "The given graph"
        if is_anndata(source):
            return _placed(neighbor_edges(source, ids, place), [], ids, place)
        return _placed(edge_lists.matrix_edges(source, place), [], ids, place)
    place = locations.absolute(source)
    if is_anndata(place):
        return _placed(neighbor_edges(place, ids, place), [], ids, place)
    first, *rest = edge_lists.edge_parts(place)
    edges = first.read_names()
    is_numbered = ids.dtype.kind in "iu" and ids[0] in (0, 1) and (np.diff(ids) == 1).all()
    if is_numbered and not edges.are_positions:
        # The greatest number tends to come last.
        parts = chain([edges], (part.read_names() for part in reversed(rest)))
        start: int | None = options.numbered_from
        if start is None:
            start = int(ids[0]) or _first_vertex(
                parts, len(ids), dataset.attrs.get("id_column"), place
            )
        ids = np.arange(len(ids)) + start
        logger.info(f"{place} numbers its vertices from {ids[0]}")
    return _placed(edges, rest, ids, place)


def open_vertices(
    source: locations.Location, options: ReadOptions = DEFAULT_OPTIONS, *, quiet: bool = False
) -> tuple[xr.Dataset, GivenGraph]:
    """A graph's vertices as samples with no features, labelled by `labels`, and the graph."""
    place = locations.absolute(source)
    request = Request(place, options, "cluster").with_files(formats.read_label_files(options))
    if not options.labels:
        raise InputError(f"{place} is a graph. Give its vertices' labels with `labels`.")
    edges, names = edge_lists.all_edges(place), None
    if edges.n_vertices is None:
        ends = np.concatenate([edges.sources, edges.targets])
        names = pd.unique(as_texts(ends)) if ends.dtype == object else np.unique(ends)
    n_vertices = edges.n_vertices or 0 if names is None else len(names)
    contents = Contents("graph", np.empty((n_vertices, 0)), ids=names)
    contents.first_id = int(formats.format_of(place) == "MatrixMarket")
    dataset = as_dataset(contents, request, quiet=quiet)
    return dataset, _placed(edges, [], ids_of(dataset), place, quiet=quiet)


def _placed(
    edges: Edges, rest: Sequence[EdgePart], ids: np.ndarray, place: str, *, quiet: bool = False
) -> GivenGraph:
    held = dict(zip(_ARRAYS, VertexIndex(ids).place(edges, place), strict=True), ids=ids)
    # Each edge may be listed once, and so stand for two entries.
    graph = GivenGraph(held, rest, 2 * len(edges.weights) * (1 + len(rest)))
    size = f"edges in {1 + len(rest):,} parts"
    if not rest:
        listed = graph._listed()
        adjacency = listed.maximum(listed.T)
        graph = replace(graph, n_entries=adjacency.nnz)
        size = counted(sparse.triu(adjacency, 1).nnz, "edge")
        size += "\n  Edges listed in one direction were symmetrised" * bool(
            (adjacency != listed).nnz
        )
    if not quiet:
        logger.info(f"Read {place} (graph): {len(ids):,} vertices, {size}")
    return graph


def _first_vertex(parts: Iterable[Edges], n_samples: int, id_column: str | None, place: str) -> int:
    """Whether edges count samples that are numbered from 0 in that way too, or from 1."""
    for edges in parts:
        ends = np.concatenate([edges.sources, edges.targets])
        if ends.dtype == object or ends.min() <= 0:
            return 0
        if ends.max() >= n_samples:
            return 1
    if id_column:
        return 0
    raise InputError(
        f"{place} has no edge at 0 and none at {n_samples:,}, so it could number the samples from "
        "0 or from 1. Give `numbered_from=0` or `numbered_from=1`."
    )
