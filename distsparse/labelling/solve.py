"""From a built graph, and some labels, to an answer for every sample."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.special import softmax

from distsparse.errors import InputError
from distsparse.graph.components import find_components
from distsparse.graph.laplacian import Graph
from distsparse.labelling.build import Built, Choices
from distsparse.labelling.decisions import (
    Centres,
    choose_mobility,
    find_centres,
    offsets_for,
    sharpen,
)
from distsparse.labelling.framelet_models import fit_framelet_model
from distsparse.labelling.progress import UNWATCHED, Convergence, Watcher
from distsparse.labelling.quadratic.model import QuadraticFit, fit_quadratic, view_weights
from distsparse.labelling.settings import Settings
from distsparse.labelling.suspicion import audit
from distsparse.samples.labels import Ballots, Labels, per_class
from distsparse.samples.partition import Partition
from distsparse.samples.types import Block
from distsparse.status import Status

logger = logging.getLogger(__name__)

_MODELS_VOTE = 0.5  # Less than a label's, so that it only breaks ties.


@dataclass(frozen=True)
class Labelling:
    """A partition's result. Whatever is added to the two dictionaries reaches the samples.

    `per_vertex` has "class_index", which is -1 where no label can be reached, "confidence",
    "probabilities", "status", and "score": the model's u for each class. `per_label` has
    "suspicion" and "suspect".
    """

    per_vertex: dict[str, np.ndarray]
    per_label: dict[str, np.ndarray]
    view_weights: np.ndarray
    graph: Graph
    choices: Choices
    convergence: Convergence


@dataclass(frozen=True)
class Solution:
    """A `labelling` of the vertices by `labels`, and the way back to the `samples`.

    `given` are the labels of the valid samples, by row.
    """

    labelling: Labelling
    labels: Labels
    given: Labels
    samples: Partition
    vertex_of_row: np.ndarray
    trusted: bool
    choices: Choices

    def answers(self, rows: slice) -> dict[str, np.ndarray]:
        """Every result, for each of some samples. All partitions call it, each for any `rows`."""
        vertex = self.samples.fetch(self.vertex_of_row, np.arange(rows.start, rows.stop))
        vertices, valid, answers = self.labelling.graph.partition, vertex >= 0, {}
        for name, values in self.labelling.per_vertex.items():
            missing = {"f": np.nan, "i": -1, "u": Status.INVALID_INPUT}[values.dtype.kind]
            answers[name] = np.full((len(vertex), *values.shape[1:]), missing, values.dtype)
            answers[name][valid] = vertices.fetch(values, vertex[valid])
        here = slice(*np.searchsorted(self.given.vertex, [rows.start, rows.stop]))
        labelled = self.given.vertex[here] - rows.start
        for name, values in self.labelling.per_label.items():
            answers[name] = np.zeros(len(vertex), values.dtype)
            answers[name][labelled] = values[here]
        if self.trusted:  # Equal samples may differ in label.
            answers["class_index"][labelled] = self.given.class_index[here]
        return answers


def solve(
    built: Built,
    vertices: Partition,
    given: Labels,
    settings: Settings,
    watcher: Watcher = UNWATCHED,
) -> Solution:
    """Label a graph from the labels that are `given` by row, in order.

    The `settings` are those `for_classes`.
    """
    samples = replace(vertices, bounds=np.array(built.sample_bounds))
    vertex_of_row = built.vertex_of_row(vertices.rank)
    given = given[samples.fetch(vertex_of_row, given.vertex) >= 0]
    if not given.counts.all():
        raise InputError(
            "Every labelled sample of one class has missing or infinite values. Fill them in, "
            "or label another sample of that class."
        )
    labels, position = given.on_vertices(samples, vertex_of_row), np.arange(len(given))
    if settings.affinity == "auto":  # Only there do equal samples share a vertex.
        labels, position = labels.pooled()
    copies = np.bincount(vertices.route(vertex_of_row[vertex_of_row >= 0])[0] - vertices.start)
    loaders = [partial(built.adjacency, view, vertices.rank) for view in range(len(built.views))]
    labelling = label_vertices(vertices, loaders, labels, settings, watcher, copies)
    labelling.per_label.update({name: each[position] for name, each in labelling.per_label.items()})
    if isinstance(labels, Ballots):
        _let_copies_vote(labelling, labels, position, given.class_index, settings.trust_labels)
    weights = dict(zip(built.views, labelling.view_weights.tolist(), strict=True))
    choices = built.choices | {"views": weights} | labelling.choices
    for name, value in choices.items() if vertices.rank == 0 else ():
        logger.debug("Chose %s: %s", name, value)
    trusted = settings.trust_labels
    return Solution(labelling, labels, given, samples, vertex_of_row, trusted, choices)


def label_vertices(
    partition: Partition,
    adjacencies: Sequence[Callable[[], sparse.csr_array]],
    labels: Labels,
    settings: Settings,
    watcher: Watcher = UNWATCHED,
    copies: np.ndarray | float = 1.0,
) -> Labelling:
    """Fit the model, decide each vertex and audit the labels.

    The quadratic model weighs the views and audits the labels whichever model then decides.
    `copies` counts the samples that each vertex stands for, which class sizes refer to. The
    views' `adjacencies` are loaded one at a time.
    """
    graph, weights, fit = _weigh_views(partition, adjacencies, labels, settings, watcher)
    n_within_reach = _labels_within_reach(graph, labels)
    decidable = n_within_reach > 0
    choices: Choices = {}
    suspicion, slope = np.zeros(len(labels)), None
    if fit:
        scores, convergence = per_class(fit.solution), fit.convergence
        centres = find_centres(partition, scores[decidable])
        choices |= {"solver": fit.solver, "shift": fit.shift, "tolerance": fit.tolerance}
    if fit and fit.held_out is not None:
        has_witnesses = partition.fetch(n_within_reach, labels.vertex) > 2
        closeness = centres.closeness(per_class(fit.held_out))
        found = audit(closeness, labels, has_witnesses, centres.slope_for(len(labels)))
        suspicion, slope, choices["flip_rate"] = found.suspicion, found.slope, found.flip_rate
    if settings.model != "quadratic":
        solved = fit_framelet_model(graph, labels, settings, watcher.within(settings.model))
        scores, convergence, slope = per_class(solved.solution), solved.convergence, None
        centres = find_centres(partition, scores[decidable])
        choices["nu"] = solved.nu

    mass = np.where(decidable, copies, 0.0)
    held = labels if settings.model == "exact" else labels[suspicion <= 0.5]
    logits = _logits(partition, scores, centres, mass, settings)
    mobility = choose_mobility(partition.n_vertices) if settings.threshold is None else 0.0
    choices["sharpening"] = mobility
    assigned = _assign(graph, logits, mass, held, mobility, settings)
    probabilities = _probabilities((slope or centres.slope_for(len(labels))) * logits, assigned)
    outcome = Status.DONE if convergence.converged else Status.NOT_CONVERGED
    per_vertex = {
        "class_index": assigned,
        "confidence": np.where(decidable, probabilities.max(axis=1), 0),
        "probabilities": probabilities,
        "score": scores,
        "status": np.where(decidable, outcome, Status.UNDECIDABLE).astype(np.uint8),
    }
    per_label = {"suspicion": suspicion, "suspect": suspicion > 0.5}
    return Labelling(per_vertex, per_label, weights, graph, choices, convergence)


def _let_copies_vote(
    labelling: Labelling, ballots: Ballots, position: np.ndarray, given: np.ndarray, trusted: bool
) -> None:
    """Where equal samples have several labels, those decide. `given` are all labels' classes."""
    vertices, per_vertex = labelling.graph.partition, labelling.per_vertex
    shares = ballots.votes + _MODELS_VOTE * vertices.fetch(
        per_vertex["probabilities"], ballots.vertex
    )
    shares /= shares.sum(axis=1, keepdims=True)
    is_shared = np.bincount(position) > 1
    own = is_shared & vertices.owns(ballots.vertex)
    rows = ballots.vertex[own] - vertices.start
    per_vertex["probabilities"][rows] = shares[own]
    per_vertex["class_index"][rows] = shares[own].argmax(axis=1)
    per_vertex["confidence"][rows] = shares[own].max(axis=1)
    if not trusted:
        doubt = np.where(
            is_shared[position], 1 - shares[position, given], labelling.per_label["suspicion"]
        )
        labelling.per_label.update(suspicion=doubt, suspect=doubt > 0.5)


def _weigh_views(
    partition: Partition,
    adjacencies: Sequence[Callable[[], sparse.csr_array]],
    labels: Labels,
    settings: Settings,
    watcher: Watcher,
) -> tuple[Graph, np.ndarray, QuadraticFit | None]:
    """The weighted sum of the graphs, the weights, and the quadratic fit if anything needs it."""
    # The stopping rule belongs to the model that decides, not to the audit before it.
    decides = settings.model == "quadratic"
    quadratic = settings if decides else replace(settings, tol=None, max_iter=None)
    if len(adjacencies) == 1:
        graph = Graph(partition, adjacencies[0]())
        if settings.trust_labels and not decides:
            return graph, np.ones(1), None
        return graph, np.ones(1), fit_quadratic(graph, labels, quadratic, watcher.within("view 0"))

    def fit_view(view: int) -> QuadraticFit:
        graph = Graph(partition, adjacencies[view]())
        return fit_quadratic(graph, labels, quadratic, watcher.within(f"view {view}"), True)

    fits = [fit_view(view) for view in range(len(adjacencies))]
    weights = view_weights([fit.surprise for fit in fits])

    def mixed(term: Callable[[int], Block]) -> Block:
        return reduce(
            add, (each * term(view) for view, each in enumerate(weights.tolist()) if each)
        )

    mixture = replace(
        fits[weights.argmax()],
        solution=mixed(lambda view: fits[view].solution),
        held_out=None if settings.trust_labels else mixed(lambda view: fits[view].held_out),
        convergence=Convergence.worst([fit.convergence for fit in fits]),
    )
    return Graph(partition, mixed(lambda view: adjacencies[view]())), weights, mixture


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
    if settings.class_sizes is not None:
        sizes = np.asarray(settings.class_sizes) * partition.reduce(mass.sum())
        logits += offsets_for(partition, logits, mass, sizes)
    return logits


def _assign(
    graph: Graph,
    logits: np.ndarray,
    mass: np.ndarray,
    held: Labels,
    mobility: float,
    settings: Settings,
) -> np.ndarray:
    partition, as_in_paper = graph.partition, settings.threshold is not None
    assigned = np.where(mass > 0, logits.argmax(axis=1), -1)
    if mobility:
        assigned = sharpen(graph, assigned, mass, held, mobility)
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
