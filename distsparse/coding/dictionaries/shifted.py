"""The dictionary of every shift of every sample, generated a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from distsparse.coding.dictionaries.base import (
    ArrayDictionary,
    Spread,
    Taken,
    grid_for,
    joint_spread,
)
from distsparse.coding.dictionaries.cells import cells_in_order
from distsparse.coding.dictionaries.correlating import Correlator, Map
from distsparse.coding.dictionaries.panels import WIDEST_PANEL, Grid, pack_atoms
from distsparse.coding.dictionaries.pricing import Pricing
from distsparse.coding.dictionaries.shortlists import Question, Shortlist, answer_apart, best_of
from distsparse.features.chain import Chain
from distsparse.features.reductions import n_features_of, parts_of
from distsparse.features.shifts import Shifts
from distsparse.features.steps.lengths import UnitLength
from distsparse.kernels.memory import memory_limit
from distsparse.kernels.threads import map_in_threads, shared_property, thread_count
from distsparse.samples.blocks import dense, read_flat, row_slices
from distsparse.samples.types import Samples

_ROUNDING = 1e-5  # Bounds the error of a float32 atom, whose length is 1.
_ROUGHEST = 1e-2  # With a larger error, correlations would leave too many atoms in doubt.
_MANY_SHIFTS = 16  # Times the small ones.
# Correlating beats generating the atoms while queries × the sum of the axes is under this many
# times the features.
_BREAK_EVEN = 2000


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
    spare_bytes: float | None = None  # For a number of each atom's. The default is a tenth of all.
    in_memory = None

    def __reduce__(self) -> tuple[object, ...]:
        # What is cached is large, or suits only this processor.
        return partial(
            ShiftedDictionary, **{f.name: getattr(self, f.name) for f in fields(self)}
        ), ()

    def __sizeof__(self) -> int:
        return getattr(self.samples, "nbytes", 0)

    @property
    def n_atoms(self) -> int:
        return self.samples.shape[0] * len(self.shifts)

    @shared_property
    def n_features(self) -> int:
        return n_features_of(self.chain)

    @property
    def n_groups(self) -> int:
        return len(self.shifts) if self.group_by_shift else 1

    @property
    def near_rounds(self) -> int:
        """Among many shifts, the likeliest atoms are those that are hardly shifted."""
        return int(self._has_many_shifts and not self.group_by_shift)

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

    def part(self, rows: slice) -> ShiftedDictionary:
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
        near = question.near & bool(self.near_rounds)
        return answer_apart(question, near, self._price_small_shifts, self._price_all)

    def _price_small_shifts(self, question: Question) -> Shortlist:
        small, n_shifts = self._small_shifts, len(self.shifts)
        samples, shifts = np.divmod(question.excluded, n_shifts)
        excluded = samples * len(small) + np.searchsorted(small, shifts)
        found = self._hardly_shifted._scan(question._replace(excluded=excluded))
        samples, places = np.divmod(found.atoms, len(small))
        return found._replace(atoms=np.where(samples < 0, -1, samples * n_shifts + small[places]))

    def _price_all(self, question: Question) -> Shortlist:
        is_quicker = len(question.near) * sum(self.shifts.shape) < _BREAK_EVEN * self.n_features
        if not (is_quicker and (correlator := self._correlator)):
            return self._price_generated(question)
        doubts = correlator.error * np.linalg.norm(question.residuals, axis=1)
        doubts += correlator.offset_error * np.abs(question.offsets).max(axis=1)
        found = self._in_threads(partial(correlator.scan, question), correlator.blocks)
        # Where ties fill a list, others like them may have been left out.
        is_crowded = _are_doubtful(found, question, doubts).sum(axis=1) > question.length // 2
        if is_crowded.any():
            found.put(is_crowded, self._price_generated(question.of(is_crowded)))
        return self._settled(found, question, doubts)

    def _price_generated(self, question: Question) -> Shortlist:
        # Blocks of atoms round differently from taken ones. Against a lower penalty, every atom
        # that might be tight is listed.
        doubts = _ROUNDING * np.linalg.norm(question.residuals, axis=1) * (self.dtype == np.float32)
        found = self._scan(question._replace(penalties=question.penalties - doubts))
        return self._settled(found, question, doubts)

    def _settled(self, found: Shortlist, question: Question, doubts: np.ndarray) -> Shortlist:
        """Score again, as the solver will see them, the atoms within `doubts` of the penalty."""
        atoms, scores, largest = found
        queries, _ = np.nonzero(doubtful := _are_doubtful(found, question, doubts))
        pool, groups, rows = self.take(atoms[doubtful])
        exact = np.vecdot(pool[rows], question.residuals[queries])
        scores[doubtful] = np.abs(exact + question.offsets[queries, groups[rows]])
        settled = doubtful.any(axis=1) & ~doubtful.all(axis=1)
        return Shortlist(atoms, scores, np.where(settled, scores.max(axis=1), largest))

    def _scan(self, question: Question) -> Shortlist:
        def scan(grid: Grid, blocks: list[slice]) -> Shortlist:
            pricing = Pricing(question, grid)
            for rows in blocks:
                block = self._block(rows)
                panels = pack_atoms(block.atoms, cells_in_order(block.groups), grid)
                pricing.scan(block.atoms, panels, self.atom_range(rows).start)
            return pricing.shortlist()

        return self._in_threads(partial(scan, self._grid), self.block_rows())

    def _in_threads(
        self, scan: Callable[[list[slice]], Shortlist], blocks: list[slice]
    ) -> Shortlist:
        n_threads = thread_count(self.n_jobs)
        shares = [blocks[first::n_threads] for first in range(n_threads)]
        return best_of(map_in_threads(scan, shares, n_threads))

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

    @shared_property
    def _grid(self) -> Grid:
        return grid_for(self)

    @property
    def _has_many_shifts(self) -> bool:
        return len(self.shifts) >= _MANY_SHIFTS * len(self._small_shifts)

    @shared_property
    def _small_shifts(self) -> np.ndarray:
        sizes = np.abs(self.shifts.vectors).max(axis=1, initial=0)
        return np.flatnonzero(sizes <= np.unique(sizes)[:2].max())

    @shared_property
    def _hardly_shifted(self) -> ShiftedDictionary:
        vectors = self.shifts.vectors[self._small_shifts]
        return replace(self, shifts=replace(self.shifts, vectors=vectors))

    @shared_property
    def _correlator(self) -> Correlator | None:
        """For many shifts of samples whose features are float32 components at unit length."""
        preparation, linear, finish = parts_of(self.chain)
        spare = memory_limit() / 10 if self.spare_bytes is None else self.spare_bytes
        if not self._has_many_shifts or self.dtype != np.float32 or 4 * self.n_atoms > spare:
            return None
        match linear.projection, finish.steps:
            case np.ndarray() as projection, [UnitLength(lift=lift)]:
                correlator = Correlator(
                    lambda rows: dense(preparation.apply(read_flat(self.samples, rows))),
                    self.samples.shape[0],
                    self.shifts,
                    Map(linear.mean, projection, lift),
                    self.n_jobs,
                )
                return correlator if correlator.error < _ROUGHEST else None
        return None

    @property
    def _width(self) -> int:
        return len(parts_of(self.chain)[1].mean)

    def _block(self, rows: slice) -> ArrayDictionary:
        atoms = self.atoms_of(rows)
        return ArrayDictionary(atoms, self.groups_of(np.arange(len(atoms))))


def _are_doubtful(found: Shortlist, question: Question, doubts: np.ndarray) -> np.ndarray:
    margins = np.abs(found.scores - question.penalties[:, None])
    return (margins < doubts[:, None]) & (found.atoms >= 0)
