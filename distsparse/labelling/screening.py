"""Choosing, on a sample, the views whose whole graphs are worth building."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.special import softmax

from distsparse.features.catalogue import is_numeric
from distsparse.features.chain import Chain, FitData
from distsparse.features.reductions import fit_reduction
from distsparse.features.shapes import shifted_shape
from distsparse.features.steps.guards import Fence
from distsparse.features.steps.strangeness import Strangeness
from distsparse.features.views import column_views, fit_views, plain_view
from distsparse.graph.laplacian import Graph
from distsparse.graph.weights import graph_from_points
from distsparse.kernels.threads import map_in_threads
from distsparse.labelling.built import Chains
from distsparse.labelling.quadratic.model import surprise_of
from distsparse.labelling.settings import Settings, has_companions
from distsparse.samples.blocks import read_flat, width_of
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples

_SAMPLE = 3000
_SAMPLED_LABELS = 512
_RANGE_VALUES, _FEWEST_RANGE_ROWS = 2**19, 200
_LEAST_GAIN = 0.03  # The share of edges that a second view must add to a very large graph.


def sample_vertices(n_vertices: int, labels: Labels, seed: int) -> np.ndarray:
    """The sorted vertices on which views are fitted and compared: some labelled, others random."""
    turn = np.random.default_rng(seed).random(n_vertices)
    turn[labels.vertex[labels.sample(_SAMPLED_LABELS, seed)]] = -1
    return np.sort(np.argpartition(turn, min(_SAMPLE, n_vertices) - 1)[:_SAMPLE])


def fit_chains(sample: Samples, labels: Labels, vertices: Partition, settings: Settings) -> Chains:
    """The chains for all the `vertices`, given a `sample` of them and its `labels`."""
    views, columns = choose_views(sample, labels, vertices, settings), None
    if has_companions(settings) and not (settings.reduction or settings.n_components):
        columns = next(iter(column_views(sample, views, settings.seed, settings.image_shape)), None)
    n_rows = max(_RANGE_VALUES // width_of(sample), _FEWEST_RANGE_ROWS)
    some = read_flat(sample, np.arange(0, sample.shape[0], sample.shape[0] // n_rows + 1))
    conversion = Chain(tuple(step for step in views[0].steps if step.converts))
    measure = Chain((Fence(), Strangeness(standardize=columns is not None)))
    shape = shifted_shape(sample.shape[1:], settings.image_shape)
    numbers = FitData(conversion.apply(some), shape=shape if len(shape) == 1 else ())
    strangeness = conversion + measure.fit(numbers)
    is_table = isinstance(sample, np.ndarray) and sample.ndim == 2 and is_numeric(sample)
    medians = np.quantile(some.astype(np.float64), 0.5, 0, method="lower") if is_table else None
    return Chains(tuple(views), columns, strangeness, medians)


def choose_views(
    sample: Samples, labels: Labels, vertices: Partition, settings: Settings
) -> list[Chain]:
    """The views to use for all the `vertices`, given a `sample` of them and its `labels`.

    With a `reduction`, or `n_components` alone for PCA, they are views of the reduced features.
    """
    seed, n_jobs = settings.seed, vertices.n_jobs
    classes = np.full(sample.shape[0], -1)
    classes[labels.vertex] = labels.class_index
    if settings.reduction or settings.n_components:
        method, robust = settings.reduction or "pca", settings.affinity != "gaussian"
        reduced = fit_reduction(sample, classes, method, settings.n_components, seed, robust=robust)
        settings = replace(settings, reduction=None, n_components=None, image_shape=None)
        views = choose_views(reduced.transform(sample), labels, vertices, settings)
        return [reduced + view for view in views]
    if settings.affinity == "gaussian":
        return [plain_view(sample, seed)]
    views = fit_views(sample, seed, n_jobs, classes, settings.image_shape)
    if not (bar := least_gain(vertices.n_vertices)) or len(labels) < 2:
        return views
    labels = labels[labels.sample(_SAMPLED_LABELS, seed)]
    whole = Partition.whole(sample.shape[0])

    def try_out(view: Chain) -> tuple[sparse.csr_array, float]:
        adjacency, _ = graph_from_points(whole, view.transform(sample), seed=seed)
        return adjacency.sign(), surprise_of(Graph(whole, adjacency), labels)

    edges, surprises = zip(*map_in_threads(try_out, views, n_jobs), strict=True)
    return [views[view] for view in worth_building(edges, surprises, bar)]


def least_gain(n_vertices: int) -> float:
    """The bar for a second view. It rises with the share of that view's cost that can be saved.

    Where the sample is the whole graph, trying a view costs what building it does, so all stay.
    """
    return _LEAST_GAIN * max(1 - _SAMPLE / n_vertices, 0)


def worth_building(
    edges: Sequence[sparse.csr_array], surprises: Sequence[float], bar: float
) -> list[int]:
    """The views that hold most of the `edges` of all, each view's counting by its weight.

    In turn, the view that adds the greatest share is kept, if that reaches the `bar` times the
    number of those before it. Where the labels prefer a view, it comes first. Where they are too
    few to tell, the one on which the others agree does, and more are kept for later rounds.
    """
    weights = softmax(-np.array(surprises))
    missing = reduce(
        add, (weight / each.nnz * each for weight, each in zip(weights, edges, strict=True))
    )
    kept: list[int] = []
    while len(kept) < len(edges):
        gains = np.array([(missing * each).sum() for each in edges])
        gains[kept] = -1
        if gains.max() < bar * len(kept):
            break
        kept.append(int(gains.argmax()))
        missing = missing - missing * edges[kept[-1]]
    return kept
