"""From samples or edges to each partition's rows of the graphs.

Building starts on even shares of the samples, and ends on partitions of the vertices. An
estimator passes the whole partition and a dictionary; a job passes a team's and a folder.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from distsparse.features.chain import Chain, transform_together
from distsparse.features.encoding import Encoded
from distsparse.features.views import without_gaps
from distsparse.graph.ordering import Ordering, order_by_edges, order_by_points, order_evenly
from distsparse.graph.weights import graph_from_points, moderated
from distsparse.labelling.built import Built, Chains, Shelf
from distsparse.labelling.links import between_vertices, filtered
from distsparse.labelling.screening import fit_chains, sample_vertices
from distsparse.labelling.settings import Settings
from distsparse.samples.duplicates import number_vertices
from distsparse.samples.labels import NO_LABELS, Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import as_rows, stack
from distsparse.samples.shares import Share

_ORDERED_FROM = 20_000  # Vertices. Fewer stay in the cache, and cost little to send, in any order.


def build[Kept: Shelf](
    share: Share,
    settings: Settings,
    shelf: Kept,
    given: Labels = NO_LABELS,
    links: sparse.csr_array | None = None,
) -> tuple[Built[Kept], Chains]:
    """Build a neighbour graph for each view of the samples. Return the fitted views too.

    The labels, which are `given` by row, only save building the views that they do not believe.
    `links` are the own rows of a symmetric adjacency of the samples. It is one more view, each
    other view has a twin that is filtered over it, and equal samples are different vertices.
    """
    samples, seed = share.partition, settings.seed
    merges = settings.affinity == "auto" and links is None
    distinct, vertex_of_row, own_rows, ranks = number_vertices(share, merges)
    ordering = order_evenly(distinct, ranks)
    labels = given.on_vertices(samples, ordering.renumber(vertex_of_row)).pooled()[0]
    chains, widths = _agree_on_chains(share, own_rows, ordering, labels, settings)
    points = share.transform(partial(transform_together, chains.for_points), widths, own_rows)
    check = share.check
    del share  # With it go the samples that it holds.
    if distinct.n_vertices >= _ORDERED_FROM:
        by_cell = order_by_points(ordering.partition, ordering.move(points[0]), seed)
        ordering = Ordering(distinct, by_cell.partition, by_cell.renumber(ordering.new_ids))

    vertices, names = ordering.partition, [view.name for view in chains.views]
    n_plain, recalls, entries = len(names), [], []

    def add_view(view: int, own_points: np.ndarray) -> sparse.csr_array:
        check()
        shelf[f"points-{view}.{vertices.rank}"] = own_points
        adjacency, recall = graph_from_points(
            vertices, own_points, settings.affinity, settings.n_neighbors, seed
        )
        recalls.append(recall)
        entries.append(_shelve(shelf, view, vertices, adjacency))
        return adjacency

    if chains.columns:
        shelf[f"columns.{vertices.rank}"] = ordering.move(points.pop())
    if links is not None:
        edges = between_vertices(links, samples, vertex_of_row, ordering)
        names += [*(f"filtered {name}" for name in names), "given"]
        entries.append(_shelve(shelf, len(names) - 1, vertices, edges))
    for view in range(n_plain):
        adjacency = add_view(view, moved := ordering.move(points.pop(0)))
        if links is not None:
            add_view(n_plain + view, filtered(vertices, moved, edges, adjacency))
        del adjacency, moved
    own_rows = own_rows + samples.start
    built = _finish(shelf, samples, ordering, vertex_of_row, own_rows, np.sum(entries, axis=0))
    built.choices["neighbor_recall"] = min(recalls)
    return replace(built, views=names, has_columns=bool(chains.columns), n_plain=n_plain), chains


def build_encoded[Kept: Shelf](
    share: Share,
    encoded: Encoded | None,
    settings: Settings,
    shelf: Kept,
    given: Labels,
    links: sparse.csr_array | None = None,
) -> tuple[Built[Kept], Chains]:
    """`build`, on signals without their gaps or on `encoded` vectors. The chains take samples."""
    if encoded is None:
        rows, first = without_gaps(share.rows, settings.image_shape, settings.seed)
    else:
        rows, first = as_rows(encoded.vectors), encoded.encoding.conversion
        settings = replace(settings, image_shape=None)
    built, chains = build(replace(share, rows=rows), settings, shelf, given, links)
    if encoded:
        built.choices["encoder"] = encoded.encoding.model
    return built, chains.after(Chain(first.steps)) if first.steps else chains


def build_given[Kept: Shelf](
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


def _agree_on_chains(
    share: Share, own_rows: np.ndarray, ordering: Ordering, labels: Labels, settings: Settings
) -> tuple[Chains, list[int]]:
    """The chains, and the widths of their points. The first partition chooses for all."""
    vertices, choice = ordering.partition, None
    chosen = sample_vertices(vertices.n_vertices, labels, settings.seed)
    is_chosen = np.isin(ordering.new_ids, chosen)
    order = np.argsort(vertices.gather(ordering.new_ids[is_chosen]))
    mine = share.take(own_rows[is_chosen])
    parts = vertices.all_to_all([mine] + [None] * (vertices.n_partitions - 1))
    if vertices.rank == 0:
        sample = stack(parts)[order]
        chains = fit_chains(sample, labels.among(chosen), vertices, settings)
        points = transform_together(chains.for_points, sample[:1])
        choice = chains, [each.shape[1] for each in points]
    return vertices.broadcast(choice)


def _shelve(
    shelf: Shelf, view: int, vertices: Partition, adjacency: sparse.csr_array
) -> np.ndarray:
    """Keep the own rows of a graph. Return its entries that join two partitions, and all."""
    shelf[f"adjacency-{view}.{vertices.rank}"] = adjacency
    n_cut = np.count_nonzero(~vertices.owns(adjacency.indices)) if vertices.transport else 0
    return vertices.reduce(np.array([n_cut, adjacency.nnz]))


def _finish[Kept: Shelf](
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
