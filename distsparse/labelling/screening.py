"""Choosing, on a sample, the views whose whole graphs are worth building."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from distsparse.features.embeddings import fit_reduction
from distsparse.features.mapping import Recipe
from distsparse.features.views import View, fit_views, plain_view
from distsparse.graph.laplacian import Graph
from distsparse.graph.weights import graph_from_points
from distsparse.kernels.threads import map_in_threads
from distsparse.labelling.quadratic.model import surprise_of, view_weights
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples

_SAMPLE = 3000
_SAMPLED_LABELS = 512
# A second view doubles the cost, so it must both count and differ from the first.
_MOST_SHARED = 0.8
_LEAST_RELATIVE_WEIGHT = 0.2


def sample_rows(n_rows: int, labels: Labels, seed: int = 0) -> np.ndarray:
    """The sorted rows on which views are fitted and compared: some labelled, the rest random."""
    turn = np.random.default_rng(seed).random(n_rows)
    turn[labels.vertex[labels.sample(_SAMPLED_LABELS, seed)]] = -1
    return np.sort(np.argpartition(turn, min(_SAMPLE, n_rows) - 1)[:_SAMPLE])


def choose_views(
    sample: Samples,
    labels: Labels,
    n_rows: int,
    affinity: str = "auto",
    seed: int = 0,
    n_jobs: int | None = 1,
    reduction: str | None = None,
    n_components: int | None = None,
) -> list[View]:
    """The views to use for `n_rows` rows, given a `sample` of them and its `labels`.

    With a `reduction`, or `n_components` alone for PCA, they are views of the reduced features.
    """
    if reduction or n_components:
        classes = np.full(sample.shape[0], -1)
        classes[labels.vertex] = labels.class_index
        recipe = Recipe(n_components=n_components, normalize=None)
        reduced = fit_reduction(sample, classes, reduction or "pca", recipe, seed=seed)
        views = choose_views(reduced.transform(sample), labels, n_rows, affinity, seed, n_jobs)
        return [replace(view, reduction=reduced) for view in views]
    if affinity == "gaussian":
        return [plain_view(sample, seed)]
    views = fit_views(sample, seed, n_jobs)
    if n_rows <= _SAMPLE:
        return views
    labels = labels[labels.sample(_SAMPLED_LABELS, seed)]
    whole = Partition.whole(sample.shape[0])

    def try_out(view: View) -> tuple[sparse.csr_array, float]:
        adjacency, _ = graph_from_points(whole, view.transform(sample), seed=seed)
        return adjacency.sign(), surprise_of(Graph(whole, adjacency), labels)

    edges, surprises = zip(*map_in_threads(try_out, views, n_jobs), strict=True)
    weights = view_weights(surprises)
    best, *others = np.argsort(-weights, kind="stable")
    for other in others:
        shared = (edges[best] * edges[other]).nnz / edges[best].nnz
        if weights[other] >= _LEAST_RELATIVE_WEIGHT * weights[best] and shared <= _MOST_SHARED:
            return [views[best], views[other]]
    return [views[best]]
