"""Finding the few samples whose affine hull lies nearest to a query.

A subset is a row of sample numbers. The first is its anchor, which also stands in for any sample
that would add no direction to the hull.
"""

import numpy as np

from distsparse.kernels.compiled import kernel
from distsparse.neighbors.exact import squared_norms

# A sample adds no direction if this share of its squared offset is all that leaves the hull,
_DEPENDENT = 1e-10
# or this share of the largest squared norm, which is rounding.
_COINCIDENT = 1e-22


def best_subsets(queries: np.ndarray, points: np.ndarray, kappa: int) -> np.ndarray:
    """For each query, the best of all subsets of `kappa` points, which lie about the origin."""
    subsets = np.zeros((len(queries), kappa), np.int64)
    norms = squared_norms(points)
    _enumerate(points, norms, points @ queries.T, _COINCIDENT * norms.max(), subsets)
    return subsets


def pursue(queries: np.ndarray, candidates: np.ndarray, kappa: int) -> np.ndarray:
    """Greedy affine pursuit: take the nearest candidate, then whichever brings the hull nearest.

    `candidates` lie about the origin. They are (candidates, features), or a set for each query.
    """
    rows, shared = np.arange(len(queries)), candidates.ndim == 2

    def products(vectors: np.ndarray) -> np.ndarray:
        return vectors @ candidates.T if shared else (candidates @ vectors[:, :, None])[:, :, 0]

    def take(chosen: np.ndarray) -> np.ndarray:
        return candidates[chosen] if shared else candidates[rows, chosen]

    def along(vectors: np.ndarray) -> np.ndarray:
        """The product of each candidate's offset from the anchor with its query's vector."""
        return products(vectors) - np.vecdot(anchors, vectors)[:, None]

    norms = squared_norms(candidates)
    subsets = np.empty((len(queries), kappa), np.int64)
    subsets[:] = (norms - 2 * products(queries)).argmin(axis=1)[:, None]
    anchors = take(subsets[:, 0])
    left, basis = queries - anchors, np.zeros((len(queries), kappa - 1, queries.shape[1]))
    # Of each offset's part outside the hull so far: its squared length, its product with `left`.
    lengths = norms - 2 * along(anchors) - squared_norms(anchors)[:, None]
    overlaps = along(left)
    least = _DEPENDENT * np.maximum(lengths, 1e-3 * norms.max(axis=-1, keepdims=True))
    reached = _COINCIDENT * squared_norms(left)
    for step in range(1, kappa):
        gains = overlaps**2 / np.where(lengths > least, lengths, np.inf)
        chosen = gains.argmax(axis=1)
        subsets[:, step] = np.where(gains[rows, chosen] > reached, chosen, subsets[:, 0])
        direction, earlier = take(subsets[:, step]) - anchors, basis[:, : step - 1]
        direction -= (np.vecdot(earlier, direction[:, None])[:, None] @ earlier)[:, 0]
        direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-300)
        basis[:, step - 1], shares = direction, along(direction)
        overlaps -= shares * np.vecdot(left, direction)[:, None]
        lengths -= shares**2
    return subsets


def project(
    queries: np.ndarray, points: np.ndarray, subsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, which sum to 1, of each hull's nearest point, and its squared distance."""
    anchors = points[subsets[:, 0]]
    edges, left = points[subsets[:, 1:]] - anchors[:, None], queries - anchors
    gram, diagonal = edges @ edges.mT, np.arange(subsets.shape[1] - 1)
    gram[:, diagonal, diagonal] += subsets[:, 1:] == subsets[:, :1]
    steps = np.linalg.solve(gram, edges @ left[:, :, None])
    left -= (steps.mT @ edges)[:, 0]
    return np.column_stack([1 - steps.sum(axis=(1, 2)), steps[:, :, 0]]), squared_norms(left)


@kernel
def _enumerate(
    points: np.ndarray, norms: np.ndarray, products: np.ndarray, least: float, best: np.ndarray
) -> None:
    """Walk the tree of subsets. Each node's Gram-Schmidt step serves all the queries."""
    (n_points, n_features), (n_queries, kappa) = points.shape, best.shape
    path, subset = np.zeros(kappa, np.int64), np.zeros(kappa, np.int64)
    basis, coordinates = np.zeros((kappa, n_features)), np.zeros((kappa, n_queries))
    # Squared distances, less the query's squared norm: to the hull at each depth, and the least.
    left, record = np.zeros((kappa, n_queries)), np.full(n_queries, np.inf)
    depth = 0
    while depth >= 0:
        point, anchor = path[depth], path[0]
        if point > n_points - kappa + depth:
            depth -= 1
            path[depth] += 1
            continue
        if depth == 0:
            subset[0] = anchor
            for query in range(n_queries):
                left[0, query] = norms[anchor] - 2 * products[anchor, query]
            depth, path[1] = 1, anchor + 1
            continue

        whole = offset = 0.0
        for feature in range(n_features):
            edge = basis[depth, feature] = points[point, feature] - points[anchor, feature]
            whole += edge * edge
            offset += edge * points[anchor, feature]
        for query in range(n_queries):
            coordinates[depth, query] = products[point, query] - products[anchor, query] - offset
        length = whole
        for earlier in range(1, depth):
            share = length = 0.0
            for feature in range(n_features):
                share += basis[depth, feature] * basis[earlier, feature]
            for feature in range(n_features):
                basis[depth, feature] -= share * basis[earlier, feature]
                length += basis[depth, feature] ** 2
            for query in range(n_queries):
                coordinates[depth, query] -= share * coordinates[earlier, query]
        adds = length > max(_DEPENDENT * whole, least)
        subset[depth], gain = point if adds else anchor, 1 / np.sqrt(length) if adds else 0.0

        if depth + 1 < kappa:
            for feature in range(n_features):
                basis[depth, feature] *= gain
            for query in range(n_queries):
                coordinates[depth, query] *= gain
                left[depth, query] = left[depth - 1, query] - coordinates[depth, query] ** 2
            depth += 1
            path[depth] = point + 1
            continue
        n_better = 0
        for query in range(n_queries):
            distance = left[depth - 1, query] - (gain * coordinates[depth, query]) ** 2
            n_better += distance < record[query]
        for query in range(n_queries if n_better else 0):
            distance = left[depth - 1, query] - (gain * coordinates[depth, query]) ** 2
            if distance < record[query]:
                record[query] = distance
                for place in range(kappa):
                    best[query, place] = subset[place]
        path[depth] += 1
