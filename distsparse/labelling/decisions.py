"""From a model's scores to classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.graph.laplacian import Graph, column_groups
from distsparse.kernels.compiled import kernel
from distsparse.neighbors.exact import squared_norms
from distsparse.samples.labels import Labels, per_class
from distsparse.samples.partition import Partition

_SETTLED = 2e-4  # The share of vertices that may still change class when an iteration stops.
_KMEANS_STEPS = 20
_SHARPEN_ROUNDS = 5
_SHARPEN_STEPS = 5
_MOST_MOBILITY = 0.8


@dataclass(frozen=True)
class Centres:
    """Each class's typical scores, and its share of the vertices.

    Scores are measured from `origin`. With a `softness` they count by direction more than size.
    """

    origin: np.ndarray
    softness: float
    positions: np.ndarray
    shares: np.ndarray

    def slope_for(self, n_labels: int) -> float:
        """A softmax slope on `closeness`, at which a centre is the surer the more labels it has."""
        n_classes = len(self.positions)
        margin = self.positions.var(axis=0, ddof=1).sum()  # Half the mean squared distance apart.
        return float(np.log(4 * (n_classes - 1) * (1 + n_labels / n_classes)) / (margin or 1))

    def closeness(self, scores: np.ndarray) -> np.ndarray:
        """Minus half the squared distance to each centre, up to a constant in each row."""
        return _closeness(_coordinates(scores, self.origin, self.softness), self.positions)


def find_centres(partition: Partition, scores: np.ndarray) -> Centres:
    """k-means on the scores, started from the largest of each row once columns are centred."""
    n_rows = partition.reduce(len(scores))
    origin = partition.reduce(np.einsum("ij->j", scores, dtype=float)) / n_rows
    centres = _k_means(partition, scores, origin, 0.0)
    if centres.shares.max() >= 0.5:
        return centres
    # With no majority, the mean lies between the classes. Scores fade towards it with distance
    # from the labels, while their direction keeps telling the class.
    lengths = np.sqrt(squared_norms(_coordinates(scores, origin, 0.0)))
    return _k_means(
        partition, scores, origin, 0.5 * partition.reduce(lengths.sum(dtype=float)) / n_rows
    )


def _k_means(
    partition: Partition, scores: np.ndarray, origin: np.ndarray, softness: float
) -> Centres:
    points, n_classes = _coordinates(scores, origin, softness), scores.shape[1]
    n_rows = partition.reduce(len(points))
    energy = partition.reduce(np.einsum("ij,ij->", points, points, dtype=float))
    assigned = points.argmax(axis=1)
    # A class that wins no vertex keeps a centre on its own axis.
    positions = (np.eye(n_classes) - 1 / n_classes) * np.sqrt(energy / n_rows)
    for _ in range(_KMEANS_STEPS):
        members = sparse.csc_array(
            (np.ones(len(points)), assigned, np.arange(len(points) + 1)), (n_classes, len(points))
        )
        counts = partition.reduce(np.bincount(assigned, minlength=n_classes))[:, None]
        np.divide(partition.reduce(members @ points), counts, out=positions, where=counts > 0)
        before, assigned = assigned, _closeness(points, positions).argmax(axis=1)
        if partition.reduce(np.count_nonzero(assigned != before)) <= _SETTLED * n_rows:
            break
    return Centres(origin, softness, positions, counts[:, 0] / n_rows)


def _coordinates(scores: np.ndarray, origin: np.ndarray, softness: float) -> np.ndarray:
    points = np.subtract(scores, origin, dtype=np.float32)
    if softness:
        points /= np.sqrt(squared_norms(points))[:, None] + np.float32(softness)
    return points


def _closeness(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    centres = positions.astype(np.float32)
    closeness = points @ centres.T
    closeness -= squared_norms(centres) / 2
    return closeness


def offsets_for(
    partition: Partition, scores: np.ndarray, mass: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """What to add to each class's score so that the rows that it wins weigh its size."""
    spread = partition.reduce(np.abs(scores[:, 1] - scores[:, 0]) @ mass) / sizes.sum()
    offsets, steps = np.zeros(len(sizes), np.float32), np.full(len(sizes), 0.02 * spread)
    direction, slack = np.zeros(len(sizes)), np.maximum(1e-3 * sizes, 0.5)
    for _ in range(100):
        lack = sizes - partition.reduce(_winners(scores, offsets, mass)[1])
        lack[np.abs(lack) <= slack] = 0
        if not lack.any():
            break
        # Each class's step grows while it pushes one way, and halves when it overshoots.
        turn = np.sign(lack) * direction
        steps *= np.where(turn < 0, 0.5, np.where(turn > 0, 1.3, 1))
        direction = np.sign(lack)
        offsets += steps * direction
    return offsets


def choose_mobility(n_vertices: int) -> float:
    """The share of its value that a vertex gives up in a step of `sharpen`.

    On fewer than 2,000 vertices any step blurs the classes. It is at its full size from 3,000.
    """
    return _MOST_MOBILITY * min(max(n_vertices / 1000 - 2, 0), 1)


def sharpen(
    graph: Graph, assigned: np.ndarray, mass: np.ndarray, held: Labels, mobility: float
) -> np.ndarray:
    """Let each vertex take the class that prevails a few steps around it, until none changes.

    Classes keep their sizes, or the small ones would wear away. Vertices of class -1 stay so.
    """
    partition, decided = graph.partition, assigned >= 0
    sizes = partition.reduce(np.bincount(assigned[decided], mass[decided], held.n_classes))
    owned = held[partition.owns(held.vertex)]
    rows, walk = graph.row_of[owned.vertex - partition.start], graph.walk()
    indicators, columns = owned.indicators(), held.columns

    def diffuse(group: slice) -> np.ndarray:
        width = group.stop - group.start
        block, other = graph.pack(assigned[:, None] == columns[group]), graph.zeros(width)
        for _ in range(_SHARPEN_STEPS):
            block[rows, :width] = indicators[:, group]
            walk.apply(block, other, scale=mobility, shift=1 - mobility)
            block, other = other, block
        return graph.unpack(block, width)

    offsets = np.zeros(held.n_classes, np.float32)
    for _ in range(_SHARPEN_ROUNDS):
        votes = per_class(np.hstack(partition.map(diffuse, column_groups(len(columns)))))
        offsets += offsets_for(partition, votes + offsets, mass, sizes)
        before, assigned = assigned, np.where(decided, _winners(votes, offsets, mass)[0], -1)
        if partition.reduce(np.count_nonzero(assigned != before)) <= _SETTLED * sizes.sum():
            break
    return assigned


@kernel
def _winners(
    scores: np.ndarray, offsets: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best class once the offsets are added, and the mass that each class wins."""
    winners, won = np.empty(len(scores), np.int64), np.zeros(len(offsets))
    for row in range(len(scores)):
        winner, best = 0, scores[row, 0] + offsets[0]
        for column in range(1, len(offsets)):
            score = scores[row, column] + offsets[column]
            winner, best = (column, score) if score > best else (winner, best)
        winners[row] = winner
        won[winner] += mass[row]
    return winners, won
