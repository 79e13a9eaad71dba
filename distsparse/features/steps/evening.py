"""A table's columns on one footing, for the models that look at them one by one."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from distsparse.features.chain import Chain, FitData, Step
from distsparse.features.steps.guards import Fence
from distsparse.features.steps.table import table_of
from distsparse.samples.blocks import dense, width_of
from distsparse.samples.types import Block

_WIDEST = 512  # Beyond, single columns say little, and the main model's features serve.
_ROWS = 3000
_LINEAR_WITHIN = 3.0  # Standard deviations. Beyond, values grow with their logarithm.


@dataclass(frozen=True, eq=False)
class Even(Step):
    """Centre each column, give it unit spread, and soften its tails.

    Spreads that differ no more than chance would have them differ count as equal. A column of two
    values gets them 2 apart, however rare one is. A text's vector, in the columns from `text_start`
    on, stays one thing: it counts as much as all the others, which its hundreds would drown.
    """

    name = "even"
    tuned = False
    text_start: int | None = None
    mean: np.ndarray = field(default_factory=lambda: np.zeros(0))
    gains: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def fit(self, data: FitData) -> Self:
        table = dense(data.whole()).astype(np.float64)
        columns, text = np.split(table, [self.text_start or table.shape[1]], axis=1)
        spread = _spreads(columns)
        shared = np.sqrt(text.var(axis=0).sum() / (np.count_nonzero(spread) or 1))
        spread = np.append(spread, np.full(text.shape[1], shared))
        return replace(self, mean=table.mean(axis=0), gains=1 / np.where(spread, spread, np.inf))

    def transform(self, block: Block) -> np.ndarray:
        softened = np.arcsinh((dense(block) - self.mean) * (self.gains / _LINEAR_WITHIN))
        return (_LINEAR_WITHIN * softened).astype(np.float32)


def _spreads(table: np.ndarray) -> np.ndarray:
    least, greatest = table.min(axis=0), table.max(axis=0)
    is_binary = ((table == least) | (table == greatest)).all(axis=0)
    spread = np.where(is_binary, (greatest - least) / 2, table.std(axis=0))
    if (measured := ~is_binary & (spread > 0)).any():
        logs = np.log(spread[measured])
        by_chance = min(1 / (len(table) - 1) / max(logs.var(), 1e-12), 1)
        spread[measured] = np.exp(logs - by_chance * (logs - logs.mean()))
    return spread


def even_columns(numbers: FitData, conversion: Chain | None = None) -> Chain | None:
    """The fitted chain that evens the columns, if `numbers` are a table that is not too wide.

    `conversion` is what made the numbers.
    """
    count = numbers.samples.shape[0]
    if numbers.shape or width_of(numbers.samples) > _WIDEST:
        return None
    rows = np.sort(np.random.default_rng(numbers.seed).permutation(count)[:_ROWS])
    table = conversion and table_of(conversion)
    even = Even(table.text_start if table else None)
    return Chain((Fence(robust=True, per_column=True), even)).fit(numbers.among(rows))
