"""Ridge regression on the classes' indicators, linear or through a kernel.

Its leave-one-out scores come in closed form, and choose its penalty and its kernel's width.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg

from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import load, maximum, repeat, splat, store
from distsparse.kernels.threads import spans

_LANDMARKS = 800
_LANES = 32
_ROWS = 128  # Their similarities stay in the cache.
_PENALTIES = np.logspace(-2.5, 1, 8)  # Multiples of the features' mean squared length.
_DECAYS = (0.5, 2.0, 7.0)  # Over the mean distance between two samples.


@dataclass(frozen=True, eq=False)
class Ridge:
    """Scores are `similarities @ weights + offset`.

    The similarities are the points themselves or, with a `distance`, exp(−decay × that distance)
    to each of the landmarks.
    """

    distance: str | None = None
    decay: float | None = None
    landmarks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    offset: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def scores(self, points: np.ndarray) -> np.ndarray:
        blocks = spans(len(points), _ROWS) or [slice(0)]
        found = [self._similarities(points[rows]) @ self.weights for rows in blocks]
        return np.vstack(found) + self.offset

    def fit(self, points: np.ndarray, indicators: np.ndarray, seed: int) -> tuple[Self, np.ndarray]:
        """The fitted model, and each point's scores without its own label.

        The first points become the landmarks. A model that has been fitted keeps its decay.
        """
        if self.distance is None:
            return self._regress(points.astype(np.float64), indicators)
        placed = replace(self, landmarks=points[:_LANDMARKS])
        distances = placed._distances(points)
        unit = float(distances.mean()) or 1.0
        decays = [decay / unit for decay in _DECAYS] if self.decay is None else [self.decay]
        fits = (replace(placed, decay=decay)._regress_on(distances, indicators) for decay in decays)
        targets = indicators - indicators.mean(axis=0)
        return min(fits, key=lambda fit: np.square(fit[1] - targets).sum())

    def _distances(self, points: np.ndarray) -> np.ndarray:
        points, landmarks = (np.require(x, float, ["C", "W"]) for x in (points, self.landmarks))
        if self.distance == "cityblock":
            distances = np.empty((len(points), len(landmarks)))
            _cityblock(points, landmarks.reshape(len(landmarks), points.shape[1]), distances)
            return distances
        squared = (-2 * points) @ landmarks.T
        squared += np.vecdot(landmarks, landmarks)
        squared += np.vecdot(points, points)[:, None]
        return np.maximum(squared, 0, out=squared)

    def _similarities(self, points: np.ndarray) -> np.ndarray:
        if self.decay is None:
            return points
        exponents = self._distances(points)
        exponents *= -self.decay
        return np.exp(exponents, out=exponents)

    def _regress_on(self, distances: np.ndarray, indicators: np.ndarray) -> tuple[Self, np.ndarray]:
        """Regress on Nyström's features, over those landmarks that the others do not span."""
        similar = np.exp(-(self.decay or 0) * distances)
        factor, order, rank, _ = linalg.lapack.dpstrf(similar[:_LANDMARKS], tol=1e-8, lower=True)
        kept, factor = order[:rank] - 1, factor[:rank, :rank]
        features = linalg.solve_triangular(factor, similar[:, kept].T, lower=True).T
        fitted, held_out = self._regress(features, indicators)
        weights = linalg.solve_triangular(factor, fitted.weights, lower=True, trans="T")
        return replace(fitted, landmarks=self.landmarks[kept], weights=weights), held_out

    def _regress(self, features: np.ndarray, indicators: np.ndarray) -> tuple[Self, np.ndarray]:
        """Scores are measured from the classes' shares, which are the calibration's to add."""
        n_rows, mean = len(features), features.mean(axis=0)
        centred, targets = features - mean, indicators - indicators.mean(axis=0)
        is_wide = centred.shape[1] > n_rows  # Then the rows' products are the smaller matrix.
        products = centred @ centred.T if is_wide else centred.T @ centred
        spectrum, axes = linalg.eigh(products, driver="evd", check_finite=False)
        rotated = axes * np.sqrt(spectrum.clip(0)) if is_wide else centred @ axes
        projected, squares = rotated.T @ targets, np.square(rotated)

        def misses(penalty: float) -> np.ndarray:
            gains = 1 / (spectrum + penalty)
            freedom = np.maximum(1 - 1 / n_rows - squares @ gains, 1e-9)
            return (targets - rotated @ (gains[:, None] * projected)) / freedom[:, None]

        penalties = _PENALTIES * (spectrum.sum() / n_rows or 1)
        penalty = min(penalties, key=lambda each: np.square(misses(each)).sum())
        weights = axes @ (
            (axes.T @ targets if is_wide else projected) / (spectrum + penalty)[:, None]
        )
        weights = centred.T @ weights if is_wide else weights
        # Without a label, its class's share is lower. Left in, that would tell against the class.
        held_out = targets * n_rows / (n_rows - 1) - misses(penalty)
        return replace(self, weights=weights, offset=-mean @ weights), held_out


@kernel
def _cityblock(points: np.ndarray, landmarks: np.ndarray, distances: np.ndarray) -> None:
    """SciPy's takes five times as long. This one measures to a panel of landmarks at a time."""
    width, zero = points.shape[1], splat(0.0, _LANES)
    panel, sums = np.zeros((width, _LANES)), np.zeros(_LANES)
    for first in range(0, len(landmarks), _LANES):
        n_lanes = min(_LANES, len(landmarks) - first)
        for lane in range(n_lanes):
            for column in range(width):
                panel[column, lane] = landmarks[first + lane, column]
        for row in range(len(points)):
            summed = zero
            for column in range(width):
                own = repeat(points, row * width + column, _LANES)
                theirs = load(panel, column * _LANES, _LANES)
                summed += maximum(own - theirs, theirs - own)
            store(sums, 0, summed)
            for lane in range(n_lanes):
                distances[row, np.uint64(first + lane)] = sums[lane]
