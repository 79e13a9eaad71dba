"""Which labels are wrong, judged from what the other labels say about each."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from distsparse.samples.labels import Labels

# Of the logarithm of the slope's factor, and the logit of twice the flip rate. A few labels cannot
# tell a gentle slope from a rare flip, so some 5% of flips are expected until they show otherwise.
_PRIOR_MEANS = np.array([0.35, -2.3])
_PRIOR_DEVIATIONS = np.array([0.55, 1.2])
# Scores level off deep inside a class, so the best-fitting softmax leaves every other class a small
# chance there. Among many classes those chances outweigh a flip's, unless the slope is steepened.
_TAIL = 1.35


@dataclass(frozen=True)
class Audit:
    """A softmax `slope` on the closeness to each class, and each label's chance of being wrong."""

    slope: float
    flip_rate: float
    suspicion: np.ndarray


def audit(closeness: np.ndarray, labels: Labels, checkable: np.ndarray, slope: float) -> Audit:
    """Fit the slope, near the one given, and a rate of random flips to held-out `closeness`."""
    checkable = checkable & labels.checkable
    suspicion = np.zeros(len(labels))
    if not checkable.any():
        return Audit(slope, 0.0, suspicion)
    logits = slope * closeness[checkable].astype(np.float64)
    given = labels.class_index[checkable]

    def chances(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of seeing each label because it is right, and because it was flipped."""
        right = softmax(np.exp(parameters[0]) * logits, axis=1)[np.arange(len(given)), given]
        flip_rate = expit(parameters[1]) / 2
        return (1 - flip_rate) * right, flip_rate * (1 - right) / (labels.n_classes - 1)

    def cost(parameters: np.ndarray) -> float:
        weak_prior = (((parameters - _PRIOR_MEANS) / _PRIOR_DEVIATIONS) ** 2).sum() / 2
        return weak_prior - np.log(np.add(*chances(parameters))).sum()

    best = minimize(cost, _PRIOR_MEANS, method="L-BFGS-B", bounds=[(-8, 8), (-15, 8)]).x
    kept, flipped = chances(best + np.array([np.log(_TAIL) * (labels.n_classes > 2), 0]))
    suspicion[checkable] = flipped / (kept + flipped)
    return Audit(slope * float(np.exp(best[0])), float(expit(best[1]) / 2), suspicion)
