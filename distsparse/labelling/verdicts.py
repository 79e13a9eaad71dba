"""What is made of the given labels: who earns a vote on them, and which of them are wrong."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from distsparse.deciding.audit import audit
from distsparse.deciding.companions import MOST_LABELS
from distsparse.deciding.judging import Judgement, Record, judge
from distsparse.deciding.votes import with_votes
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition

_OVERWHELMING = 3.0  # Standard errors by which equal samples must vote against a label.


class Points(NamedTuple):
    """The own vertices as the companions see them, which `are_columns` or else components."""

    load: Callable[[], np.ndarray]
    are_columns: bool


@dataclass(frozen=True)
class Verdicts:
    """For each label: the chance that it is wrong, and its sample's class and probabilities."""

    suspicion: np.ndarray
    class_index: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def trusting(cls, labels: Labels) -> Verdicts:
        certain = labels.class_index[:, None] == np.arange(labels.n_classes)
        return cls(np.zeros(len(labels)), labels.class_index.copy(), certain.astype(np.float32))


def judge_graph(
    partition: Partition,
    record: Record,
    shares: np.ndarray,
    points: Points | None,
    seed: int,
) -> Judgement:
    """`judge`, on a record of every labelled vertex. Companions see the own vertices' `points`.

    The first partition judges for all, since their processors may round differently.
    """
    labels, own_points = record.labels, points and points.load()
    chosen = np.sort(np.random.default_rng(seed).permutation(len(labels))[:MOST_LABELS])
    some = replace(record, labels=labels[chosen], tried=np.arange(len(chosen)))
    table = None if own_points is None else partition.fetch(own_points, some.labels.vertex)
    found = None
    if partition.rank == 0:
        points_of = None if table is None else table.__getitem__
        some = replace(some, scores=record.scores[chosen])
        found = judge(
            some, shares, points_of, bool(points and points.are_columns), seed, partition.n_jobs
        )
    found = partition.broadcast(found)
    held_out = np.zeros(record.scores.shape, np.float32)
    if len(chosen) < len(labels):  # No companion has seen the others.
        seen = np.zeros(0) if own_points is None else own_points
        own = np.flatnonzero(partition.owns(labels.vertex))
        rows = labels.vertex[own] - partition.start
        plain = replace(found.pool, sharpness=1.0)
        held_out[own] = plain.logits(record.scores[own], lambda part: seen[rows[part]])
        held_out = partition.reduce(held_out)
    held_out[chosen] = found.held_out
    return found._replace(held_out=held_out)


def audit_labels(
    labels: Labels, position: np.ndarray, judgement: Judgement, can_be_judged: np.ndarray
) -> Verdicts:
    """Judge each label by the pool's answer without its vertex, and by the labels of its equals.

    `position` is each label's vertex among those of the `judgement`.
    """
    verdicts, rows = Verdicts.trusting(labels), np.flatnonzero(can_be_judged & labels.checkable)
    if not len(rows):
        return verdicts
    votes = np.zeros(judgement.held_out.shape, np.float32)
    np.add.at(votes, (position, labels.class_index), 1)
    is_own, given = verdicts.probabilities[rows], labels.class_index[rows]
    others, held_out = votes[position[rows]] - is_own, judgement.held_out[position[rows]]
    suspicion, is_overruled = audit(held_out.astype(np.float64), given, judgement.flips)
    rivals = softmax(np.where(is_own, -np.inf, judgement.flips.sharpness * held_out), axis=1)
    probabilities = suspicion[:, None] * rivals + (1 - suspicion[:, None]) * is_own

    probabilities, n_others = with_votes(probabilities, others), others.sum(axis=1)
    against = others.max(axis=1) - np.vecdot(others, is_own)
    is_overruled = np.where(n_others > 1, against > _OVERWHELMING * n_others**0.5, is_overruled)
    verdicts.suspicion[rows] = np.where(
        n_others > 1, 1 - np.vecdot(probabilities, is_own), suspicion
    )
    verdicts.probabilities[rows] = probabilities
    verdicts.class_index[rows] = np.where(is_overruled, probabilities.argmax(axis=1), given)
    return verdicts
