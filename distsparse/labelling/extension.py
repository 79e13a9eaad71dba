"""Carrying a clustering over to samples that were not in its graph."""

from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import softmax

from distsparse.features.chain import transform_together
from distsparse.features.steps.strangeness import familiarity
from distsparse.graph.weights import neighbor_count, reconstruction_weights
from distsparse.kernels.threads import shared_property
from distsparse.labelling.answers import let_win
from distsparse.labelling.built import Built, Chains
from distsparse.labelling.quadratic.model import view_weights
from distsparse.labelling.settings import Settings
from distsparse.labelling.solve import Solution
from distsparse.labelling.weighing import best_with_points
from distsparse.neighbors.cells import ApproximateIndex, searchable
from distsparse.neighbors.index import NeighborIndex
from distsparse.samples.types import Samples

_RECALL = 0.95


class Extended(NamedTuple):
    """Each new sample's class, or -1 if no label reaches it, and its `links` to the vertices."""

    class_index: np.ndarray
    probabilities: np.ndarray
    unfamiliar: np.ndarray
    links: sparse.csr_array


@dataclass(frozen=True)
class Clustering:
    """A whole graph, the `chains` that built it unless it was given, and its `solution`.

    A new sample takes the graph's evidence from its neighbours, and is decided by the same pool.
    It has no edge in a given graph, so its neighbours are those in the plain views.
    """

    built: Built
    chains: Chains | None
    solution: Solution
    settings: Settings

    def prepared(self) -> Self:
        """Index the points now, which the first new sample would do otherwise."""
        _ = self._indexes
        return self

    def of_samples(self, rows: Samples, n_jobs: int | None) -> Extended:
        assert self.chains is not None
        built, answers = self.built, self.solution.answers
        best = best_with_points(built, self.solution.surprises)
        is_filtered = best >= built.n_plain
        seen = self.chains.for_points[-1 if built.shows_columns(best) else best % built.n_plain]
        chains = [self.chains.strangeness, seen, *(self.chains.views[at] for at in self._indexes)]
        strangeness, seen_points, *points = transform_together(chains, rows, n_jobs)
        links, same = self._links(points, n_jobs)
        if is_filtered:
            seen_points = links @ built.points(best)
        class_index, probabilities, _, links = self.of_links(links, seen_points, n_jobs)
        kept = familiarity(np.where(same >= 0, 0, strangeness[:, 0]))[:, None]
        probabilities = kept * probabilities + (1 - kept) / probabilities.shape[1]
        # A sample that the graph already has gets that vertex's answer.
        class_index[same >= 0] = answers.probabilities[same[same >= 0]].argmax(axis=1)
        probabilities[same >= 0] = answers.probabilities[same[same >= 0]]
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return Extended(class_index, probabilities, kept[:, 0] < 0.5, links)

    def of_links(self, links: sparse.csr_array, points: np.ndarray, n_jobs: int | None) -> Extended:
        """The same from (rows, vertices) edges, and the rows' `points` if there are companions."""
        answers = self.solution.answers
        links = links * (answers.class_index >= 0).astype(np.float32)
        totals = links.sum(axis=1, dtype=float)
        links = (sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ links).astype(np.float32)
        trust = answers.reach.trust(links @ answers.reach.chance)
        evidence = (links @ answers.evidence).astype(np.float64)
        logits = answers.pool.logits(evidence, points.__getitem__, trust, n_jobs)
        probabilities = softmax(logits, axis=1)
        # The diffusion that mended the vertices' stray decisions takes one step for a new one.
        mobility = cast(float, self.solution.choices["sharpening"]) * trust[:, None]
        diffused = probabilities + mobility * (links @ answers.probabilities - probabilities)
        class_index = np.where(totals > 0, diffused.argmax(axis=1), -1)
        let_win(probabilities, class_index)
        return Extended(class_index, probabilities, np.zeros(len(logits), bool), links)

    def _links(
        self, points: list[np.ndarray], n_jobs: int | None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """The edges of new `points` in each view that counts, and the vertex each equals, or -1."""
        n_rows, k = len(points[0]), self._n_neighbors
        links = sparse.csr_array((n_rows, self.built.vertex_bounds[-1]), dtype=np.float32)
        same = np.full(n_rows, -1)
        for (view, index), own in zip(self._indexes.items(), points, strict=True):
            ids, squared = index.nearest(own, k, n_jobs)
            shares = reconstruction_weights(own, index.points, ids.astype("i4"), n_jobs)
            entries = (shares.ravel(), ids.ravel(), np.arange(n_rows + 1) * k)
            links += float(self._weights[view]) * sparse.csr_array(entries, links.shape)
            same = np.where(squared[:, 0] <= 1e-8 * squared[:, -1], ids[:, 0], same)
        return links, same

    @property
    def _n_neighbors(self) -> int:
        settings = self.settings
        return neighbor_count(settings.affinity, settings.n_neighbors, self.built.vertex_bounds[-1])

    @shared_property
    def _weights(self) -> np.ndarray:
        return view_weights(self.solution.surprises[: self.built.n_plain].tolist())

    @shared_property
    def _indexes(self) -> dict[int, NeighborIndex | ApproximateIndex]:
        used = np.flatnonzero(self._weights).tolist()
        k, seed, n_jobs = self._n_neighbors, self.settings.seed, self.solution.vertices.n_jobs
        return {
            view: searchable(self.built.points(view), k, _RECALL, seed, n_jobs) for view in used
        }
