"""The map from a sample to the features in which it is coded."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from distsparse.features import images
from distsparse.features.reduction import (
    Blocks,
    Components,
    Moments,
    centred_product,
    moments,
    principal_components,
)
from distsparse.features.shifts import Shifts
from distsparse.samples.blocks import dense, flat_blocks, width_of
from distsparse.samples.types import Samples

# "lift" centres, scales to unit mean square length, appends a constant and scales each row to unit
# length. That puts the samples on a sphere, so none lies inside the others' hull, where every
# convex combination would be optimal. "unit" centres and scales each row; "length" only scales.
Normalize = Literal["lift", "unit", "length"] | None

_LIFT = 0.7
_WHITENING_FLOOR = 1e-6  # Of the largest variance, so that noise is not raised to a feature.


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The steps from a sample to its features, in the order in which they apply."""

    equalize: bool = False
    deskew: bool = False
    standardize: bool = False
    n_components: int | None = None
    whiten: bool = False
    normalize: Normalize = "lift"


@dataclass(frozen=True, kw_only=True)
class FeatureMap:
    """A fitted recipe: prepare, subtract `mean`, apply `gains` or `projection`, then normalise."""

    recipe: Recipe
    shape: tuple[int, ...]  # Of the axes that can shift; empty for a table.
    mean: np.ndarray  # (values,)
    gains: np.ndarray  # (values,), used where there is no projection
    projection: np.ndarray | None  # (values, components)

    @property
    def n_features(self) -> int:
        n_linear = len(self.mean) if self.projection is None else self.projection.shape[1]
        return n_linear + (self.recipe.normalize == "lift")

    def transform(self, samples: Samples) -> np.ndarray:
        """The features of every sample, in float64."""
        return np.vstack([self.of_prepared(self.prepare(block)) for block in flat_blocks(samples)])

    def prepare(self, block: Any) -> Any:
        """Flat samples after the steps that precede shifting."""
        return prepare(block, self.recipe, self.shape)

    def of_prepared(self, block: Any, dtype: Any = np.float64) -> np.ndarray:
        if self.projection is None:
            return self._normalized((dense(block) - self.mean) * self.gains, dtype)
        return self._normalized(centred_product(block, self.mean, self.projection), dtype)

    def of_shifted(self, block: Any, shifts: Shifts, dtype: Any) -> np.ndarray:
        """The features of every shift of every prepared sample, a sample's shifts together."""
        if len(shifts) == 1:
            return self.of_prepared(block, dtype)
        if self.projection is None:
            rolled = np.stack([shifts.roll(dense(block), vector) for vector in shifts.vectors], 1)
            return self.of_prepared(rolled.reshape(-1, len(self.mean)), dtype)
        # A constant is the same under every shift, and without it a large offset swamps float32.
        level = self.mean.mean()
        rows = (dense(block) - level).astype(dtype)
        linear = shifts.correlate(rows, np.ascontiguousarray(self.projection.T, dtype))
        linear -= ((self.mean - level) @ self.projection).astype(dtype)
        return self._normalized(linear.reshape(-1, linear.shape[-1]), dtype)

    def _normalized(self, linear: np.ndarray, dtype: Any) -> np.ndarray:
        if self.recipe.normalize is None:
            return linear.astype(dtype, copy=False)
        lift = _LIFT if self.recipe.normalize == "lift" else 0
        lengths = np.sqrt(np.vecdot(linear, linear) + lift**2)[:, None]
        gains = 1 / np.where(lengths > 0, lengths, 1)
        features = np.empty((len(linear), self.n_features), dtype)
        np.multiply(linear, gains, out=features[:, : linear.shape[1]])
        features[:, linear.shape[1] :] = lift * gains
        return features


def prepare(block: Any, recipe: Recipe, shape: tuple[int, ...]) -> Any:
    if recipe.equalize:
        block = images.equalize(dense(block))
    if recipe.deskew:
        block = images.deskew(dense(block).reshape(-1, *shape)).reshape(block.shape)
    return block


def fit_feature_map(
    samples: Samples, recipe: Recipe, shape: tuple[int, ...], seed: int = 0
) -> FeatureMap:
    """Fit `recipe` to the unshifted samples, a block at a time."""

    def blocks() -> Any:
        return (prepare(block, recipe, shape) for block in flat_blocks(samples))

    return feature_map_from(*analyse(blocks, recipe, width_of(samples), seed), recipe, shape)


def analyse(
    blocks: Blocks, recipe: Recipe, width: int, seed: int
) -> tuple[Moments, Components | None]:
    """What `recipe` needs to know about the prepared samples."""
    found, n_components = moments(blocks), recipe.n_components or width
    if n_components >= width and not recipe.whiten:
        return found, None
    return found, principal_components(blocks, found, n_components, _gains(found, recipe), seed)


def feature_map_from(
    found: Moments, components: Components | None, recipe: Recipe, shape: tuple[int, ...]
) -> FeatureMap:
    """The map of `recipe`, which may use fewer components than were found."""
    gains, projection = _gains(found, recipe), None
    spread = found.variance @ gains**2
    if components is not None and len(components.variances):
        axes = components.axes[:, : recipe.n_components]
        variances = components.variances[: recipe.n_components]
        scales = 1 / (variances + _WHITENING_FLOOR * variances[0]) if recipe.whiten else 1.0
        projection, spread = gains[:, None] * axes * np.sqrt(scales), np.sum(variances * scales)
        recipe = replace(recipe, n_components=len(variances))
    scale = 1 / np.sqrt(spread) if recipe.normalize and spread > 0 else 1.0
    return FeatureMap(
        recipe=recipe,
        shape=shape,
        mean=found.mean if recipe.normalize in ("lift", "unit") else np.zeros_like(found.mean),
        gains=gains * scale,
        projection=None if projection is None else projection * scale,
    )


def _gains(found: Moments, recipe: Recipe) -> np.ndarray:
    return standard_gains(found) if recipe.standardize else np.ones_like(found.mean)


def standard_gains(found: Moments) -> np.ndarray:
    """The factors that give each feature unit variance, and remove a constant one."""
    return 1 / np.sqrt(np.where(found.variance > 0, found.variance, np.inf))
