"""The one exact index: of graphs, affine hulls, eigenmaps and new samples."""

import numpy as np
from scipy.spatial import KDTree

from distsparse.errors import InputError
from distsparse.kernels.compiled import kernel
from distsparse.kernels.threads import spans, thread_count
from distsparse.neighbors.exact import (
    OVERFLOW,
    TREE_DIMENSIONS,
    all_pairs,
    closest,
    ranked,
    squared_norms,
    without_self,
)

LARGEST = 1e150  # Squares of coordinates must stay finite: up to here in float64,
_LARGEST_ROUGH = 1e15  # and up to here in float32.
_SPARE = 4  # Further candidates, among which float32 may have hidden a true neighbour.


class NeighborIndex:
    """The exact nearest of some finite float32 or float64 points.

    Few features go in a k-d tree. Otherwise float32 products with `rough` copies of the points
    find candidates, which are then measured exactly.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = KDTree(_bounded(points)) if points.shape[1] <= TREE_DIMENSIONS else None
        if self._tree is None:
            # Medians, so that a few extreme points cost the others no precision.
            sample = _bounded(points[:: len(points) // 32 + 1])
            self._centre = np.sort(sample, axis=0)[len(sample) // 2]
            reach = np.sort(abs(sample - self._centre).max(axis=1))
            self._gain = 1 / max(reach[len(reach) // 2] or reach[-1] or 1, 1 / LARGEST)
            self.rough = self.rounded(points)

    def nearest(
        self, queries: np.ndarray, k: int, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and squared distances of each query's `k` nearest points, nearest first."""
        if self._tree is not None:
            workers = thread_count(n_jobs)
            distances, ids = self._tree.query(_bounded(queries), range(1, k + 1), workers=workers)
            return ids, distances**2
        rough = self.rounded(queries)
        candidates = closest(rough, self.rough, min(k + _SPARE, len(self.points)), n_jobs)
        return self._settle(queries, rough, candidates, k, n_jobs)

    def nearest_others(self, k: int, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
        """The same for the points themselves, none of which is its own neighbour."""
        if self._tree is not None:
            # In the tree's order, one query finds in the cache what the one before it read.
            ids, squared = self.nearest(self.points[self._tree.indices], k + 1, n_jobs)
            back = np.argsort(self._tree.indices)
            ids, squared = ids[back].astype(np.int32), squared[back]
        else:
            candidates = all_pairs(self.rough, min(k + 1 + _SPARE, len(self.points)), n_jobs)
            ids, squared = self._settle(self.points, self.rough, candidates, k + 1, n_jobs)
        return without_self(ids, squared, np.arange(len(ids)))

    @np.errstate(over="ignore", invalid="ignore")
    def _settle(
        self, queries: np.ndarray, rough: np.ndarray, ids: np.ndarray, k: int, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Measure the candidates and, where rounding could reach past the spare ones, more."""
        ids, squared = ranked(queries, self.points, ids, n_jobs)
        size, norms = ids.shape[1], squared_norms(rough)
        kept, spare = (squared[:, [k - 1, -1]] * self._gain**2).T
        rounding = 4e-7 * (rough.shape[1] ** 0.5 + 4) * (norms + spare)
        are_ties = (spare - kept <= 1e-6 * kept) & (rounding < 1e-3 * kept)  # As in whole numbers.
        is_doubtful = (spare - kept < rounding) & (kept > 0) & ~are_ties
        doubtful = np.flatnonzero(is_doubtful & (size < len(self.points)))
        for tile in spans(len(doubtful), 256):
            rows = doubtful[tile]
            distances = squared_norms(self.rough) - 2 * rough[rows] @ self.rough.T
            for row, line in zip(rows, distances, strict=True):
                near = line <= spare[row] + 2 * rounding[row] - norms[row]
                near[ids[row]] = True
                found = ranked(queries[[row]], self.points, near.nonzero()[0].astype("i4")[None])
                ids[row], squared[row] = (each[0, :size] for each in found)
        return ids[:, :k], squared[:, :k]

    def rounded(self, points: np.ndarray) -> np.ndarray:
        """Float32 copies, from the origin and in the unit of `rough`."""
        rough = np.empty(points.shape, np.float32)
        _round(points, self._centre, self._gain, rough)
        return rough


def _bounded(points: np.ndarray) -> np.ndarray:
    """Float64 copies at finite distances. A tree would name no true point at an infinite one."""
    if np.isnan(points).any():
        raise InputError(OVERFLOW)
    return np.clip(points, -LARGEST, LARGEST, dtype=np.float64)


@kernel
def _round(points: np.ndarray, centre: np.ndarray, gain: float, rough: np.ndarray) -> None:
    for row in range(len(points)):
        for feature in range(len(centre)):
            moved = (points[row, feature] - centre[feature]) * gain
            rough[row, feature] = min(max(moved, -_LARGEST_ROUGH), _LARGEST_ROUGH)
