"""The first stage: from samples or edges to each partition's rows of the graph, in files.

It starts on even shares of the samples, and ends on partitions of the vertices.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.features.views import View
from distsparse.graph.ordering import Ordering, order_by_edges, order_by_points
from distsparse.graph.weights import graph_from_points, symmetrize
from distsparse.io.edges import EdgePart, VertexIndex
from distsparse.io.samples import invalid_rows
from distsparse.jobs.cluster.storage import SavedGraphs, load_arrays, load_block, save_arrays
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.progress import Link
from distsparse.labelling.screening import choose_views, sample_rows
from distsparse.samples.duplicates import merge_copies, row_hashes
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import IN_MEMORY_BYTES, Rows, stack
from distsparse.samples.types import Block


@dataclass(frozen=True)
class BuiltGraph:
    """Where in the work folder a graph is, and what was chosen and measured in building it."""

    name: str
    sample_bounds: list[int]
    vertex_bounds: list[int]
    views: list[str]
    choices: dict[str, Any]


class InvalidSample(Exception):
    """Its argument is a row that holds NaN or infinity."""


def given_labels(work: str) -> Labels:
    """The labels, by row, as the coordinator saved them."""
    saved = load_arrays(f"{work}/labels.npz")
    return Labels(saved["vertex"], saved["class_index"], int(saved["n_classes"]))


@dataclass(frozen=True)
class FromFeatures:
    """The program that builds a neighbour graph for each view of the samples."""

    rows: Rows
    skip_invalid: bool
    seed: int
    work: str
    link: Link
    affinity: str
    n_neighbors: int | None
    reduction: str | None
    n_components: int | None

    def __call__(self, samples: Partition) -> BuiltGraph:
        share = _Share(self.rows, samples)
        with timed("read"):
            vertex_of_row, own_rows = self._number_vertices(share)
        distinct = _sized(samples, len(own_rows))
        with timed("views"):
            views = self._choose_views(share, vertex_of_row, own_rows, distinct)
            points = share.transform(views, own_rows)
        del share
        ordering = order_by_points(distinct, points[0], self.seed)
        graph = _GraphWriter(self.work, samples, ordering, [view.name for view in views], self.link)
        graph.save_numbering(vertex_of_row, own_rows + samples.start)
        recalls = []
        while points:
            with timed("neighbours"):
                adjacency, recall = graph_from_points(
                    ordering.partition,
                    ordering.move(points.pop(0)),
                    self.affinity,
                    self.n_neighbors,
                    self.seed,
                )
            graph.add(adjacency)
            recalls.append(recall)
            del adjacency
        return graph.finish(neighbor_recall=min(recalls))

    def _number_vertices(self, share: "_Share") -> tuple[np.ndarray, np.ndarray]:
        """Each own row's vertex, or -1 if it is invalid, and the rows that stand for one.

        Vertices are numbered in order of rows. In the default graph, copies may share one.
        """
        samples = share.samples
        valid, hashes = np.empty(samples.n_owned, bool), np.empty(samples.n_owned, np.int64)
        for span, block in share.blocks():
            valid[span], hashes[span] = ~invalid_rows(block), row_hashes(block)
            self.link.check()
        rows = np.arange(samples.start, samples.stop)
        first_invalid = samples.reduce(rows[~valid].min(initial=samples.n_vertices), "min")
        if first_invalid < samples.n_vertices and not self.skip_invalid:
            raise InvalidSample(int(first_invalid))
        first = _stand_ins(samples, hashes) if self.affinity == "auto" else rows
        is_vertex = valid & (first == rows)
        numbers = np.cumsum(is_vertex) - 1 + _sized(samples, int(is_vertex.sum())).start
        return samples.fetch(np.where(is_vertex, numbers, -1), first), np.flatnonzero(is_vertex)

    def _choose_views(
        self, share: "_Share", vertex_of_row: np.ndarray, own_rows: np.ndarray, distinct: Partition
    ) -> list[View]:
        """The first partition chooses for all, on a sample to which each contributes."""
        labels, _ = labels_by_vertex(share.samples, vertex_of_row, given_labels(self.work))
        chosen = sample_rows(distinct.n_vertices, labels, self.seed)
        mine = share.take(own_rows[chosen[distinct.owns(chosen)] - distinct.start])
        parts = distinct.all_to_all([mine] + [None] * (distinct.n_partitions - 1))
        views = None
        if distinct.rank == 0:
            sample = (stack(parts), labels.among(chosen), distinct.n_vertices)
            reduction = (self.reduction, self.n_components)
            views = choose_views(*sample, self.affinity, self.seed, distinct.n_jobs, *reduction)
        return distinct.broadcast(views)


@dataclass(frozen=True)
class SavedEdges:
    """A whole graph that the coordinator has read, in the form of one `EdgePart`."""

    location: str

    def read(self, vertices: VertexIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges = sparse.coo_array(load_block(self.location))
        return edges.row, edges.col, edges.data


@dataclass(frozen=True)
class FromEdges:
    """The program that reads a given graph, whose vertices are the samples."""

    parts: Sequence[EdgePart | SavedEdges]
    seed: int
    work: str
    link: Link

    def __call__(self, samples: Partition) -> BuiltGraph:
        with timed("read"):
            adjacency = symmetrize(samples, *self._read(samples))
        ordering = order_by_edges(samples, adjacency, self.seed)
        graph = _GraphWriter(self.work, samples, ordering, ["given"], self.link)
        rows = np.arange(samples.start, samples.stop)
        graph.save_numbering(rows, rows)
        graph.add(ordering.move_graph(adjacency))
        return graph.finish()

    def _read(self, samples: Partition) -> list[np.ndarray]:
        vertices = VertexIndex(load_arrays(f"{self.work}/ids.npz")["ids"])
        pieces = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))]
        for part in self.parts[samples.rank :: samples.n_partitions]:
            rows, columns, weights = part.read(vertices)
            pieces.append(
                (rows.astype(np.int32), columns.astype(np.int32), weights.astype(np.float32))
            )
            self.link.check()
        return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def labels_by_vertex(
    samples: Partition, vertex_of_row: np.ndarray, given: Labels
) -> tuple[Labels, np.ndarray]:
    """The labels of valid samples, on their vertices, and those samples' rows."""
    vertex = samples.fetch(vertex_of_row, given.vertex)
    labels = replace(given, vertex=vertex)[vertex >= 0]
    if not labels.counts.all():
        raise InputError(
            "Every labelled sample of one class has missing or infinite values. Fill them in, "
            "or label another sample of that class."
        )
    return labels, given.vertex[vertex >= 0]


class _Share:
    """A partition's samples. Unless they are few, each pass reads them again."""

    def __init__(self, rows: Rows, samples: Partition) -> None:
        self._rows, self.samples = rows, samples

    def blocks(self) -> Iterator[tuple[slice, Block]]:
        yield from self._held
        yield from self._read(self._held[-1][0].stop)

    def take(self, rows: np.ndarray) -> Block:
        """The own rows with these sorted numbers."""
        held = [block[_within(span, rows)] for span, block in self._held]
        rest = rows[rows >= self._held[-1][0].stop] + self.samples.start
        return stack([*held, self._rows[rest]] if len(rest) else held)

    def transform(self, views: Sequence[View], rows: np.ndarray) -> list[np.ndarray]:
        """Each view's points for the own rows with these sorted numbers."""
        points: list[np.ndarray] = []
        for span, block in self.blocks():
            chosen = block[_within(span, rows)]
            first = np.searchsorted(rows, span.start)
            for number, view in enumerate(views):
                part = view.transform(chosen, self.samples.n_jobs)
                if number == len(points):
                    points.append(np.empty((len(rows), part.shape[1]), np.float32))
                points[number][first : first + len(part)] = part
        return points

    @cached_property
    def _held(self) -> list[tuple[slice, Block]]:
        held, n_bytes = [], 0
        for span, block in self._read(0):
            held.append((span, block))
            n_bytes += 2 * block.data.nbytes if self._rows.sparse else block.nbytes
            if n_bytes > IN_MEMORY_BYTES:
                break
        return held

    def _read(self, offset: int) -> Iterator[tuple[slice, Block]]:
        """Blocks that end where the source's do, so that none of its chunks is read twice."""
        first, step = self.samples.start, self._rows.block_rows
        start = first + offset
        while start < self.samples.stop:
            stop = min(start - start % step + step, self.samples.stop)
            yield slice(start - first, stop - first), self._rows[start:stop]
            start = stop


class _GraphWriter:
    """Saves a graph in a folder of its own, which no earlier or stalled team can write to."""

    def __init__(
        self, work: str, samples: Partition, ordering: Ordering, views: list[str], link: Link
    ) -> None:
        self._samples, self._ordering, self._views, self._link = samples, ordering, views, link
        self._name = samples.broadcast(f"graph-{uuid.uuid4().hex}")
        self._graphs = SavedGraphs(f"{work}/{self._name}", samples.rank, len(views))
        self._entries = np.zeros(2, np.int64)
        self._n_saved = 0

    def save_numbering(self, vertex_of_row: np.ndarray, row_of_vertex: np.ndarray) -> None:
        """Both are in the numbering from before the ordering."""
        ordering, valid = self._ordering, vertex_of_row >= 0
        vertex = np.full(len(valid), -1)
        vertex[valid] = ordering.before.fetch(ordering.new_ids, vertex_of_row[valid])
        (arrived,) = ordering.partition.route(vertex[valid])
        numbering = {
            "vertex_of_row": vertex,
            "row_of_vertex": ordering.move(row_of_vertex),
            "copies": np.bincount(arrived - ordering.partition.start),
        }
        save_arrays(f"{self._graphs.folder}/numbering.{self._samples.rank}.npz", numbering)

    def add(self, adjacency: sparse.csr_array) -> None:
        self._link.check()
        self._graphs.save(self._n_saved, adjacency)
        self._n_saved += 1
        inside = np.count_nonzero(self._ordering.partition.owns(adjacency.indices))
        self._entries += (adjacency.nnz - inside, adjacency.nnz)

    def finish(self, **choices: Any) -> BuiltGraph:
        partition = self._ordering.partition
        n_cut, n_entries = partition.reduce(self._entries).tolist()
        choices |= {"partitions": partition.n_partitions, "edge_cut": n_cut / max(n_entries, 1)}
        bounds = (self._samples.bounds.tolist(), partition.bounds.tolist())
        return BuiltGraph(self._name, *bounds, self._views, choices)


def _stand_ins(samples: Partition, hashes: np.ndarray) -> np.ndarray:
    """For each own row, the row whose vertex it has. Equal hashes meet at one owner."""
    rows = np.arange(samples.start, samples.stop)
    _, met_hashes, met_rows = samples.route(hashes % samples.n_vertices, hashes, rows)
    kept, vertex = merge_copies(met_hashes)
    asked, answers = samples.route(met_rows, met_rows[kept][vertex])
    rows[asked - samples.start] = answers
    return rows


def _sized(like: Partition, n_owned: int) -> Partition:
    """The partition of another set, of which this one owns `n_owned`."""
    return replace(like, bounds=np.cumsum([0, *like.gather(np.array([n_owned]))]))


def _within(span: slice, sorted_rows: np.ndarray) -> np.ndarray:
    start, stop = np.searchsorted(sorted_rows, [span.start, span.stop])
    return sorted_rows[start:stop] - span.start
