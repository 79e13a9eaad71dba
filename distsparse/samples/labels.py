"""The given labels, of which every partition holds all."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from distsparse.samples.partition import Partition


@dataclass(frozen=True)
class Labels:
    """Label i puts `vertex[i]` in class `class_index[i]`."""

    vertex: np.ndarray
    class_index: np.ndarray
    n_classes: int

    def __len__(self) -> int:
        return len(self.vertex)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(self, vertex=self.vertex[chosen], class_index=self.class_index[chosen])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.class_index, minlength=self.n_classes)

    @property
    def checkable(self) -> np.ndarray:
        """Leaving out a class's only label, or one of two, nearly always contradicts it."""
        return self.counts[self.class_index] >= 3

    @property
    def columns(self) -> np.ndarray:
        """The classes that are each solved for against the rest. Of two, the second is enough."""
        return np.arange(self.n_classes)[1 if self.n_classes == 2 else 0 :]

    def indicators(self) -> np.ndarray:
        """(labels, columns)."""
        return (self.class_index[:, None] == self.columns).astype(np.float32)

    def on_vertices(self, samples: Partition, vertex_of_row: np.ndarray) -> Self:
        """These labels of rows, on the rows' vertices. Those of invalid rows are left out."""
        vertex = samples.fetch(vertex_of_row, self.vertex)
        return replace(self, vertex=vertex)[vertex >= 0]

    def pooled(self) -> tuple[Labels, np.ndarray]:
        """One label for each labelled vertex, in order, and the position of each label's own."""
        vertex, position = np.unique(self.vertex, return_inverse=True)
        if len(vertex) == len(self):
            return self[np.argsort(position)], position
        votes = np.zeros((len(vertex), self.n_classes), np.float32)
        np.add.at(votes, (position, self.class_index), 1)
        return Ballots(vertex, votes.argmax(axis=1), self.n_classes, votes), position

    def among(self, sorted_vertices: np.ndarray) -> Self:
        """The labels of these vertices, which are numbered by their position."""
        kept = self[np.isin(self.vertex, sorted_vertices)]
        return replace(kept, vertex=np.searchsorted(sorted_vertices, kept.vertex))

    def folds(self, n_folds: int, seed: int) -> np.ndarray:
        """A fold for each label, with every class spread evenly."""
        fold = np.empty(len(self), np.int64)
        fold[self._shuffled_by_class(seed)] = np.arange(len(self)) % n_folds
        return fold

    def sample(self, size: int, seed: int) -> np.ndarray:
        """The positions of at most `size` labels, drawn in runs from one class.

        Smoothness shows only between labels of the same class, and among hundreds of classes a
        plain sample would hold few such pairs.
        """
        run = np.arange(len(self)) // 8
        turn = np.random.default_rng(seed).permutation(run.max(initial=0) + 1)[run]
        return np.sort(self._shuffled_by_class(seed)[np.argsort(turn, kind="stable")[:size]])

    def _shuffled_by_class(self, seed: int) -> np.ndarray:
        return np.lexsort((np.random.default_rng(seed).random(len(self)), self.class_index))


@dataclass(frozen=True)
class Ballots(Labels):
    """Labels that each stand for the (labels, classes) `votes` of some equal samples.

    A model fits the votes' shares. It holds them out together, so none vouches for its own copy.
    """

    votes: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(super().__getitem__(chosen), votes=self.votes[chosen])

    def indicators(self) -> np.ndarray:
        return self.votes[:, self.columns] / self.votes.sum(axis=1, keepdims=True)


NO_LABELS = Labels(np.zeros(0, np.int64), np.zeros(0, np.int64), 0)


def per_class(columns: np.ndarray) -> np.ndarray:
    """Scores for every class, from the solutions for the columns of `Labels.indicators`."""
    return np.hstack([1 - columns, columns]) if columns.shape[1] == 1 else columns
