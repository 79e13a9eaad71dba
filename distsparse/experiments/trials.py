"""One round of an experiment: a random split, and the steps that its methods share."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


class Memo:
    """Values that are computed once, with the seconds that each took."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.entries: dict[Hashable, tuple[Any, float]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


@dataclass(frozen=True)
class Data:
    """Samples to index by row, and their classes from 0. A class of -1 is never drawn."""

    samples: Any
    classes: np.ndarray
    memo: Memo = field(default_factory=Memo)
    encoded: Data | None = None  # The same samples as a pretrained encoder's vectors.


class Split(NamedTuple):
    """Sorted rows. `given` is the labels that the methods are told for `train`."""

    train: np.ndarray
    given: np.ndarray
    test: np.ndarray


class Trial:
    """What a method sees. `setting` is the value on the experiment's axis."""

    def __init__(self, data: Data, split: Split, setting: Any, seed: int) -> None:
        self._data, self.split, self.setting, self.seed = data, split, setting, seed
        self._memo, self._seconds_saved = Memo(), 0.0

    @cached_property
    def rows(self) -> np.ndarray:
        """All the rows of the round, for methods that look at the unlabelled ones too."""
        return np.union1d(self.split.train, self.split.test)

    @cached_property
    def samples(self) -> Any:
        is_whole = len(self.rows) == len(self._data.classes)
        return self._data.samples[slice(None) if is_whole else self.rows]

    @cached_property
    def partial_labels(self) -> np.ndarray:
        """A label for each of `samples`: the given one, or -1."""
        labels = np.full(len(self.rows), -1)
        labels[np.searchsorted(self.rows, self.split.train)] = self.split.given
        return labels

    @cached_property
    def encoded(self) -> Trial | None:
        """The same round on an encoder's vectors, if one was chosen."""
        data = self._data.encoded
        return Trial(data, self.split, self.setting, self.seed) if data else None

    def of_training(self, values: Any) -> Any:
        return values[self.partial_labels >= 0]

    def of_queries(self, values: Any) -> Any:
        return values[self.partial_labels < 0]

    def once[Value](
        self, key: Hashable, compute: Callable[[], Value], uses_labels: bool = True
    ) -> Value:
        """Share a step among the methods and, if it sees all the data and no label, the rounds."""
        is_whole = len(self.rows) == len(self._data.classes)
        memo = self._data.memo if is_whole and not uses_labels else self._memo
        with memo.lock:
            if key in memo.entries:
                self._seconds_saved += memo.entries[key][1]
            else:
                began = self._clock()
                memo.entries[key] = compute(), self._clock() - began
            return memo.entries[key][0]

    def score(self, method: Method) -> tuple[float, float]:
        """The method's error in percent, and its seconds, counting the steps that it shares."""
        truth, began = self._data.classes[self.split.test], self._clock()
        error = 100 * np.mean(method(self) != truth)
        return float(error), self._clock() - began

    def _clock(self) -> float:
        # A method has one thread, whose own time is the same however busy the machine is.
        return time.thread_time() + self._seconds_saved


Method = Callable[[Trial], np.ndarray]  # The classes of the test rows.
Draw = Callable[..., Split]  # From the classes, a setting and a random generator.


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """An experiment: each method, at each of `settings` on `axis`, for so many `rounds`."""

    title: str
    axis: str
    settings: Sequence[Any]
    rounds: Sequence[int]  # For each setting.
    draw: Draw
    methods: Mapping[str, Method]


def draw_per_class(
    classes: np.ndarray,
    n_train: int,
    rng: np.random.Generator,
    n_test: int | None = None,
    test_share: float | None = None,
) -> Split:
    """`n_train` rows of each class, and `n_test` others or all the rest.

    With `test_share`, that last share of the rows gives the queries and the others the training.
    One generator state gives nested training sets for growing `n_train`.
    """
    train, test = [], []
    for rows in _shuffled_classes(classes, rng):
        if test_share:
            is_test = rows >= round(len(classes) * (1 - test_share))
            train.append(rows[~is_test][:n_train])
            test.append(rows[is_test][:n_test])
        else:
            train.append(rows[:n_train])
            test.append(rows[n_train:][::-1][:n_test])
    return _split(classes, np.concatenate(train), np.concatenate(test))


def draw_halves(classes: np.ndarray, _: Any, rng: np.random.Generator) -> Split:
    """Half of each class, rounded down, against the rest."""
    halves = [np.split(rows, [len(rows) // 2]) for rows in _shuffled_classes(classes, rng)]
    return _split(classes, *map(np.concatenate, zip(*halves, strict=True)))


def draw_subsample(classes: np.ndarray, size: int, rng: np.random.Generator) -> Split:
    """`size` rows, of which half are labelled."""
    rows = rng.permutation(len(classes))[:size]
    return _split(classes, *np.split(rows, [len(rows) // 2]))


def draw_flipped(
    classes: np.ndarray, percent: float, rng: np.random.Generator, n_labels: int
) -> Split:
    """`n_labels` rows of two classes, `percent` of them given the other class, against the rest."""
    rows = rng.permutation(len(classes))
    split = _split(classes, rows[:n_labels], rows[n_labels:])
    flipped = np.isin(split.train, rows[: round(n_labels * percent / 100)])
    return split._replace(given=np.where(flipped, 1 - split.given, split.given))


def _shuffled_classes(classes: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    rows = rng.permutation(np.flatnonzero(classes >= 0))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    return np.split(rows, np.cumsum(np.bincount(classes[rows]))[:-1])


def _split(classes: np.ndarray, train: np.ndarray, test: np.ndarray) -> Split:
    train = np.sort(train)
    return Split(train, classes[train], np.sort(test))
