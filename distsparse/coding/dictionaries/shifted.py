"""The dictionary of every shift of every sample, generated a block at a time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from distsparse.coding.dictionaries.base import (
    ArrayDictionary,
    Spread,
    Taken,
    grid_for,
    joint_spread,
)
from distsparse.coding.dictionaries.cells import cells_in_order
from distsparse.coding.dictionaries.panels import WIDEST_PANEL, Grid, pack_atoms
from distsparse.coding.dictionaries.pricing import Pricing
from distsparse.coding.dictionaries.shortlists import Question, Shortlist, best_of
from distsparse.features.chain import Chain
from distsparse.features.reductions import n_features_of, parts_of
from distsparse.features.shifts import Shifts
from distsparse.kernels.threads import map_in_threads, thread_count
from distsparse.samples.blocks import dense, read_flat, row_slices
from distsparse.samples.types import Samples

_ROUNDING = 1e-5  # Bounds the error of a float32 atom, whose length is 1.


@dataclass(frozen=True, kw_only=True)
class ShiftedDictionary:
    """Atom `sample × len(shifts) + shift` has the features of that sample under that shift.

    It holds only the samples. `held()` gives the same dictionary as one array.
    """

    samples: Samples
    chain: Chain  # Samples are shifted just before its linear step.
    shifts: Shifts
    group_by_shift: bool
    dtype: type[np.floating]
    n_jobs: int | None = None
    in_memory = None
    near_rounds = 0

    def __sizeof__(self) -> int:
        return getattr(self.samples, "nbytes", 0)

    @property
    def n_atoms(self) -> int:
        return self.samples.shape[0] * len(self.shifts)

    @cached_property
    def n_features(self) -> int:
        return n_features_of(self.chain)

    @property
    def n_groups(self) -> int:
        return len(self.shifts) if self.group_by_shift else 1

    @property
    def held_bytes(self) -> int:
        """The memory that `held()` takes: the atoms, their 16-bit copy and two indices."""
        return self.n_atoms * (self.n_features * (np.dtype(self.dtype).itemsize + 2) + 16)

    def groups_of(self, atoms: np.ndarray) -> np.ndarray:
        return atoms % self.n_groups

    def block_rows(self) -> list[slice]:
        """The samples of each block."""
        width = max(self._width, len(self.shifts) * self.n_features)
        enough = WIDEST_PANEL if self.group_by_shift or width < 2**16 else 1
        return row_slices(self.samples.shape[0], width, at_least=enough)

    def atom_range(self, rows: slice) -> slice:
        """Where the atoms of some samples lie."""
        return slice(rows.start * len(self.shifts), rows.stop * len(self.shifts))

    def atoms_of(self, rows: slice) -> np.ndarray:
        """The atoms of some samples."""
        preparation, linear, finish = parts_of(self.chain)
        block = preparation.apply(read_flat(self.samples, rows))
        if len(self.shifts) == 1:
            block = linear.transform(block)
        else:
            block = linear.of_shifted(dense(block), self.shifts, self.dtype)
        return dense(finish.apply(block)).astype(self.dtype, copy=False)

    def part(self, rows: slice) -> "ShiftedDictionary":
        """The dictionary of some samples, read into memory, with its atoms numbered from 0."""
        return replace(self, samples=read_flat(self.samples, rows))

    def held(self, stored: Samples | None = None) -> ArrayDictionary:
        """All the atoms in memory, generated or else read from `stored`."""
        if stored is None:
            atoms = np.empty((self.n_atoms, self.n_features), self.dtype)

            def fill(rows: slice) -> None:
                atoms[self.atom_range(rows)] = self.atoms_of(rows)

            map_in_threads(fill, self.block_rows(), self.n_jobs)
        else:
            atoms = np.ascontiguousarray(stored)
        return ArrayDictionary(atoms, self.groups_of(np.arange(self.n_atoms)))

    def price(self, question: Question) -> Shortlist:
        # Blocks of atoms round differently from taken ones. Against a lower penalty, every atom
        # that might be tight is listed, and can be scored again as the solver will see it.
        doubts = _ROUNDING * np.linalg.norm(question.residuals, axis=1) * (self.dtype == np.float32)
        atoms, scores, largest = self._scan(
            question._replace(penalties=question.penalties - doubts)
        )
        doubtful = np.abs(scores - question.penalties[:, None]) < doubts[:, None]
        queries, _ = np.nonzero(doubtful := doubtful & (atoms >= 0))
        pool, groups, rows = self.take(atoms[doubtful])
        exact = np.vecdot(pool[rows], question.residuals[queries])
        scores[doubtful] = np.abs(exact + question.offsets[queries, groups[rows]])
        settled = doubtful.any(axis=1) & ~doubtful.all(axis=1)
        return Shortlist(atoms, scores, np.where(settled, scores.max(axis=1), largest))

    def _scan(self, question: Question) -> Shortlist:
        def price_share(blocks: list[slice]) -> Shortlist:
            pricing = Pricing(question, grid)
            for rows in blocks:
                block = self._block(rows)
                panels = pack_atoms(block.atoms, cells_in_order(block.groups), grid)
                pricing.scan(block.atoms, panels, self.atom_range(rows).start)
            return pricing.shortlist()

        grid, blocks, n_threads = self._grid, self.block_rows(), thread_count(self.n_jobs)
        shares = [blocks[first::n_threads] for first in range(n_threads)]
        return best_of(map_in_threads(price_share, shares, n_threads))

    def take(self, indices: np.ndarray) -> Taken:
        atoms, rows = np.unique(np.maximum(indices, 0), return_inverse=True)
        pool = np.empty((len(atoms), self.n_features), self.dtype)
        preparation, linear, finish = parts_of(self.chain)

        def fill(chosen: slice) -> None:
            samples, shifts = np.divmod(atoms[chosen], len(self.shifts))
            distinct, sample_rows = np.unique(samples, return_inverse=True)
            prepared = preparation.apply(read_flat(self.samples, distinct))
            moved = self.shifts.pick(prepared, sample_rows, shifts)
            pool[chosen] = finish.apply(linear.transform(moved))

        map_in_threads(fill, row_slices(len(atoms), self._width), self.n_jobs)
        return Taken(pool, self.groups_of(atoms), rows.reshape(indices.shape))

    def spread(self) -> Spread:
        return joint_spread(self._block(rows).spread() for rows in self.block_rows())

    @cached_property
    def _grid(self) -> Grid:
        return grid_for(self)

    @property
    def _width(self) -> int:
        return len(parts_of(self.chain)[1].mean)

    def _block(self, rows: slice) -> ArrayDictionary:
        atoms = self.atoms_of(rows)
        return ArrayDictionary(atoms, self.groups_of(np.arange(len(atoms))))
