"""Which labels are wrong, judged from what the other labels say about each."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from distsparse.graph.labels import Labels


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
        weak_prior = 2 * parameters[0] ** 2 + (parameters[1] + 4) ** 2 / 18
        return weak_prior - np.log(np.add(*chances(parameters))).sum()

    best = minimize(cost, [0.0, -2.0], method="L-BFGS-B", bounds=[(-8, 8), (-15, 8)]).x
    kept, flipped = chances(best)
    suspicion[checkable] = flipped / (kept + flipped)
    return Audit(slope * float(np.exp(best[0])), float(expit(best[1]) / 2), suspicion)
