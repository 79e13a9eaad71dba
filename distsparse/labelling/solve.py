"""From the graphs of one or more views, and some labels, to a class for every vertex."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from distsparse.graph.components import find_components
from distsparse.graph.laplacian import Graph
from distsparse.labelling.decisions import Centres, find_centres, offsets_for, sharpen
from distsparse.labelling.framelet_models import fit_framelet_model
from distsparse.labelling.progress import UNWATCHED, Convergence, Monitor
from distsparse.labelling.quadratic.model import QuadraticFit, fit_quadratic, view_weights
from distsparse.labelling.settings import Settings
from distsparse.labelling.suspicion import audit
from distsparse.samples.labels import Labels, per_class
from distsparse.samples.partition import Partition
from distsparse.status import Status

_SHARPEN_FROM = 2000  # Vertices. On smaller graphs a few steps already blur the classes.


@dataclass(frozen=True)
class Labelling:
    """A partition's result. `suspicion` has an entry per label, the arrays before it per vertex.

    `class_index` is -1 where no label can be reached. `scores` is the model's u for each class.
    """

    class_index: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    status: np.ndarray
    suspicion: np.ndarray
    view_weights: np.ndarray
    graph: Graph
    choices: dict[str, Any]
    convergence: Convergence

    @property
    def confidence(self) -> np.ndarray:
        return np.where(self.class_index >= 0, self.probabilities.max(axis=1), 0)

    @property
    def suspect(self) -> np.ndarray:
        return self.suspicion > 0.5


def label_vertices(
    partition: Partition,
    adjacencies: Sequence[sparse.csr_array],
    labels: Labels,
    settings: Settings,
    monitor: Monitor = UNWATCHED,
    copies: np.ndarray | None = None,
) -> Labelling:
    """Fit the model, decide each vertex and audit the labels.

    The quadratic model weighs the views and audits the labels whichever model then decides.
    `copies` counts the samples that each vertex stands for, which class sizes refer to. Only one
    of the `adjacencies` is used at a time, so they may be loaded on demand.
    """
    graph, weights, fit = _weigh_views(partition, adjacencies, labels, settings, monitor)
    n_within_reach = _labels_within_reach(graph, labels)
    decidable = n_within_reach > 0
    choices: dict[str, Any] = {}
    suspicion, slope = np.zeros(len(labels)), None
    if fit:
        scores, convergence = per_class(fit.solution), fit.convergence
        centres = find_centres(partition, scores[decidable])
        choices["tolerance"] = fit.tolerance
    if fit and fit.held_out is not None:
        has_witnesses = partition.fetch(n_within_reach, labels.vertex) > 2
        closeness = centres.closeness(per_class(fit.held_out))
        found = audit(closeness, labels, has_witnesses, centres.slope_for(len(labels)))
        suspicion, slope, choices["flip_rate"] = found.suspicion, found.slope, found.flip_rate
    if settings.model != "quadratic":
        solved = fit_framelet_model(graph, labels, settings, monitor.within(settings.model))
        scores, convergence, slope = per_class(solved.solution), solved.convergence, None
        centres = find_centres(partition, scores[decidable])
        choices["nu"] = solved.nu

    mass = np.where(decidable, 1.0 if copies is None else copies, 0.0)
    held = labels if settings.model == "exact" else labels[suspicion <= 0.5]
    logits = _logits(partition, scores, centres, mass, settings)
    assigned = _assign(graph, logits, mass, held, settings)
    probabilities = _probabilities((slope or centres.slope_for(len(labels))) * logits, assigned)
    outcome = Status.DONE if convergence.converged else Status.NOT_CONVERGED
    status = np.where(decidable, outcome, Status.UNDECIDABLE).astype(np.uint8)
    return Labelling(
        assigned, scores, probabilities, status, suspicion, weights, graph, choices, convergence
    )


def _weigh_views(
    partition: Partition,
    adjacencies: Sequence[sparse.csr_array],
    labels: Labels,
    settings: Settings,
    monitor: Monitor,
) -> tuple[Graph, np.ndarray, QuadraticFit | None]:
    """The weighted sum of the graphs, the weights, and the quadratic fit if anything needs it."""
    quadratic = settings.for_quadratic()
    if len(adjacencies) == 1:
        graph = Graph(partition, adjacencies[0])
        if settings.model != "quadratic" and settings.trust_labels:
            return graph, np.ones(1), None
        return graph, np.ones(1), fit_quadratic(graph, labels, quadratic, monitor.within("view 0"))

    def fit_view(view: int) -> QuadraticFit:
        graph = Graph(partition, adjacencies[view])
        return fit_quadratic(graph, labels, quadratic, monitor.within(f"view {view}"), True)

    fits = [fit_view(view) for view in range(len(adjacencies))]
    weights = view_weights([fit.surprise for fit in fits])
    mixture = QuadraticFit(
        _mixed(weights, [fit.solution for fit in fits]),
        None if settings.trust_labels else _mixed(weights, [fit.held_out for fit in fits]),
        fits[weights.argmax()].tolerance,
        fits[weights.argmax()].surprise,
        Convergence.worst([fit.convergence for fit in fits]),
    )
    return Graph(partition, _mixed(weights, adjacencies)), weights, mixture


def _mixed(weights: np.ndarray, terms: Sequence[Any]) -> Any:
    return reduce(
        add, (float(weights[view]) * terms[view] for view in np.flatnonzero(weights).tolist())
    )


def _labels_within_reach(graph: Graph, labels: Labels) -> np.ndarray:
    n_components, component = find_components(graph.partition, graph.adjacency)
    homes = graph.partition.fetch(component, labels.vertex)
    return np.bincount(homes, minlength=n_components)[component]


def _logits(
    partition: Partition, scores: np.ndarray, centres: Centres, mass: np.ndarray, settings: Settings
) -> np.ndarray:
    if settings.threshold is None:
        logits = centres.closeness(scores)
    else:
        logits = scores.astype(np.float32)
        if scores.shape[1] == 2:
            logits[:, 1] -= 2 * settings.threshold - 1
    if settings.class_shares is not None:
        sizes = settings.class_shares * partition.reduce(mass.sum())
        logits += offsets_for(partition, logits, mass, sizes)
    return logits


def _assign(
    graph: Graph, logits: np.ndarray, mass: np.ndarray, held: Labels, settings: Settings
) -> np.ndarray:
    partition, as_in_paper = graph.partition, settings.threshold is not None
    assigned = np.where(mass > 0, logits.argmax(axis=1), -1)
    if not as_in_paper and partition.n_vertices >= _SHARPEN_FROM:
        assigned = sharpen(graph, assigned, mass, held)
    if not as_in_paper or settings.trust_labels:
        owned = held[partition.owns(held.vertex)]
        assigned[owned.vertex - partition.start] = owned.class_index
    return assigned


def _probabilities(logits: np.ndarray, assigned: np.ndarray) -> np.ndarray:
    """The softmax, and where the graph or a label overruled it, a narrow win for that opinion."""
    probabilities = softmax(logits, axis=1)
    overruled = np.flatnonzero(assigned != probabilities.argmax(axis=1))
    probabilities[overruled] *= 0.49
    probabilities[overruled, assigned[overruled]] += 0.51
    probabilities[assigned < 0] = 1 / logits.shape[1]
    return probabilities
