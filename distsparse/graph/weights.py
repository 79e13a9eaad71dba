"""From points, or from a user's edges, to a partition's rows of a symmetric adjacency."""

from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.graph.components import bridges
from distsparse.graph.reconstruction import reconstruction_weights
from distsparse.kernels.compiled import kernel
from distsparse.neighbors.cells import search
from distsparse.samples.partition import Partition

DEFAULT_NEIGHBORS = {"auto": 20, "gaussian": 10}
_LEAST_GAUSSIAN = 1e-6  # An outlier's weights must not vanish, or it could not be decided.
_FAINTEST = 1e-20  # The least weight in a given graph, as a share of the largest.
_ROW_BLOCK = 1 << 16


def neighbor_count(affinity: str, n_neighbors: int | None, n_candidates: int) -> int:
    return min(n_neighbors or DEFAULT_NEIGHBORS[affinity], n_candidates)


def graph_from_points(
    partition: Partition,
    points: np.ndarray,
    affinity: str = "auto",
    n_neighbors: int | None = None,
    seed: int = 0,
) -> tuple[sparse.csr_array, float]:
    """The connected neighbour graph of float32 points, and the recall of its search."""
    k = neighbor_count(affinity, n_neighbors, partition.n_vertices - 1)
    if k == 0:
        return sparse.csr_array((partition.n_owned, 1), dtype=np.float32), 1.0
    ids, squared, recall = search(partition, points, k, seed=seed)
    weights = gaussian_weights(partition, squared) if affinity == "gaussian" else None
    del squared  # Each of these arrays is a tenth of a large job's memory.
    if weights is None:
        weights = shared_weights(partition, points, ids)
    directed = _rows(partition, ids, weights)
    del ids, weights
    adjacency = with_transpose(partition, directed, "max" if affinity == "gaussian" else "sum")
    del directed
    return _joined(partition, adjacency, points), recall


def gaussian_weights(partition: Partition, squared: np.ndarray) -> np.ndarray:
    """The paper's weights exp(−distance²/σ), with σ the mean square of the last distance."""
    sigma = partition.reduce(squared[:, -1].sum(dtype=np.float64)) / partition.n_vertices
    return np.maximum(np.exp(-squared / (sigma or 1)), _LEAST_GAUSSIAN)


def shared_weights(partition: Partition, points: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Weights that rebuild each point from its neighbours, and sum to a half on average.

    Each is multiplied by the share of neighbours that its ends have in common, which weakens
    the stray edges between clusters.
    """
    weights = np.empty(ids.shape, np.float32)
    for block in partition.row_blocks(_ROW_BLOCK):
        table, positions = partition.look_up(points, ids[block])
        weights[block] = reconstruction_weights(points[block], table, positions, partition.n_jobs)
        first_id, their_lists = partition.start + block.start, partition.look_up(ids, ids[block])
        weights[block] *= _count_shared(ids[block], first_id, *their_lists, partition.n_vertices)
    weights *= partition.n_vertices / (2 * partition.reduce(weights.sum(dtype=np.float64)))
    return weights


def symmetrize(
    partition: Partition, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray
) -> sparse.csr_array:
    """The adjacency of edges that any partition may hold, without self-loops.

    An edge that is listed more than once, in either direction, takes its largest weight.
    """
    edges = (rows != columns) & (weights > 0)
    directed = _owned_rows(partition, rows[edges], columns[edges], weights[edges])
    return with_transpose(partition, directed, "max")


def moderated(partition: Partition, adjacency: sparse.csr_array) -> sparse.csr_array:
    """A given graph, with weights whose sums and reciprocals float32 can hold.

    Extreme ones change their unit by a power of two, and the faintest are raised.
    """
    largest = float(partition.reduce(adjacency.data.max(initial=0), "max"))
    if not np.isfinite(largest):
        raise InputError("The graph has weights above 3e38. Divide all of them by a constant.")
    exponent, least = np.frexp(largest)[1], _FAINTEST * largest
    exponent *= abs(exponent) > 30
    if not exponent and adjacency.data.min(initial=largest) >= least:
        return adjacency
    weights = np.ldexp(np.maximum(adjacency.data, least), -exponent)
    return sparse.csr_array((weights, adjacency.indices, adjacency.indptr), adjacency.shape)


def with_transpose(
    partition: Partition, directed: sparse.csr_array, combine: Literal["max", "sum"]
) -> sparse.csr_array:
    """Combine the owned rows of a matrix with the same rows of its transpose."""
    transposed = _transposed(partition, directed)
    return directed.maximum(transposed) if combine == "max" else directed + transposed


def _transposed(partition: Partition, directed: sparse.csr_array) -> sparse.csr_array:
    by_column = directed.T.tocsr()
    if partition.n_partitions == 1:
        return by_column
    shares = (by_column[start:stop] for start, stop in pairwise(partition.bounds))
    messages = [(rows.data, rows.indices, rows.indptr) for rows in shares]
    del by_column
    pieces = [
        sparse.csr_array(tuple(piece), (partition.n_owned, width))
        for piece, width in zip(
            partition.all_to_all(messages), np.diff(partition.bounds), strict=True
        )
    ]
    return sparse.hstack(pieces, format="csr")


def _rows(partition: Partition, ids: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """The matrix of these lists, in their own memory."""
    starts = np.arange(len(ids) + 1, dtype=sparse.get_index_dtype(maxval=2 * ids.size))
    entries = (weights.astype(np.float32, copy=False).ravel(), ids.ravel(), starts * ids.shape[1])
    matrix = sparse.csr_array(entries, (len(ids), partition.n_vertices))
    matrix.sort_indices()
    return matrix


def _owned_rows(
    partition: Partition, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray
) -> sparse.csr_array:
    rows, columns, weights = partition.route(rows, columns, weights.astype(np.float32))
    shape = (partition.n_owned, partition.n_vertices)
    entries, entry = np.unique(
        (rows - partition.start) * np.int64(shape[1]) + columns, return_inverse=True
    )
    largest = np.zeros(len(entries), np.float32)
    np.maximum.at(largest, entry, weights)
    return sparse.csr_array((largest, np.array(np.divmod(entries, shape[1]), np.int32)), shape)


def _joined(
    partition: Partition, adjacency: sparse.csr_array, points: np.ndarray
) -> sparse.csr_array:
    left, right = bridges(partition, adjacency, points)
    if len(left) == 0:
        return adjacency
    mean_weight = partition.reduce(adjacency.data.sum(dtype=float)) / partition.reduce(
        adjacency.nnz
    )
    owned = partition.owns(left)
    weights = np.full(owned.sum(), mean_weight)
    return adjacency + symmetrize(partition, left[owned], right[owned], weights)


@kernel
def _count_shared(
    ids: np.ndarray, first_id: int, lists: np.ndarray, positions: np.ndarray, n_vertices: int
) -> np.ndarray:
    """The neighbours that each edge's ends have in common. A point is its own neighbour."""
    counts = np.empty(ids.shape, np.float32)
    is_neighbor = np.zeros(n_vertices, np.uint8)
    k = ids.shape[1]
    for row in range(len(ids)):
        is_neighbor[first_id + row] = 1
        for entry in range(k):
            is_neighbor[ids[row, entry]] = 1
        for entry in range(k):
            shared, other = 1, positions[row, entry]
            for theirs in range(k):
                shared += is_neighbor[np.uint32(lists[other, theirs])]
            counts[row, entry] = shared
        is_neighbor[first_id + row] = 0
        for entry in range(k):
            is_neighbor[ids[row, entry]] = 0
    return counts
