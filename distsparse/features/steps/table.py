"""A table's cells as numbers: categories, dates, free text and gaps."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

from distsparse.features.chain import Chain, FitData, Step
from distsparse.features.steps.tfidf import Tfidf
from distsparse.samples import cells
from distsparse.samples.types import Block

_ROWS, _FEWEST_ROWS, _CELLS = 20_000, 500, 2**22  # It is fitted to so much of the table.
_ALL_LEVELS, _FEWEST_LEVELS = 400, 16  # The columns that all categories share, and each's least.
_RARE = 1 / 500
_CYCLES = 86_400 * np.array([1, 7, 365.2425])
_FALSE_ALARMS = 0.01
_WITNESSES = 256  # The most columns against which a hint is tested.
_HUGE = 1e150


@dataclass(frozen=True, eq=False)
class Table(Step):
    """Numbers and dates, then categories, then hints, then the vectors of the free text.

    A missing number is its column's median. A table of numbers alone keeps its units; in any other
    they get unit spread, so that a column counts as much as a category. The free text, which the
    step `text` converts, counts as much as all the rest.

    The hints are markers of missing cells, and each date's place in the day, week and year. Only
    those are kept that go with the labels or with another column, since the others are noise.
    """

    name, converts = "table", True
    text: Step | None = None  # By default, TF-IDF.
    reads_text: bool = True
    kinds: tuple[str, ...] = ()
    # Rows for the numbers and dates: the median, what is subtracted, the unit, and the two bounds.
    scales: np.ndarray = field(default_factory=lambda: np.zeros((5, 0)))
    levels: tuple[tuple[str, ...], ...] = ()  # Of each category. "" stands for all the rare ones.
    hints: tuple[int, ...] = ()
    text_weight: float = 1.0

    def suits(self, data: FitData) -> bool:
        return cells.holds_cells(data.samples)

    def views(self, data: FitData) -> list[Chain]:
        """The whole table and, as it may only blur the other columns, that without its text."""
        kinds = cells.first_kinds(data.samples)
        has_both = cells.TEXT in kinds and bool(kinds - {cells.TEXT, cells.UNUSED})
        without_text = Chain((replace(self, reads_text=False),), "table without text")
        return [Chain((self,), self.name), *[without_text] * has_both]

    def fit(self, data: FitData) -> Self:
        count, width = data.samples.shape
        size = min(_ROWS, max(_CELLS // width, _FEWEST_ROWS))
        data = data.among(np.sort(np.random.default_rng(data.seed).permutation(count)[:size]))
        block = data.whole()
        table = replace(self, kinds=tuple(cells.kinds_of(block)))
        categories = [block[:, column] for column in table._columns(cells.CATEGORY)]
        most = max(_ALL_LEVELS // max(len(categories), 1), _FEWEST_LEVELS)
        levels = tuple(_levels_of(column, most) for column in categories)
        table = replace(table, scales=table._fit_scales(block), levels=levels)
        plain = table._plain(block)
        table = replace(table, hints=_telling(table._all_hints(block), plain, data.classes))
        if not (self.reads_text and (columns := table._columns(cells.TEXT))):
            return replace(table, text=None)
        texts = replace(data, samples=cells.texts_of(block, columns))
        # Vectors of unit length lie about as far apart as those of a column with unit spread.
        spread = np.sqrt(plain.clip(-5, 5).var(axis=0).sum())
        text = (self.text or Tfidf()).fit(texts)
        return replace(table, text=text, text_weight=float(spread) or 1.0)

    def transform(self, block: Block) -> np.ndarray:
        parts = [self._plain(block)]
        if self.hints:
            parts.append(self._all_hints(block)[:, self.hints])
        if self.text:
            vectors = self.text.transform(cells.texts_of(block, self._columns(cells.TEXT)))
            if not parts[0].shape[1]:
                return vectors
            parts.append(self.text_weight * vectors)
        numbers = np.hstack(parts)
        return numbers if numbers.shape[1] else np.zeros((len(numbers), 1))

    @property
    def text_start(self) -> int:
        """How many of the new columns come before the text's."""
        return self.scales.shape[1] + sum(map(len, self.levels)) + len(self.hints)

    @property
    def measured_columns(self) -> list[int]:
        """The table's columns of numbers and dates, which are the first of the new ones."""
        return self._columns(cells.NUMBER, cells.DATE)

    def in_own_units(self, numbers: np.ndarray) -> np.ndarray:
        """The values that the `measured_columns` had, from what `transform` made of them."""
        _, centre, unit, *_ = self.scales
        return numbers[:, : len(unit)] * unit + centre

    def _columns(self, *kinds: str) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if kind in kinds]

    def _are_dates(self) -> list[bool]:
        return [kind == cells.DATE for kind in self.kinds if kind in (cells.NUMBER, cells.DATE)]

    def _measured(self, block: np.ndarray) -> np.ndarray:
        """The numbers and dates, with NaN where they are missing."""
        return block[:, self.measured_columns].astype(np.float64)

    def _fit_scales(self, block: np.ndarray) -> np.ndarray:
        values = self._measured(block).clip(-_HUGE, _HUGE)
        if not values.size:
            return np.zeros((5, 0))
        least, low, median, high, greatest = _quantiles(values, [0, 0.025, 0.5, 0.975, 1])
        # A few extreme values set no unit, unless they are all that varies.
        spread = np.nanstd(np.where(low < high, values.clip(low, high), values), axis=0)
        is_mixed = bool(self._columns(cells.DATE, cells.CATEGORY, cells.TEXT))
        unit = np.where(is_mixed & (least < greatest), spread.clip(min=1 / _HUGE), 1)
        # Queries are often later than all the training data. They count as its last day.
        bounds = np.where(self._are_dates(), [least, greatest], [[-_HUGE], [_HUGE]])
        return np.array([median, median * is_mixed, unit, *bounds])

    def _plain(self, block: np.ndarray) -> np.ndarray:
        values, (median, centre, unit, least, greatest) = self._measured(block), self.scales
        parts = [(np.where(np.isnan(values), median, values).clip(least, greatest) - centre) / unit]
        parts += map(_one_hot, block[:, self._columns(cells.CATEGORY)].T, self.levels, strict=True)
        return np.hstack(parts)

    def _all_hints(self, block: np.ndarray) -> np.ndarray:
        used = block[:, self._columns(cells.NUMBER, cells.DATE, cells.CATEGORY)]
        dates = block[:, self._columns(cells.DATE)].astype(np.float64)
        turns = (dates[:, :, None] % _CYCLES / _CYCLES).reshape(len(block), 3 * dates.shape[1])
        # A cycle that the training dates hardly went through would only stand in for a trend.
        spans = np.diff(self.scales[3:, self._are_dates()], axis=0).T
        turns[:, (spans < 1.5 * _CYCLES).ravel()] = np.nan
        waves = [np.nan_to_num(wave(2 * np.pi * turns)) for wave in (np.cos, np.sin)]
        return np.hstack([cells.is_missing(used) | (used != used), *waves])


def table_of(conversion: Chain) -> Table | None:
    return next((step for step in conversion.steps if isinstance(step, Table)), None)


def _quantiles(values: np.ndarray, shares: list[float]) -> np.ndarray:
    """Those of each column's values that are not NaN. They are values, never means of two."""
    ranks = np.outer(shares, (~np.isnan(values)).sum(axis=0) - 1).round().astype(int)
    return np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)


def _levels_of(column: np.ndarray, most: int) -> tuple[str, ...]:
    """The common levels, and "" if there are rare ones. A column that never varies has none."""
    counts = Counter(column)
    if len(counts) == 1:
        return ()
    del counts[None]
    least = 1 if len(counts) <= _FEWEST_LEVELS else max(2, _RARE * counts.total())
    ranked = sorted(counts, key=lambda level: (-counts[level], level))[:most]
    kept = [str(level) for level in ranked if counts[level] >= least]
    return (*kept, "") if len(kept) < len(counts) else tuple(kept)


def _one_hot(column: np.ndarray, levels: tuple[str, ...]) -> np.ndarray:
    """A missing cell has no level. Nor has a new one, unless there are rare ones for it to join."""
    places: dict[str | None, int] = {level: place for place, level in enumerate(levels)}
    places[None] = len(levels)
    new = places.get("", len(levels))
    return np.eye(len(levels) + 1, len(levels))[[places.get(cell, new) for cell in column]]


def _telling(hints: np.ndarray, plain: np.ndarray, classes: np.ndarray | None) -> tuple[int, ...]:
    """The hints that go with a class or a column more closely than chance would have them."""
    varied = np.flatnonzero(np.ptp(hints, axis=0) > 1e-9)
    hints, witnesses = hints[:, varied], plain[:, :: plain.shape[1] // _WITNESSES + 1]
    is_telling = _are_related(hints, witnesses.clip(*_quantiles(witnesses, [0.025, 0.975])))
    if classes is not None and (known := classes >= 0).any():
        commonest = np.argsort(-np.bincount(classes[known]), kind="stable")[:_WITNESSES]
        is_telling |= _are_related(hints[known], classes[known, None] == commonest)
    return tuple(varied[is_telling].tolist())


def _are_related(hints: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
    def directions(columns: np.ndarray) -> np.ndarray:
        centred = columns - columns.mean(axis=0)
        return centred / np.linalg.norm(centred, axis=0).clip(min=1e-9)

    correlations = directions(hints).T @ directions(witnesses)
    by_chance = -special.ndtri(_FALSE_ALARMS / 2 / max(correlations.size, 1))
    return abs(correlations).max(axis=1, initial=0) * np.sqrt(len(hints)) > by_chance
