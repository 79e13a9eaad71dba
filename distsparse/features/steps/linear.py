"""The linear step: centring, scaling and principal components, fused into one map."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from distsparse.features.chain import FitData, Step
from distsparse.features.moments import Blocks, Components, Moments, moments, principal_components
from distsparse.features.shifts import Shifts
from distsparse.samples.blocks import dense, dense_if_narrow
from distsparse.samples.types import Block

_WHITENING_FLOOR = 1e-6  # Of the largest variance, so that noise is not raised to a feature.
_FARTHEST = 1e12  # Squares of coordinates must stay finite in float32.


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Step):
    """x ↦ (x − mean) @ projection or, without a projection, (x − mean)·gains."""

    name = "linear"
    tuned = False
    centre: bool = True
    standardize: bool = False
    n_components: int | None = None
    rotate: bool = False  # Take components even if there are no more values than that.
    whiten: bool = False
    rescale: bool = True  # To unit mean square length.
    rho: float | None = None  # The weight of the between-class covariance in the components.
    rough: bool = False  # Multiply and answer in float32.
    mean: np.ndarray = field(default_factory=lambda: np.zeros(0))
    gains: np.ndarray = field(default_factory=lambda: np.zeros(0))
    projection: np.ndarray | None = None  # (values, components), with the gains in it

    @property
    def is_identity(self) -> bool:
        return not (self.centre or self.standardize or self.rescale) and self.projection is None

    def fit(self, data: FitData) -> Self:
        if self.is_identity and not (self.n_components or self.whiten):
            width = next(data.blocks()).shape[1]
            return replace(self, mean=np.zeros(width), gains=np.ones(width))
        found, components = moments(data.blocks), None
        size = self.n_components or len(found.mean)
        blocks: Blocks = data.blocks
        if self.rho is not None and data.classes is not None:
            blocks = _stretched(blocks, data.classes, found.mean, self.rho)
        if size < len(found.mean) or self.whiten or self.rotate:
            gains = found.standard_gains if self.standardize else 1.0
            components = principal_components(blocks, found, size, gains, data.seed)
        return self.fitted_to(found, components)

    def fitted_to(self, found: Moments, components: Components | None) -> Self:
        """The map for data so analysed. It may use fewer components than were found."""
        gains = found.standard_gains if self.standardize else np.ones_like(found.mean)
        spread, projection, size = found.variance @ gains**2, None, self.n_components
        if components is not None and len(components.variances):
            axes, variances = components.axes[:, :size], components.variances[:size]
            scales = 1 / (variances + _WHITENING_FLOOR * variances[0]) if self.whiten else 1.0
            projection, spread = gains[:, None] * axes * np.sqrt(scales), np.sum(variances * scales)
            size = len(variances)
        scale = 1 / np.sqrt(spread) if self.rescale and spread > 0 else 1.0
        return replace(
            self,
            n_components=size,
            mean=found.mean if self.centre else np.zeros_like(found.mean),
            gains=gains * scale,
            projection=None if projection is None else projection * scale,
        )

    def transform(self, block: Block) -> np.ndarray:
        if self.is_identity:
            return np.ascontiguousarray(dense(block), np.float64)
        block = dense_if_narrow(block) if self.rough else block
        if self.projection is not None and sparse.issparse(block):
            return self._rounded(block @ self.projection - self._offset)
        centred = dense(block) - self.mean
        if self.projection is not None and not self.rough:
            return centred @ self.projection
        centred *= self.gains
        scaled = self._rounded(centred)
        return scaled if self.projection is None else scaled @ self._rough_axes

    @np.errstate(over="ignore", invalid="ignore")  # `UnitLength` mends what float32 cannot hold.
    def of_shifted(self, rows: np.ndarray, shifts: Shifts, dtype: DTypeLike) -> np.ndarray:
        """The map of every shift of every row, a row's shifts together."""
        if self.projection is None:
            rolled = np.stack([shifts.roll(rows, vector) for vector in shifts.vectors], 1)
            return self.transform(rolled.reshape(-1, len(self.mean)))
        # A constant is the same under every shift, and without it a large offset swamps float32.
        level = self.mean.mean()
        filters = np.ascontiguousarray(self.projection.T, dtype)
        products = shifts.correlate((rows - level).astype(dtype), filters)
        products -= ((self.mean - level) @ self.projection).astype(dtype)
        return products.reshape(-1, len(filters))

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        if not self.rough:
            return values
        return np.clip(values, -_FARTHEST, _FARTHEST, out=values).astype(np.float32)

    @cached_property
    def _offset(self) -> np.ndarray:
        return self.mean @ np.asarray(self.projection)

    @cached_property
    def _rough_axes(self) -> np.ndarray:
        """The projection without the gains, which float32 might not hold."""
        gains = np.where(self.gains > 0, self.gains, 1)
        return (np.asarray(self.projection) / gains[:, None]).astype(np.float32)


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
