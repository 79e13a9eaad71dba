"""Laplacian eigenmaps (Belkin and Niyogi), extended to new points by Nyström's formula."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg

from distsparse.features.chain import FitData, Step
from distsparse.kernels.threads import shared_property
from distsparse.neighbors.index import NeighborIndex
from distsparse.samples.blocks import dense, row_slices
from distsparse.samples.types import Block

N_NEIGHBORS = 10

_LEAST_WEIGHT = 1e-6  # An outlier's weights must not vanish.
_LEAST_EIGENVALUE = 0.25  # The extension divides by the random walk's, which may be 0.
_COINCIDENT = 1e-9  # Of the bandwidth.


@dataclass(frozen=True, eq=False)
class Eigenmap(Step):
    """The smoothest functions on the neighbour graph of some landmarks."""

    name = "eigenmap"
    tuned = False
    n_components: int = 1
    n_neighbors: int = N_NEIGHBORS
    bandwidth: float = 1.0
    landmarks: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))
    # (landmarks, components), of unit mean square length
    coordinates: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))
    eigenvalues: np.ndarray = field(default_factory=lambda: np.ones(1))  # Of the walk, falling.

    def fit(self, data: FitData) -> Self:
        """Solve Lf = λDf on the Gaussian graph of a few thousand points, less the constant."""
        landmarks = np.unique(dense(data.whole()), axis=0)
        count = len(landmarks)
        if count == 1:
            return replace(self, n_components=1, n_neighbors=1, landmarks=landmarks)
        n_neighbors, size = min(self.n_neighbors, count - 1), min(self.n_components, count - 1)
        ids, squared = NeighborIndex(landmarks).nearest_others(n_neighbors)
        bandwidth = float(squared[:, -1].mean()) or 1.0
        weights = np.zeros((count, count))
        np.put_along_axis(weights, ids, np.maximum(np.exp(-squared / bandwidth), _LEAST_WEIGHT), 1)
        weights = np.maximum(weights, weights.T)

        root = np.sqrt(weights.sum(axis=1))
        # The constant is moved below the spectrum, since a graph in pieces has no one first vector.
        walk = weights / np.outer(root, root) - 3 * np.outer(root, root) / (root @ root)
        leading = (count - size, count - 1)
        values, vectors = linalg.eigh(walk, subset_by_index=leading, check_finite=False)
        coordinates = vectors[:, ::-1] / root[:, None]
        coordinates *= np.sqrt(count) / np.linalg.norm(coordinates)
        return type(self)(size, n_neighbors, bandwidth, landmarks, coordinates, values[::-1].copy())

    def transform(self, block: Block) -> np.ndarray:
        """Place each point by one step of the walk onto its nearest landmarks."""
        points = np.asarray(dense(block), np.float64)
        placed = np.empty((len(points), self.n_components))
        for rows in row_slices(len(points), self.n_neighbors * self.n_components):
            ids, squared = self._index.nearest(points[rows], self.n_neighbors)
            weights = np.exp((squared[:, :1] - squared) / self.bandwidth)
            means = (weights[:, None] @ self.coordinates[ids])[:, 0] / weights.sum(axis=1)[:, None]
            means /= np.maximum(self.eigenvalues, _LEAST_EIGENVALUE)
            is_landmark = squared[:, :1] <= _COINCIDENT * self.bandwidth
            placed[rows] = np.where(is_landmark, self.coordinates[ids[:, 0]], means)
        return placed

    @shared_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.landmarks)
