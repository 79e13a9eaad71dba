"""One set of probabilities from several models, each of which has a vote."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from distsparse.deciding.calibration import Calibration
from distsparse.deciding.companions import COMPANIONS, LINEAR, Companion


@dataclass(frozen=True)
class Member:
    """A model with a vote. The main model has no `companion`, and its scores are given."""

    name: str
    weight: float
    calibration: Calibration
    companion: Companion | None = None


@dataclass(frozen=True)
class Pool:
    """The main model, then its companions. Their log-probabilities are averaged.

    `sharpness` undoes the doubt that flipped labels cause. `n_judges` labels could be held out.
    Of samples like those, the pool expects to get the share `expected_error` wrong.
    """

    members: tuple[Member, ...]
    sharpness: float = 1.0
    n_judges: int = 0
    expected_error: float = 0.5

    @property
    def weights(self) -> dict[str, float]:
        return {member.name: member.weight for member in self.members if member.weight}

    def probabilities(
        self,
        scores: np.ndarray,
        points_of: Callable[[np.ndarray | slice], np.ndarray],
        trust: np.ndarray | None = None,
    ) -> np.ndarray:
        """(rows, classes), given the main model's `scores` and the companions' points by row.

        The main model keeps the share `trust` of its vote, and the linear companion gets the rest.
        """
        main, *companions = self.members
        own = main.calibration(scores)
        pooled, points = main.weight * own, None
        for member in companions:
            assert member.companion is not None
            if member.weight:
                points = points_of(slice(None)) if points is None else points
                pooled += member.weight * member.calibration(member.companion.scores(points))
            if member.name == LINEAR and trust is not None and (trust < 1).any():
                far = np.flatnonzero(trust < 1)
                linear = member.calibration(member.companion.scores(points_of(far)))
                pooled[far] += main.weight * (1 - trust[far, None]) * (linear - own[far])
        return softmax(self.sharpness * pooled, axis=1)

    def state(self) -> dict[str, Any]:
        """Arrays and plain values, from which `restored` makes the pool again."""
        return asdict(self)

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> Self:
        def member(name: str, weight: float, calibration: Any, companion: Any) -> Member:
            fitted = companion and replace(COMPANIONS[name], **companion)
            return Member(name, weight, Calibration(**calibration), fitted)

        return cls(**{**state, "members": tuple(member(**each) for each in state["members"])})
