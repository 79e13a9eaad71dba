"""Pricing a large dictionary without a pass over all of it in every round.

A query's first rounds look only in the cells whose centres score best. Its next round prices every
cell, and leaves a ceiling on each one's scores. From then on the residual moves little, and no
score can rise by more than that move allows, so a cell whose ceiling stays under the penalty is
proved to hold no violation without being priced again.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from distsparse.coding.dictionaries.cells import cells_in_order, cells_of_like_atoms
from distsparse.coding.dictionaries.panels import Grid, pack_atoms
from distsparse.coding.dictionaries.pricing import Pricing
from distsparse.coding.dictionaries.shortlists import Question, Shortlist

_NEAR_SHARE = 0.04  # Of the cells.


class Scan:
    """Prices every atom in every round."""

    def __init__(self, atoms: np.ndarray, groups: np.ndarray, grid: Grid) -> None:
        self._atoms, self._grid = atoms, grid
        self._panels = pack_atoms(atoms, cells_in_order(groups), self._grid)

    def price(self, question: Question) -> Shortlist:
        pricing = Pricing(question, self._grid)
        pricing.scan(self._atoms, self._panels)
        return pricing.shortlist()


class _Round(NamedTuple):
    question: Question
    ceilings: np.ndarray  # (queries, cells)


class Search:
    """Prices the cells that are likely to matter, or else all that cannot be proved not to."""

    def __init__(self, atoms: np.ndarray, groups: np.ndarray, grid: Grid) -> None:
        order, starts, cell_groups = cells = cells_of_like_atoms(atoms, groups)
        shares = np.repeat(1 / np.diff(starts), np.diff(starts)).astype(atoms.dtype)
        self._centres = Scan(sparse.csr_array((shares, order, starts)) @ atoms, cell_groups, grid)
        self._atoms, self._grid, self._panels = atoms, grid, pack_atoms(atoms, cells, grid)
        self._last_rounds: dict[int, _Round] = {}  # By asker.

    def price(self, question: Question) -> Shortlist:
        ceilings = np.empty((len(question.near), len(self._panels.groups)))
        ceilings[:] = np.where(question.near, -np.inf, np.inf)[:, None]
        if len(near := np.flatnonzero(question.near)):
            ceilings[near[:, None], self._likeliest_cells(question.of(near))] = np.inf
        if last := self._last_rounds.get(question.asker):
            self._recall(last, question, ceilings)
        pricing = Pricing(question, self._grid)
        pricing.scan(self._atoms, self._panels, ceilings=ceilings)
        self._last_rounds[question.asker] = _Round(question, ceilings)
        return pricing.shortlist()

    def _likeliest_cells(self, question: Question) -> np.ndarray:
        asked = question._replace(
            penalties=np.full_like(question.penalties, np.inf),
            floors=np.zeros_like(question.floors),
            excluded=np.zeros_like(question.excluded),
            length=math.ceil(_NEAR_SHARE * len(self._panels.groups)),
        )
        cells = self._centres.price(asked).atoms
        return np.where(cells < 0, cells[:, :1], cells)

    def _recall(self, last: _Round, question: Question, ceilings: np.ndarray) -> None:
        """Take the last round's ceilings, raised by the most that any score can have risen."""
        before, panels = last.question, self._panels
        _, then, now = np.intersect1d(before.slots, question.slots, return_indices=True)
        is_whole = ~before.near[then] & ~question.near[now]
        then, now = then[is_whole], now[is_whole]
        moves = question.residuals[now] - before.residuals[then]
        shifts = question.offsets[now] - before.offsets[then]
        shifts = np.abs(shifts + np.vecdot(moves, self._grid.centre)[:, None])
        raised = np.outer(np.linalg.norm(moves / self._grid.gains, axis=1), panels.lengths)
        raised += last.ceilings[then]
        raised += shifts.take(panels.groups, axis=1)
        ceilings[now] = raised
