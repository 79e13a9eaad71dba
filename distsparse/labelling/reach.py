"""How near each vertex is to a label. Held-out labels say nothing of places far from all."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from distsparse.graph.components import find_components
from distsparse.graph.laplacian import Graph
from distsparse.graph.products import LANES
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition

_DISCOUNT, _STEPS = 0.97, 60
_LOW_QUANTILE = 0.05
_MOST_HELD_OUT = 200  # Labels. Columns for more would only add to what partitions exchange.


class Reach(NamedTuple):
    """The discounted chance that a random walk from each own vertex meets a label.

    Nearly all held-out labels have at least the reach `vouched`.
    """

    chance: np.ndarray
    mean: float
    vouched: float

    @property
    def novelty(self) -> np.ndarray:
        """From 0 at a label, through about a half at the mean reach, to 1 where none is met."""
        return (1 - self.chance) * self.mean / (self.mean + self.chance)

    def trust(self, chance: np.ndarray) -> np.ndarray:
        """The share of its vote that the graph keeps at such reaches."""
        return np.square(np.minimum(chance / self.vouched, 1)) if self.vouched else chance**0


def find_reach(graph: Graph, labelled: np.ndarray, holds_out: bool) -> Reach:
    """The reach of the `labelled` vertices. If it `holds_out`, further columns each lack some."""
    partition, n_columns = graph.partition, LANES if holds_out else 1
    fold = 1 + np.arange(len(labelled)) % (LANES - 1)
    owned = partition.owns(labelled)
    rows = graph.row_of[labelled[owned] - partition.start]
    is_met = (fold[owned, None] != np.arange(n_columns)).astype(np.float32)
    n_folds = -(-_MOST_HELD_OUT * (LANES - 1) // len(labelled))
    is_met[:, 1 + n_folds :] = 0
    walk, block, other = graph.walk(), graph.zeros(n_columns), graph.zeros(n_columns)
    block[rows] = is_met
    for _ in range(_STEPS):
        walk.apply(block, other, scale=_DISCOUNT)
        block, other = other, block
        block[rows] = np.maximum(block[rows], is_met)
    chance, vouched = graph.unpack(block, 1)[:, 0].copy(), 0.0
    if holds_out:
        held_out = graph.read(block, labelled)[np.arange(len(labelled)), fold]
        vouched = float(np.quantile(held_out[fold <= n_folds], _LOW_QUANTILE))
    mean = partition.reduce(chance.sum(dtype=float)) / partition.n_vertices
    return Reach(chance, float(mean), vouched)


def labels_within_reach(
    partition: Partition, adjacency: sparse.csr_array, labels: Labels
) -> np.ndarray:
    """The number of labels in each own vertex's component."""
    n_components, component = find_components(partition, adjacency)
    homes = partition.fetch(component, labels.vertex)
    return np.bincount(homes, minlength=n_components)[component]
