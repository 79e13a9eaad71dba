"""From a model's scores to classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.graph.labels import Labels, per_class
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.partition import Partition

_KMEANS_STEPS = 20
_SHARPEN_ROUNDS = 10
_SHARPEN_STEPS = 5
_LAZINESS = 0.2


@dataclass(frozen=True)
class Centres:
    """Each class's typical scores, and the variance about them along one direction."""

    positions: np.ndarray
    variance: float

    def closeness(self, scores: np.ndarray) -> np.ndarray:
        """Minus half the squared distance to each centre, up to a constant in each row."""
        middle = self.positions.mean(axis=0)
        offsets = (self.positions - middle).astype(np.float32)
        return (scores - middle).astype(np.float32) @ offsets.T - (offsets**2).sum(axis=1) / 2


def find_centres(partition: Partition, scores: np.ndarray) -> Centres:
    """k-means on the scores, started from the largest of each row once columns are centred."""
    n_classes = scores.shape[1]
    n_rows = partition.reduce(len(scores))
    mean = partition.reduce(scores.sum(axis=0, dtype=float)) / n_rows
    scores = (scores - mean).astype(np.float32)
    energy = partition.reduce(np.einsum("ij,ij->", scores, scores, dtype=float))
    assigned = scores.argmax(axis=1)
    # A class that wins no vertex keeps a centre on its own axis.
    positions = (np.eye(n_classes) - 1 / n_classes) * np.sqrt(energy / n_rows)
    for _ in range(_KMEANS_STEPS):
        members = sparse.csc_array(
            (np.ones(len(scores)), assigned, np.arange(len(scores) + 1)), (n_classes, len(scores))
        )
        counts = partition.reduce(np.bincount(assigned, minlength=n_classes))[:, None]
        np.divide(partition.reduce(members @ scores), counts, out=positions, where=counts > 0)
        before, assigned = assigned, Centres(positions, 0).closeness(scores).argmax(axis=1)
        if partition.reduce(np.count_nonzero(assigned != before)) <= 1e-4 * n_rows:
            break
    unexplained = max(energy - (counts * positions**2).sum(), 1e-3 * energy, 1e-30)
    return Centres(positions + mean, unexplained / n_rows)


def offsets_for(
    partition: Partition, scores: np.ndarray, mass: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """What to add to each class's score so that it wins its share of the rows' `mass`."""
    total = partition.reduce(mass.sum())
    spread = partition.reduce(np.ptp(scores, axis=1).astype(float) @ mass) / total
    offsets, steps = np.zeros(len(shares), np.float32), np.full(len(shares), 0.05 * spread)
    direction = np.zeros(len(shares))
    for _ in range(200):
        won = np.bincount((scores + offsets).argmax(axis=1), mass, len(shares))
        lack = shares * total - partition.reduce(won)
        if np.abs(lack).max() <= max(0.5, 1e-4 * total):
            break
        # Each class's step grows while it pushes one way, and halves when it overshoots.
        steps *= np.where(np.sign(lack) * direction < 0, 0.5, 1.2)
        direction = np.sign(lack)
        offsets += steps * direction
    return offsets


def sharpen(
    graph: Graph, assigned: np.ndarray, mass: np.ndarray, held: Labels, shares: np.ndarray | None
) -> np.ndarray:
    """Let each vertex take the class that prevails a few steps around it, until none changes.

    Vertices of class -1 stay so.
    """
    partition, decided = graph.partition, assigned >= 0
    owned = held[partition.owns(held.vertex)]
    rows, walk = graph.row_of[owned.vertex - partition.start], graph.walk
    columns = np.arange(held.n_classes)[1 if held.n_classes == 2 else 0 :]
    indicators = owned.indicators()

    def diffuse(group: slice) -> np.ndarray:
        width = group.stop - group.start
        block, other = graph.pack(assigned[:, None] == columns[group]), graph.zeros(width)
        for _ in range(_SHARPEN_STEPS):
            block[rows, :width] = indicators[:, group]
            walk.apply(block, other, scale=1 - _LAZINESS, shift=_LAZINESS)
            block, other = other, block
        return graph.unpack(block, width)

    for _ in range(_SHARPEN_ROUNDS):
        votes = per_class(np.hstack(partition.map(diffuse, column_groups(len(columns)))))
        if shares is not None:
            votes += offsets_for(partition, votes, mass, shares)
        before, assigned = assigned, np.where(decided, votes.argmax(axis=1), -1)
        if partition.reduce(np.count_nonzero(assigned != before)) <= 1e-4 * partition.n_vertices:
            break
    return assigned
