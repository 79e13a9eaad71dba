"""The dictionary of every shift of every sample, generated a block at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distsparse.coding.dictionaries.base import ArrayDictionary, Spread, Taken, joint_spread
from distsparse.coding.dictionaries.pricing import PANEL, Pricing, Request, Shortlist, best_of
from distsparse.features.mapping import FeatureMap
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
    feature_map: FeatureMap
    shifts: Shifts
    group_by_shift: bool
    dtype: Any
    n_jobs: int | None = None

    def __sizeof__(self) -> int:
        return getattr(self.samples, "nbytes", 0)

    @property
    def n_atoms(self) -> int:
        return self.samples.shape[0] * len(self.shifts)

    @property
    def n_features(self) -> int:
        return self.feature_map.n_features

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
        width = max(len(self.feature_map.mean), len(self.shifts) * self.n_features)
        enough = PANEL if self.group_by_shift or width < 2**16 else 1
        return row_slices(self.samples.shape[0], width, at_least=enough)

    def atom_range(self, rows: slice) -> slice:
        """Where the atoms of some samples lie."""
        return slice(rows.start * len(self.shifts), rows.stop * len(self.shifts))

    def atoms_of(self, rows: slice) -> np.ndarray:
        """The atoms of some samples."""
        prepared = self.feature_map.prepare(read_flat(self.samples, rows))
        return self.feature_map.of_shifted(prepared, self.shifts, self.dtype)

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

    def price(self, request: Request) -> Shortlist:
        # Blocks of atoms round differently from taken ones. Against a lower penalty, every atom
        # that might be tight is listed, and can be scored again as the solver will see it.
        doubts = _ROUNDING * np.linalg.norm(request.residuals, axis=1) * (self.dtype == np.float32)
        atoms, scores, largest = self._scan(request._replace(penalties=request.penalties - doubts))
        doubtful = np.abs(scores - request.penalties[:, None]) < doubts[:, None]
        queries, _ = np.nonzero(doubtful := doubtful & (atoms >= 0))
        pool, groups, rows = self.take(atoms[doubtful])
        exact = np.vecdot(pool[rows], request.residuals[queries])
        scores[doubtful] = np.abs(exact + request.offsets[queries, groups[rows]])
        settled = doubtful.any(axis=1) & ~doubtful.all(axis=1)
        return Shortlist(atoms, scores, np.where(settled, scores.max(axis=1), largest))

    def _scan(self, request: Request) -> Shortlist:
        def price_share(blocks: list[slice]) -> Shortlist:
            pricing = Pricing(request)
            for rows in blocks:
                block = self._block(rows)
                pricing.scan(block.atoms, block.panels, self.atom_range(rows).start)
            return pricing.shortlist()

        blocks, n_threads = self.block_rows(), thread_count(self.n_jobs)
        shares = [blocks[first::n_threads] for first in range(n_threads)]
        return best_of(map_in_threads(price_share, shares, n_threads))

    def take(self, indices: np.ndarray) -> Taken:
        atoms, rows = np.unique(np.maximum(indices, 0), return_inverse=True)
        pool = np.empty((len(atoms), self.n_features), self.dtype)

        def fill(chosen: slice) -> None:
            samples, shifts = np.divmod(atoms[chosen], len(self.shifts))
            distinct, sample_rows = np.unique(samples, return_inverse=True)
            prepared = self.feature_map.prepare(read_flat(self.samples, distinct))
            moved = self.shifts.pick(dense(prepared), sample_rows, shifts)
            pool[chosen] = self.feature_map.of_prepared(moved, self.dtype)

        map_in_threads(fill, row_slices(len(atoms), len(self.feature_map.mean)), self.n_jobs)
        return Taken(pool, self.groups_of(atoms), rows.reshape(indices.shape))

    def spread(self) -> Spread:
        return joint_spread(self._block(rows).spread() for rows in self.block_rows())

    def _block(self, rows: slice) -> ArrayDictionary:
        atoms = self.atoms_of(rows)
        return ArrayDictionary(atoms, self.groups_of(np.arange(len(atoms))))
