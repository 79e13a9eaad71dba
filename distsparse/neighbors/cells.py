"""Neighbour search for many points, across partitions.

Points are grouped in k-means cells, and each looks only in the cells nearest to it. How many it
needs for a given recall is measured on a sample whose true neighbours are known.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import prefetch_row
from distsparse.kernels.threads import map_in_threads, thread_count
from distsparse.neighbors.exact import (
    TREE_DIMENSIONS,
    NearestLists,
    closest,
    complete,
    ranked,
    without_self,
)
from distsparse.neighbors.index import NeighborIndex
from distsparse.samples.partition import Partition

_ALL_PAIRS_LIMIT = 8_000
_POINTS_PER_CENTRE = 32
_LLOYD_STEPS = 5
_TRIAL_QUERIES = 500
_QUERY_BLOCK = 1 << 17
_WORTHWHILE_SHARE = 0.35  # Of the cells. Comparing all pairs, each only once, costs about as much.
_MOST_PROBES = 256


class Neighbors(NamedTuple):
    """Global ids and squared distances, nearest first, and the recall measured on a sample."""

    ids: np.ndarray
    squared: np.ndarray
    recall: float = 1.0


def search(
    partition: Partition, points: np.ndarray, k: int, recall: float = 0.98, seed: int = 0
) -> Neighbors:
    """The `k` nearest others of each owned float32 point, among those of all partitions."""
    n_points, is_whole = partition.n_vertices, partition.n_partitions == 1

    def exactly() -> Neighbors:
        # Every partition searches all of a few points, so that even ties fall as in a whole graph.
        index = NeighborIndex(points if is_whole else partition.gather(points))
        ids, squared = index.nearest_others(k, partition.n_jobs)
        own = slice(partition.start, partition.stop)
        return Neighbors(ids[own], squared[own])

    if n_points <= _ALL_PAIRS_LIMIT or (is_whole and points.shape[1] <= TREE_DIMENSIONS):
        return exactly()
    rng = np.random.default_rng(seed)
    index, n_probes = _fit_index(partition, points, k + 1, recall, rng)
    if is_whole and n_probes > _WORTHWHILE_SHARE * len(index.centres):
        return exactly()

    ids = np.empty((len(points), k), np.int32)
    squared = np.empty((len(points), k), np.float32)
    for block in partition.row_blocks(_QUERY_BLOCK):
        rows = index.members[block]
        found = index.search(points[rows], k + 1, n_probes)
        ids[rows], squared[rows] = without_self(*found, rows + partition.start)
    return Neighbors(complete(ids), squared, _recall(partition, points, ids, rng))


@dataclass(frozen=True)
class ApproximateIndex:
    """Stands in for the `exact` index, and looks only in the `n_probes` cells nearest a query."""

    exact: NeighborIndex
    cells: _CellIndex
    n_probes: int

    @property
    def points(self) -> np.ndarray:
        return self.exact.points

    def nearest(
        self, queries: np.ndarray, k: int, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `NeighborIndex.nearest`."""

        def find(rows: np.ndarray) -> np.ndarray:
            return self.cells.search(self.exact.rounded(queries[rows]), k, self.n_probes)[0]

        shares = np.array_split(np.arange(len(queries)), thread_count(n_jobs))
        ids = complete(np.vstack(map_in_threads(find, shares, n_jobs)))
        return ranked(queries, self.points, ids, n_jobs)


def searchable(
    points: np.ndarray, k: int, recall: float = 0.98, seed: int = 0, n_jobs: int | None = 1
) -> NeighborIndex | ApproximateIndex:
    """An index that finds about the share `recall` of new queries' `k` nearest points."""
    exact = NeighborIndex(points)
    if len(points) <= _ALL_PAIRS_LIMIT or points.shape[1] <= TREE_DIMENSIONS:
        return exact
    whole, rng = Partition.whole(len(points), n_jobs), np.random.default_rng(seed)
    cells, n_probes = _fit_index(whole, exact.rough, k + 1, recall, rng)
    if n_probes > _WORTHWHILE_SHARE * len(cells.centres):
        return exact
    cells.partition = Partition.whole(len(points))  # Each search says how many threads it takes.
    return ApproximateIndex(exact, cells, n_probes)


def _fit_index(
    partition: Partition, points: np.ndarray, k: int, recall: float, rng: np.random.Generator
) -> tuple[_CellIndex, int]:
    """The points' cells, and how many of them a query must look in."""
    n_cells = round(1.5 * partition.n_vertices**0.5)
    sample = _sample(partition, points, _POINTS_PER_CENTRE * n_cells, rng)
    index = _CellIndex(partition, points, fit_cells(sample, n_cells, partition.n_jobs))
    return index, index.probes_for(_sample(partition, points, _TRIAL_QUERIES, rng), k, recall)


def fit_cells(sample: np.ndarray, n_cells: int, n_jobs: int | None = 1) -> np.ndarray:
    """Up to `n_cells` k-means centres of float32 points that are in random order."""
    centres = sample[:n_cells]
    for _ in range(_LLOYD_STEPS):
        members = _membership(closest(sample, centres, 1, n_jobs), len(centres))
        sizes = np.diff(members.indptr).astype(np.float32)
        centres = (members @ sample)[sizes > 0] / sizes[sizes > 0, None]
    return centres


class _CellIndex:
    """A partition's points by cell. All partitions share the centres."""

    def __init__(self, partition: Partition, points: np.ndarray, centres: np.ndarray) -> None:
        self.partition, self.points = partition, points
        self.cell = closest(points, centres, 1, partition.n_jobs)[:, 0]
        self.centres = centres
        by_cell = _membership(self.cell[:, None], len(centres))
        self.members, self.starts = by_cell.indices, by_cell.indptr
        self.sizes = partition.gather(np.diff(self.starts)[None])  # (partitions, cells)

    def probes_for(self, queries: np.ndarray, k: int, recall: float) -> int:
        """The fewest cells that hold the share `recall` of these queries' neighbours."""
        cells = self.partition.fetch(
            self.cell, _true_lists(self.partition, self.points, queries, k)
        )
        nearness = np.argsort(closest(queries, self.centres, len(self.centres)), axis=1)
        needed = np.take_along_axis(nearness, cells[:, 1:], axis=1) + 1
        return min(int(np.quantile(needed, recall, method="higher")), _MOST_PROBES)

    def search(self, queries: np.ndarray, k: int, n_probes: int) -> tuple[np.ndarray, np.ndarray]:
        """Send each query to the partitions that have points in its cells; merge the answers."""
        probes = closest(queries, self.centres, n_probes, self.partition.n_jobs)
        # A query whose cells hold too few points looks again in twice as many.
        too_few = self.sizes.sum(axis=0)[probes].sum(axis=1) < k
        asked = [np.flatnonzero((sizes > 0)[probes].any(axis=1)) for sizes in self.sizes]
        requests = self.partition.all_to_all([(queries[rows], probes[rows]) for rows in asked])
        answers = self.partition.all_to_all([self._answer(k, *request) for request in requests])
        lists = NearestLists(len(queries), k)
        for rows, answer in zip(asked, answers, strict=True):
            lists.merge(rows, answer)
        ids, squared = lists.in_order()
        if self.partition.reduce(too_few.sum()):
            wider = min(2 * n_probes, len(self.centres))
            ids[too_few], squared[too_few] = self.search(queries[too_few], k, wider)
        return ids, squared

    def _answer(self, k: int, queries: np.ndarray, probes: np.ndarray) -> np.ndarray:
        def scan(share: np.ndarray) -> NearestLists:
            lists = NearestLists(len(share), k)
            # The nearest cell goes first, after which few candidates enter the lists.
            for cells in (probes[share, :1], probes[share, 1:]):
                visitors = _membership(cells, len(self.centres))
                for cell in np.flatnonzero(np.diff(visitors.indptr) * np.diff(self.starts)):
                    rows = visitors.indices[visitors.indptr[cell] : visitors.indptr[cell + 1]]
                    members = self.members[self.starts[cell] : self.starts[cell + 1]]
                    near = _offsets(queries, share[rows], self.centres[cell])
                    inside = _offsets(self.points, members, self.centres[cell])
                    lists.offer(rows, near, members + self.partition.start, inside)
            return lists

        shares = np.array_split(np.arange(len(queries)), thread_count(self.partition.n_jobs))
        found = map_in_threads(scan, shares, self.partition.n_jobs)
        return np.vstack([part.entries for part in found])


@kernel
def _offsets(points: np.ndarray, rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Some points, measured from a cell's centre, where rounding spares even a tight cluster."""
    offsets = np.empty((len(rows), len(centre)), np.float32)
    for line, row in enumerate(rows):
        prefetch_row(points, rows[min(line + 4, len(rows) - 1)])
        for feature in range(len(centre)):
            offsets[line, feature] = points[row, feature] - centre[feature]
    return offsets


def _membership(cells: np.ndarray, n_cells: int) -> sparse.csr_array:
    """The (cells, points) indicator of the cells that each point's row lists."""
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    ones = np.ones(cells.size, np.float32)
    return sparse.csc_array((ones, cells.ravel(), starts), (n_cells, len(cells))).tocsr()


def _sample(
    partition: Partition, points: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    return partition.fetch(points, partition.draw(size, rng))


def _true_lists(
    partition: Partition, points: np.ndarray, queries: np.ndarray, k: int
) -> np.ndarray:
    """The `k` nearest points of queries that all partitions share, by comparing with all."""
    rows = np.arange(len(queries))
    local, merged = NearestLists(len(queries), k), NearestLists(len(queries), k)
    local.offer(rows, queries, np.arange(partition.start, partition.stop), points)
    for answer in partition.all_to_all([local.entries] * partition.n_partitions):
        merged.merge(rows, answer)
    return merged.in_order()[0]


def _recall(
    partition: Partition, points: np.ndarray, ids: np.ndarray, rng: np.random.Generator
) -> float:
    """The share of a fresh sample's neighbours that are no farther than the true last one."""
    chosen = partition.draw(_TRIAL_QUERIES, rng)
    queries = partition.fetch(points, chosen)
    true_ids = _true_lists(partition, points, queries, ids.shape[1] + 1)
    _, true = ranked(queries, *partition.look_up(points, true_ids))
    _, found = ranked(queries, *partition.look_up(points, partition.fetch(ids, chosen)))
    return float(np.mean(found <= true[:, -1:]))
