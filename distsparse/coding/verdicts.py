"""From sparse codes to classes: the class residuals, and how concentrated each code is."""

from dataclasses import dataclass

import numpy as np

from distsparse.coding.dictionaries.base import Dictionary
from distsparse.coding.l1.solver import Codes
from distsparse.kernels.compiled import kernel
from distsparse.status import Status

_TIED = 1e-12


@dataclass(frozen=True)
class Verdict:
    """What codes say by themselves. `Explanation` describes the fields."""

    class_index: np.ndarray
    concentration: np.ndarray
    status: np.ndarray
    residual: np.ndarray
    codes: Codes


def decide(residual: np.ndarray, concentration: np.ndarray, codes: Codes) -> Verdict:
    """Give each query the class of least residual, unless two classes tie for it."""
    least = residual.min(axis=1, keepdims=True)
    tied = np.count_nonzero(residual <= least * (1 + _TIED), axis=1) > 1
    status = np.where(tied, Status.UNDECIDABLE, codes.status).astype(np.uint8)
    class_index = np.where(tied, -1, residual.argmin(axis=1))
    return Verdict(class_index, np.where(tied, 0, concentration), status, residual, codes)


def explain_codes(
    dictionary: Dictionary,
    sample_classes: np.ndarray,
    queries: np.ndarray,
    codes: Codes,
    n_classes: int | None = None,
) -> Verdict:
    """Classify by equation 7. Each sample, of `sample_classes` from 0, has a run of atoms.

    Concentration is the sparsity concentration index: 1 if one class holds the whole code, and 0 if
    all hold equal shares.
    """
    coef, n_classes = codes.coef, n_classes or int(sample_classes.max()) + 1
    atoms, starts = coef.indices.astype(np.int64), coef.indptr.astype(np.int64)
    classes = sample_classes[atoms // (dictionary.n_atoms // len(sample_classes))]
    pool, _, rows = dictionary.take(atoms)
    residual, shares = np.empty((len(queries), n_classes)), np.empty(len(queries))
    _class_residuals(queries, pool, rows, coef.data, classes, starts, residual, shares)
    concentration = np.clip((n_classes * shares - 1) / max(n_classes - 1, 1), 0, 1)
    return decide(residual, concentration, codes)


@kernel
def _class_residuals(
    queries: np.ndarray,
    pool: np.ndarray,
    rows: np.ndarray,
    coefficients: np.ndarray,
    classes: np.ndarray,
    starts: np.ndarray,
    residual: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill in the residuals, and the largest share of each code's 1-norm that one class holds."""
    n_features = queries.shape[1]
    left = np.empty(n_features)
    for query, target in enumerate(queries):
        residual[query] = -1.0
        total = heaviest = 0.0
        for first in range(starts[query], starts[query + 1]):
            if residual[query, classes[first]] >= 0:
                continue
            for feature in range(n_features):
                left[feature] = target[feature]
            weight = 0.0
            for entry in range(first, starts[query + 1]):
                if classes[entry] == classes[first]:
                    weight += abs(coefficients[entry])
                    for feature in range(n_features):
                        left[feature] -= coefficients[entry] * pool[rows[entry], feature]
            residual[query, classes[first]] = _length(left)
            total, heaviest = total + weight, max(heaviest, weight)
        shares[query] = heaviest / total if total > 0 else 0.0
        unexplained = _length(target)
        for unused in range(residual.shape[1]):
            if residual[query, unused] < 0:
                residual[query, unused] = unexplained


@kernel
def _length(vector: np.ndarray) -> float:
    squares = 0.0
    for entry in range(len(vector)):
        squares += vector[entry] ** 2
    return np.sqrt(squares)
