"""The weights with which a point's neighbours best rebuild it."""

import numpy as np

from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import load, maximum, prefetch_row, splat, store, total
from distsparse.kernels.threads import map_in_threads, spans

_RIDGE = 0.1
_FLOOR = 0.001  # The share of a point's weight that is spread evenly over its neighbours.
_TOL = 1e-3
_MOST_SWEEPS = 200
_LANES = 16


def reconstruction_weights(
    queries: np.ndarray, points: np.ndarray, ids: np.ndarray, n_jobs: int | None = 1
) -> np.ndarray:
    """For each query, the w on the simplex that minimises wᵀ(G/t + 0.1·I)w.

    G is the Gram matrix of the offsets to its neighbours `points[ids]`, and t its mean diagonal.
    """
    weights, points = np.empty(ids.shape, np.float32), np.ascontiguousarray(points)
    map_in_threads(
        lambda rows: _reconstruct(queries[rows], points, ids[rows], weights[rows]),
        spans(len(ids), 4096),
        n_jobs,
    )
    return weights + np.float32(_FLOOR / ids.shape[1])


@kernel
def _reconstruct(
    queries: np.ndarray, points: np.ndarray, ids: np.ndarray, weights: np.ndarray
) -> None:
    """Each step of one query's problem waits for the last, so sixteen are solved side by side."""
    k, n_features = ids.shape[1], points.shape[1]
    offsets = np.zeros((k + 3, -(-n_features // _LANES) * _LANES), np.float32)
    grams, solutions = np.zeros((k + 3, k, _LANES), np.float32), np.zeros((k, _LANES), np.float32)
    for first in range(0, len(ids), _LANES):
        n_lanes = min(_LANES, len(ids) - first)
        for lane in range(n_lanes):
            row = first + lane
            for entry in range(k):
                prefetch_row(points, ids[min(row + 1, len(ids) - 1), entry])
                other = ids[row, entry]
                for feature in range(n_features):
                    offsets[entry, feature] = points[other, feature] - queries[row, feature]
            _lower_gram(offsets, grams, lane)
        _regularize(grams)
        _minimize_on_simplex(grams, solutions, n_lanes)
        for lane in range(n_lanes):
            for entry in range(k):
                weights[first + lane, entry] = solutions[entry, lane]


@kernel
def _lower_gram(offsets: np.ndarray, grams: np.ndarray, lane: int) -> None:
    """One lane's lower triangle, four rows at a time. Both arrays have three rows to spare."""
    k, width = grams.shape[1], offsets.shape[1]
    for i in range(0, k, 4):
        for j in range(min(i + 4, k)):
            a = b = c = d = splat(np.float32(0), _LANES)
            for at in range(0, width, _LANES):
                right = load(offsets, j * width + at, _LANES)
                a += load(offsets, i * width + at, _LANES) * right
                b += load(offsets, (i + 1) * width + at, _LANES) * right
                c += load(offsets, (i + 2) * width + at, _LANES) * right
                d += load(offsets, (i + 3) * width + at, _LANES) * right
            grams[i, j, lane], grams[i + 1, j, lane] = total(a), total(b)
            grams[i + 2, j, lane], grams[i + 3, j, lane] = total(c), total(d)


@kernel
def _regularize(grams: np.ndarray) -> None:
    """From the lower triangles of G to the whole of G/t + 0.1·I."""
    k, factors = grams.shape[1], np.zeros(_LANES, np.float32)
    for lane in range(_LANES):
        trace = np.float32(1e-30)
        for i in range(k):
            trace += grams[i, i, lane]
        factors[lane] = np.float32(k) / trace
    for i in range(k):
        for j in range(i + 1):
            entry = load(grams, (i * k + j) * _LANES, _LANES) * load(factors, 0, _LANES)
            entry += splat(np.float32(_RIDGE * (i == j)), _LANES)
            store(grams, (i * k + j) * _LANES, entry)
            store(grams, (j * k + i) * _LANES, entry)


@kernel
def _minimize_on_simplex(grams: np.ndarray, solutions: np.ndarray, n_lanes: int) -> None:
    """Coordinate descent on ½vᵀGv − Σv over v ≥ 0, whose minimiser is a multiple of w.

    A lane that has converged stops moving, so that no result depends on the other lanes.
    """
    k, zero = len(solutions), splat(np.float32(0), _LANES)
    slack, gains = np.empty_like(solutions), np.empty_like(solutions)
    sums = np.zeros((3, _LANES), np.float32)
    mass, moved, is_moving = sums[0], sums[1], sums[2]
    for i in range(k):
        for lane in range(_LANES):
            solutions[i, lane], slack[i, lane], gains[i, lane] = 0, 1, 1 / grams[i, i, lane]
            is_moving[lane] = lane < n_lanes
    for _ in range(_MOST_SWEEPS):
        store(moved, 0, zero)
        for at in range(0, k * _LANES, _LANES):
            before = load(solutions, at, _LANES)
            step = maximum(load(slack, at, _LANES) * load(gains, at, _LANES), zero - before)
            step *= load(is_moving, 0, _LANES)
            store(solutions, at, before + step)
            store(mass, 0, load(mass, 0, _LANES) + step)
            store(moved, 0, load(moved, 0, _LANES) + maximum(step, zero - step))
            for other in range(0, k * _LANES, _LANES):
                change = step * load(grams, at * k + other, _LANES)
                store(slack, other, load(slack, other, _LANES) - change)
        n_moving = 0
        for lane in range(_LANES):
            is_moving[lane] = moved[lane] > _TOL * mass[lane]
            n_moving += is_moving[lane] > 0
        if not n_moving:
            break
    for i in range(k):
        for lane in range(_LANES):
            solutions[i, lane] /= mass[lane]
