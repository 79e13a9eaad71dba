"""Choosing, on a sample, the views whose whole graphs are worth building."""

from dataclasses import replace

import numpy as np
from scipy import sparse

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
from distsparse.labelling.quadratic.model import surprise_of, view_weights
from distsparse.labelling.settings import Settings, has_companions
from distsparse.samples.blocks import read_flat, width_of
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples

_SAMPLE = 3000
_SAMPLED_LABELS = 512
_RANGE_VALUES, _FEWEST_RANGE_ROWS = 2**19, 200
# A second view doubles the cost, so it must both count and differ from the first.
_MOST_SHARED = 0.8
_LEAST_RELATIVE_WEIGHT = 0.2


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
    medians = np.median(some.astype(np.float64), axis=0) if is_table else None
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
    if vertices.n_vertices <= _SAMPLE or len(labels) < 2:
        return views
    labels = labels[labels.sample(_SAMPLED_LABELS, seed)]
    whole = Partition.whole(sample.shape[0])

    def try_out(view: Chain) -> tuple[sparse.csr_array, float]:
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
