"""Steps that keep extreme values and unused columns from the steps after them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from distsparse.features.chain import FitData, Step
from distsparse.samples.blocks import dense, is_wide_sparse, row_peaks, width_of
from distsparse.samples.types import Block

_ROWS, _FEWEST_ROWS, _VALUES = 500, 100, 2**21  # A fence is fitted to so much of the data.
_FEW = 20  # One row in this many may be extreme, on either side.
_SPREADS = 5  # From the bulk of the values to the fence.
_WIDENINGS = 3
_APART = 1e3  # Values this many times the typical size are extreme, even if they are not few.
_SAFE = 1e25  # Data of up to this size, or down to its inverse, is left in its own unit.
_FARTHEST = 1e6  # Times the data's size: the fence that only keeps squares finite.
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True, eq=False)
class Fence(Step):
    """Beyond a fence around the data, values grow only with their logarithm.

    They keep their order, and every square stays finite. Data in an absurd unit is first scaled by
    a power of two. Ordinary values pass unchanged.

    A `robust` fence lies a few spreads from the bulk of the data, and later steps are fitted as if
    the rows that cross it lay among the others. The spread is at least that of a typical row, so
    that a column which is seldom used keeps its values. With `per_column`, for columns that will be
    standardised, one that varies in most rows is judged by its own spread alone.
    """

    name = "fence"
    tuned = False
    robust: bool = False
    per_column: bool = False
    exponent: int = 0
    # Rows of one value for each column, or of one for all: the fence's two sides and the spread;
    limits: np.ndarray = field(default_factory=lambda: np.zeros((3, 1)))
    # and the least and the greatest value in the rows that stay within it.
    usual: np.ndarray | None = None

    @np.errstate(over="ignore", under="ignore")
    def fit(self, data: FitData) -> Self:
        size = min(_ROWS, max(_VALUES // width_of(data.samples), _FEWEST_ROWS))
        count, random = data.samples.shape[0], np.random.default_rng(data.seed)
        block = data.among(np.sort(random.choice(count, min(size, count), replace=False))).whole()
        peaks = row_peaks(block)
        magnitude = (_typical(peaks) if self.robust else peaks.max()) or 1.0
        is_safe = 1 / _SAFE <= magnitude <= _SAFE
        fence = replace(self, exponent=0 if is_safe else -int(np.frexp(magnitude)[1]))
        magnitude = np.ldexp(magnitude, fence.exponent)
        if not self.robust:
            return replace(fence, limits=magnitude * np.array([[-_FARTHEST], [_FARTHEST], [1]]))

        table = np.append(peaks, -peaks)[:, None] if is_wide_sparse(block) else dense(block)
        # Clipped, so that differences of the values are finite.
        table = fence._scaled(table).clip(-_LARGEST / 4, _LARGEST / 4)
        least, greatest, spread = _bulk(table, magnitude, self.per_column)
        for _ in range(_WIDENINGS):  # A long tail is no fault, so the fence follows it to a gap.
            limits = np.array([least - _SPREADS * spread, greatest + _SPREADS * spread, spread])
            if (is_within := (table >= limits[0]) & (table <= limits[1])).all():
                break
            kept = np.where(is_within, table, least)
            spread = np.maximum(spread, np.ptp(kept, axis=0))
        within = table[is_within.all(axis=1)]
        least = np.minimum(least, within.min(axis=0, initial=np.inf))
        greatest = np.maximum(greatest, within.max(axis=0, initial=-np.inf))
        room = spread * (least == greatest)  # A column that only extreme rows use must still vary.
        return replace(fence, limits=limits, usual=np.array([least - room, greatest + room]))

    def transform(self, block: Block) -> Block:
        return self._mapped(block, self._compressed)

    def for_fitting(self, block: Block) -> Block:
        return self._mapped(block, self._compressed if self.usual is None else self._drawn_in)

    def _mapped(self, block: Block, function: Callable[[np.ndarray], np.ndarray]) -> Block:
        low, high, _ = self.limits
        values = block if isinstance(block, np.ndarray) else np.append(block.data, 0)
        is_within = not values.size or (low.max() <= values.min() and values.max() <= high.min())
        if is_within and not self.exponent:
            return block
        if not is_wide_sparse(block):
            mapped = function(self._scaled(dense(block)))
            return sparse.csr_array(mapped) if sparse.issparse(block) else mapped
        entries = sparse.csr_array(block, dtype=np.float64, copy=True)
        entries.data = function(self._scaled(entries.data[:, None]))[:, 0]
        return entries

    @np.errstate(over="ignore", under="ignore")
    def _scaled(self, values: np.ndarray) -> np.ndarray:
        values = np.asarray(values, np.float64)
        return (
            np.ldexp(values, self.exponent).clip(-_LARGEST, _LARGEST) if self.exponent else values
        )

    def _compressed(self, values: np.ndarray) -> np.ndarray:
        low, high, spread = self.limits
        fenced = values.clip(low, high)
        rows, columns = np.nonzero(fenced != values)
        excess = values[rows, columns] - fenced[rows, columns]
        unit = np.broadcast_to(spread, values.shape)[rows, columns]
        fenced[rows, columns] += (
            np.sign(excess) * unit * (np.log(abs(excess) + unit) - np.log(unit))
        )
        return fenced

    def _drawn_in(self, values: np.ndarray) -> np.ndarray:
        crosses = ((values < self.limits[0]) | (values > self.limits[1])).any(axis=1, keepdims=True)
        return np.where(crosses, values.clip(*np.asarray(self.usual)), values)


@dataclass(frozen=True, eq=False)
class UsedColumns(Step):
    """Of wide sparse samples, keep the columns that the training data uses.

    One more column has the length of all the rest, so no distance to a training sample changes.
    """

    name = "used_columns"
    tuned = False
    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def fit(self, data: FitData) -> Self | None:
        if data.shape or not is_wide_sparse(data.among(np.zeros(1, int)).whole()):
            return None
        used = [np.unique(sparse.csr_array(block).indices) for block in data.blocks()]
        return replace(self, columns=np.unique(np.concatenate(used)))

    def transform(self, block: Block) -> Block:
        entries = sparse.csr_array(block, dtype=np.float64)
        kept = entries[:, self.columns]
        squares = np.where(np.isin(entries.indices, self.columns), 0, entries.data**2)
        rest = sparse.csr_array((squares, entries.indices, entries.indptr), entries.shape)
        return sparse.hstack([kept, sparse.csr_array(np.sqrt(rest.sum(axis=1))[:, None])], "csr")


def _bulk(table: np.ndarray, magnitude: float, per_column: bool) -> tuple[np.ndarray, ...]:
    """The least and the greatest of each column's values, all but a few, and its spread."""
    ordered, few, quarter = np.sort(table, axis=0), _few(len(table)), len(table) // 4
    reach = _typical(row_peaks(table - ordered[len(table) // 2])) or magnitude
    ranks = [few, quarter, -1 - quarter, -1 - few]
    least, lower, upper, greatest = ordered[ranks].clip(-_APART * magnitude, _APART * magnitude)
    unit = np.where(per_column & (upper - lower > magnitude / _SAFE), upper - lower, reach)
    unit = unit.clip(magnitude / _SAFE, _APART * magnitude)
    has_many_extremes = greatest - least >= _APART / 2 * unit
    least, greatest = np.where(has_many_extremes, [lower, upper], [least, greatest])
    return least, greatest, np.maximum(greatest - least, unit)


def _typical(sizes: np.ndarray) -> float:
    """The greatest of some sizes, once the extreme ones are set aside."""
    sizes = np.sort(sizes[sizes > 0])
    if not len(sizes):
        return 0.0
    usual = sizes[: len(sizes) - _few(len(sizes))]
    return float(usual[usual / _APART <= sizes[(len(sizes) - 1) // 2]][-1])


def _few(count: int) -> int:
    return (count + _FEW // 2) // _FEW
