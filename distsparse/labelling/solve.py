"""From a built graph, and some labels, to an answer for every sample."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from distsparse.deciding.pool import confidence_in, runners_up
from distsparse.errors import InputError
from distsparse.graph.laplacian import Graph
from distsparse.labelling.answers import Answers, Scores, decide
from distsparse.labelling.built import Built, Choices
from distsparse.labelling.framelet_models import fit_framelet_model
from distsparse.labelling.progress import UNWATCHED, Convergence, Watcher
from distsparse.labelling.quadratic.model import view_weights
from distsparse.labelling.settings import Settings, has_companions
from distsparse.labelling.suggestions import suggest
from distsparse.labelling.verdicts import Points
from distsparse.labelling.weighing import best_with_points, weigh_views, weighed_adjacency
from distsparse.samples.labels import Labels, per_class
from distsparse.samples.partition import Partition
from distsparse.status import Status

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Solution:
    """The `answers` for a partition's vertices, and the way back to the `samples`.

    `labels` has one for each labelled vertex. `given` are the labels of the valid samples, by row,
    and the answers' verdicts are in their order. The views' `surprises` give their weights.
    """

    answers: Answers
    scores: np.ndarray
    vertices: Partition
    labels: Labels
    given: Labels
    samples: Partition
    vertex_of_row: np.ndarray
    surprises: np.ndarray
    choices: Choices
    convergence: Convergence

    def for_samples(self, rows: slice) -> dict[str, np.ndarray]:
        """Every result, for each of some samples. All partitions call it, each for any `rows`."""
        vertex = self.samples.fetch(self.vertex_of_row, np.arange(rows.start, rows.stop))
        valid = vertex >= 0

        def of_rows(per_vertex: np.ndarray, if_invalid: float = np.nan) -> np.ndarray:
            values = np.full((len(vertex), *per_vertex.shape[1:]), if_invalid, per_vertex.dtype)
            values[valid] = self.vertices.fetch(per_vertex, vertex[valid])
            return values

        class_index = of_rows(self.answers.class_index, -1)
        probabilities, suspicion = of_rows(self.answers.probabilities), np.zeros(len(vertex))
        here = slice(*np.searchsorted(self.given.vertex, [rows.start, rows.stop]))
        labelled = self.given.vertex[here] - rows.start
        class_index[labelled] = self.answers.verdicts.class_index[here]
        probabilities[labelled] = self.answers.verdicts.probabilities[here]
        suspicion[labelled] = self.answers.verdicts.suspicion[here]
        outcome = Status.DONE if self.convergence.converged else Status.NOT_CONVERGED
        status = np.select(
            [~valid, class_index < 0], [Status.INVALID_INPUT, Status.UNDECIDABLE], outcome
        )
        return {
            "class_index": class_index,
            "confidence": confidence_in(probabilities, class_index),
            "runner_up": runners_up(probabilities, class_index),
            "probabilities": probabilities,
            "novelty": of_rows(self.answers.reach.novelty),
            "score": of_rows(self.scores),
            "status": status.astype(np.uint8),
            "suspicion": suspicion,
            "suspect": suspicion > 0.5,
        }

    @property
    def confidence(self) -> np.ndarray:
        """That of the own vertices."""
        return confidence_in(self.answers.probabilities, self.answers.class_index)

    def adjacency(self, built: Built) -> sparse.csr_array:
        """The own rows of the graph in which the labels have weighed the views."""
        return weighed_adjacency(built, self.vertices, self.labels, self.surprises)

    def suggest(self, built: Built, n: int, seed: int) -> np.ndarray:
        """The rows of up to `n` unlabelled samples, the most worth labelling first."""
        if n == 0:
            return np.zeros(0, np.int64)
        graph = Graph(self.vertices, self.adjacency(built))
        picks = suggest(graph, self.labels, self.confidence, n, seed)
        return self.vertices.fetch(built.row_of_vertex(self.vertices.rank), picks)


def solve(
    built: Built,
    vertices: Partition,
    given: Labels,
    settings: Settings,
    watcher: Watcher = UNWATCHED,
) -> Solution:
    """Label a graph from the labels that are `given` by row, in order.

    The quadratic model weighs the views and audits the labels, whichever model then decides. The
    `settings` are those `for_classes`.
    """
    samples = replace(vertices, bounds=np.array(built.sample_bounds))
    vertex_of_row = built.vertex_of_row(vertices.rank)
    given = given[samples.fetch(vertex_of_row, given.vertex) >= 0]
    if not given.counts.all():
        raise InputError(
            "Every labelled sample of one class has missing or infinite values. Fill them in, "
            "or label another sample of that class."
        )
    every = given.on_vertices(samples, vertex_of_row)
    labels, position = every, np.arange(len(given))
    if settings.affinity == "auto":  # Only there do equal samples share a vertex.
        labels, position = every.pooled()
    copies = np.bincount(vertices.route(vertex_of_row[vertex_of_row >= 0])[0] - vertices.start)
    graph, surprises, fit = weigh_views(built, vertices, labels, settings, watcher)
    weights = view_weights(surprises.tolist()).tolist()
    choices = built.choices | {"views": dict(zip(built.views, weights, strict=True))}

    quadratic = papers = None
    if fit:
        held_out = None if fit.held_out is None else per_class(fit.held_out)
        quadratic = scores = Scores(per_class(fit.solution), held_out)
        choices |= {"solver": fit.solver, "shift": fit.shift, "tolerance": fit.tolerance}
        choices["solved_vertices"] = fit.n_solved
        convergence = fit.convergence
    if settings.model != "quadratic":
        solved = fit_framelet_model(graph, labels, settings, watcher.within(settings.model))
        papers = scores = Scores(per_class(solved.solution))
        convergence, choices["nu"] = solved.convergence, solved.nu
    voting = None
    if has_companions(settings):
        best = best_with_points(built, surprises)
        points = partial(built.companions_points, best, vertices.rank)
        voting = Points(points, built.shows_columns(best))
    answers = decide(graph, every, labels, position, quadratic, papers, copies, voting, settings)
    choices |= answers.choices
    for name, value in choices.items() if vertices.rank == 0 else ():
        logger.debug("Chose %s: %s", name, value)
    return Solution(
        answers=answers,
        scores=scores.solution,
        vertices=vertices,
        labels=labels,
        given=given,
        samples=samples,
        vertex_of_row=vertex_of_row,
        surprises=surprises,
        choices=choices,
        convergence=convergence,
    )
