"""From points, or from a user's edges, to a partition's rows of a symmetric adjacency."""

from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.graph.components import bridges
from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import load, splat, store, total
from distsparse.kernels.threads import map_in_threads, spans
from distsparse.neighbors.cells import Neighbors, search
from distsparse.samples.partition import Partition

DEFAULT_NEIGHBORS = {"auto": 20, "gaussian": 10}
_RIDGE = 0.1
_FLOOR = 0.001  # The share of a point's weight that is spread evenly over its neighbours.
_LEAST_GAUSSIAN = 1e-6  # An outlier's weights must not vanish, or it could not be decided.
_FAINTEST = 1e-20  # The least weight in a given graph, as a share of the largest.
_ROW_BLOCK = 1 << 16
_LANES = 16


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
    neighbors = search(partition, points, k, seed=seed)
    if affinity == "gaussian":
        adjacency = gaussian_graph(partition, neighbors)
    else:
        adjacency = reconstruction_graph(partition, points, neighbors.ids)
    return _joined(partition, adjacency, points), neighbors.recall


def gaussian_graph(partition: Partition, neighbors: Neighbors) -> sparse.csr_array:
    """The paper's weights exp(−distance²/σ), with σ the mean square of the last distance."""
    sigma = partition.reduce(neighbors.squared[:, -1].sum(dtype=np.float64)) / partition.n_vertices
    weights = np.maximum(np.exp(-neighbors.squared / (sigma or 1)), _LEAST_GAUSSIAN)
    return with_transpose(partition, _rows(partition, neighbors.ids, weights), "max")


def reconstruction_graph(
    partition: Partition, points: np.ndarray, ids: np.ndarray
) -> sparse.csr_array:
    """Weights that rebuild each point from its neighbours, scaled to a mean degree of 1.

    Each is multiplied by the share of neighbours that its ends have in common, which weakens
    the stray edges between clusters.
    """
    weights = np.empty(ids.shape, np.float32)
    for block in partition.row_blocks(_ROW_BLOCK):
        table, positions = partition.look_up(points, ids[block])
        weights[block] = reconstruction_weights(points[block], table, positions, partition.n_jobs)
        first_id, their_lists = partition.start + block.start, partition.look_up(ids, ids[block])
        weights[block] *= _count_shared(ids[block], first_id, *their_lists, partition.n_vertices)
    weights *= partition.n_vertices / partition.reduce(weights.sum(dtype=np.float64))
    return with_transpose(partition, _rows(partition, ids, weights), "mean")


def reconstruction_weights(
    queries: np.ndarray, points: np.ndarray, ids: np.ndarray, n_jobs: int | None = 1
) -> np.ndarray:
    """For each query, the w on the simplex that minimises wᵀ(G/t + 0.1·I)w.

    G is the Gram matrix of the offsets to its neighbours `points[ids]`, and t its mean diagonal.
    """
    weights = np.empty(ids.shape, np.float32)
    map_in_threads(
        lambda rows: _reconstruct(queries[rows], points, ids[rows], weights[rows]),
        spans(len(ids), 4096),
        n_jobs,
    )
    return weights + np.float32(_FLOOR / ids.shape[1])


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
    partition: Partition, directed: sparse.csr_array, combine: Literal["max", "mean"]
) -> sparse.csr_array:
    """Combine the owned rows of a matrix with the same rows of its transpose."""
    by_column = directed.T.tocsr()
    shares = (by_column[start:stop] for start, stop in pairwise(partition.bounds))
    received = partition.all_to_all([(rows.data, rows.indices, rows.indptr) for rows in shares])
    pieces = [
        sparse.csr_array(tuple(piece), (partition.n_owned, width))
        for piece, width in zip(received, np.diff(partition.bounds), strict=True)
    ]
    transposed = sparse.hstack(pieces, format="csr")
    return directed.maximum(transposed) if combine == "max" else (directed + transposed) * 0.5


def _rows(partition: Partition, ids: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    starts = np.arange(len(ids) + 1, dtype=sparse.get_index_dtype(maxval=2 * ids.size))
    entries = (weights.astype(np.float32).ravel(), ids.flatten(), starts * ids.shape[1])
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
    mean_weight = partition.reduce(adjacency.sum(dtype=float)) / partition.reduce(adjacency.nnz)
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


@kernel
def _reconstruct(
    queries: np.ndarray, points: np.ndarray, ids: np.ndarray, weights: np.ndarray
) -> None:
    k, n_features = ids.shape[1], points.shape[1]
    offsets = np.zeros((k, -(-n_features // _LANES) * _LANES), np.float32)
    gram = np.zeros((k, -(-k // _LANES) * _LANES), np.float32)
    slack = np.zeros(gram.shape[1], np.float32)
    for row in range(len(ids)):
        for entry in range(k):
            other = ids[row, entry]
            for feature in range(n_features):
                offsets[entry, feature] = points[other, feature] - queries[row, feature]
        _regularized_gram(offsets, gram)
        _minimize_on_simplex(gram, slack, weights[row])


@kernel
def _regularized_gram(offsets: np.ndarray, gram: np.ndarray) -> None:
    k, width = offsets.shape
    trace = np.float32(1e-30)
    for i in range(k):
        for j in range(i + 1):
            products = splat(np.float32(0), _LANES)
            for at in range(0, width, _LANES):
                left = load(offsets, i * width + at, _LANES)
                products += left * load(offsets, j * width + at, _LANES)
            gram[i, j] = gram[j, i] = total(products)
        trace += gram[i, i]
    factor = np.float32(k) / trace
    for i in range(k):
        for j in range(gram.shape[1]):
            gram[i, j] *= factor
        gram[i, i] += np.float32(_RIDGE)


@kernel
def _minimize_on_simplex(gram: np.ndarray, slack: np.ndarray, weights: np.ndarray) -> None:
    """Coordinate descent on ½vᵀGv − Σv over v ≥ 0, whose minimiser is a multiple of w."""
    k, width = gram.shape
    for i in range(k):
        weights[i], slack[i] = 0, 1
    mass = np.float32(0)
    for _ in range(200):
        moved = np.float32(0)
        for i in range(k):
            step = max(slack[i] / gram[i, i], -weights[i])
            weights[i] += step
            mass += step
            moved += abs(step)
            for at in range(0, width, _LANES):
                change = splat(step, _LANES) * load(gram, i * width + at, _LANES)
                store(slack, at, load(slack, at, _LANES) - change)
        if moved <= 1e-3 * mass:
            break
    for i in range(k):
        weights[i] /= mass
