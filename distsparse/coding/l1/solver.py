"""The ℓ1 solver: rounds of batched pricing around a compiled active-set step."""

import math
import threading
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from distsparse.coding.dictionaries.base import ArrayDictionary, Dictionary
from distsparse.coding.dictionaries.shortlists import TIGHT, Question
from distsparse.coding.l1.active_set import Scratch, Slots, advance
from distsparse.coding.l1.basis import LANES, padded
from distsparse.coding.l1.whitening import Whitened
from distsparse.kernels.simd import aligned_zeros
from distsparse.kernels.threads import map_in_threads, thread_count
from distsparse.status import Status

CERTIFIED_GAP = 1e-6
MAX_ROUNDS = 1000

_FLOOR = 0.6  # Atoms that score less than this share of the penalty are no candidates.
_HIGH_FLOOR = 0.9  # After a near search, less is left to find.
_SLOT_BYTES = 256e6  # For all the queries that one thread has in flight.
_CACHE_BYTES = 16e6
_SLOTS = 256
_SECONDS_FOR_A_THREAD = 0.01  # With less work, threads only wait for each other.
_USUAL_CODE = 100  # Under a penalty. An equality problem's code has an atom for each row.
_LONGEST_CODE = 4096  # Under a penalty. It bounds a slot's size when the features are many.
# Under a penalty a sum weighs this much more than the features, so it misses by the square's
# reciprocal, and the step then closes that remainder.
_SUM_WEIGHT = 1e5
_FAR = 100  # An offset this many times the atoms' spread is taken out.


@dataclass(frozen=True)
class Codes:
    """Sparse codes, one row for each query, with the proof of how good each is.

    Attributes
    ----------
    coef : scipy.sparse.csr_array of shape (n_queries, n_atoms)
        The weight of each atom in each query.
    gap : ndarray of shape (n_queries,)
        The relative duality gap, which bounds how far the objective is above its minimum.
    status : ndarray of shape (n_queries,)
        Each query's `Status`: DONE, LEAST_SQUARES (no feasible point) or NOT_CONVERGED.

    Examples
    --------
    >>> import numpy as np
    >>> from distsparse import Status, sparse_code
    >>> codes = sparse_code(np.eye(3), np.array([[0.0, 2.0, 0.0]]), penalty=0.5)
    >>> codes.coef.toarray().round(3)
    array([[0. , 1.5, 0. ]])
    >>> Status(codes.status[0]).name, bool(codes.gap[0] < 1e-6)
    ('DONE', True)
    """

    coef: sparse.csr_array
    gap: np.ndarray
    status: np.ndarray


class _Answer(NamedTuple):
    queries: np.ndarray
    gaps: np.ndarray
    sizes: np.ndarray
    atoms: np.ndarray
    coefficients: np.ndarray


def seconds_per_query(
    n_atoms: int, n_features: int, penalty: float | str, occlusion: bool = False
) -> float:
    """One core's time, within a small factor, for sizing work."""
    if occlusion:
        return 1e-8 * n_atoms * n_features
    rank = min(n_features, n_atoms)
    pivoting = 4e-10 * rank**3 + 1e-7 * rank**2 if penalty == 0 else 1e-8 * rank**2
    return 2e-5 + 3e-11 * n_atoms * max(rank, 16) + pivoting


class Coder:
    """Minimises ½‖query − x·atoms‖² + penalty·‖x‖₁, or at penalty 0, ‖x‖₁ with x·atoms = query.

    With `sums`, the coefficients of the dictionary's group g sum to `sums[g]`.
    """

    def __init__(self, dictionary: Dictionary, penalty: float, sums: np.ndarray | None) -> None:
        self.penalty = penalty
        self.sums = np.zeros(0) if sums is None else sums
        self._whitened = None if penalty else Whitened(dictionary, sums)
        self.dictionary = self._whitened.quickest_form() if self._whitened else dictionary
        self._origin = np.zeros(self.dictionary.n_features)
        # An equality problem's code draws on atoms from everywhere.
        self.near_rounds = dictionary.near_rounds if penalty else 0
        if not penalty or sums is None:
            return

        pool, _, rows = dictionary.take(np.linspace(0, dictionary.n_atoms - 1, 64, dtype=int))
        sample = pool[rows]
        first = sample[0]
        # Sums fix what a common offset contributes, so one that would swamp the products can go.
        is_far = np.abs(first).max() > _FAR * np.abs(sample - first).max()
        if is_far and (array := dictionary.in_memory) is not None:
            self.dictionary = ArrayDictionary(array.atoms - first, array.groups)
            sample, self._origin = sample - first, sums.sum() * first.astype(float)
        self._atom_length = np.linalg.norm(sample.astype(float), axis=1).max()

    def encode(
        self, queries: np.ndarray, *, excluded: np.ndarray | None = None, n_jobs: int | None = None
    ) -> Codes:
        """Code each row of `queries`, doing without the atoms in its range of `excluded`."""
        status = np.full(len(queries), Status.DONE, np.uint8)
        if self._whitened:
            queries, out_of_reach = self._whitened.restate(queries)
            status[out_of_reach] = Status.LEAST_SQUARES
        queries = queries - self._origin
        if excluded is None:
            excluded = np.zeros((len(queries), 2), np.int64)

        # A dictionary that is not in memory spreads each round over the cores itself.
        dictionary = self.dictionary
        in_memory = dictionary.in_memory is not None
        each = seconds_per_query(dictionary.n_atoms, dictionary.n_features, self.penalty)
        useful = math.ceil(len(queries) * each / _SECONDS_FOR_A_THREAD) if in_memory else 1
        n_threads = min(thread_count(n_jobs), useful, len(queries))
        shares = [np.arange(first, len(queries), n_threads) for first in range(n_threads)]
        answers = map_in_threads(
            lambda share: _Batch(self, len(share), in_memory).solve(queries, excluded, share),
            shares,
            n_threads,
        )
        coef, gap = _in_order(list(chain(*answers)), dictionary.n_atoms)
        status[~(gap <= CERTIFIED_GAP)] = Status.NOT_CONVERGED
        return Codes(coef, gap, status)

    def sum_weights(self, queries: np.ndarray) -> np.ndarray:
        """What each group's sum counts for beside the features: (queries, groups)."""
        if not len(self.sums):
            return np.zeros((len(queries), 0))
        if self._whitened:
            return np.tile(self._whitened.sum_weights, (len(queries), 1))
        length = self._atom_length
        multipliers = self.penalty + length * (length + np.linalg.norm(queries, axis=1))
        return np.outer(_SUM_WEIGHT * np.sqrt(multipliers), np.ones(len(self.sums)))


class _Batch:
    """A thread's queries in flight. A slot that finishes takes the next query at once."""

    def __init__(self, coder: Coder, n_queries: int, in_memory: bool) -> None:
        self._coder = coder
        dictionary = coder.dictionary
        n_rows = dictionary.n_features + len(coder.sums)
        width = padded(n_rows)
        longest = min(n_rows, dictionary.n_atoms, _LONGEST_CODE if coder.penalty else n_rows)
        capacity = padded(longest) + LANES
        stride = width + capacity
        # Where rounds are dear, longer lists save some of them.
        expected = min(n_rows, _USUAL_CODE) if coder.penalty else n_rows
        priced = dictionary.n_atoms // (4 if coder.near_rounds else 1)
        self._length = min(56 + expected // 6 + priced // 4000, 1024)
        self._budget = self._length // 3 + dictionary.n_atoms // 10_000
        if dictionary.n_atoms <= 2 * self._length:  # One round can then do it all.
            self._length, self._budget = dictionary.n_atoms, 4 * dictionary.n_atoms
        # Many slots share each pass over the atoms, but few keep their bases in cache.
        worthwhile = min(_CACHE_BYTES + 8 * dictionary.n_atoms * n_rows, _SLOT_BYTES)
        affordable = max(4, int(worthwhile // (8 * capacity * stride)))
        n_slots = min(n_queries, affordable, _SLOTS if in_memory else affordable)
        n_members = capacity + self._length

        self._slots = Slots(
            targets=aligned_zeros((n_slots, width)),
            weights=np.zeros((n_slots, len(coder.sums))),
            points=aligned_zeros((n_slots, stride)),
            bases=aligned_zeros((n_slots, capacity, stride)),
            sizes=np.zeros(n_slots, np.int64),
            atoms=np.full((n_slots, capacity), -1),
            signs=np.zeros((n_slots, capacity)),
            levels=np.zeros(n_slots),
            arrived=np.zeros(n_slots, bool),
            moved=np.zeros(n_slots, bool),
            coefficients=np.zeros((n_slots, capacity)),
            misfits=np.zeros(n_slots),
        )
        self._scratch = Scratch(
            rows=aligned_zeros((n_members, width)),
            members=np.zeros(capacity, np.int64),
            watched=np.zeros(n_members, np.int64),
            products=np.zeros(n_members + 4),
            direction=aligned_zeros((stride,)),
            freed=aligned_zeros((stride,)),
            slack=aligned_zeros((capacity,)),
        )

    def solve(self, queries: np.ndarray, excluded: np.ndarray, share: np.ndarray) -> list[_Answer]:
        """Code `queries[share]`."""
        slots, coder = self._slots, self._coder
        held = np.full(len(slots.sizes), -1)
        rounds = np.zeros_like(held)
        answers: list[_Answer] = []
        while True:
            free = np.flatnonzero(held < 0)[: len(share)]
            if len(free):
                held[free], share, rounds[free] = share[: len(free)], share[len(free) :], 0
                self._start(free, queries[held[free]])
            live = np.flatnonzero(held >= 0)
            if not len(live):
                return answers

            near = rounds[live] < coder.near_rounds
            shortlist = coder.dictionary.price(self._question(live, excluded[held[live]], near))
            rounds[live] += 1
            optimal = shortlist.largest <= slots.levels[live] * (1 + TIGHT)
            # Where the last round moved nothing, what still looks violated is rounding.
            stalled = ~slots.moved[live]
            ends = slots.arrived[live] & (optimal | stalled) | (rounds[live] > MAX_ROUNDS)
            ends &= ~near  # Only a pass over every atom certifies.
            if ends.any():
                answers.append(self._finish(live[ends], held[live[ends]], shortlist.largest[ends]))
                held[live[ends]] = -1
            if not ends.all():
                self._advance(live[~ends], shortlist.atoms[~ends], shortlist.largest[~ends])
            slots.moved[live] |= near  # A near round that found nothing is no stall.

    def _start(self, free: np.ndarray, queries: np.ndarray) -> None:
        slots, coder = self._slots, self._coder
        n_features, weights = queries.shape[1], coder.sum_weights(queries)
        slots.weights[free] = weights
        slots.targets[free, :n_features] = queries
        slots.targets[free, n_features : n_features + len(coder.sums)] = weights * coder.sums
        # Heavy sums would drown the first round's scores, and the first step brings them in.
        priced = n_features if coder.penalty else slots.targets.shape[1]
        slots.points[free] = 0
        slots.points[free, :priced] = slots.targets[free, :priced]
        slots.bases[free, : slots.sizes[free].max()] = 0
        slots.sizes[free], slots.atoms[free] = 0, -1
        slots.levels[free], slots.arrived[free] = np.inf, False

    def _duals(self, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and the multipliers of the sums."""
        slots, n_features = self._slots, self._coder.dictionary.n_features
        weights = slots.weights[live]
        sum_residuals = slots.points[live, n_features : n_features + weights.shape[1]]
        return slots.points[live, :n_features], weights * sum_residuals

    def _question(self, live: np.ndarray, excluded: np.ndarray, near: np.ndarray) -> Question:
        residuals, offsets = self._duals(live)
        if not offsets.size:
            offsets = np.zeros((len(live), self._coder.dictionary.n_groups))
        levels = self._slots.levels[live]
        share = _HIGH_FLOOR if self._coder.near_rounds else _FLOOR
        floors = np.where(levels < np.inf, share * levels, 0.0)
        asked = (residuals, offsets, levels, floors, excluded, near, self._length)
        return Question(*asked, asker=threading.get_ident(), slots=live)

    def _advance(self, live: np.ndarray, candidates: np.ndarray, largest: np.ndarray) -> None:
        slots, coder = self._slots, self._coder
        working_sets = np.hstack([slots.atoms[live, : slots.sizes[live].max()], candidates])
        taken = coder.dictionary.take(working_sets)
        problem = (working_sets, *taken, largest, coder.penalty)
        advance(slots, self._scratch, live, *problem, self._budget)

    def _finish(self, done: np.ndarray, queries: np.ndarray, largest: np.ndarray) -> _Answer:
        slots, penalty = self._slots, self._coder.penalty
        atoms = slots.atoms[done]
        coefficients = np.where(atoms >= 0, slots.coefficients[done], 0.0)
        norms = np.abs(coefficients).sum(axis=1)

        # Scaled until no atom is violated, any residual and multipliers bound the optimum below.
        residuals, multipliers = self._duals(done)
        targets = slots.targets[done]
        values = np.vecdot(residuals, targets[:, : residuals.shape[1]])
        values += np.vecdot(multipliers, self._coder.sums)
        if penalty:
            scales = penalty / np.maximum(largest, penalty)
            upper = slots.misfits[done] / 2 + penalty * norms
            lower = scales * values - scales**2 * np.vecdot(residuals, residuals) / 2
            errors = np.zeros(len(done))
        else:
            upper, lower = norms, _ratio(values, largest)
            errors = np.sqrt(_ratio(slots.misfits[done], np.vecdot(targets, targets)))
        gaps = np.maximum(np.abs(_ratio(upper - lower, upper)), errors)

        kept = np.abs(coefficients) > 1e-14 * norms[:, None]
        return _Answer(queries, gaps, kept.sum(axis=1), atoms[kept], coefficients[kept])


def _in_order(answers: list[_Answer], n_atoms: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The codes and the gaps, by query."""
    queries, gaps, sizes, atoms, coefficients = map(np.concatenate, zip(*answers, strict=True))
    rows, entries = np.argsort(queries), np.argsort(np.repeat(queries, sizes) * n_atoms + atoms)
    starts = np.concatenate([[0], np.cumsum(sizes[rows])])
    parts = (coefficients[entries], atoms[entries], starts)
    return sparse.csr_array(parts, shape=(len(queries), n_atoms)), gaps[rows]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, 1.0)
