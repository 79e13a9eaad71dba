"""Counts, such as a cell's reads of each gene, without the depth to which a sample was counted."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.features.chain import FitData, Step
from distsparse.samples.blocks import read_flat, row_peaks, width_of
from distsparse.samples.types import Block

_DEPTH = 1e4
_FEWEST_COLUMNS = 100  # Among fewer, a row's total is more likely a feature than a depth.
_ROWS = 64
_TAIL, _AT_CEILING, _TWOS_PER_ONE = 4, 0.1, 0.05


@dataclass(frozen=True, eq=False)
class LogCounts(Step):
    """log(1 + 10⁴ × count / the row's total). Sparse rows stay sparse.

    A negative value keeps its sign, so that queries that were centred are still seen to be so.
    """

    name = "log_counts"
    converts = True
    # Training samples of one depth cannot show what it does for queries of another.
    presumed = True

    def suits(self, data: FitData) -> bool:
        is_wide_table = not data.shape and width_of(data.samples) >= _FEWEST_COLUMNS
        if not is_wide_table or np.dtype(data.samples.dtype).kind not in "iuf":
            return False
        return _look_like_counts(read_flat(data.samples, slice(_ROWS)))

    @np.errstate(over="ignore")
    def transform(self, block: Block) -> Block:
        if isinstance(block, np.ndarray):
            values = block.astype(np.float64)
            return _logged(values, np.abs(values).sum(axis=1, keepdims=True))
        entries = sparse.csr_array(block, dtype=np.float64, copy=True)
        entries.sum_duplicates()
        totals = np.repeat(abs(entries).sum(axis=1), np.diff(entries.indptr))
        entries.data = _logged(entries.data, totals)
        return entries


def _logged(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    shares = (values / np.where(totals, totals, 1)).astype(np.float32)
    return np.copysign(np.log1p(_DEPTH * np.abs(shares)), shares)


def _look_like_counts(block: Block) -> bool:
    """Whole numbers with a long tail. Pixels and ratings have a ceiling, and flags have no twos."""
    values = block if isinstance(block, np.ndarray) else block.data
    values = values[values != 0]
    if not values.size or not ((values > 0) & (values == np.floor(values))).all():
        return False
    peaks = row_peaks(block)
    return bool(
        peaks.max() >= _TAIL * np.median(values)
        and np.sum(peaks == peaks.max()) <= max(1, _AT_CEILING * len(peaks))
        and np.sum(values == 2) >= _TWOS_PER_ONE * np.sum(values == 1)
    )
