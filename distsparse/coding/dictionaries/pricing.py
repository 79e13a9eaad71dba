"""Finding the atoms that correlate best with many residuals at once.

The products are taken in small integers, whose error has a strict bound. An atom that lies within
it of its query's penalty is scored again in float64, so no violation is ever missed.
"""

from typing import NamedTuple

import numpy as np
from numba import literally

from distsparse.coding.dictionaries.panels import LONGEST_CELL, PANEL, Grid, Panels, pack_residuals
from distsparse.coding.dictionaries.shortlists import TIGHT, Lists, Question, Shortlist, cut_back
from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel

_QUERIES = 4  # Queries that share each load of a panel.
_LANES = 16
_CLEARLY = 1.0001  # A score of this many times the penalty is no matter of rounding.
_LIKELY = 0.125  # Of the error bound. Few errors are larger, and a near search may miss those.


class _Block(NamedTuple):
    atoms: np.ndarray
    panels: Panels
    first_atom: int
    ceilings: np.ndarray


class _Rounded(NamedTuple):
    """The residuals as the integer products see them."""

    panels: Panels
    biases: np.ndarray  # (queries,)
    levels: np.ndarray  # (queries,) their products with the grid's centre
    products: np.ndarray  # (_QUERIES, LONGEST_CELL) room for those with a cell's atoms


class Pricing:
    """Answers one question over any number of blocks of atoms, which share a `grid`."""

    def __init__(self, question: Question, grid: Grid) -> None:
        residuals = question.residuals
        products = simd.aligned_zeros((_QUERIES, LONGEST_CELL), np.int32)
        levels = np.vecdot(residuals, grid.centre)
        self._question = question
        self._rounded = _Rounded(*pack_residuals(residuals, grid), levels, products)
        self._lists = Lists.empty(question)

    def scan(
        self,
        atoms: np.ndarray,
        panels: Panels,
        first_atom: int = 0,
        ceilings: np.ndarray | None = None,
    ) -> None:
        """Price a block whose atoms are numbered from `first_atom`.

        `ceilings` (queries, cells) bound the scores. A cell is passed over for a query whose
        ceiling is under its penalty, and otherwise gets a new ceiling from the scores themselves.
        """
        if ceilings is None:
            ceilings = np.full((len(self._lists.sizes), len(panels.scales)), np.inf)
        block = _Block(atoms, panels, first_atom, ceilings)
        _scan(block, self._question, self._rounded, self._lists)

    def shortlist(self) -> Shortlist:
        return self._lists.closed(self._question.length)


@kernel
def _scan(block: _Block, question: Question, rounded: _Rounded, lists: Lists) -> None:
    panels, ceilings, (residuals, biases, levels, products) = block.panels, block.ceilings, rounded
    # Threads would contend for these arrays' reference counts if the loop looked them up.
    atoms, words, rows, theirs = block.atoms, panels.words, panels.rows.ravel(), residuals.words
    visitors, hits = np.zeros(len(ceilings) + _QUERIES, np.int64), np.empty(LONGEST_CELL, np.int64)
    for cell in range(ceilings.shape[1]):
        n_visitors = 0
        for query in range(len(ceilings)):
            visitors[n_visitors] = query
            n_visitors += ceilings[query, cell] >= question.penalties[query]
        first, stop = panels.starts[cell], panels.starts[cell + 1]
        for visitor in range(n_visitors):
            query, place = visitors[visitor], visitor % _QUERIES
            if place == 0 and panels.in_bytes:
                _multiply(words, first, stop, theirs, visitors, visitor, True, products)
            elif place == 0:
                _multiply(words, first, stop, theirs, visitors, visitor, False, products)

            # An atom's score is |product × unit + level|, give or take the error.
            offset = question.offsets[query, panels.groups[cell]]
            unit = panels.scales[cell] * residuals.scales[query]
            level = offset + levels[query] - biases[query] * unit
            error = panels.slips[cell] * (residuals.lengths[query] + residuals.slips[query])
            error += panels.lengths[cell] * residuals.slips[query]
            low, high = _extremes(products, place * LONGEST_CELL, (stop - first) * PANEL)
            best = max(high * unit + level, -low * unit - level)
            ceilings[query, cell] = best + error

            # Scores between `lowest` and `highest` are taken again. A round that cannot certify
            # need not find every violation, and a near one need not be sure of any.
            penalty, largest = question.penalties[query], lists.largest[query]
            is_moot = question.near[query] or largest > penalty * _CLEARLY
            lowest = penalty - error * (_LIKELY if is_moot else 1.0)
            highest = penalty * _CLEARLY + error * (_LIKELY if question.near[query] else 1.0)
            if is_moot:
                lists.largest[query] = largest = max(largest, best + error)
            size, cut = lists.sizes[query], lists.cuts[query]
            wanted = cut if is_moot and cut > penalty else min(cut, lowest)
            if best < wanted:
                continue

            low, high = _clip((-wanted - level) / unit + 1), _clip((wanted - level) / unit - 1)
            n_hits = _outside(
                products, place * LONGEST_CELL, (stop - first) * PANEL, low, high, hits
            )
            for hit in range(n_hits if panels.in_bytes else 0):
                if lowest <= abs(products[place, hits[hit]] * unit + level) <= highest:
                    simd.prefetch_row(atoms, rows[first * PANEL + hits[hit]])
            for hit in range(n_hits):
                row = rows[first * PANEL + hits[hit]]
                atom = block.first_atom + row
                if row < 0 or question.excluded[query, 0] <= atom < question.excluded[query, 1]:
                    continue
                score = abs(products[place, hits[hit]] * unit + level)
                bound = score + error
                if lowest <= score <= highest:
                    exact = 0.0
                    for feature in range(atoms.shape[1]):
                        exact += atoms[row, feature] * question.residuals[query, feature]
                    score = bound = abs(exact + offset)
                largest = max(largest, bound)
                lists.atoms[query, size], lists.scores[query, size] = atom, score
                size += (score > cut) & (abs(score - penalty) > TIGHT * score)
                if size == lists.atoms.shape[1]:
                    size, cut = cut_back(lists, query, size, cut, largest, question.length)
            lists.sizes[query], lists.cuts[query], lists.largest[query] = size, cut, largest


@kernel
def _extremes(values: np.ndarray, start: int, count: int) -> tuple[np.int32, np.int32]:
    low = high = simd.load(values, start, _LANES)
    for at in range(start, start + count, PANEL):
        for part in range(0, PANEL, _LANES):
            found = simd.load(values, at + part, _LANES)
            low, high = simd.minimum(low, found), simd.maximum(high, found)
    return simd.least(low), simd.greatest(high)


@kernel
def _outside(
    values: np.ndarray, start: int, count: int, low: np.int32, high: np.int32, places: np.ndarray
) -> int:
    """List the `places` of those values that are not between `low` and `high`, and count them."""
    n_places = 0
    for at in range(0, count, PANEL):
        found = simd.load(values, start + at, PANEL)
        lanes = simd.greater_bits(found, simd.splat(high, PANEL))
        lanes |= simd.greater_bits(simd.splat(low, PANEL), found)
        while lanes:
            places[n_places] = at + simd.lowest_bit(lanes)
            n_places += 1
            lanes &= lanes - 1
    return n_places


@kernel
def _multiply(
    words: np.ndarray,
    start: int,
    stop: int,
    residuals: np.ndarray,
    visitors: np.ndarray,
    visitor: int,
    in_bytes: bool,
    products: np.ndarray,
) -> None:
    """The products of some panels with four residuals."""
    literally(in_bytes)  # With a branch left in the loop, the sums would not stay in registers.
    n_words, stride = words.shape[1], products.shape[1]
    four = (visitors[visitor], visitors[visitor + 1], visitors[visitor + 2], visitors[visitor + 3])
    # The first visitors fetch the next cell meanwhile, each four of them a cache line of a word.
    ahead = (stop - start) * n_words * PANEL + visitor // _QUERIES * _LANES % PANEL
    for panel in range(start, stop):
        first = second = third = fourth = simd.splat(np.int32(0), PANEL)
        for word in range(n_words):
            atoms = simd.load(words, (panel * n_words + word) * PANEL, PANEL)
            simd.prefetch(words, (panel * n_words + word) * PANEL + ahead)
            a = simd.repeat(residuals, four[0] * n_words + word, PANEL)
            b = simd.repeat(residuals, four[1] * n_words + word, PANEL)
            c = simd.repeat(residuals, four[2] * n_words + word, PANEL)
            d = simd.repeat(residuals, four[3] * n_words + word, PANEL)
            if in_bytes:
                first = simd.add_byte_products(first, atoms, a)
                second = simd.add_byte_products(second, atoms, b)
                third = simd.add_byte_products(third, atoms, c)
                fourth = simd.add_byte_products(fourth, atoms, d)
            else:
                first += simd.pair_products(atoms, a)
                second += simd.pair_products(atoms, b)
                third += simd.pair_products(atoms, c)
                fourth += simd.pair_products(atoms, d)
        at = (panel - start) * PANEL
        simd.store(products, at, first)
        simd.store(products, at + stride, second)
        simd.store(products, at + 2 * stride, third)
        simd.store(products, at + 3 * stride, fourth)


@kernel
def _clip(value: float) -> np.int32:
    return np.int32(min(max(value, -2e9), 2e9))
