"""Choosing, on a sample, the views whose whole graphs are worth building."""

import numpy as np

from distsparse.features.blocks import Samples
from distsparse.graph.labels import Labels
from distsparse.graph.laplacian import Graph
from distsparse.graph.partition import Partition
from distsparse.graph.quadratic import surprise_of, view_weights
from distsparse.graph.views import View, fit_views, plain_view
from distsparse.graph.weights import graph_from_points
from distsparse.threads import map_in_threads

_SAMPLE = 3000
_SAMPLED_LABELS = 512
_MOST_VIEWS = 2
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
) -> list[View]:
    """The views to use for `n_rows` rows, given a `sample` of them and its `labels`."""
    if affinity == "gaussian":
        return [plain_view(sample, seed)]
    views = fit_views(sample, seed, n_jobs)
    if n_rows <= _SAMPLE:
        return views
    labels = labels[labels.sample(_SAMPLED_LABELS, seed)]
    whole = Partition.whole(sample.shape[0])

    def surprise(view: View) -> float:
        adjacency, _ = graph_from_points(whole, view.transform(sample), seed=seed)
        return surprise_of(Graph(whole, adjacency), labels)

    weights = view_weights(map_in_threads(surprise, views, n_jobs))
    best = np.argsort(-weights, kind="stable")[:_MOST_VIEWS]
    return [
        views[index] for index in best if weights[index] >= _LEAST_RELATIVE_WEIGHT * weights.max()
    ]
