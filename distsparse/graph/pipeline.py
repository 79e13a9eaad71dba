"""From the graphs of one or more views, and some labels, to a class for every vertex."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from distsparse.graph.admm import fit_framelet_model
from distsparse.graph.components import find_components
from distsparse.graph.decisions import find_centres, offsets_for, sharpen
from distsparse.graph.labels import Labels, per_class
from distsparse.graph.laplacian import Graph
from distsparse.graph.partition import Partition
from distsparse.graph.progress import UNWATCHED, Convergence, Monitor
from distsparse.graph.quadratic import QuadraticFit, fit_quadratic, view_weights
from distsparse.graph.settings import Settings
from distsparse.graph.suspicion import Audit, audit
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
    `copies` counts the samples that each vertex stands for, which class sizes refer to.
    """
    graphs = [Graph(partition, adjacency) for adjacency in adjacencies]
    compared = len(graphs) > 1
    weights, choices = np.ones(1), dict[str, Any]()
    if settings.model == "quadratic" or compared or not settings.trust_labels:
        fits = [
            fit_quadratic(
                graph, labels, settings.for_quadratic(), monitor.within(f"view {view}"), compared
            )
            for view, graph in enumerate(graphs)
        ]
        weights = view_weights([fit.surprise for fit in fits])
        choices["tolerances"] = [fit.tolerance for fit in fits]
    graph = Graph(partition, _mixed(weights, adjacencies)) if compared else graphs[0]
    labels_within_reach = _labels_within_reach(graph, labels)
    decidable = labels_within_reach > 0

    checked = Audit(0.0, 0.0, np.zeros(len(labels)))
    if not settings.trust_labels:
        checkable = partition.fetch(labels_within_reach, labels.vertex) > 2
        checked = _audit(partition, fits, weights, labels, decidable, checkable)
        choices["flip_rate"] = checked.flip_rate

    if settings.model == "quadratic":
        scores = per_class(_mixed(weights, [fit.solution for fit in fits]))
        convergence, slope = Convergence.worst([fit.convergence for fit in fits]), checked.slope
    else:
        fit = fit_framelet_model(graph, labels, settings, monitor.within(settings.model))
        scores, convergence, slope = per_class(fit.solution), fit.convergence, 0.0
        choices["nu"] = fit.nu

    holds_all = settings.trust_labels or settings.model == "exact"
    held = labels if holds_all else labels[checked.suspicion <= 0.5]
    mass = decidable * (1 if copies is None else copies)
    assigned, probabilities = _decide(graph, scores, mass, held, slope, settings)
    solved = Status.DONE if convergence.converged else Status.NOT_CONVERGED
    status = np.where(decidable, solved, Status.UNDECIDABLE).astype(np.uint8)
    return Labelling(
        assigned,
        scores,
        probabilities,
        status,
        checked.suspicion,
        weights,
        graph,
        choices,
        convergence,
    )


def _mixed(weights: np.ndarray, terms: Sequence[Any]) -> Any:
    first, *rest = (float(weight) * term for weight, term in zip(weights, terms, strict=True))
    return sum(rest, first)


def _labels_within_reach(graph: Graph, labels: Labels) -> np.ndarray:
    n_components, component = find_components(graph.partition, graph.adjacency)
    homes = graph.partition.fetch(component, labels.vertex)
    return np.bincount(homes, minlength=n_components)[component]


def _audit(
    partition: Partition,
    fits: list[QuadraticFit],
    weights: np.ndarray,
    labels: Labels,
    decidable: np.ndarray,
    checkable: np.ndarray,
) -> Audit:
    scores = per_class(_mixed(weights, [fit.solution for fit in fits]))
    held_out = per_class(_mixed(weights, [fit.held_out for fit in fits]))
    centres = find_centres(partition, scores[decidable])
    return audit(centres.closeness(held_out), labels, checkable, 1 / centres.variance)


def _decide(
    graph: Graph,
    scores: np.ndarray,
    mass: np.ndarray,
    held: Labels,
    slope: float,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's class, and probabilities of which that class's is the largest."""
    partition, decidable = graph.partition, mass > 0
    centres = find_centres(partition, scores[decidable])
    if settings.threshold is None:
        logits = centres.closeness(scores)
    else:
        logits = scores - [0, 2 * settings.threshold - 1] if held.n_classes == 2 else scores.copy()
    if settings.class_shares is not None:
        logits += offsets_for(partition, logits, mass, settings.class_shares)
    assigned = np.where(decidable, logits.argmax(axis=1), -1)
    if settings.threshold is None and partition.n_vertices >= _SHARPEN_FROM:
        assigned = sharpen(graph, assigned, mass, held, settings.class_shares)

    probabilities = softmax(np.float32(slope or 1 / centres.variance) * logits, axis=1)
    owned = held[partition.owns(held.vertex)]
    if settings.threshold is None or settings.trust_labels:
        assigned[owned.vertex - partition.start] = owned.class_index
    # Where the graph or a label overrules the scores, the two opinions count equally.
    overruled = np.flatnonzero(decidable & (assigned != probabilities.argmax(axis=1)))
    probabilities[overruled] *= 0.49
    probabilities[overruled, assigned[overruled]] += 0.51
    probabilities[~decidable] = 1 / held.n_classes
    return assigned, probabilities
