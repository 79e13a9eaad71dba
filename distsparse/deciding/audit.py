"""Which labels are wrong, judged from what the other labels say about each.

Two judgements are made. How many labels are wrong shows where the held-out answer is confident,
whatever classes the mistakes fall between, and that many are suspect. Where classes overlap, that
blames right labels too. So a label is overruled only if nothing but a chance flip explains it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

# Of the logarithm of the sharpness, and the logit of twice the flip rate. A few labels cannot tell
# a gentle slope from a rare flip, so some 5% of flips are expected until they show otherwise.
_PRIOR_MEANS = np.array([0.35, -2.3])
_PRIOR_DEVIATIONS = np.array([0.55, 1.2])
_OVERWHELMING = 2.0  # The odds of a flip, from which a label is overruled.


@dataclass(frozen=True)
class Flips:
    """Labels are drawn from softmax(sharpness × logits), and then flipped at this `rate`."""

    sharpness: float = 1.0
    rate: float = 0.0

    def chances(self, logits: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of seeing each label because it is right, and because it was flipped."""
        right = softmax(self.sharpness * logits, axis=1)[np.arange(len(classes)), classes]
        return (1 - self.rate) * right + 1e-300, self.rate * (1 - right) / (logits.shape[1] - 1)

    @property
    def surprise(self) -> float:
        """Minus the logarithm of the prior, up to a constant."""
        parameters = np.array([np.log(self.sharpness), logit(2 * self.rate)])
        return float(np.square((parameters - _PRIOR_MEANS) / _PRIOR_DEVIATIONS).sum() / 2)

    def log_likelihood(self, logits: np.ndarray, classes: np.ndarray) -> float:
        return float(np.log(np.add(*self.chances(logits, classes))).sum())


def fit_flips(held_out: np.ndarray, classes: np.ndarray) -> Flips:
    """Fit to the `held_out` logits of rows that are labelled with these `classes`."""

    def flips(parameters: np.ndarray) -> Flips:
        return Flips(float(np.exp(parameters[0])), float(expit(parameters[1]) / 2))

    def cost(parameters: np.ndarray) -> float:
        return flips(parameters).surprise - flips(parameters).log_likelihood(held_out, classes)

    bounds = [(-8, 8), (-15, 8)]
    return flips(minimize(cost, _PRIOR_MEANS, method="L-BFGS-B", jac="3-point", bounds=bounds).x)


def audit(held_out: np.ndarray, classes: np.ndarray, flips: Flips) -> tuple[np.ndarray, np.ndarray]:
    """Each label's chance of being wrong, and whether to overrule it, from `held_out` logits."""
    kept, flipped = flips.chances(held_out, classes)
    probabilities = softmax(held_out, axis=1)
    own = probabilities[np.arange(len(classes)), classes]
    is_contradicted = own < probabilities.max(axis=1)
    # The odds against a label, over those against the least plausible one that still passes.
    odds, n_wrong = -logit(own.clip(1e-15, 1 - 1e-15)), _count_wrong(probabilities, classes)
    bar = max(-np.partition(-odds, n_wrong)[n_wrong], 0) if n_wrong else np.inf
    suspicion = np.maximum(flipped / (kept + flipped), expit(2 * (odds - bar)))
    suspicion = np.where(is_contradicted, suspicion, np.minimum(suspicion, 0.5))
    return suspicion, is_contradicted & (flipped > _OVERWHELMING * kept)


def _count_wrong(probabilities: np.ndarray, classes: np.ndarray) -> int:
    """The labels that are wrong, at the rate at which the confident rows contradict theirs.

    A row is confident if its best class is as probable as on that class's own rows, on average.
    """
    n_rows, n_classes = probabilities.shape
    own, best = probabilities[np.arange(n_rows), classes], probabilities.argmax(axis=1)
    counts = np.maximum(np.bincount(classes, minlength=n_classes), 1)
    usual = np.bincount(classes, own, n_classes) / counts
    confident = probabilities.max(axis=1) >= usual[best] - 1e-9
    rate = float((best != classes)[confident].mean()) if confident.any() else 0.0
    return min(round(rate * n_rows), n_rows - 1)
