"""Connected components: finding them across partitions, and linking them up."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from distsparse.kernels.compiled import kernel
from distsparse.neighbors.exact import closest
from distsparse.samples.partition import Partition

_DELEGATES = 4096  # About this many points stand for all components when links are sought.


def find_components(partition: Partition, adjacency: sparse.csr_array) -> tuple[int, np.ndarray]:
    """The number of components of a symmetric graph, and that of each owned vertex."""
    starts, columns = adjacency.indptr.astype(np.int64), adjacency.indices.astype("i4", copy=False)
    n_pieces, piece = _pieces(starts, columns, partition.start)
    if partition.n_partitions == 1:
        return n_pieces, piece
    counts = partition.gather(np.array([n_pieces]))
    piece = piece + counts[: partition.rank].sum()
    cut = np.flatnonzero(~partition.owns(adjacency.indices))
    near = piece[np.searchsorted(adjacency.indptr, cut, side="right") - 1]
    far = partition.fetch(piece, adjacency.indices[cut])
    links = partition.gather(np.unique(near * counts.sum() + far))
    n_components, component = _merged(counts.sum(), *np.divmod(links, counts.sum()))
    return n_components, component[piece]


def bridges(
    partition: Partition, adjacency: sparse.csr_array, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of short edges that make the graph connected. Every partition gets them all."""
    n_components, component = find_components(partition, adjacency)
    if n_components == 1:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    sizes = partition.reduce(np.bincount(component, minlength=n_components))
    lot = partition.random_rows(1, seed=0)[:, 0]
    lowest = np.ones(n_components)
    np.minimum.at(lowest, component, lot)
    lowest = partition.reduce(lowest, "min")
    limit = np.maximum(lowest, _DELEGATES / n_components / sizes)
    chosen = np.flatnonzero(lot <= limit[component])
    ids = partition.gather(chosen + partition.start)
    left, right = _spanning_links(*map(partition.gather, (points[chosen], component[chosen])))
    return ids[left], ids[right]


def _spanning_links(points: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Borůvka's method: in each round every group links to the nearest point outside it."""
    links = []
    while (n_groups := group.max() + 1) > 1:
        partner = _nearest_outsider(points, group)
        lengths = ((points - points[partner]) ** 2).sum(axis=1)
        by_length = np.argsort(lengths, kind="stable")
        shortest = by_length[np.unique(group[by_length], return_index=True)[1]]
        links.append(np.sort([shortest, partner[shortest]], axis=0))
        group = _merged(n_groups, group[shortest], group[partner[shortest]])[1][group]
    left, right = np.unique(np.hstack(links), axis=1)
    return left, right


def _nearest_outsider(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    # Two groups' numbers differ in some bit, so one search per bit meets every outsider.
    partner, best = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    for bit in range(int(group.max()).bit_length()):
        side = (group >> bit) & 1
        halves = np.flatnonzero(side == 0), np.flatnonzero(side == 1)
        for here, there in (halves, halves[::-1]):
            found = there[closest(points[here], points[there], 1)[:, 0]]
            lengths = ((points[here] - points[found]) ** 2).sum(axis=1)
            better = lengths < best[here]
            partner[here[better]], best[here[better]] = found[better], lengths[better]
    return partner


def _merged(n_groups: int, left: np.ndarray, right: np.ndarray) -> tuple[int, np.ndarray]:
    links = sparse.coo_array((np.ones(len(left)), (left, right)), (n_groups, n_groups))
    return connected_components(links, directed=False)


@kernel
def _pieces(starts: np.ndarray, columns: np.ndarray, first_id: int) -> tuple[int, np.ndarray]:
    """The components among the own vertices. SciPy would copy the graph twice to find them."""
    n_owned, n_pieces = len(starts) - 1, 0
    piece = np.empty(n_owned, np.int32)  # At first, an earlier vertex of the piece, or itself.
    for row in range(n_owned):
        root = piece[row] = row
        for entry in range(starts[row], starts[row + 1]):
            other = columns[entry] - first_id
            if 0 <= other < row:
                while piece[other] != other:
                    piece[other] = piece[piece[other]]
                    other = piece[other]
                piece[max(root, other)] = min(root, other)
                root = min(root, other)
    for row in range(n_owned):
        is_root = piece[row] == row
        piece[row] = n_pieces if is_root else piece[piece[row]]
        n_pieces += is_root
    return n_pieces, piece
