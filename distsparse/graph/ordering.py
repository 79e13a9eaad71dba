"""Numbering the vertices so that ranges of numbers are partitions with few edges between them.

Vertices are grouped in some hundreds of cells, and the small graph of the cells is halved again
and again. The order does not depend on the number of partitions, which only cuts it into ranges,
so each row of a product is summed alike however many there are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from distsparse.errors import InputError
from distsparse.kernels.compiled import kernel
from distsparse.neighbors.cells import fit_cells
from distsparse.neighbors.exact import closest
from distsparse.samples.partition import Partition

_MOST_CELLS = 1024
_POINTS_PER_CENTRE = 32
_MOST_VOTES = 200
_SETTLING_VOTES = 6
_ROW_BLOCK = 1 << 16


@dataclass(frozen=True)
class Ordering:
    """`new_ids` has the numbers in `partition` of the vertices that `before` owns."""

    before: Partition
    partition: Partition
    new_ids: np.ndarray

    def renumber(self, ids: np.ndarray) -> np.ndarray:
        """The new numbers of any vertices. -1 stays."""
        renumbered = np.full(len(ids), -1)
        renumbered[ids >= 0] = self.before.fetch(self.new_ids, ids[ids >= 0])
        return renumbered

    def move(self, rows: np.ndarray) -> np.ndarray:
        """Take a row per vertex to its new owner and place."""
        moved = np.empty((self.partition.n_owned, *rows.shape[1:]), rows.dtype)
        for block in self.before.row_blocks(_ROW_BLOCK):
            ids, arrived = self.partition.route(self.new_ids[block], rows[block])
            moved[ids - self.partition.start] = arrived
        return moved

    def move_graph(self, adjacency: sparse.csr_array) -> sparse.csr_array:
        """The new owner's rows of an adjacency, in the new numbers."""
        pieces = []
        for block in self.before.row_blocks(_ROW_BLOCK):
            part = adjacency[block]
            rows = np.repeat(self.new_ids[block], np.diff(part.indptr))
            columns = self.before.fetch(self.new_ids, part.indices)
            pieces.append(self.partition.route(rows, columns, part.data))
        rows, columns, weights = map(np.concatenate, zip(*pieces, strict=True))
        del pieces
        rows -= self.partition.start
        shape = (self.partition.n_owned, self.partition.n_vertices)
        return sparse.csr_array((weights, (rows, columns)), shape)


def order_evenly(partition: Partition, new_ids: np.ndarray) -> Ordering:
    """Give the owned vertices these numbers, and every partition as many."""
    return Ordering(
        partition, replace(partition, bounds=_cut(np.zeros(1, int), partition)), new_ids
    )


def order_by_points(partition: Partition, points: np.ndarray, seed: int = 0) -> Ordering:
    """Order float32 points by k-means cell. Two cells are linked by the points between them."""
    n_cells = _cell_count(partition, 0.5)
    sample = partition.fetch(points, partition.draw(_POINTS_PER_CENTRE * n_cells, seed))
    first = partition.rank == 0  # Another kind of processor might round differently.
    centres = partition.broadcast(fit_cells(sample, n_cells, partition.n_jobs) if first else None)
    nearest = closest(points, centres, min(3, len(centres)), partition.n_jobs)
    cell = nearest[:, 0]
    links = _count_links(cell[:, None], nearest, len(centres))
    return _by_cell(partition, cell, links)


def order_by_edges(partition: Partition, adjacency: sparse.csr_array, seed: int = 0) -> Ordering:
    """Order a graph's vertices by cells that grow along its edges from random seeds."""
    seeds = partition.draw(_cell_count(partition, 3), seed)
    unreached = len(seeds)  # This cell keeps the small components that have no seed.
    cell = np.full(partition.n_owned, unreached, np.int32)
    cell[seeds[partition.owns(seeds)] - partition.start] = np.flatnonzero(partition.owns(seeds))
    is_neighbor = np.bincount(adjacency.indices, minlength=partition.n_vertices) > 0
    neighbors = np.flatnonzero(is_neighbor)
    positions = (np.cumsum(is_neighbor, dtype=np.int32) - 1)[adjacency.indices]
    edges = (adjacency.indptr.astype(np.int64), positions, adjacency.data)

    for _ in range(_MOST_VOTES):
        voters = np.flatnonzero(cell == unreached)
        _vote(*edges, partition.fetch(cell, neighbors), voters, unreached, cell)
        if not partition.reduce(np.count_nonzero(cell[voters] != unreached)):
            break
    for lots in partition.random_rows(_SETTLING_VOTES, seed).T:
        # If all voted at once, neighbours would trade cells for ever.
        voters = np.flatnonzero(lots < 0.6)
        _vote(*edges, partition.fetch(cell, neighbors), voters, unreached, cell)

    far_cell = partition.fetch(cell, neighbors)[positions]
    links = _count_links(np.repeat(cell, np.diff(adjacency.indptr)), far_cell, unreached + 1)
    return _by_cell(partition, cell, links)


def order_cells(links: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The cells in a row, so that few `links` pass over its middle, its quarters, and so on."""
    links = (links + links.T).astype(float)
    np.fill_diagonal(links, 0)
    placed: list[int] = []
    waiting = [np.flatnonzero(sizes)]
    while waiting:
        cells = waiting.pop()
        if len(cells) == 1:
            placed.append(cells[0])
            continue
        side = _halve(links[np.ix_(cells, cells)], sizes[cells])
        # The half that has more to do with what came before, and less with what follows, leads.
        pull = 2 * links[cells][:, placed].sum(axis=1) - links[cells].sum(axis=1)
        pull += links[np.ix_(cells, cells)].sum(axis=1)
        leads = side if pull[side].sum() >= pull[~side].sum() else ~side
        waiting += [cells[~leads], cells[leads]]
    return np.array(placed)


def _halve(links: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A mask of half the vertices: the best of the cuts along the slowest eigenvectors."""
    laplacian = np.diag(links.sum(axis=1)) - links
    scale = sizes**-0.5
    last = min(3, len(sizes) - 1)
    _, vectors = linalg.eigh(scale[:, None] * laplacian * scale, subset_by_index=(1, last))
    sides = []
    for vector in vectors.T:
        order = np.argsort(vector * scale, kind="stable")
        middle = np.abs(np.cumsum(sizes[order])[:-1] - sizes.sum() / 2).argmin()
        sides.append(_improve(links, sizes, np.isin(np.arange(len(sizes)), order[: middle + 1])))
    return min(sides, key=lambda side: side @ links @ ~side)


def _improve(links: np.ndarray, sizes: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Fiduccia and Mattheyses's method: move each cell in turn, and keep the best cut seen."""
    sign = np.where(side, 1.0, -1.0)
    slack = max(abs(sign @ sizes), np.median(sizes))
    while True:
        trial, free, field = sign.copy(), np.ones(len(sign), bool), links @ sign
        gain = best_gain = 0.0
        while (movable := free & (trial * (trial @ sizes) >= 0)).any():
            cell = np.where(movable, -trial * field, -np.inf).argmax()
            gain -= trial[cell] * field[cell]
            field -= 2 * trial[cell] * links[cell]
            trial[cell], free[cell] = -trial[cell], False
            if gain > best_gain and abs(trial @ sizes) <= slack:
                sign, best_gain = trial.copy(), gain
        if best_gain == 0:
            return sign > 0


def _by_cell(partition: Partition, cell: np.ndarray, links: np.ndarray) -> Ordering:
    counts = partition.gather(np.bincount(cell, minlength=len(links))[None])
    sizes = counts.sum(axis=0)
    # Summed as sparse matrices, the links stay small however many partitions send theirs.
    own_links, *others = partition.all_to_all(
        [sparse.csr_array(links)] + [None] * (partition.n_partitions - 1)
    )
    first = partition.rank == 0
    order = partition.broadcast(
        order_cells(sum(others, own_links).toarray(), sizes) if first else None
    )

    borders = np.cumsum([0, *sizes[order]])
    starts = np.zeros(len(sizes), np.int64)
    starts[order] = borders[:-1]
    own = counts[partition.rank]
    offsets = starts + counts[: partition.rank].sum(axis=0) - (np.cumsum(own) - own)
    by_cell = np.argsort(cell, kind="stable")
    new_ids = np.empty(len(cell), np.int32)
    new_ids[by_cell] = offsets[cell[by_cell]] + np.arange(len(cell))
    return Ordering(partition, replace(partition, bounds=_cut(borders, partition)), new_ids)


def _cut(borders: np.ndarray, partition: Partition) -> np.ndarray:
    """Even ranges, whose ends move a little to fall between two cells."""
    if partition.n_vertices < partition.n_partitions:
        raise InputError(
            f"There are only {partition.n_vertices} distinct samples for "
            f"{partition.n_partitions} partitions. Use fewer partitions."
        )
    even = np.arange(partition.n_partitions + 1) * partition.n_vertices // partition.n_partitions
    nearest = borders[np.abs(borders - even[:, None]).argmin(axis=1)]
    return np.where(np.abs(nearest - even) <= 0.03 * even[1], nearest, even)


def _cell_count(partition: Partition, factor: float) -> int:
    return int(np.clip(factor * partition.n_vertices**0.5, 1, _MOST_CELLS))


def _count_links(near: np.ndarray, far: np.ndarray, n_cells: int) -> np.ndarray:
    pairs = (near * n_cells + far).ravel()
    return np.bincount(pairs, minlength=n_cells**2).reshape(n_cells, n_cells)


@kernel
def _vote(
    starts: np.ndarray,
    positions: np.ndarray,
    weights: np.ndarray,
    neighbor_cells: np.ndarray,
    voters: np.ndarray,
    unreached: int,
    cell: np.ndarray,
) -> None:
    """Each voter joins the cell that its edges give the most weight."""
    support = np.zeros(unreached + 1, np.float32)
    for vertex in voters:
        most = np.float32(0)
        for entry in range(starts[vertex], starts[vertex + 1]):
            theirs = neighbor_cells[positions[entry]]
            support[theirs] += weights[entry]
            if theirs != unreached and support[theirs] > most:
                cell[vertex], most = theirs, support[theirs]
        for entry in range(starts[vertex], starts[vertex + 1]):
            support[neighbor_cells[positions[entry]]] = 0
