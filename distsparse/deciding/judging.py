"""Judging the main model and its companions by the labels, each held out in turn."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

from distsparse.deciding.audit import Flips, fit_flips
from distsparse.deciding.calibration import Calibration, calibrate, slope_for
from distsparse.deciding.companions import COMPANIONS, LINEAR, ROTATABLE, Companion, fit_companion
from distsparse.deciding.pool import Member, Pool
from distsparse.kernels.threads import map_in_threads
from distsparse.samples.labels import Labels

logger = logging.getLogger(__name__)

_FEWEST_JUDGES, _MOST_JUDGES = 6, 4000  # Among fewer, leaving one out changes the whole model.
_DOUBT = 1.5  # Standard errors behind the best, at which a member keeps 60% of a vote.
_BEATEN = 2.0  # Standard errors.
_LEAST_VOTE = 0.05
_STAND_IN = 0.7
# Times the root of the judges' number: the log-likelihood that a pool gains by chance, and by being
# fitted to them.
_OPTIMISM = 0.27
_MOST_FLIPS = 1 / 3  # Clusters that contradict more labels than this are not the classes.
# Clusters that leave more than this mean doubt are ever less likely to be the classes.
_CLEAR_DOUBT, _CLARITY = 0.03, 4
_CLEAR_EVIDENCE = 4.0  # In log-likelihood, before flips are taken out of the probabilities.
# Scores level off deep inside a cluster, so the best softmax leaves every other class a small
# chance there. Among many classes those chances outweigh a flip's, unless the slope is steepened.
_TAIL = 1.35


@dataclass(frozen=True)
class Record:
    """How the main model scores the labels at the positions `tried`, each without that label.

    A model that has seen the unlabelled samples gives the `cluster_slope`: the one at which its
    scores are right if the classes are the clusters that it found there. One that knows more of
    the data than the labels show, as shifts do, `is_favoured`: it votes alone until it is beaten.
    """

    name: str
    labels: Labels
    tried: np.ndarray
    scores: np.ndarray
    cluster_slope: float | None = None
    is_favoured: bool = False


class Judgement(NamedTuple):
    """A pool, its `held_out` logits for the labels that were tried, and how they were flipped."""

    pool: Pool
    held_out: np.ndarray
    flips: Flips


class _Candidate(NamedTuple):
    member: Member
    scores: np.ndarray

    @property
    def logits(self) -> np.ndarray:
        return self.member.calibration(self.scores)


def judge(
    record: Record,
    shares: np.ndarray | None,
    points_of: Callable[[np.ndarray], np.ndarray] | None = None,
    are_columns: bool = True,
    seed: int = 0,
    n_jobs: int | None = 1,
    only_linear: bool = False,
) -> Judgement:
    """Calibrate the main model and, given the points of labels by position, try companions.

    The points `are_columns` of a table, or else components. Thousands of random features are
    a kernel already, and need `only_linear`. Without the classes' `shares`, the main model's best
    score always wins.
    """
    bench = _Bench(record, shares, seed)
    candidates = [bench.enrolled(record.name, record.scores)]
    has_say = len(bench.judges) or not (record.cluster_slope or record.is_favoured)
    if points_of is not None and has_say and len(record.labels) > 1:
        main = candidates[0]
        names = [LINEAR] if only_linear else COMPANIONS if are_columns else ROTATABLE
        found = map_in_threads(lambda name: bench.tried(name, points_of, main), names, n_jobs)
        candidates += filter(None, found)
    weights = choose_weights(
        np.array([bench.losses(each) for each in candidates]), record.is_favoured
    )
    belief, softening = 0.0, 1.0
    if record.cluster_slope is not None:
        slope, belief = bench.cluster_belief(overlapping := _pooled(candidates, weights))
        candidates[0], weights = _towards_clusters(candidates[0], weights, slope, belief)
        if 0 < belief < 1:
            # Among logits a steep model prevails, however little it is believed.
            aim = belief * _sureness(slope * record.scores) + (1 - belief) * _sureness(overlapping)
            softening = slope_for(_pooled(candidates, weights), aim)

    held_out = softening * _pooled(candidates, weights)
    judged = held_out[bench.judges], bench.classes
    flips = fit_flips(*judged)
    is_flipped = flips.log_likelihood(*judged) > Flips().log_likelihood(*judged) + _CLEAR_EVIDENCE
    flips = replace(flips, sharpness=max(flips.sharpness, belief))
    sharpness = flips.sharpness if is_flipped else 1.0
    error = 1 - _sureness(sharpness * (judged[0] if len(bench.judges) else held_out))
    spared = [each.member.name for each in candidates if bench.can_stand_in(each, held_out)]
    members = tuple(
        replace(member, weight=weight)
        for (member, _), weight in zip(candidates, weights.tolist(), strict=True)
        if weight or member.companion is None or member.name in spared
    )
    pool = Pool(members, softening * sharpness, n_judges=len(bench.judges), expected_error=error)
    logger.debug("Chose weights: %s", pool.weights)
    tail = _TAIL ** (max(belief, is_flipped) * (record.labels.n_classes > 2))
    return Judgement(pool, held_out, replace(flips, sharpness=tail * flips.sharpness))


def choose_weights(losses: np.ndarray, favours_first: bool = False) -> np.ndarray:
    """Each member's vote, from its row of log-losses: the less, the more clearly it trails."""
    n_members, n_judges = losses.shape
    alone = np.eye(n_members)[0]
    if n_judges < 2:
        return alone if favours_first else np.full(n_members, 1 / n_members)
    behind = losses - losses[losses.sum(axis=1).argmin()]
    errors = behind.std(axis=1) / np.sqrt(n_judges) + 1e-12
    lags = behind.mean(axis=1) / errors
    if favours_first and lags[0] < _BEATEN:
        return alone
    return _without_slivers(np.exp(-np.square(lags / _DOUBT) / 2))


class _Bench:
    """The labels that judge: `judges` are places in the record, and `classes` their labels."""

    def __init__(self, record: Record, shares: np.ndarray | None, seed: int) -> None:
        self._record, self._shares, self._seed = record, shares, seed
        classes = record.labels.class_index[record.tried]
        able = np.flatnonzero(record.labels.counts[classes] > 1)
        able = able if len(able) >= _FEWEST_JUDGES else able[:0]
        self.judges = np.random.default_rng(seed).permutation(able)[:_MOST_JUDGES]
        self.classes = classes[self.judges]
        # A graph needs the linear companion far from the labels, whatever its record near them.
        self._spared = None if record.cluster_slope is None else LINEAR

    def enrolled(
        self, name: str, scores: np.ndarray, companion: Companion | None = None
    ) -> _Candidate:
        slope = slope_for(scores[self.judges] if len(self.judges) else scores)
        calibration = calibrate(scores[self.judges], self.classes, self._shares, slope)
        return _Candidate(Member(name, 1.0, calibration, companion), scores)

    def losses(self, candidate: _Candidate) -> np.ndarray:
        logits = candidate.member.calibration(candidate.scores[self.judges])
        return -logits[np.arange(len(logits)), self.classes]

    def tried(
        self, name: str, points_of: Callable[[np.ndarray], np.ndarray], main: _Candidate
    ) -> _Candidate | None:
        labels, tried = self._record.labels, self._record.tried

        def lag_of(scores: np.ndarray, positions: np.ndarray) -> float:
            if name == self._spared or not len(self.judges):
                return 0.0
            classes = labels.class_index[positions]
            logits = calibrate(scores, classes, self._shares, slope_for(scores))(scores)
            loss = -logits[np.arange(len(logits)), classes].mean()
            return loss / max(self.losses(main).mean(), 1e-9)

        fitted = fit_companion(COMPANIONS[name], points_of, labels, tried, lag_of, self._seed)
        return fitted and self.enrolled(name, fitted[1], fitted[0])

    def can_stand_in(self, candidate: _Candidate, pooled: np.ndarray) -> bool:
        """Whether this is the linear companion of a graph, and has most of the pool's skill."""
        if candidate.member.name != self._spared or self._shares is None:
            return False
        guessing = -np.log(self._shares[self.classes]).sum()
        pool = -log_softmax(pooled[self.judges], axis=1)[np.arange(len(self.classes)), self.classes]
        return guessing - self.losses(candidate).sum() > _STAND_IN * (guessing - pool.sum())

    def cluster_belief(self, pooled: np.ndarray) -> tuple[float, float]:
        """The slope if the classes are the clusters, and the chance that they are.

        Then every label against its cluster is a flip. Else the classes overlap, as `pooled` says.
        """
        slope = self._record.cluster_slope or 1.0
        if not len(self.judges):
            return slope, 1.0
        logits = slope * self._record.scores[self.judges].astype(np.float64)
        if np.mean(logits.argmax(axis=1) != self.classes) > _MOST_FLIPS:
            return slope, 0.0
        flips = fit_flips(logits, self.classes)
        overlapping = Flips().log_likelihood(pooled[self.judges], self.classes)
        overlapping -= _OPTIMISM * len(self.judges) ** 0.5
        doubt = 1 - softmax(flips.sharpness * logits, axis=1).max(axis=1).mean()
        prior = _CLARITY * np.log(_CLEAR_DOUBT / max(doubt, _CLEAR_DOUBT / 4)) - flips.surprise
        belief = expit(prior + flips.log_likelihood(logits, self.classes) - overlapping)
        slope *= max(flips.sharpness, 1)  # Flips make clusters seem softer than they are.
        return slope, float(_without_slivers(np.array([belief, 1 - belief]))[0])


def _towards_clusters(
    main: _Candidate, weights: np.ndarray, slope: float, belief: float
) -> tuple[_Candidate, np.ndarray]:
    """Give the share `belief` of all votes to the main model, at the clusters' own slope."""
    if not belief:
        return main, weights
    weights, fitted = (1 - belief) * weights, main.member.calibration
    earned = weights[0] / (weights[0] + belief)
    weights[0] += belief
    calibration = Calibration(earned * fitted.slope + (1 - earned) * slope, earned * fitted.bias)
    return main._replace(member=replace(main.member, calibration=calibration)), weights


def _sureness(logits: np.ndarray) -> float:
    """The mean probability of the best class."""
    return float(softmax(logits, axis=1).max(axis=1).mean())


def _pooled(candidates: list[_Candidate], weights: np.ndarray) -> np.ndarray:
    return np.sum([weights[at] * candidates[at].logits for at in weights.nonzero()[0]], axis=0)


def _without_slivers(votes: np.ndarray) -> np.ndarray:
    votes = np.where(votes < _LEAST_VOTE * votes.max(), 0, votes)
    return votes / votes.sum()
