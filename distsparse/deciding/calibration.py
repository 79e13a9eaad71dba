"""From a model's scores to probabilities: softmax(slope × scores + lean × log of class shares)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import log_softmax, softmax

# Weak priors, which decide only while the labels are few. The slope's is on its logarithm.
_SLOPE_DEVIATION = 1.0
_LEAN, _LEAN_DEVIATION = 0.6, 0.7
_WIDEST = 4.0  # How far a guessed slope's logarithm may lie from that of the scores' own unit.


@dataclass(frozen=True)
class Calibration:
    """`bias` has each class's lean towards its share of the labels."""

    slope: float
    bias: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Each class's log-probability."""
        return log_softmax(self.slope * scores.astype(np.float64) + self.bias, axis=1)


def calibrate(
    held_out: np.ndarray, classes: np.ndarray, shares: np.ndarray | None, slope: float
) -> Calibration:
    """Fit to `held_out` scores of rows in these `classes`, starting from a guess at the `slope`.

    Without the classes' `shares`, the most probable class is always the one that scores best.
    """
    logits = slope * (held_out - held_out.max(axis=1, keepdims=True)).astype(np.float64)
    log_shares = np.zeros(held_out.shape[1]) if shares is None else np.log(shares)
    own, deviations = (np.arange(len(classes)), classes), [_SLOPE_DEVIATION, _LEAN_DEVIATION]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        steepened = np.exp(parameters[0]) * logits
        found = log_softmax(steepened + parameters[1] * log_shares, axis=1)
        misses, surprise = np.exp(found), (parameters - [0, _LEAN]) / deviations
        misses[own] -= 1
        gradient = np.array([np.vdot(misses, steepened), misses.sum(axis=0) @ log_shares])
        return surprise @ surprise / 2 - found[own].sum(), gradient + surprise / deviations

    best = minimize(cost, [0, _LEAN], jac=True, method="L-BFGS-B", bounds=[(-9, 9), (-2, 3)]).x
    return Calibration(slope * float(np.exp(best[0])), best[1] * log_shares)


def slope_for(scores: np.ndarray, confidence: float | None = None) -> float:
    """The slope at which these scores have that mean `confidence`, whatever their unit.

    The default, halfway between chance and certainty, stands where no label can be held out.
    """
    gaps = (scores - scores.max(axis=1, keepdims=True)).astype(np.float64)
    if not gaps.any():
        return 1.0
    unit, aim = -1 / gaps.mean(), confidence or (1 + 1 / gaps.shape[1]) / 2

    def excess(exponent: float) -> float:
        return softmax(unit * np.exp(exponent) * gaps, axis=1).max(axis=1).mean() - aim

    is_between = excess(-_WIDEST) < 0 < excess(_WIDEST)
    exponent = brentq(excess, -_WIDEST, _WIDEST, xtol=0.01) if is_between else None
    return unit * float(np.exp(-_WIDEST * np.sign(excess(0)) if exponent is None else exponent))
