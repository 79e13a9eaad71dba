"""From a model's scores on the vertices to each one's class and probabilities."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from distsparse.deciding.calibration import slope_for
from distsparse.deciding.judging import Record
from distsparse.deciding.pool import Pool
from distsparse.deciding.votes import with_votes
from distsparse.graph.laplacian import Graph
from distsparse.labelling.built import Choices
from distsparse.labelling.decisions import choose_mobility, find_centres, offsets_for, sharpen
from distsparse.labelling.reach import Reach, find_reach, labels_within_reach
from distsparse.labelling.settings import Settings, is_default
from distsparse.labelling.verdicts import Points, Verdicts, audit_labels, judge_graph
from distsparse.samples.labels import Labels

_NAME = "graph"
_SAY = (0.25, 0.45)  # The graph's vote at which diffusion begins, and has its full strength.
_SAMPLE = 2000  # Vertices on which a paper's model gets its slope.


@dataclass(frozen=True)
class Scores:
    """A model's u for each own vertex and class, and each labelled vertex's without its labels."""

    solution: np.ndarray
    held_out: np.ndarray | None = None


@dataclass(frozen=True)
class Answers:
    """The own vertices' classes, of which -1 is none, and what a new sample needs to get its own.

    That is the graph's `evidence` and `reach`, which it takes from its neighbours, and the `pool`.
    """

    class_index: np.ndarray
    probabilities: np.ndarray
    verdicts: Verdicts
    evidence: np.ndarray
    reach: Reach
    pool: Pool
    choices: Choices


def decide(
    graph: Graph,
    labels: Labels,
    pooled: Labels,
    position: np.ndarray,
    quadratic: Scores | None,
    papers: Scores | None,
    copies: np.ndarray,
    points: Points | None,
    settings: Settings,
) -> Answers:
    """Decide by the `papers` model if there is one, and else by the quadratic one's pool.

    The quadratic model audits the `labels`. A vertex may have several, and each has that
    `position` among the `pooled` ones. `copies` counts the samples of each vertex. Companions vote
    if there are `points`.
    """
    partition, labelled = graph.partition, pooled.vertex
    n_within_reach = labels_within_reach(partition, graph.adjacency, labels)
    mass = np.where(n_within_reach > 0, copies, 0.0)
    shares = np.asarray(settings.class_sizes or labels.counts / len(labels))
    verdicts = Verdicts.trusting(labels)
    choices: Choices = {}

    first = quadratic or papers
    assert first is not None
    centres = find_centres(partition, first.solution[mass > 0])
    evidence, slope = centres.closeness(first.solution), centres.slope_for(len(labelled))
    pool = Pool.alone(_NAME, slope)
    if first.held_out is not None:
        every = np.arange(len(pooled))
        record = Record(_NAME, pooled, every, centres.closeness(first.held_out), slope)
        judgement = judge_graph(partition, record, shares, points, settings.seed)
        pool, choices["flip_rate"] = judgement.pool, judgement.flips.rate
        if not settings.trust_labels:
            has_witnesses = partition.fetch(n_within_reach, labels.vertex) > 2
            verdicts = audit_labels(labels, position, judgement, has_witnesses)
    reach = find_reach(graph, labelled, holds_out=len(pool.members) > 1)
    own_points = points.load() if points and len(pool.members) > 1 else np.zeros(0)
    trust = reach.trust(reach.chance)
    logits = pool.logits(evidence, own_points.__getitem__, trust, partition.n_jobs)
    if not is_default(settings):
        evidence = _evidence_of_paper((papers or first).solution, graph, mass, settings)
        pool = _as_sure_as(logits, evidence, graph, pool)
        logits = pool.logits(evidence, own_points.__getitem__)
    del own_points
    if settings.class_sizes is not None:
        sizes = shares * partition.reduce(mass.sum())
        pool = replace(pool, bias=offsets_for(partition, logits, mass, sizes))
        logits += pool.bias

    assigned = np.where(mass > 0, logits.argmax(axis=1), -1)
    # Diffusion mends the graph's own stray decisions, so it acts where the graph has a large vote.
    say = float(np.interp(pool.members[0].weight, _SAY, [0, 1])) * (settings.threshold is None)
    mobility = say * choose_mobility(partition.n_vertices)
    choices |= {"weights": pool.weights, "sharpening": mobility}
    if mobility:
        held = labels[(verdicts.suspicion <= 0.5) | (settings.model == "exact")]
        assigned = sharpen(graph, assigned, mass, held, mobility)
    probabilities = softmax(logits, axis=1).astype(np.float32, copy=False)
    moved = let_win(probabilities, assigned)
    evidence[moved, assigned[moved]] = evidence[moved].max(axis=1)
    answers = Answers(assigned, probabilities, verdicts, evidence, reach, pool, choices)
    return _with_labels(answers, graph, labels, copies, settings)


def let_win(probabilities: np.ndarray, assigned: np.ndarray) -> np.ndarray:
    """Give the `assigned` class a narrow win in the rows where it loses, and return those rows.

    Where it is -1, all classes become equally probable.
    """
    moved = np.flatnonzero(assigned != probabilities.argmax(axis=1))
    probabilities[moved] *= 0.49
    probabilities[moved, assigned[moved]] += 0.51
    probabilities[assigned < 0] = 1 / probabilities.shape[1]
    return moved


def _evidence_of_paper(
    scores: np.ndarray, graph: Graph, mass: np.ndarray, settings: Settings
) -> np.ndarray:
    if settings.threshold is None:
        return find_centres(graph.partition, scores[mass > 0]).closeness(scores)
    evidence = scores.astype(np.float32)
    if scores.shape[1] == 2:
        evidence[:, 1] -= 2 * settings.threshold - 1
    return evidence


def _as_sure_as(logits: np.ndarray, evidence: np.ndarray, graph: Graph, pool: Pool) -> Pool:
    """A pool of this `evidence` alone, as confident as the `logits` think its answers right."""
    drawn = graph.partition.draw(_SAMPLE, 0)
    logits, evidence = (graph.partition.fetch(each, drawn) for each in (logits, evidence))
    right = softmax(logits, axis=1)[np.arange(len(drawn)), evidence.argmax(axis=1)].mean()
    slope = graph.partition.broadcast(slope_for(evidence, float(right)))
    return replace(Pool.alone(_NAME, slope), n_judges=pool.n_judges)


def _with_labels(
    answers: Answers, graph: Graph, labels: Labels, copies: np.ndarray, settings: Settings
) -> Answers:
    """A sample's own label decides for it, and several labels for all their samples' equals."""
    partition, verdicts = graph.partition, answers.verdicts
    own = np.flatnonzero(partition.owns(labels.vertex))
    rows = labels.vertex[own] - partition.start
    voters, position = np.unique(rows, return_inverse=True)
    votes = np.zeros((len(voters), labels.n_classes), np.float32)
    np.add.at(votes, (position, labels.class_index[own]), 1)
    answers.probabilities[voters] = with_votes(answers.probabilities[voters], votes)
    answers.class_index[voters] = answers.probabilities[voters].argmax(axis=1)
    is_alone = partition.fetch(copies, labels.vertex) == 1
    if settings.threshold is not None and not settings.trust_labels:  # The paper's own verdict.
        verdicts.class_index[:] = partition.fetch(answers.class_index, labels.vertex)
    elif settings.model == "exact":
        verdicts.class_index[is_alone] = labels.class_index[is_alone]
    rows, own = rows[is_alone[own]], own[is_alone[own]]
    answers.probabilities[rows] = verdicts.probabilities[own]
    answers.class_index[rows] = verdicts.class_index[own]
    return answers
