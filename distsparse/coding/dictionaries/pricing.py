"""Finding the atoms that correlate best with many residuals at once.

The products are taken in 16-bit integers: twice the rate of float32, half the memory, and the same
answer in any batch. Their error has a strict bound, and an atom that lies within it of its query's
penalty is scored again in float64, so no violation is ever missed.
"""

from typing import NamedTuple

import numpy as np

from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel

WIDEST_PANEL = 64
# Atoms whose products stay in registers together. Nothing of this shape may leave the process.
PANEL = WIDEST_PANEL if simd.HAS_WIDE_REGISTERS else 16
TIGHT = 1e-9  # A correlation this close to the penalty, relatively, is on its bound.

_UNIT = 32767.0  # The length of a quantised vector. Its square fits an int32.
_QUERIES = 4  # Queries that share each load of a panel.
_OVERFLOW = 3  # A list grows to this many times its final length before it is cut back.


class Question(NamedTuple):
    """What one round asks. An atom's score is |atom · residual + offset of its group|."""

    residuals: np.ndarray  # (queries, features)
    offsets: np.ndarray  # (queries, groups), with one column of zeros if there are no groups
    penalties: np.ndarray  # (queries,) scores are exact near these
    floors: np.ndarray  # (queries,) lower scores are of no interest
    excluded: np.ndarray  # (queries, 2) a range of atoms that each query may not use
    length: int  # The most atoms to list for a query.


class Shortlist(NamedTuple):
    """Each query's best atoms, leaving out those that lie on their bound."""

    atoms: np.ndarray  # (queries, length) in no order, then -1
    scores: np.ndarray  # (queries, length) then 0
    largest: np.ndarray  # (queries,) the best score of all, or the floor if that is higher


class Panels(NamedTuple):
    """Atoms laid out for pricing. The atoms of one panel share a group and a scale."""

    pairs: np.ndarray  # (panels, features / 2, PANEL) two int16 features in each int32
    scales: np.ndarray  # (panels,)
    groups: np.ndarray  # (panels,)
    rows: np.ndarray  # (panels, PANEL) each lane's row of the atoms, or -1


class _Lists(NamedTuple):
    atoms: np.ndarray
    scores: np.ndarray
    sizes: np.ndarray
    cuts: np.ndarray
    largest: np.ndarray


def pack(atoms: np.ndarray, groups: np.ndarray) -> Panels:
    """Quantise `atoms`, whose groups are numbered from 0."""
    counts = np.bincount(groups)
    n_panels = -(-counts // PANEL)
    padding = n_panels * PANEL - counts
    lanes = np.arange(len(groups)) + np.repeat(np.cumsum(padding) - padding, counts)
    rows = np.full((n_panels.sum(), PANEL), -1)
    rows.ravel()[lanes] = np.argsort(groups, kind="stable")
    pairs = simd.aligned_zeros((len(rows), (atoms.shape[1] + 1) // 2, PANEL), np.int32)
    scales = _quantise(atoms, rows, pairs)
    return Panels(pairs, scales, np.repeat(np.arange(len(counts)), n_panels), rows)


class Pricing:
    """Answers one question over any number of blocks of atoms."""

    def __init__(self, question: Question) -> None:
        n_queries, n_features = question.residuals.shape
        rows = np.arange(n_queries + -n_queries % _QUERIES)[:, None]
        rows[n_queries:] = -1
        self._question = question
        self._pairs = np.zeros((len(rows), (n_features + 1) // 2, 1), np.int32)
        self._scales = _quantise(question.residuals, rows, self._pairs)
        shape = (n_queries, _OVERFLOW * question.length + PANEL)
        self._lists = _Lists(
            atoms=np.empty(shape, np.int64),
            scores=np.empty(shape),
            sizes=np.zeros(n_queries, np.int64),
            cuts=question.floors.copy(),
            largest=question.floors.copy(),
        )

    def scan(self, atoms: np.ndarray, panels: Panels, first_atom: int = 0) -> None:
        """Price a block whose atoms are numbered from `first_atom`."""
        _scan(atoms, panels, first_atom, self._question, self._pairs, self._scales, self._lists)

    def shortlist(self) -> Shortlist:
        length, lists = self._question.length, self._lists
        _close(lists, length)
        return Shortlist(lists.atoms[:, :length], lists.scores[:, :length], lists.largest)


def best_of(shortlists: list[Shortlist]) -> Shortlist:
    """Join the answers that separate parts of a dictionary gave to one question."""
    atoms = np.hstack([shortlist.atoms for shortlist in shortlists])
    scores = np.hstack([shortlist.scores for shortlist in shortlists])
    best = np.lexsort((atoms, -scores))[:, : shortlists[0].atoms.shape[1]]
    largest = np.max([shortlist.largest for shortlist in shortlists], axis=0)
    atoms, scores = np.take_along_axis(atoms, best, 1), np.take_along_axis(scores, best, 1)
    return Shortlist(atoms, scores, largest)


@kernel
def _quantise(vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Round `vectors[rows]` into `pairs`, and return what one unit is worth in each panel."""
    n_features = vectors.shape[1]
    scales = np.empty(len(rows))
    rounded = np.zeros(2 * pairs.shape[1], np.int16)
    paired = rounded.view(np.int32)
    for panel in range(len(rows)):
        longest = 1e-280
        for row in rows[panel]:
            squares = 0.0
            for feature in range(n_features if row >= 0 else 0):
                squares += np.float64(vectors[row, feature]) ** 2
            longest = max(longest, squares)
        scales[panel] = np.sqrt(longest) / _UNIT
        gain = 1 / scales[panel]
        for lane, row in enumerate(rows[panel]):
            if row >= 0:
                for feature in range(n_features):
                    rounded[feature] = np.int32(np.rint(vectors[row, feature] * gain))
                for pair in range(len(paired)):
                    pairs[panel, pair, lane] = paired[pair]
    return scales


@kernel
def _scan(
    atoms: np.ndarray,
    panels: Panels,
    first_atom: int,
    question: Question,
    query_pairs: np.ndarray,
    query_scales: np.ndarray,
    lists: _Lists,
) -> None:
    n_queries, n_features = question.residuals.shape
    # Rounding moves each entry by at most ½, and a 1-norm is at most √features × the length.
    error = _UNIT * np.sqrt(n_features) + n_features
    products = np.empty((_QUERIES, PANEL), np.int32)
    for panel in range(len(panels.scales)):
        for query in range(n_queries):
            place = query % _QUERIES
            if place == 0:
                _multiply(panels.pairs, panel, query_pairs, query, products)
            unit = panels.scales[panel] * query_scales[query]
            offset, cut = question.offsets[query, panels.groups[panel]], lists.cuts[query]
            found = simd.load(products, place * PANEL, PANEL)
            high = simd.splat(_clip((cut - offset) / unit - error), PANEL)
            low = simd.splat(_clip((-cut - offset) / unit + error), PANEL)
            lanes = simd.greater_bits(found, high) | simd.greater_bits(low, found)
            if lanes == 0:
                continue

            penalty, size = question.penalties[query], lists.sizes[query]
            while lanes:
                lane = simd.lowest_bit(lanes)
                lanes &= lanes - 1
                row = panels.rows[panel, lane]
                atom = first_atom + row
                if row < 0 or question.excluded[query, 0] <= atom < question.excluded[query, 1]:
                    continue
                score = abs(products[place, lane] * unit + offset)
                if abs(score - penalty) <= error * unit:
                    exact = 0.0
                    for feature in range(n_features):
                        exact += atoms[row, feature] * question.residuals[query, feature]
                    score = abs(exact + offset)
                lists.largest[query] = max(lists.largest[query], score)
                lists.atoms[query, size], lists.scores[query, size] = atom, score
                size += (score > cut) & (abs(score - penalty) > TIGHT * score)
            lists.sizes[query] = size
            if size >= _OVERFLOW * question.length:
                _cut_back(lists, query, question.length)


@kernel
def _multiply(
    pairs: np.ndarray, panel: int, query_pairs: np.ndarray, query: int, products: np.ndarray
) -> None:
    """The products of one panel with four queries."""
    n_pairs = pairs.shape[1]
    first = second = third = fourth = simd.splat(np.int32(0), PANEL)
    for pair in range(n_pairs):
        atoms = simd.load(pairs, (panel * n_pairs + pair) * PANEL, PANEL)
        at = query * n_pairs + pair
        first += simd.pair_products(atoms, simd.repeat(query_pairs, at, PANEL))
        second += simd.pair_products(atoms, simd.repeat(query_pairs, at + n_pairs, PANEL))
        third += simd.pair_products(atoms, simd.repeat(query_pairs, at + 2 * n_pairs, PANEL))
        fourth += simd.pair_products(atoms, simd.repeat(query_pairs, at + 3 * n_pairs, PANEL))
    simd.store(products, 0, first)
    simd.store(products, PANEL, second)
    simd.store(products, 2 * PANEL, third)
    simd.store(products, 3 * PANEL, fourth)


@kernel
def _clip(value: float) -> np.int32:
    return np.int32(min(max(value, -2e9), 2e9))


@kernel
def _cut_back(lists: _Lists, query: int, length: int) -> None:
    """Keep about the `length` best of a longer list. Bisection has no branches to mispredict."""
    scores, atoms, size = lists.scores[query], lists.atoms[query], lists.sizes[query]
    low, high, above = lists.cuts[query], lists.largest[query], 0
    for _ in range(64):
        middle, count = (low + high) / 2, 0
        for entry in range(size):
            count += scores[entry] > middle
        if count > length:
            low = middle
        else:
            high, above = middle, count
            if 8 * count >= 7 * length:
                low = high
                break

    # Scores that bisection could not part are tied, and the first of them fill the list.
    kept, room = 0, length - above
    for entry in range(size):
        score = scores[entry]
        scores[kept], atoms[kept] = score, atoms[entry]
        tied = (low < score) & (score <= high) & (room > 0)
        room -= tied
        kept += (score > high) | tied
    lists.sizes[query], lists.cuts[query] = kept, high


@kernel
def _close(lists: _Lists, length: int) -> None:
    for query in range(len(lists.sizes)):
        if lists.sizes[query] > length:
            _cut_back(lists, query, length)
        for entry in range(lists.sizes[query], length):
            lists.atoms[query, entry], lists.scores[query, entry] = -1, 0.0
