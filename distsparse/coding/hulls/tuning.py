"""Choosing κ, and the concentration below which to reject, on held-out training samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from distsparse.coding.hulls.subspaces import ConstrainedSubspaces
from distsparse.samples.labels import Labels

_KAPPAS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_FOLDS = 10
_HELD_OUT = 400  # Folds are added until there are about this many queries.
_PATIENCE = 2  # Values in a row that bring nothing, before the search ends.
_ALWAYS_TRIED = 4  # Feature lines can do worse than both points and larger hulls.
_MOST_PAIRS = 2e6  # All the feature lines cost the square of a class's size.


class Validation(NamedTuple):
    """A row for each κ that was tried, and a column for each held-out sample."""

    wrong: np.ndarray
    concentration: np.ndarray
    rows: np.ndarray
    residual: np.ndarray  # (held-out samples, classes), under the last κ


def candidate_kappas(classes: np.ndarray, n_features: int, form: str) -> list[int]:
    """The values worth trying: none fills the whole space or outnumbers its samples."""
    sizes = np.bincount(classes)
    most = len(classes) if form == "collaborative" else int(sizes.max())
    if form == "subspace" and most < n_features:
        return [most]  # The paper's nearest subspace: the whole span of each class.
    most = max(1, min(most, n_features - (form == "subspace")))
    kappas = sorted({min(kappa, most) for kappa in _KAPPAS})
    if form == "class-wise" and (sizes * (sizes - 1) / 2).sum() > _MOST_PAIRS:
        return [kappa for kappa in kappas if kappa != 2]
    return kappas


def validate(
    features: np.ndarray,
    classes: np.ndarray,
    form: str,
    kappas: Sequence[int],
    seed: int,
    n_jobs: int | None,
) -> Validation:
    """Classify held-out samples under growing κ, while that helps.

    A class's only sample is never held out.
    """
    n_samples, sizes = len(classes), np.bincount(classes)
    if n_samples < features.shape[1]:  # The same geometry in fewer coordinates.
        features = np.ascontiguousarray(linalg.qr(features.T, mode="r")[0][:n_samples].T)
    n_folds = max(_FOLDS, n_samples // _HELD_OUT)
    fold = Labels(np.arange(n_samples), classes, len(sizes)).folds(n_folds, seed)
    fold[sizes[classes] == 1] = -1
    used = np.unique(fold[fold >= 0])[: math.ceil(n_folds * _HELD_OUT / n_samples)]
    folds = [
        (held, ConstrainedSubspaces(features[~held], classes[~held], form))
        for held in (fold == number for number in used)
    ]
    wrong, concentration = (
        np.zeros((len(kappas), n_samples), bool),
        np.zeros((len(kappas), n_samples)),
    )
    tried = np.flatnonzero(np.isin(fold, used))
    residual = np.zeros((n_samples, len(sizes)))
    for row, kappa in enumerate(kappas):
        for held, subspaces in folds:
            explanation = subspaces.explain(features[held], kappa, n_jobs)
            wrong[row, held] = explanation.class_index != classes[held]
            concentration[row, held] = explanation.concentration
            residual[held] = explanation.residual
        so_far = np.s_[: row + 1, tried]
        validation = Validation(wrong[so_far], concentration[so_far], tried, residual[tried])
        if kappa >= _ALWAYS_TRIED and row - best_row(validation) >= _PATIENCE:
            break
    return validation


def best_row(validation: Validation) -> int:
    """The fewest errors and, among those, the clearest decisions."""
    margins = np.where(validation.wrong, -validation.concentration, validation.concentration)
    return int(np.lexsort((-margins.sum(axis=1), validation.wrong.sum(axis=1)))[0])
