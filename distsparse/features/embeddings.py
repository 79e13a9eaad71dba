"""The graph paper's four reductions, each as a feature map.

Classical MDS of Euclidean distances has the principal components as its coordinates, also for new
points, so "mds" is "pca". RS is another projection, and eigenmaps add a step after the projection.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.features.eigenmaps import Eigenmap, fit_eigenmap
from distsparse.features.mapping import (
    FeatureMap,
    Recipe,
    feature_map_from,
    fit_feature_map,
    prepare,
    standard_gains,
)
from distsparse.features.reduction import Blocks, moments, principal_components
from distsparse.samples.blocks import dense, read_flat, row_slices, width_of
from distsparse.samples.types import Samples

REDUCTIONS = ("pca", "mds", "eigenmaps", "rs")
RHO = 4.0  # For two equal classes, that adds the outer product of their means' difference.
N_NEIGHBORS = 10

_LINEAR_COMPONENTS = 50
_LEAST_EIGENVECTORS = 10
_GRAPH_COMPONENTS = 100  # An eigenmap's neighbours are found among this many principal components.
_LANDMARKS = 3000


@dataclass(frozen=True, kw_only=True)
class EigenmapFeatures(FeatureMap):
    """A feature map that places the projected samples on an eigenmap before it normalises them."""

    eigenmap: Eigenmap

    @property
    def n_features(self) -> int:
        return len(self.eigenmap.eigenvalues) + (self.recipe.normalize == "lift")

    def _normalized(self, linear: np.ndarray, dtype: Any) -> np.ndarray:
        return super()._normalized(self.eigenmap.extend(linear), dtype)


def check_reduction(reduction: Any) -> None:
    if reduction is not None and reduction not in REDUCTIONS:
        raise InputError(f"reduction must be one of {', '.join(REDUCTIONS)}; got {reduction!r}.")


def fit_reduction(
    samples: Samples,
    classes: np.ndarray,
    reduction: str | None,
    recipe: Recipe,
    shape: tuple[int, ...] = (),
    seed: int = 0,
    rho: float = RHO,
    n_neighbors: int = N_NEIGHBORS,
) -> FeatureMap:
    """`fit_feature_map` with `reduction` as its way to the components. A class of -1 is unknown."""
    if reduction is None:
        return fit_feature_map(samples, recipe, shape, seed)
    if reduction == "eigenmaps":
        size = recipe.n_components or max(_LEAST_EIGENVECTORS, 2 * int(classes.max() + 1))
        return _fit_eigenmap_features(samples, recipe, shape, seed, size, n_neighbors)
    rows = np.flatnonzero(classes >= 0) if reduction == "rs" else np.arange(len(classes))

    def blocks() -> Iterator[Any]:
        for part in row_slices(len(rows), width_of(samples), at_least=256):
            yield prepare(read_flat(samples, rows[part]), recipe, shape)

    found = moments(blocks)
    spread = _stretched(blocks, classes[rows], found.mean, rho) if reduction == "rs" else blocks
    size = recipe.n_components or _LINEAR_COMPONENTS
    gains = standard_gains(found) if recipe.standardize else 1.0
    components = principal_components(spread, found, size, gains, seed)
    return feature_map_from(found, components, recipe, shape)


def _stretched(blocks: Blocks, classes: np.ndarray, mean: np.ndarray, rho: float) -> Blocks:
    """The samples with each class moved √ρ times as far from the mean.

    Their covariance is the within-class one plus ρ times the between-class one.
    """

    def with_classes() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        start = 0
        for block in blocks():
            yield dense(block), classes[start : start + block.shape[0]]
            start += block.shape[0]

    members = sparse.eye_array(classes.max() + 1, format="csr")
    sums = sum(members[among].T @ (block - mean) for block, among in with_classes())
    moves = (np.sqrt(rho) - 1) * sums / np.maximum(np.bincount(classes), 1)[:, None]
    return lambda: (block + moves[among] for block, among in with_classes())


def _fit_eigenmap_features(
    samples: Samples,
    recipe: Recipe,
    shape: tuple[int, ...],
    seed: int,
    n_components: int,
    n_neighbors: int,
) -> EigenmapFeatures:
    rows = np.sort(np.random.default_rng(seed).permutation(samples.shape[0])[:_LANDMARKS])
    landmarks = read_flat(samples, rows)
    linear = fit_feature_map(
        landmarks, replace(recipe, n_components=_GRAPH_COMPONENTS), shape, seed
    )
    points = replace(linear, recipe=replace(recipe, normalize=None)).transform(landmarks)
    eigenmap = fit_eigenmap(points, n_components, n_neighbors)
    recipe = replace(recipe, n_components=len(eigenmap.eigenvalues))
    return EigenmapFeatures(**vars(replace(linear, recipe=recipe)), eigenmap=eigenmap)
