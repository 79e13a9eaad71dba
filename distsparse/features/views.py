"""Ways of looking at the features, each of which gives its own neighbours.

Views are fitted on a sample of rows, and none depends on the data's unit or offset.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from distsparse.features.images import deskew
from distsparse.features.mapping import FeatureMap
from distsparse.features.reduction import moments, principal_components
from distsparse.kernels.threads import map_in_threads, spans
from distsparse.samples.blocks import dense, flat_blocks, read_flat, width_of
from distsparse.samples.types import Samples

WIDEST = 128
_WHITENED = 50
_FEWEST_FOR_ROOTS = 10  # Unit length costs a dimension, which few features cannot spare.
_MOST_FOR_SPHERING = 32  # Among more features, sphering mostly amplifies noise.
_WIDEST_DENSIFIED = 4096  # Up to here a sparse block takes the dense path, to the same result.
_BLOCK_VALUES = 1 << 17
_FARTHEST = 1e12  # Squares of coordinates must stay finite in float32.


@dataclass(frozen=True)
class Preparation:
    """What happens to each row by itself, before any linear map.

    With an `image_shape` it is deskewed. With an `origin` it becomes the signed square root of
    its offset from that, at unit length.
    """

    origin: float | None = None
    image_shape: tuple[int, ...] | None = None

    def __call__(self, block: Any) -> Any:
        if self.origin or block.shape[1] <= _WIDEST_DENSIFIED:
            block = dense(block)
        if self.image_shape:
            block = deskew(dense(block).reshape(-1, *self.image_shape)).reshape(block.shape)
        if self.origin is None:
            return block
        if sparse.issparse(block):
            block = sparse.csr_array(block, dtype=np.float64)
            lengths = np.sqrt(np.maximum(abs(block).sum(axis=1), 1e-300))
            return sparse.diags_array(1 / lengths) @ (block.sign() * abs(block).sqrt())
        offsets = np.subtract(block, self.origin, dtype=np.float64)
        sizes = np.abs(offsets)
        sizes *= 1 / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
        roots = np.sqrt(sizes, dtype=np.float32)
        return np.copysign(roots, offsets, out=roots, casting="same_kind")


@dataclass(frozen=True)
class View:
    """x ↦ ((prepare(x) − mean)·gains) @ basis, at unit length if `spherical`.

    A `reduction` that the user asked for comes before all of that.
    """

    name: str
    prepare: Preparation
    mean: np.ndarray
    gains: np.ndarray
    basis: np.ndarray | None = None
    spherical: bool = False
    reduction: FeatureMap | None = None

    def transform(self, samples: Samples, n_jobs: int | None = 1) -> np.ndarray:
        """Float32 points. A sparse input is never made dense as a whole."""
        if self.reduction is not None:
            samples = self.reduction.transform(samples)
        width = len(self.mean) if self.basis is None else self.basis.shape[1]
        points = np.empty((samples.shape[0], width), np.float32)
        step = max(_BLOCK_VALUES // len(self.mean), 128)

        def fill(rows: slice) -> None:
            points[rows] = self._mapped(self.prepare(read_flat(samples, rows)))

        map_in_threads(fill, spans(len(points), step), n_jobs)
        if self.spherical:
            points /= np.maximum(np.sqrt(np.vecdot(points, points)), 1e-30)[:, None]
        return points

    def rescaled(self, name: str, sample: Samples, n_components: int, power: float) -> Self:
        """The leading components, each divided by a `power` of its standard deviation."""
        points = self.transform(sample)
        axes, variances = principal_components(
            lambda: [points], moments(lambda: [points]), n_components
        )
        if len(variances) == 0:
            return replace(self, name=name)
        axes = (axes * variances ** (-power / 2)).astype(np.float32)
        return replace(self, name=name, basis=axes if self.basis is None else self.basis @ axes)

    @cached_property
    def _sparse_map(self) -> tuple[np.ndarray, np.ndarray]:
        matrix = self.gains[:, None] * self.basis
        return matrix, self.mean @ matrix

    def _mapped(self, block: Any) -> np.ndarray:
        if sparse.issparse(block) and self.basis is not None:
            matrix, offset = self._sparse_map
            return np.clip(block @ matrix - offset, -_FARTHEST, _FARTHEST)
        centred = dense(block) - self.mean
        centred *= self.gains
        scaled = np.clip(centred, -_FARTHEST, _FARTHEST, out=centred).astype(np.float32)
        return scaled if self.basis is None else scaled @ self.basis


def plain_view(sample: Samples, seed: int) -> View:
    """The features as they are. Only those too wide to be made dense are reduced."""
    too_wide = sparse.issparse(sample) and width_of(sample) > _WIDEST_DENSIFIED
    return _fit_view("raw", Preparation(), sample, seed, reduce=too_wide)


def fit_views(sample: Samples, seed: int, n_jobs: int | None = 1) -> list[View]:
    """The views that suit samples of this shape."""
    width, origin = width_of(sample), _median_entry(sample)
    preparations = {"raw": Preparation(), "standardized": Preparation()}
    if width >= _FEWEST_FOR_ROOTS:
        preparations["root"] = Preparation(origin)
    if len(sample.shape) == 3 and min(sample.shape[1:]) >= 8:
        preparations["deskewed root"] = Preparation(origin, sample.shape[1:])
    views = map_in_threads(
        lambda item: _fit_view(*item, sample, seed, reduce=width > WIDEST),
        preparations.items(),
        n_jobs,
    )
    raw, standardized, *roots = views
    views.append(raw.rescaled("whitened", sample, _WHITENED, 0.5))
    for root in roots:
        whitened = root.rescaled(f"whitened {root.name}", sample, _WHITENED, 0.5)
        views.append(replace(whitened, spherical=True))
    if width <= min(_MOST_FOR_SPHERING, sample.shape[0] // 10):
        views.append(standardized.rescaled("sphered", sample, width, 1))
    return views


def _fit_view(name: str, prepare: Preparation, sample: Samples, seed: int, reduce: bool) -> View:
    blocks = [prepare(block) for block in flat_blocks(sample)]
    found = moments(lambda: blocks)
    deviation = np.sqrt(found.variance)
    gains = np.full(len(deviation), 1 / (deviation.max() or 1))
    if name == "standardized":
        np.divide(1, deviation, out=gains, where=deviation > 0)
    if not reduce:
        return View(name, prepare, found.mean, gains)
    axes = principal_components(lambda: blocks, found, WIDEST, gains, seed).axes
    basis = axes if axes.size else np.zeros((len(gains), 1))
    return View(name, prepare, found.mean, gains, basis.astype(np.float32))


def _median_entry(sample: Samples) -> float:
    """The background level: zero for counts and for ink on black, wherever they are offset to."""
    if isinstance(sample, sparse.csr_array) and 2 * sample.nnz < np.prod(sample.shape):
        return 0.0
    step = max(sample.shape[0] * width_of(sample) // 200_000, 1)
    return float(np.median(dense(sample[::step]).astype(np.float64)))
