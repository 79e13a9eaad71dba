"""Carrying a clustering over to points that were not in its graph."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.features.views import View
from distsparse.graph.weights import reconstruction_weights
from distsparse.neighbors.exact import closest, ranked
from distsparse.samples.types import Samples


@dataclass(frozen=True)
class Embedding:
    """The graph's vertices as `points` in one view, and the `weight` that the labels gave it."""

    view: View
    points: np.ndarray
    weight: float

    def links(self, rows: Samples, k: int, n_jobs: int | None) -> sparse.csr_array:
        """(rows, vertices): the weights that rebuild each new row from its `k` neighbours."""
        queries = self.view.transform(rows, n_jobs)
        ids, squared = ranked(queries, self.points, closest(queries, self.points, k, n_jobs))
        weights = reconstruction_weights(queries, self.points, ids, n_jobs)
        # A point that the graph already has gets that vertex's answer.
        weights[squared[:, 0] <= 1e-8 * squared[:, -1]] = np.eye(k)[0]
        entries = (self.weight * weights.ravel(), ids.ravel(), np.arange(len(ids) + 1) * k)
        return sparse.csr_array(entries, (len(ids), len(self.points)))
