"""The linear rules for two classes, 0 and 1, with which the graph paper's table 3 compares.

Each gives a path: its predictions for the queries, a row for each setting, the sparsest first.
"""

from collections.abc import Callable

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestCentroid

from distsparse.estimators.reduction import Reduction
from distsparse.estimators.sparse_code import sparse_code

Path = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

GAMMA = 10.0
ROAD_PENALTIES = np.geomspace(0.9, 1e-3, 20)  # As shares of the least penalty that gives w = 0.
_SHRINKAGES = np.linspace(0.9, 0, 20)  # As shares of the least that merges the centroids.
_FOLDS = 5


def cross_validated(
    path: Path, X: np.ndarray, y: np.ndarray, queries: np.ndarray, seed: int
) -> np.ndarray:
    """The predictions at the sparsest setting of those with the fewest cross-validated errors."""
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed).split(X, y)
    errors = sum((path(X[kept], y[kept], X[held]) != y[held]).sum(axis=1) for kept, held in folds)
    return path(X, y, queries)[np.argmin(errors)]


def independence_rule(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Fisher's rule with only the diagonal of the pooled covariance. It has no setting."""
    middle, delta, centred = _pooled(X, y)
    variance = np.mean(centred**2, axis=0)
    weights = delta / np.where(variance > 0, variance, np.inf)
    return ((queries - middle) @ weights > 0).astype(int)


def shrunken_centroids(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Tibshirani's nearest shrunken centroids, from the fit of scikit-learn's unshrunken ones."""
    fit = NearestCentroid(priors="empirical").fit(X, y)
    spread, scores = fit.within_class_std_dev_, fit.deviations_
    centre = X.mean(axis=0)
    spread = spread + np.median(spread)
    offsets, standard = (fit.centroids_ - centre) / spread, (queries - centre) / spread
    path = []
    for threshold in _SHRINKAGES * abs(scores).max():
        shrunken = offsets * np.maximum(1 - threshold / np.maximum(abs(scores), 1e-300), 0)
        evidence = standard @ shrunken.T - (shrunken**2).sum(axis=1) / 2 + np.log(fit.class_prior_)
        path.append(evidence.argmax(axis=1))
    return np.array(path)


def road(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The regularised optimal affine discriminant."""
    return (road_weights(X, y) @ (queries - _pooled(X, y)[0]).T > 0).astype(int)


def rotated_road(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """RS-ROAD: ROAD after the rotation onto all of RS's axes."""
    rotation = Reduction("rs", n_components=len(X)).fit(X, y)
    return road(rotation.transform(X), y, rotation.transform(queries))


def road_weights(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each of `ROAD_PENALTIES`, the w that minimises ½wᵀSw + λ‖w‖₁ + (γ/2)(wᵀδ − 1)².

    That is a lasso on the class-centred rows and one more, δ. Dividing the target by λ gives every
    problem a penalty of 1, so that the whole path is one batch.
    """
    _, delta, centred = _pooled(X, y)
    atoms = np.column_stack([centred.T / np.sqrt(len(X)), np.sqrt(GAMMA) * delta])
    penalties = ROAD_PENALTIES[:, None] * GAMMA * abs(delta).max()
    target = np.append(np.zeros(len(X)), np.sqrt(GAMMA))
    return sparse_code(atoms, target / penalties, 1.0, n_jobs=1).coef.toarray() * penalties


def _pooled(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The midpoint of the class means, half their difference, and each row less its class's."""
    means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    return means.mean(axis=0), (means[1] - means[0]) / 2, X - means[y]
