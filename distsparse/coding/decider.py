"""From a code's verdict to a calibrated answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from distsparse.coding.equal_rows import Hashes
from distsparse.coding.explanation import Explanation
from distsparse.coding.training import Training
from distsparse.coding.tuning import draw_rows
from distsparse.coding.verdicts import Verdict
from distsparse.deciding.judging import Record, judge
from distsparse.deciding.pool import Pool
from distsparse.deciding.votes import with_votes
from distsparse.features.chain import Chain, FitData, transform_together
from distsparse.features.reductions import parts_of
from distsparse.features.steps.convolutions import signal_patterns
from distsparse.features.steps.evening import even_columns
from distsparse.features.steps.strangeness import Strangeness, familiarity
from distsparse.samples.blocks import read_flat, width_of
from distsparse.samples.labels import Labels
from distsparse.samples.types import Samples
from distsparse.status import Status

_RANGE_ROWS, _FEWEST_RANGE_ROWS, _RANGE_VALUES = 5000, 200, 2**21


@dataclass(frozen=True)
class Decider:
    """The `pool` in which the code votes, and the measure of queries that it cannot speak for.

    Companions see `columns`, which are a table's or the patterns in signals, and the code's own
    features where there are none.
    """

    pool: Pool
    strangeness: Strangeness
    columns: Chain | None

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> Self:
        return cls(Pool.restored(state["pool"]), state["strangeness"], state["columns"])

    @property
    def state(self) -> dict[str, Any]:
        return vars(self) | {"pool": self.pool.state}

    def explain(
        self,
        training: Training,
        queries: Samples,
        verdict_on: Callable[[np.ndarray], Verdict],
        n_jobs: int | None,
    ) -> Explanation:
        """Answer the `queries`. `verdict_on(features)` is what their codes say."""
        # A signal's patterns are far larger than itself, so they are made as the pool needs them.
        patterns = self.columns if training.shape else None
        columns = None if patterns else self.columns
        measured = training.measuring + Chain((self.strangeness,))
        chains = [training.chain, measured, columns or training.chain]
        chains += [Chain((Hashes(),))] * bool(training.equal_rows)
        features, strangeness, points, *hashes = transform_together(
            [training.reading + each for each in chains], queries, n_jobs
        )

        def points_of(rows: np.ndarray) -> np.ndarray:
            if patterns is None:
                return points[rows]
            return (training.reading + patterns).transform(read_flat(queries, rows))

        verdict = verdict_on(features)
        logits = self.pool.logits(_scores(verdict.residual), points_of, n_jobs=n_jobs)
        probabilities = softmax(logits, axis=1)
        if training.equal_rows:
            probabilities = with_votes(
                probabilities, training.equal_rows.votes_for(hashes[0][:, 0])
            )
        class_index, status = verdict.class_index, verdict.status
        if training.is_default:
            is_tied = np.ptp(np.partition(probabilities, -2, axis=1)[:, -2:], axis=1) == 0
            class_index = np.where(is_tied, -1, probabilities.argmax(axis=1))
            status = np.where(is_tied, Status.UNDECIDABLE, verdict.codes.status)
        is_rejected = (verdict.concentration < training.threshold) & (class_index >= 0)
        kept = familiarity(strangeness)
        verdict = replace(
            verdict,
            class_index=np.where(is_rejected, -1, class_index),
            status=np.where(is_rejected, Status.REJECTED, status).astype(np.uint8),
        )
        probabilities = kept * probabilities + (1 - kept) / logits.shape[1]
        return Explanation(
            **vars(verdict), probabilities=probabilities, unfamiliar=kept[:, 0] < 0.5
        )


def fit_decider(
    training: Training, rows: np.ndarray, residual: np.ndarray, n_jobs: int | None
) -> Decider:
    """Judge by the `residual` of some training `rows`, each coded without its own atoms.

    The papers' methods are only calibrated, so that the least residual always wins.
    """
    settings, classes, counts = training.settings, training.classes, np.bincount(training.classes)
    data = FitData(training.numbers, classes, training.shape, settings.get("random_state", 0))
    labels = Labels(np.arange(len(classes)), classes, len(counts))
    if training.equal_rows:
        labels = training.equal_rows.ballots
        labels = labels[np.argsort(labels.vertex)]
    has_companions = training.is_default and settings["companions"]
    table = patterns = None
    if has_companions and not settings["reduction"]:
        table, patterns = even_columns(data, training.conversion), signal_patterns(data)
    columns = table or patterns

    @cache
    def points_of_sorted(wanted: tuple[int, ...]) -> np.ndarray:
        return (columns or training.chain).transform(read_flat(data.samples, np.array(wanted)))

    def points_of(wanted: np.ndarray) -> np.ndarray:
        distinct, order = np.unique(labels.vertex[wanted], return_inverse=True)
        return points_of_sorted(tuple(distinct.tolist()))[order]

    # Supervised features have seen the very labels that a companion would be judged by.
    may_vote = has_companions and settings["reduction"] != "rs"
    # Patterns are found wherever they lie, so shifts give the code no lead over them.
    shifts = bool(settings.get("shifts")) and not patterns
    tried = np.searchsorted(labels.vertex, rows)
    record = Record("code", labels, tried, _scores(residual), is_favoured=shifts)
    shares = counts / len(classes) if training.is_default else None
    points = points_of if may_vote else None
    pool = judge(record, shares, points, bool(table), data.seed, n_jobs, bool(patterns)).pool
    return Decider(pool, _fit_strangeness(training, data), columns if pool.members[1:] else None)


def _fit_strangeness(training: Training, data: FitData) -> Strangeness:
    size = np.clip(_RANGE_VALUES // width_of(data.samples), _FEWEST_RANGE_ROWS, _RANGE_ROWS)
    before, linear = training.measuring, parts_of(training.chain)[1]
    step = Strangeness(linear.standardize, not training.settings.get("occlusion"))
    return step.fit(data.among(draw_rows(training.classes, size, data.seed)).after(*before.steps))


def _scores(residual: np.ndarray) -> np.ndarray:
    """The less a class leaves, the more it scores, whatever the query's own size."""
    return -residual / np.maximum(residual.mean(axis=1, keepdims=True), 1e-300)
