"""What the ℓ1 solver asks of a dictionary, and the dictionary that is one array in memory."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, sparse

from distsparse.coding.dictionaries.panels import Grid
from distsparse.coding.dictionaries.searching import Scan, Search
from distsparse.coding.dictionaries.shortlists import Question, Shortlist
from distsparse.kernels.threads import shared_property, spans

_SPREAD_ROWS = 4096
_GRID_SAMPLE = 1024
_NEAR_ROUNDS = 3
_MANY = 16_000  # Atoms. With fewer, too many lie near the penalty for bytes or cells to help.
_LARGE = 1e7  # Values. With fewer, a pass over all atoms costs no more than the rest of a round.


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
    def in_memory(self) -> ArrayDictionary | None:
        """The dictionary as one array, if that is how this process holds it."""

    @property
    def near_rounds(self) -> int:
        """How many of a query's first rounds had best ask only for the likeliest atoms."""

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
    def in_memory(self) -> ArrayDictionary:
        return self

    @property
    def near_rounds(self) -> int:
        return near_rounds_if_held(self)

    def price(self, question: Question) -> Shortlist:
        return self._pricer.price(question)

    def take(self, indices: np.ndarray) -> Taken:
        return Taken(self.atoms, self.groups, indices.copy())

    def spread(self) -> Spread:
        blocks = spans(self.n_atoms, max(_SPREAD_ROWS, 8 * self.n_features))
        return joint_spread(
            _spread_of(self.atoms[block], self.groups[block], self.n_groups) for block in blocks
        )

    @shared_property
    def _pricer(self) -> Scan | Search:
        return (Search if self.near_rounds else Scan)(self.atoms, self.groups, grid_for(self))


def near_rounds_if_held(dictionary: Dictionary) -> int:
    n_values = dictionary.n_atoms * max(dictionary.n_features, 16)
    return _NEAR_ROUNDS if n_values >= _LARGE and dictionary.n_atoms >= _MANY else 0


def grid_for(dictionary: Dictionary) -> Grid:
    if dictionary.n_atoms < _MANY:
        return Grid.fine(dictionary.n_features)
    drawn = np.random.default_rng(0).integers(dictionary.n_atoms, size=_GRID_SAMPLE)
    pool, _, rows = dictionary.take(drawn)
    return Grid.quickest(pool[rows])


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
