"""One set of probabilities from several models, each of which has a vote."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from distsparse.deciding.calibration import Calibration
from distsparse.deciding.companions import COMPANIONS, LINEAR, Companion
from distsparse.kernels.threads import map_in_threads, spans

_ROWS = 1024


@dataclass(frozen=True)
class Member:
    """A model with a vote. The main model has no `companion`, and its scores are given."""

    name: str
    weight: float
    calibration: Calibration
    companion: Companion | None = None

    def logits(self, points: np.ndarray) -> np.ndarray:
        assert self.companion is not None
        return self.calibration(self.companion.scores(points))


@dataclass(frozen=True)
class Pool:
    """The main model, then its companions. Their log-probabilities are averaged.

    `sharpness` undoes the doubt that flipped labels cause, and `bias` brings about known class
    sizes. `n_judges` labels could be held out. Of samples like those, the pool expects to get the
    share `expected_error` wrong.
    """

    members: tuple[Member, ...]
    sharpness: float = 1.0
    bias: np.ndarray | float = 0.0
    n_judges: int = 0
    expected_error: float = 0.5

    @classmethod
    def alone(cls, name: str, slope: float) -> Self:
        return cls((Member(name, 1.0, Calibration(slope, np.zeros(1))),))

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> Self:
        """The pool whose `state` this is."""

        def member(name: str, weight: float, calibration: Any, companion: Any) -> Member:
            fitted = companion and replace(COMPANIONS[name], **companion)
            return Member(name, weight, Calibration(**calibration), fitted)

        return cls(**{**state, "members": tuple(member(**each) for each in state["members"])})

    @property
    def state(self) -> dict[str, Any]:
        """Nothing but arrays and plain values."""
        return asdict(self)

    @property
    def weights(self) -> dict[str, float]:
        return {member.name: member.weight for member in self.members if member.weight}

    def logits(
        self,
        scores: np.ndarray,
        points_of: Callable[[np.ndarray], np.ndarray],
        trust: np.ndarray | None = None,
        n_jobs: int | None = 1,
    ) -> np.ndarray:
        """(rows, classes), given the main model's `scores` and the companions' points by row.

        The main model keeps the share `trust` of its vote, and the linear companion gets the rest.
        """
        main, *companions = self.members
        voting = [member for member in companions if member.weight]
        linear = next((member for member in companions if member.name == LINEAR), None)
        logits = np.empty(scores.shape, scores.dtype)

        def fill(span: slice) -> None:
            rows, own = np.arange(span.start, span.stop), main.calibration(scores[span])
            if linear and trust is not None and len(far := np.flatnonzero(trust[span] < 1)):
                rest = 1 - trust[rows[far], None]
                own[far] += rest * (linear.logits(points_of(rows[far])) - own[far])
            points = points_of(rows) if voting else own
            pooled = main.weight * own + sum(each.weight * each.logits(points) for each in voting)
            logits[span] = self.sharpness * pooled + self.bias

        map_in_threads(fill, spans(len(scores), _ROWS), n_jobs)
        return logits


def runners_up(probabilities: np.ndarray, class_index: np.ndarray) -> np.ndarray:
    """Each row's most probable class besides its answer, or -1 where it has no answer."""
    is_answer = class_index[:, None] == np.arange(probabilities.shape[1])
    return np.where(class_index >= 0, np.where(is_answer, -1, probabilities).argmax(axis=1), -1)


def confidence_in(probabilities: np.ndarray, class_index: np.ndarray) -> np.ndarray:
    """Each answer's probability, or 0 where there is no answer. NaN stays."""
    return probabilities[np.arange(len(class_index)), class_index] * (class_index >= 0)
