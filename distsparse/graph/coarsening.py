"""A small graph that stands in for a large one wherever signals are smooth, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.merging import Level, find_groups, group_sums, threshold_for
from distsparse.samples.partition import Partition

_LEAST_GROUPS = 10_000
_GROUPS_PER_KEPT = 5  # These resolve the classes about as finely as labels can.
_MOST_LINKS = 0.6  # Of a level's vertices, the share that may merge. The weakest links wait.
_JITTER = 1e-3  # Of the masses. It breaks the ties in a graph of equal weights.
_MOST_LOSS = 0.18  # Neighbour graphs lose up to 0.15, and graphs of random edges 0.2 and more.
_STEPS = 8
_MOBILITY = 0.8
_MOST_GATHERED = 3_000_000  # Entries. With fewer, partitions would mostly wait for each other.


@dataclass(frozen=True)
class Coarsening:
    """The `coarse` graph, whose vertices are groups of the `fine` one's.

    `group` has that of each own vertex. The vertices `kept` are alone in the groups `kept_groups`.
    """

    fine: Graph
    coarse: Graph
    group: np.ndarray
    kept: np.ndarray
    kept_groups: np.ndarray

    def run[Result](self, solver: Callable[[Graph], Result]) -> Result:
        """Run a `solver` on the coarse graph: on the first partition alone, if that is small."""
        groups, adjacency = self.coarse.partition, self.coarse.adjacency
        if not self._is_gathered():
            return solver(self.coarse)
        rows = [(adjacency.data, adjacency.indices, adjacency.indptr)]
        parts, found = groups.all_to_all(rows + [None] * (groups.n_partitions - 1)), None
        if groups.rank == 0:
            size = groups.n_vertices
            pieces = [sparse.csr_array(tuple(part), (len(part[2]) - 1, size)) for part in parts]
            found = solver(Graph(Partition.whole(size, groups.n_jobs), sparse.vstack(pieces)))
        return groups.broadcast(found)

    def on_fine(self, signals: np.ndarray) -> np.ndarray:
        """The signals that a solver has `run` to, carried to the own vertices."""
        groups = self.coarse.partition
        if self._is_gathered():
            signals = signals[groups.start : groups.stop]
        return signals if self.coarse is self.fine else self.refined(signals)

    def mean_degrees(self) -> np.ndarray:
        """For every group of all partitions, the mean degree of its members."""
        groups, degree = self.coarse.partition, self.fine.degree
        sums, sizes = (group_sums(groups, self.group, each) for each in (degree, degree**0))
        return groups.gather(sums / sizes)

    def _is_gathered(self) -> bool:
        groups = self.coarse.partition
        if self.coarse is self.fine or groups.n_partitions == 1:
            return False
        return groups.reduce(self.coarse.adjacency.nnz) <= _MOST_GATHERED

    def refined(self, signals: np.ndarray) -> np.ndarray:
        """Signals on the own groups, carried to the own vertices.

        Each vertex takes its group's value, and its share by degree of what flows out of the
        group. Jacobi steps on the fine graph then even out the values until they give those flows.
        So the fewer vertices have merged, the less they change.
        """
        fine, coarse, groups = self.fine, self.coarse, self.coarse.partition
        volume = np.maximum(group_sums(groups, self.group, fine.degree), 1e-30)[:, None]
        group = fine.in_row_order(self.group)
        rows = fine.row_of[self.kept[fine.partition.owns(self.kept)] - fine.partition.start]
        laplacian, walk = coarse.laplacian(), fine.walk()
        refined = np.empty((len(group), signals.shape[1]), np.float32)

        def refine(columns: slice) -> None:
            width = columns.stop - columns.start
            outflow, (block, other) = coarse.zeros(width), fine.zeros(width, 2)
            laplacian.apply(coarse.pack(signals[:, columns]), outflow)
            rates, source = coarse.unpack(outflow, width) / volume, fine.zeros(width, 1)
            block[: len(group), :width] = groups.fetch(signals[:, columns].astype("f4"), group)
            source[0, : len(group), :width] = groups.fetch(rates.astype("f4"), group)
            inflow = (np.array([_MOBILITY], np.float32), source)
            for _ in range(_STEPS):
                walk.apply(block, other, _MOBILITY, 1 - _MOBILITY, add=inflow)
                other[rows] = block[rows]
                block, other = other, block
            del source, inflow
            refined[:, columns] = fine.unpack(block, width)

        fine.partition.map(refine, column_groups(signals.shape[1]))
        return refined


def coarse_size(n_kept: int) -> int:
    return _LEAST_GROUPS + _GROUPS_PER_KEPT * n_kept


def coarsen(graph: Graph, kept: np.ndarray, size: int | None = None) -> Coarsening:
    """Merge vertices, level by level, until only `size` are left that could merge further.

    The vertices `kept` stay alone. Just above that size few merge, so nothing jumps there. A graph
    whose smooth signals would not survive merging stays as it is.
    """
    partition, size = graph.partition, size or coarse_size(len(kept))
    group = np.arange(partition.start, partition.stop, dtype=np.int32)
    whole = Coarsening(graph, graph, group, kept, kept)
    if partition.n_vertices - len(kept) <= size:
        return whole
    mass = graph.degree * (1 + _JITTER * partition.random_rows(1, seed=0)[:, 0])
    first = level = Level(partition, graph.adjacency, mass)
    kept_groups, is_last = kept, False
    while not is_last:
        partner, strength = level.strongest_links(kept_groups)
        n_free = level.partition.reduce(np.count_nonzero(strength))
        most, links = int(_MOST_LINKS * n_free), (level.partition, partner, strength)
        if n_free <= size or not most:
            break
        groups, merges = find_groups(*links, most)
        if groups.n_vertices == level.partition.n_vertices:
            break
        if level is first and _loss(graph, groups, merges) > _MOST_LOSS:
            break
        if is_last := level.partition.n_vertices - groups.n_vertices >= n_free - size:
            groups, merges = find_groups(*links, n_free - size)
        group, kept_groups = (level.partition.fetch(merges, ids) for ids in (group, kept_groups))
        level = level.merged(groups, merges)
    if level is first:
        return whole
    level.adjacency.sort_indices()
    return Coarsening(graph, Graph(level.partition, level.adjacency), group, kept, kept_groups)


def _loss(graph: Graph, groups: Partition, group: np.ndarray) -> float:
    """How much smoothed noise varies within the groups: 0 is not at all, and 1 as if by chance."""
    partition, degree, walk = graph.partition, graph.degree, graph.walk()
    block, other = graph.pack(partition.random_rows(1, seed=1) - 0.5), graph.zeros(1)
    for _ in range(2 * _STEPS):
        walk.apply(block, other, _MOBILITY, 1 - _MOBILITY)
        block, other = other, block
    noise = graph.unpack(block, 1)[:, 0]
    # Noise stays large in small, nearly separate pieces, which must not speak for all the rest.
    noise -= np.float32(partition.reduce(degree @ noise) / graph.volume)
    typical = threshold_for(partition, np.abs(noise), partition.n_vertices // 2)
    signal = np.clip(noise, -3 * typical, 3 * typical, dtype=float)
    signal -= partition.reduce(degree @ signal) / graph.volume
    sums, volumes = (group_sums(groups, group, each) for each in (degree * signal, degree))
    between = groups.reduce((sums**2 / np.maximum(volumes, 1e-300)).sum())
    lost = 1 - between / partition.reduce(degree @ signal**2)
    share_merged = 1 - groups.reduce(np.count_nonzero(volumes)) / partition.reduce(
        np.count_nonzero(degree)
    )
    return float(lost / share_merged)
