"""Carrying a clustering over to samples that were not in its graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from distsparse.features.chain import Chain, transform_together
from distsparse.graph.weights import neighbor_count, reconstruction_weights
from distsparse.labelling.answers import Answers
from distsparse.labelling.build import Built
from distsparse.labelling.settings import Settings
from distsparse.neighbors.index import NeighborIndex
from distsparse.samples.types import Samples


@dataclass(frozen=True)
class Extension:
    """A whole graph, the `chains` that built it, its views' `weights`, and its `answers`.

    A new sample takes the graph's evidence from its neighbours, and is decided by the same pool.
    """

    built: Built
    chains: list[Chain]
    weights: np.ndarray
    answers: Answers
    settings: Settings

    def of_samples(self, rows: Samples, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Each new row's class, or -1 if no label reaches it, and its probabilities."""
        n_rows, n_vertices = rows.shape[0], self.built.vertex_bounds[-1]
        k = neighbor_count(self.settings.affinity, self.settings.n_neighbors, n_vertices)
        companions = len(self.weights) if self.built.has_columns else int(self.weights.argmax())
        needed = sorted({*self._indexes, companions})
        found = transform_together([self.chains[view] for view in needed], rows, n_jobs)
        points = dict(zip(needed, found, strict=True))
        links, same = sparse.csr_array((n_rows, n_vertices), dtype=np.float32), np.full(n_rows, -1)
        for view, index in self._indexes.items():
            ids, squared = index.nearest(points[view], k, n_jobs)
            shares = reconstruction_weights(points[view], index.points, ids.astype("i4"), n_jobs)
            entries = (shares.ravel(), ids.ravel(), np.arange(n_rows + 1) * k)
            links += self.weights[view] * sparse.csr_array(entries, links.shape)
            same = np.where(squared[:, 0] <= 1e-8 * squared[:, -1], ids[:, 0], same)
        class_index, probabilities = self.of_links(links, points[companions], n_jobs)
        # A sample that the graph already has gets that vertex's answer.
        class_index[same >= 0] = self.answers.probabilities[same[same >= 0]].argmax(axis=1)
        probabilities[same >= 0] = self.answers.probabilities[same[same >= 0]]
        return class_index, probabilities / probabilities.sum(axis=1, keepdims=True)

    def of_links(
        self, links: sparse.csr_array, points: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same from (rows, vertices) edges, and the rows' `points` if there are companions."""
        answers, is_decided = self.answers, self.answers.class_index >= 0
        links = links * is_decided.astype(float)
        totals = links.sum(axis=1)
        links = sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ links
        trust = answers.reach.trust(links @ answers.reach.chance)
        logits = answers.pool.logits(links @ answers.evidence, points.__getitem__, trust, n_jobs)
        logits[totals == 0] = 0
        return np.where(totals > 0, logits.argmax(axis=1), -1), softmax(logits, axis=1)

    @cached_property
    def _indexes(self) -> dict[int, NeighborIndex]:
        used = np.flatnonzero(self.weights).tolist()
        return {view: NeighborIndex(self.built.points(view)) for view in used}
