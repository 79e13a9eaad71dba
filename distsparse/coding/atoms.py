"""A sparse classifier's atoms, and the solver that codes queries over them."""

import threading
from dataclasses import dataclass, field, fields, replace

import numpy as np
from scipy import sparse

from distsparse.coding.dictionaries.base import Dictionary
from distsparse.coding.dictionaries.shifted import ShiftedDictionary
from distsparse.coding.l1.occlusion import OcclusionCoder
from distsparse.coding.l1.solver import Coder
from distsparse.coding.verdicts import Verdict, explain_codes
from distsparse.errors import InputError
from distsparse.samples.types import Samples


@dataclass(eq=False)
class Atoms:
    """All that jobs and stores know of a classifier's atoms: their size, their parts, their place.

    Building the atoms waits for the first query, so a fitted model is small until it is used, and
    small again when it is pickled.
    """

    shifted: ShiftedDictionary
    classes: np.ndarray  # Of the samples.
    n_classes: int
    penalty: float
    sums: np.ndarray | None
    occlusion: bool
    memory: float  # Atoms that need more bytes than this are regenerated in every round.
    stored: Samples | None = None  # The atoms, where a model store has them.
    _lock: threading.Lock = field(init=False, default_factory=threading.Lock)
    _ready: tuple[Dictionary, Coder | OcclusionCoder] | None = field(init=False, default=None)

    def __reduce__(self) -> tuple[object, ...]:
        return Atoms, tuple(getattr(self, part.name) for part in fields(self) if part.init)

    @property
    def held_bytes(self) -> int:
        """The memory that the atoms take if held. Equality problems hold a whitened copy too."""
        return self.shifted.held_bytes * (1 if self.penalty or self.occlusion else 2)

    @property
    def divisible(self) -> bool:
        """Whether the solver can work with atoms that are sharded or regenerated."""
        return not self.occlusion

    def part(self, rows: slice, is_held: bool, spare_bytes: float) -> Dictionary:
        """The atoms of some samples, numbered from 0: in one array, or else regenerated."""
        part, span = self.shifted.part(rows), self.shifted.atom_range(rows)
        if not is_held:
            return replace(part, spare_bytes=spare_bytes)
        return part.held(None if self.stored is None else self.stored[span])

    def use(self, dictionary: Dictionary) -> None:
        """Solve against `dictionary`, which has the same atoms as `shifted`."""
        if not self.occlusion:
            self._ready = dictionary, Coder(dictionary, self.penalty, self.sums)
        elif (array := dictionary.in_memory) is not None:
            self._ready = dictionary, OcclusionCoder(array)
        else:
            raise InputError(
                f"Occlusion needs its {self.held_bytes / 1e9:.1f} GB of atoms in one process's "
                "memory. Use smaller images (`resize`), fewer shifts or more memory."
            )

    def explain(
        self, features: np.ndarray, n_jobs: int | None, left_out: np.ndarray | None = None
    ) -> Verdict:
        """Classify `features`, each without the atoms of its training sample in `left_out`."""
        dictionary, coder = self.prepared()
        excluded = None
        if left_out is not None:
            excluded = np.column_stack([left_out, left_out + 1]) * len(self.shifted.shifts)
        codes = coder.encode(features, excluded=excluded, n_jobs=n_jobs)
        if self.occlusion:
            features = self.reconstruct(codes.coef)
        return explain_codes(dictionary, self.classes, features, codes, self.n_classes)

    def reconstruct(self, coef: sparse.csr_array) -> np.ndarray:
        """The features that sparse codes stand for."""
        used = np.unique(coef.indices).astype(np.int64)
        pool, _, rows = self.prepared()[0].take(used)
        return (coef[:, used].toarray().astype(pool.dtype) @ pool[rows]).astype(float)

    def prepared(self) -> tuple[Dictionary, Coder | OcclusionCoder]:
        """The dictionary and its solver, built now if they have not been."""
        with self._lock:
            if self._ready is None:
                fits = self.held_bytes <= self.memory
                self.use(self.shifted.held(self.stored) if fits else self.shifted)
        assert self._ready is not None
        return self._ready
