"""What a round of pricing asks and answers, and the running lists of each query's best atoms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distsparse.kernels.compiled import kernel

TIGHT = 1e-9  # A correlation this close to the penalty, relatively, is on its bound.

_OVERFLOW = 3  # A list grows to this many times its final length before it is cut back.


class Question(NamedTuple):
    """What one round asks. An atom's score is |atom · residual + offset of its group|."""

    residuals: np.ndarray  # (queries, features)
    offsets: np.ndarray  # (queries, groups), with one column of zeros if there are no groups
    penalties: np.ndarray  # (queries,) scores are exact near these
    floors: np.ndarray  # (queries,) lower scores are of no interest
    excluded: np.ndarray  # (queries, 2) a range of atoms that each query may not use
    near: np.ndarray  # (queries,) whether the likeliest atoms will do, rather than all of them
    length: int  # The most atoms to list for a query.
    # Who asks, and its numbers for the queries. A dictionary may recall what it found for them in
    # the last round. That only saves time: no answer is wrong if they are other queries by now.
    asker: int
    slots: np.ndarray

    def of(self, queries: np.ndarray) -> Question:
        """The same question for some of the queries."""
        parts: list[Any] = [
            part[queries] if isinstance(part, np.ndarray) else part for part in self
        ]
        return Question(*parts)


class Shortlist(NamedTuple):
    """Each query's best atoms, leaving out those that lie on their bound."""

    atoms: np.ndarray  # (queries, length) in no order, then -1
    scores: np.ndarray  # (queries, length) then 0
    # (queries,) About the best score. Unless the search was near, no atom scores more than this
    # and the penalty both, and close to the penalty it is exact.
    largest: np.ndarray

    def put(self, queries: np.ndarray, answers: Shortlist) -> None:
        """Replace the answers to some of the queries."""
        for whole, part in zip(self, answers, strict=True):
            whole[queries] = part


Price = Callable[[Question], Shortlist]


class Lists(NamedTuple):
    """Shortlists in the making. An atom enters if it scores more than its query's cut."""

    atoms: np.ndarray
    scores: np.ndarray
    sizes: np.ndarray
    cuts: np.ndarray
    largest: np.ndarray

    @classmethod
    def empty(cls, question: Question) -> Lists:
        shape, floors = (len(question.floors), _OVERFLOW * question.length), question.floors
        sizes = np.zeros(len(floors), np.int64)
        return cls(np.empty(shape, np.int64), np.empty(shape), sizes, floors.copy(), floors.copy())

    def closed(self, length: int) -> Shortlist:
        _close(self, length)
        return Shortlist(self.atoms[:, :length], self.scores[:, :length], self.largest)


def answer_apart(
    question: Question, chosen: np.ndarray, price: Price, otherwise: Price
) -> Shortlist:
    """Answer the `chosen` queries in one way, and the others in another."""
    found = Lists.empty(question).closed(question.length)
    for queries, answer in ((chosen, price), (~chosen, otherwise)):
        if queries.any():
            found.put(queries, answer(question.of(queries)))
    return found


def best_of(shortlists: list[Shortlist]) -> Shortlist:
    """Join the answers that separate parts of a dictionary gave, in any order, to one question."""
    length = shortlists[0].atoms.shape[1]
    atoms = np.hstack([shortlist.atoms for shortlist in shortlists])
    scores = np.hstack([shortlist.scores for shortlist in shortlists])
    # Of the atoms that tie for the last place, the first stay. Those that stay are put in order.
    last, span = np.partition(scores, -length, axis=1)[:, [-length]], atoms.max() + 1
    ranks = atoms + span * ((scores <= last).astype(int) + (scores < last))
    best = np.argsort(ranks, axis=1)[:, :length]
    largest = np.max([shortlist.largest for shortlist in shortlists], axis=0)
    atoms, scores = np.take_along_axis(atoms, best, 1), np.take_along_axis(scores, best, 1)
    return Shortlist(atoms, scores, largest)


@kernel
def cut_back(
    lists: Lists, query: int, size: int, low: float, high: float, length: int
) -> tuple[int, float]:
    """Keep about the `length` best of `size` scores, and return their count and the new cut.

    All lie between `low` and `high`. Bisection has no branches to mispredict.
    """
    scores, atoms, above = lists.scores[query], lists.atoms[query], 0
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
    return kept, high


@kernel
def _close(lists: Lists, length: int) -> None:
    for query in range(len(lists.sizes)):
        size, cut, largest = lists.sizes[query], lists.cuts[query], lists.largest[query]
        if size > length:
            size, _ = cut_back(lists, query, size, cut, largest, length)
        for entry in range(size, length):
            lists.atoms[query, entry], lists.scores[query, entry] = -1, 0.0
