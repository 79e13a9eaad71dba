"""Letting the labels weigh the views, each by how well its graph explains them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from distsparse.deciding.calibration import calibrate, slope_for
from distsparse.deciding.judging import choose_weights
from distsparse.graph.laplacian import Graph
from distsparse.labelling.built import Built
from distsparse.labelling.decisions import find_centres
from distsparse.labelling.links import with_borrowed_edges
from distsparse.labelling.progress import Convergence, Watcher
from distsparse.labelling.quadratic.model import QuadraticFit, fit_quadratic, view_weights
from distsparse.labelling.reach import labels_within_reach
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels, per_class
from distsparse.samples.partition import Partition
from distsparse.samples.types import Block

_NO_VOTE = 1e-6


def weigh_views(
    built: Built, vertices: Partition, labels: Labels, settings: Settings, watcher: Watcher
) -> tuple[Graph, np.ndarray, QuadraticFit | None]:
    """The weighed graph, each view's surprise, and the quadratic fit if anything needs it."""
    # The stopping rule belongs to the model that decides, not to the audit before it.
    decides = settings.model == "quadratic"
    quadratic = settings if decides else replace(settings, tol=None, max_iter=None)
    if len(built.views) == 1:
        graph = Graph(vertices, built.adjacency(0, vertices.rank))
        if settings.trust_labels and not decides:
            return graph, np.zeros(1), None
        return graph, np.zeros(1), fit_quadratic(graph, labels, quadratic, watcher.within("view 0"))

    if len(built.kinds) > 1:  # With these settings, a fit has held-out scores.
        quadratic = replace(quadratic, model="quadratic", threshold=None, companions="auto")
    fits, surprises = [], np.zeros(len(built.views))
    for view in range(len(built.views)):
        graph = Graph(vertices, _adjacency_of(built, vertices, labels, surprises, view))
        fits.append(fit_quadratic(graph, labels, quadratic, watcher.within(f"view {view}"), True))
        surprises[view] = fits[-1].surprise
        del graph
    if len(built.kinds) > 1:
        surprises = _levelled(built.kinds, fits, vertices, labels)
        fits = [replace(fit, surprise=each) for fit, each in zip(fits, surprises, strict=True)]
    graph = Graph(vertices, weighed_adjacency(built, vertices, labels, surprises))
    return graph, surprises, _mixture(fits)


def weighed_adjacency(
    built: Built, vertices: Partition, labels: Labels, surprises: np.ndarray
) -> sparse.csr_array:
    """The own rows of the sum of the views' graphs, each at its weight."""
    return _mixed(surprises, partial(_adjacency_of, built, vertices, labels, surprises))


def best_with_points(built: Built, surprises: np.ndarray) -> int:
    return int(surprises[: built.n_with_points].argmin())


def _levelled(
    kinds: list[slice], fits: list[QuadraticFit], vertices: Partition, labels: Labels
) -> np.ndarray:
    """The surprises, each kind of view raised until it has the weight that it earns held out.

    Surprises compare only graphs that were built alike. A given graph with chains and hubs is as
    surprising as one of pure noise, although it predicts the labels far better.
    """
    surprises = np.array([fit.surprise for fit in fits])
    losses = [_held_out_losses(_mixture(fits[kind]), vertices, labels) for kind in kinds]
    votes = vertices.broadcast(choose_weights(np.array(losses)))
    for place, (kind, vote) in enumerate(zip(kinds, votes, strict=True)):
        # Of two kinds with no vote, the later is the better: companions then see filtered points.
        surprises[kind] += logsumexp(-surprises[kind]) - np.log(vote + _NO_VOTE * (1 + place))
    return surprises


def _held_out_losses(fit: QuadraticFit, vertices: Partition, labels: Labels) -> np.ndarray:
    """The log-loss of each label that has another of its class, once the scores are calibrated."""
    assert fit.held_out is not None
    scores = find_centres(vertices, per_class(fit.solution)).closeness(per_class(fit.held_out))
    judges = labels.counts[labels.class_index] > 1
    classes, shares = labels.class_index[judges], np.maximum(labels.counts, 1) / len(labels)
    calibration = calibrate(scores[judges], classes, shares, slope_for(scores))
    return -calibration(scores[judges])[np.arange(len(classes)), classes]


def _mixture(fits: list[QuadraticFit]) -> QuadraticFit:
    surprises = np.array([fit.surprise for fit in fits])
    mixed = partial(_mixed, surprises)
    return replace(
        fits[surprises.argmin()],
        solution=mixed(lambda view: fits[view].solution),
        held_out=None if fits[0].held_out is None else mixed(lambda view: fits[view].held_out),
        convergence=Convergence.worst([fit.convergence for fit in fits]),
    )


def _mixed(surprises: np.ndarray, term: Callable[[int], Block]) -> Block:
    weights = enumerate(view_weights(surprises.tolist()).tolist())
    return reduce(add, (weight * term(view) for view, weight in weights if weight))


def _adjacency_of(
    built: Built, vertices: Partition, labels: Labels, surprises: np.ndarray, view: int
) -> sparse.csr_array:
    """Where a given graph leads to no label, it borrows from the best view of the features."""
    adjacency = built.adjacency(view, vertices.rank)
    if view < built.n_with_points or not built.n_plain:
        return adjacency
    is_needy = labels_within_reach(vertices, adjacency, labels) == 0
    is_needy |= np.diff(adjacency.indptr) == 0
    features = built.adjacency(int(surprises[: built.n_plain].argmin()), vertices.rank)
    return with_borrowed_edges(vertices, adjacency, features, is_needy)
