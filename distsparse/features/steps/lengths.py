"""Steps that give every sample unit length."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from distsparse.features.chain import FitData, Step
from distsparse.samples.blocks import dense, dense_if_narrow, width_of
from distsparse.samples.types import Block

_FEWEST_FOR_ROOTS = 10  # Unit length costs a dimension, which few features cannot spare.
_MEDIAN_VALUES = 200_000
_FARTHEST = 1e15  # Squares must stay finite in float32.


@dataclass(frozen=True, eq=False)
class UnitLength(Step):
    """Append the constant `lift`, unless it is 0, and scale each sample to unit length.

    The constant tells apart samples that differ only in length. On the sphere none lies inside
    the others' hull, where every convex combination would be an optimal code.
    """

    name = "unit_length"
    tuned = False
    lift: float = 0.0

    def transform(self, block: Block) -> np.ndarray:
        block = dense(block)
        with np.errstate(over="ignore", invalid="ignore"):
            lengths = np.sqrt(np.vecdot(block, block) + self.lift**2)[:, None]
        if not np.isfinite(lengths).all():  # As where a column that hardly varies is standardised.
            return self.transform(np.nan_to_num(block).clip(-_FARTHEST, _FARTHEST))
        gains = 1 / np.where(lengths > 0, lengths, 1)
        features = np.empty((len(block), block.shape[1] + bool(self.lift)), block.dtype)
        np.multiply(block, gains, out=features[:, : block.shape[1]])
        features[:, block.shape[1] :] = self.lift * gains
        return features


@dataclass(frozen=True, eq=False)
class Root(Step):
    """The signed square root of each value's offset from `origin`, at unit length.

    The origin is the background level: zero for counts and for ink on black, wherever they are
    offset to.
    """

    name = "root"
    tuned = False
    origin: float | None = None

    def suits(self, data: FitData) -> bool:
        return width_of(data.samples) >= _FEWEST_FOR_ROOTS

    def fit(self, data: FitData) -> Self:
        if self.origin is not None:
            return self
        values = data.whole()
        size = values.shape[0] * values.shape[1]
        if not isinstance(values, np.ndarray) and 2 * values.nnz < size:
            return replace(self, origin=0.0)
        some = dense(values[:: max(size // _MEDIAN_VALUES, 1)])
        return replace(self, origin=float(np.median(some.astype(np.float64))))

    def transform(self, block: Block) -> Block:
        block = dense(block) if self.origin else dense_if_narrow(block)
        if sparse.issparse(block):
            entries = sparse.csr_array(block, dtype=np.float64)
            lengths = np.sqrt(np.maximum(abs(entries).sum(axis=1), 1e-300))
            return sparse.diags_array(1 / lengths) @ (entries.sign() * abs(entries).sqrt())
        offsets = np.subtract(block, self.origin or 0, dtype=np.float64)
        sizes = np.abs(offsets)
        sizes *= 1 / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
        roots = np.sqrt(sizes, dtype=np.float32)
        return np.copysign(roots, offsets, out=roots, casting="same_kind")
