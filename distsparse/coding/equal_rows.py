"""Equal training rows. A code would use whichever comes first, so they vote on their class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distsparse.features.chain import Step
from distsparse.samples.blocks import dense_if_narrow, flat_blocks
from distsparse.samples.duplicates import row_hashes
from distsparse.samples.labels import Ballots, Labels
from distsparse.samples.types import Block, Samples


@dataclass(frozen=True, eq=False)
class Hashes(Step):
    """One column that is the same for equal rows, whatever their type."""

    name = "hashes"

    def transform(self, block: Block) -> np.ndarray:
        return row_hashes(dense_if_narrow(block).astype(np.float64))[:, None]


@dataclass(frozen=True)
class EqualRows:
    """The distinct rows: their sorted `hashes`, the `first` row of each, and their labels' `votes`.

    `voted` is every training row's class by that vote.
    """

    hashes: np.ndarray
    first: np.ndarray
    votes: np.ndarray
    voted: np.ndarray

    @classmethod
    def among(cls, numbers: Samples, classes: np.ndarray) -> Self | None:
        """None if all rows differ."""
        as_given = np.concatenate([row_hashes(block) for block in flat_blocks(numbers)])
        if len(np.unique(as_given)) == len(classes):  # Small types hash several times as fast.
            return None
        own = np.concatenate([Hashes().transform(block)[:, 0] for block in flat_blocks(numbers)])
        hashes, first, group = np.unique(own, return_index=True, return_inverse=True)
        votes = np.zeros((len(first), classes.max() + 1), np.float32)
        np.add.at(votes, (group, classes), 1)
        return cls(hashes, first, votes, votes.argmax(axis=1)[group])

    @property
    def ballots(self) -> Labels:
        """One label for each distinct row."""
        return Ballots(self.first, self.voted[self.first], self.votes.shape[1], self.votes)

    def votes_for(self, hashes: np.ndarray) -> np.ndarray:
        """(rows, classes): the labels of the training rows that equal each."""
        nearest = np.searchsorted(self.hashes, hashes) % len(self.hashes)
        return self.votes[nearest] * (self.hashes[nearest] == hashes)[:, None]
