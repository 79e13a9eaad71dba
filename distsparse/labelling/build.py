"""From samples or edges to each partition's rows of the graphs.

Building starts on even shares of the samples, and ends on partitions of the vertices. An
estimator passes the whole partition and a dictionary; a job passes a team's and a folder.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from distsparse.features.chain import Chain, transform_together
from distsparse.features.encoding import Encoded
from distsparse.features.views import column_views
from distsparse.graph.ordering import Ordering, order_by_edges, order_by_points, order_evenly
from distsparse.graph.weights import graph_from_points, moderated
from distsparse.labelling.screening import choose_views, sample_vertices
from distsparse.labelling.settings import Settings, has_companions
from distsparse.samples.duplicates import number_vertices
from distsparse.samples.labels import NO_LABELS, Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import as_rows, stack
from distsparse.samples.shares import Share
from distsparse.samples.types import Block

Choices: TypeAlias = dict[str, str | float | dict[str, float]]

_ORDERED_FROM = 20_000  # Vertices. Fewer stay in the cache, and cost little to send, in any order.


class Shelf(Protocol):
    """Where the arrays of a graph are kept, by name."""

    def __getitem__(self, name: str, /) -> Block: ...

    def __setitem__(self, name: str, array: Block, /) -> None: ...


Kept = TypeVar("Kept", bound=Shelf)


@dataclass(frozen=True)
class Built(Generic[Kept]):
    """A graph for each of the `views`. The record is the same on every partition.

    The arrays are on the `shelf`, and the methods read those of the partition `rank`. All other
    fields are JSON values.
    """

    shelf: Kept
    sample_bounds: list[int]
    vertex_bounds: list[int]
    views: list[str]
    choices: Choices
    has_columns: bool = False

    def adjacency(self, view: int, rank: int = 0) -> sparse.csr_array:
        return self.shelf[f"adjacency-{view}.{rank}"]

    def points(self, view: int, rank: int = 0) -> np.ndarray:
        """The own vertices in a view, as float32. A given graph has none."""
        return self.shelf[f"points-{view}.{rank}"]

    def companions_points(self, best_view: int, rank: int = 0) -> np.ndarray:
        """The own vertices as the companions see them: a table's columns, else the best view."""
        return self.shelf[f"columns.{rank}"] if self.has_columns else self.points(best_view, rank)

    def vertex_of_row(self, rank: int = 0) -> np.ndarray:
        """The vertex of each row in the partition's share of the samples, or -1 if invalid."""
        return self.shelf[f"vertex-of-row.{rank}"]

    def row_of_vertex(self, rank: int = 0) -> np.ndarray:
        """The first row of each own vertex."""
        return self.shelf[f"row-of-vertex.{rank}"]


def build(
    share: Share, settings: Settings, shelf: Kept, given: Labels = NO_LABELS
) -> tuple[Built[Kept], list[Chain]]:
    """Build a neighbour graph for each view of the samples. Return the fitted views too.

    After them comes the chain that gives the companions their columns, if there is one.

    The labels, which are `given` by row, only save building the views that they do not believe.
    """
    samples, seed = share.partition, settings.seed
    distinct, vertex_of_row, own_rows, ranks = number_vertices(share, settings.affinity == "auto")
    ordering = order_evenly(distinct, ranks)
    labels = given.on_vertices(samples, ordering.renumber(vertex_of_row)).pooled()[0]
    chains, n_views, widths = _agree_on_views(share, own_rows, ordering, labels, settings)
    points, check = (
        share.transform(partial(transform_together, chains), widths, own_rows),
        share.check,
    )
    del share  # With it go the samples that it holds.
    if distinct.n_vertices >= _ORDERED_FROM:
        by_cell = order_by_points(ordering.partition, ordering.move(points[0]), seed)
        ordering = Ordering(distinct, by_cell.partition, by_cell.renumber(ordering.new_ids))

    vertices, recall, entries = ordering.partition, 1.0, np.zeros(2, np.int64)
    if has_columns := len(chains) > n_views:
        shelf[f"columns.{vertices.rank}"] = ordering.move(points.pop())
    for view in range(n_views):
        check()
        shelf[f"points-{view}.{vertices.rank}"] = moved = ordering.move(points.pop(0))
        adjacency, found = graph_from_points(
            vertices, moved, settings.affinity, settings.n_neighbors, seed
        )
        entries += _shelve(shelf, view, vertices, adjacency)
        recall = min(recall, found)
        del adjacency, moved
    built = _finish(shelf, samples, ordering, vertex_of_row, own_rows + samples.start, entries)
    built.choices["neighbor_recall"] = recall
    names = [view.name for view in chains[:n_views]]
    return replace(built, views=names, has_columns=has_columns), chains


def build_encoded(
    share: Share, encoded: Encoded | None, settings: Settings, shelf: Kept, given: Labels
) -> tuple[Built[Kept], list[Chain]]:
    """`build`, on the samples' vectors if they were `encoded`. The views take the samples."""
    if encoded is None:
        return build(share, settings, shelf, given)
    built, views = build(replace(share, rows=as_rows(encoded.vectors)), settings, shelf, given)
    built.choices["encoder"] = encoded.encoding.model
    return built, [Chain(encoded.encoding.conversion.steps) + view for view in views]


def build_given(
    samples: Partition, adjacency: sparse.csr_array, seed: int, shelf: Kept
) -> Built[Kept]:
    """Take over the own rows of a symmetric adjacency, whose vertices are the samples."""
    rows = np.arange(samples.start, samples.stop)
    ordering, adjacency = Ordering(samples, samples, rows), moderated(samples, adjacency)
    if samples.n_partitions > 1 and samples.n_vertices >= _ORDERED_FROM:
        ordering = order_by_edges(samples, adjacency, seed)
        adjacency = ordering.move_graph(adjacency)
    entries = _shelve(shelf, 0, ordering.partition, adjacency)
    return _finish(shelf, samples, ordering, rows, rows, entries)


def _agree_on_views(
    share: Share, own_rows: np.ndarray, ordering: Ordering, labels: Labels, settings: Settings
) -> tuple[list[Chain], int, list[int]]:
    """The chains, how many are views, and their widths. The first partition chooses for all."""
    vertices, choice = ordering.partition, None
    chosen = sample_vertices(vertices.n_vertices, labels, settings.seed)
    is_chosen = np.isin(ordering.new_ids, chosen)
    order = np.argsort(vertices.gather(ordering.new_ids[is_chosen]))
    mine = share.take(own_rows[is_chosen])
    parts = vertices.all_to_all([mine] + [None] * (vertices.n_partitions - 1))
    if vertices.rank == 0:
        sample = stack(parts)[order]
        views = choose_views(sample, labels.among(chosen), vertices, settings)
        is_reduced = settings.reduction or settings.n_components
        chains = views + (
            column_views(sample, views, settings.seed)
            if has_companions(settings) and not is_reduced
            else []
        )
        widths = [points.shape[1] for points in transform_together(chains, sample[:1])]
        choice = chains, len(views), widths
    return vertices.broadcast(choice)


def _shelve(
    shelf: Shelf, view: int, vertices: Partition, adjacency: sparse.csr_array
) -> np.ndarray:
    """Keep the own rows of a graph. Return its entries that join two partitions, and all."""
    shelf[f"adjacency-{view}.{vertices.rank}"] = adjacency
    n_cut = np.count_nonzero(~vertices.owns(adjacency.indices)) if vertices.transport else 0
    return vertices.reduce(np.array([n_cut, adjacency.nnz]))


def _finish(
    shelf: Kept,
    samples: Partition,
    ordering: Ordering,
    vertex_of_row: np.ndarray,
    row_of_vertex: np.ndarray,
    entries: np.ndarray,
) -> Built[Kept]:
    """Keep the numbering, which is given as it was before the `ordering`."""
    shelf[f"vertex-of-row.{samples.rank}"] = ordering.renumber(vertex_of_row)
    shelf[f"row-of-vertex.{samples.rank}"] = ordering.move(row_of_vertex)
    cut = float(entries[0] / max(entries[1], 1))
    bounds = (samples.bounds.tolist(), ordering.partition.bounds.tolist())
    return Built(shelf, *bounds, ["given"], {"partitions": samples.n_partitions, "edge_cut": cut})
