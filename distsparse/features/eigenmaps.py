"""Laplacian eigenmaps (Belkin and Niyogi), extended to new points by Nyström's formula."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from distsparse.samples.blocks import row_slices

_LEAST_WEIGHT = 1e-6  # An outlier's weights must not vanish.
_LEAST_EIGENVALUE = 0.25  # The extension divides by the random walk's, which may be 0.
_COINCIDENT = 1e-9  # Of the bandwidth.


class Eigenmap(NamedTuple):
    """The vertices of a neighbour graph, and its smoothest functions."""

    landmarks: np.ndarray  # (landmarks, features)
    coordinates: np.ndarray  # (landmarks, components), of unit mean square length
    eigenvalues: np.ndarray  # (components,) of the random walk, falling
    bandwidth: float
    n_neighbors: int

    def extend(self, points: np.ndarray) -> np.ndarray:
        """Place each point by one step of the walk onto its nearest landmarks."""
        placed = np.empty((len(points), len(self.eigenvalues)))
        for rows in row_slices(len(points), len(self.landmarks)):
            ids, squared = _nearest(points[rows], self.landmarks, self.n_neighbors)
            weights = np.exp((squared[:, :1] - squared) / self.bandwidth)
            means = (weights[:, None] @ self.coordinates[ids])[:, 0] / weights.sum(axis=1)[:, None]
            means /= np.maximum(self.eigenvalues, _LEAST_EIGENVALUE)
            is_landmark = squared[:, :1] <= _COINCIDENT * self.bandwidth
            placed[rows] = np.where(is_landmark, self.coordinates[ids[:, 0]], means)
        return placed


def fit_eigenmap(points: np.ndarray, n_components: int, n_neighbors: int) -> Eigenmap:
    """Solve Lf = λDf on the Gaussian graph of a few thousand points, leaving out the constant."""
    landmarks = np.unique(points, axis=0)
    n_landmarks = len(landmarks)
    if n_landmarks == 1:
        return Eigenmap(landmarks, np.zeros((1, 1)), np.ones(1), 1.0, 1)
    n_neighbors, n_components = (min(n, n_landmarks - 1) for n in (n_neighbors, n_components))
    ids, squared = (each[:, 1:] for each in _nearest(landmarks, landmarks, n_neighbors + 1))
    bandwidth = float(squared[:, -1].mean()) or 1.0
    weights = np.zeros((n_landmarks, n_landmarks))
    np.put_along_axis(weights, ids, np.maximum(np.exp(-squared / bandwidth), _LEAST_WEIGHT), axis=1)
    weights = np.maximum(weights, weights.T)

    root = np.sqrt(weights.sum(axis=1))
    # The constant is moved below the spectrum, since a graph in pieces has no one first vector.
    walk = weights / np.outer(root, root) - 3 * np.outer(root, root) / (root @ root)
    leading = (n_landmarks - n_components, n_landmarks - 1)
    values, vectors = linalg.eigh(walk, subset_by_index=leading, check_finite=False)
    coordinates = vectors[:, ::-1] / root[:, None]
    coordinates *= np.sqrt(n_landmarks) / np.linalg.norm(coordinates)
    return Eigenmap(landmarks, coordinates, values[::-1].copy(), bandwidth, n_neighbors)


def _nearest(points: np.ndarray, landmarks: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids and squared distances of each point's `k` nearest landmarks, nearest first."""
    centre = landmarks.mean(axis=0)
    points, landmarks = points - centre, landmarks - centre
    squared = points @ (-2 * landmarks.T)
    squared += np.vecdot(landmarks, landmarks)
    ids = np.argpartition(squared, k - 1, axis=1)[:, :k]
    squared = np.take_along_axis(squared, ids, axis=1) + np.vecdot(points, points)[:, None]
    order = np.argsort(squared, axis=1)
    return np.take_along_axis(ids, order, 1), np.take_along_axis(squared, order, 1).clip(min=0)
