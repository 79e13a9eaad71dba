"""How unlike the training samples each query is. No held-out label can speak for such a one."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from distsparse.features.chain import Chain, FitData, Step
from distsparse.features.moments import moments
from distsparse.samples.blocks import dense, dense_if_narrow, read_flat
from distsparse.samples.types import Block

STRANGE = 2.0  # From here on a query is taken to be of another kind, or in other units.

_SIZE_FACTOR = 4.0  # A query this much larger or smaller than every training sample is strange.
_NEGATIVE_SHARE = 0.4  # So is one with this share of negative values, if training has none.
_FEWEST_FOR_SIGNS = 10
_FEW_ROWS = 10  # So few show only half of their kind's range.


@dataclass(frozen=True, eq=False)
class Strangeness(Step):
    """One column, which is 0 for a row within the training samples' range.

    It is the greatest of three measures: how far the row lies outside the columns' ranges, with
    `gains` that give the samples unit spread; how its length compares with theirs; and whether it
    was centred although they were not.
    """

    name = "strangeness"
    tuned = False
    standardize: bool = False
    by_column: bool = True  # Occluded queries leave the columns' ranges by design.
    gains: np.ndarray = field(default_factory=lambda: np.zeros(0))
    least: np.ndarray = field(default_factory=lambda: np.zeros(0))
    greatest: np.ndarray = field(default_factory=lambda: np.zeros(0))
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(2))
    slack: float = 1.0

    def fit(self, data: FitData) -> Self:
        found = moments(data.blocks)
        gains = found.standard_gains if self.standardize else np.ones_like(found.mean)
        gains = gains / (np.sqrt(found.variance @ gains**2) or np.inf)
        # Extreme training rows set no scale, but a query may resemble them.
        rows = Chain(data.before).apply(read_flat(data.samples, slice(None)))
        rows = dense_if_narrow(rows).astype(np.float64)
        lengths = _lengths(rows)
        least, greatest = dense(rows.min(axis=0)).ravel(), dense(rows.max(axis=0)).ravel()
        if len(data.shape) == 1:  # What a channel of a signal does at one time, it may do at any.
            least = np.tile(least.reshape(*data.shape, -1).min(axis=0), data.shape)
            greatest = np.tile(greatest.reshape(*data.shape, -1).max(axis=0), data.shape)
        return replace(
            self,
            gains=gains * self.by_column,
            least=least,
            greatest=greatest,
            lengths=np.array([lengths.min(), lengths.max()]),
            slack=1 + _FEW_ROWS / len(lengths),
        )

    def transform(self, block: Block) -> np.ndarray:
        block = dense_if_narrow(block).astype(np.float64, copy=False)
        shortest, longest = self.lengths + 1e-150
        lengths = _lengths(block) + 1e-150
        resized = np.log(np.maximum(lengths / longest, shortest / lengths)) / np.log(_SIZE_FACTOR)
        found = np.maximum(_lengths(self.excess(block)), STRANGE * resized)
        if len(self.least) >= _FEWEST_FOR_SIGNS and self.least.min() >= 0:
            negative = (block < -self.greatest.max() / 1000).mean(axis=1)
            found = np.maximum(found, STRANGE * negative / _NEGATIVE_SHARE)
        return found[:, None] / self.slack

    def excess(self, block: Block) -> Block:
        """How far each value lies outside its column's range. A sparse row's zeros never do."""
        if isinstance(block, np.ndarray):
            return (block - block.clip(self.least, self.greatest)) * self.gains
        values, at = block.data, block.indices
        outside = (values - values.clip(self.least[at], self.greatest[at])) * self.gains[at]
        return sparse.csr_array((outside, at, block.indptr), block.shape)


def familiarity(strangeness: np.ndarray) -> np.ndarray:
    """The share of its confidence that an answer keeps: nearly all up to 1, and little beyond 2."""
    return 1 / (1 + (np.minimum(strangeness, 20) / 1.5) ** 6)


def _lengths(block: Block) -> np.ndarray:
    is_dense = isinstance(block, np.ndarray)
    return np.sqrt(np.vecdot(block, block) if is_dense else (block * block).sum(axis=1))
