"""Carrying a clustering over to points that were not in its graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from distsparse.features.chain import Chain
from distsparse.graph.weights import neighbor_count, reconstruction_weights
from distsparse.labelling.build import Built
from distsparse.labelling.settings import Settings
from distsparse.neighbors.index import NeighborIndex
from distsparse.samples.types import Samples


@dataclass(frozen=True)
class Extension:
    """A whole graph, its fitted `views`, and the `weights` that the labels gave them."""

    built: Built
    views: list[Chain]
    weights: list[float]
    settings: Settings

    def links(self, rows: Samples, n_jobs: int | None) -> sparse.csr_array:
        """(rows, vertices): the weights that rebuild each new row from its neighbours."""
        n_vertices = self.built.vertex_bounds[-1]
        k = neighbor_count(self.settings.affinity, self.settings.n_neighbors, n_vertices)
        links = sparse.csr_array((rows.shape[0], n_vertices), dtype=np.float32)
        for view, index in self._indexes.items():
            queries = self.views[view].transform(rows, n_jobs)
            ids, squared = index.nearest(queries, k, n_jobs)
            weights = reconstruction_weights(queries, index.points, ids.astype(np.int32), n_jobs)
            # A point that the graph already has gets that vertex's answer.
            weights[squared[:, 0] <= 1e-8 * squared[:, -1]] = np.eye(k)[0]
            entries = (weights.ravel(), ids.ravel(), np.arange(len(ids) + 1) * k)
            links += self.weights[view] * sparse.csr_array(entries, links.shape)
        return links

    @cached_property
    def _indexes(self) -> dict[int, NeighborIndex]:
        used = np.flatnonzero(self.weights).tolist()
        return {view: NeighborIndex(self.built.points(view)) for view in used}
