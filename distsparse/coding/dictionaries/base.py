"""What the ℓ1 solver asks of a dictionary, and the dictionary that is one array in memory."""

from collections.abc import Iterable
from functools import cached_property, reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, sparse

from distsparse.coding.dictionaries.pricing import Panels, Pricing, Question, Shortlist, pack
from distsparse.kernels.threads import spans

_SPREAD_ROWS = 4096


class Taken(NamedTuple):
    """Atoms asked for by index: atom `indices[i]` is `pool[rows[i]]`."""

    pool: np.ndarray
    groups: np.ndarray  # Of the pool's rows.
    rows: np.ndarray  # Shaped like the indices, and meaningless where they are -1.


class Spread(NamedTuple):
    """Where a dictionary's atoms lie."""

    counts: np.ndarray  # (groups,)
    means: np.ndarray  # (groups, features)
    # Its Gram matrix is that of the atoms less their group's mean. Held as a factor, it keeps
    # directions that squaring would round away.
    factor: np.ndarray


class Dictionary(Protocol):
    """Atoms, numbered from 0, each in one of `n_groups` groups."""

    @property
    def n_atoms(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    @property
    def n_groups(self) -> int: ...

    @property
    def in_memory(self) -> "ArrayDictionary | None":
        """The dictionary as one array, if that is how this process holds it."""

    def price(self, question: Question) -> Shortlist: ...

    def take(self, indices: np.ndarray) -> Taken: ...

    def spread(self) -> Spread: ...


class ArrayDictionary:
    """Atoms in the rows of a C-ordered float32 or float64 array."""

    def __init__(self, atoms: np.ndarray, groups: np.ndarray | None = None) -> None:
        self.atoms = atoms
        self.groups = np.zeros(len(atoms), np.int64) if groups is None else groups
        self.n_atoms, self.n_features = atoms.shape
        self.n_groups = int(self.groups.max()) + 1

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        # The panels' width suits this processor, so another packs its own.
        return ArrayDictionary, (self.atoms, self.groups)

    def __sizeof__(self) -> int:
        return self.atoms.nbytes + self.n_atoms * (2 * self.n_features + 16)

    @property
    def in_memory(self) -> "ArrayDictionary":
        return self

    @cached_property
    def panels(self) -> Panels:
        return pack(self.atoms, self.groups)

    def price(self, question: Question) -> Shortlist:
        pricing = Pricing(question)
        pricing.scan(self.atoms, self.panels)
        return pricing.shortlist()

    def take(self, indices: np.ndarray) -> Taken:
        return Taken(self.atoms, self.groups, indices.copy())

    def spread(self) -> Spread:
        blocks = spans(self.n_atoms, max(_SPREAD_ROWS, 8 * self.n_features))
        return joint_spread(
            _spread_of(self.atoms[block], self.groups[block], self.n_groups) for block in blocks
        )


def joint_spread(parts: Iterable[Spread]) -> Spread:
    """The spread of a dictionary, from those of its parts."""
    return reduce(_join, parts)


def _spread_of(atoms: np.ndarray, groups: np.ndarray, n_groups: int) -> Spread:
    counts = np.bincount(groups, minlength=n_groups)
    shares = (1 / counts[groups], (groups, np.arange(len(atoms))))
    means = sparse.csr_array(shares, shape=(n_groups, len(atoms))) @ atoms
    return Spread(counts, means, _triangular_factor(atoms - means[groups]))


def _join(left: Spread, right: Spread) -> Spread:
    counts = left.counts + right.counts
    share = (right.counts / np.maximum(counts, 1))[:, None]
    apart = right.means - left.means
    between = np.sqrt(left.counts[:, None] * share) * apart
    factor = _triangular_factor(np.vstack([left.factor, right.factor, between]))
    return Spread(counts, left.means + share * apart, factor)


def _triangular_factor(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= rows.shape[1]:
        return rows
    # LAPACK's recursive QR is several times as fast on tall matrices as the one that `qr` calls.
    packed, _, _ = linalg.lapack.dgeqrt(min(32, rows.shape[1]), rows)
    return np.triu(packed[: rows.shape[1]])
