"""Coding training samples without their own atoms, to learn what a code's verdict is worth."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distsparse.coding.atoms import Atoms
from distsparse.coding.l1.solver import seconds_per_query
from distsparse.coding.training import Training
from distsparse.coding.tuning import draw_rows, folds_of
from distsparse.features.chain import FitData
from distsparse.features.reductions import fit_features, parts_of
from distsparse.samples.blocks import read_flat, width_of

_FOLDS = 8
_AMPLE = 20  # With this many samples to a component, no one sample shapes the components.
_REJECTION_PROBES = 2400
_SECONDS, _FEWEST_PROBES, _MOST_PROBES = 0.3, 40, 2000  # For calibrating.
_MOST_ATOMS = 100_000
_REFITTING_PRODUCTS = 2e10

AtomsOf = Callable[[Training], Atoms]


class HeldOut(NamedTuple):
    """Some training `rows`, and the verdicts on them."""

    rows: np.ndarray
    residual: np.ndarray
    concentration: np.ndarray


def rejection_threshold(training: Training, atoms_of: AtomsOf, n_jobs: int | None) -> float:
    """The concentration that the share `reject` of known-class samples fall below."""
    settings, whole = training.settings, atoms_of(training)
    is_raw = parts_of(training.chain)[1].projection is None and not settings["reduction"]
    refits = not is_raw and len(training.classes) <= _AMPLE * whole.shifted.n_features
    folds = folds_of(training.classes, settings["random_state"], _FOLDS, _REJECTION_PROBES)
    found = _code(training, folds, whole, atoms_of, refits, n_jobs)
    return float(np.quantile(found.concentration, settings["reject"]))


def hold_out(training: Training, whole: Atoms, atoms_of: AtomsOf, n_jobs: int | None) -> HeldOut:
    """As many samples as a moment allows. A large dictionary is stood in for by a part of it."""
    settings, rows = training.settings, np.arange(len(training.classes))
    seed = settings.get("random_state", 0)
    classes, is_large = training.classes, whole.shifted.n_atoms > _MOST_ATOMS
    if equal := training.equal_rows:  # A copy must not vouch for its original.
        rows, classes = np.sort(equal.first), equal.voted
    if len(rows) > _MOST_ATOMS:
        rows = rows[draw_rows(classes[rows], _MOST_ATOMS, seed)]
    if is_part := len(rows) < len(classes):
        numbers = read_flat(training.numbers, rows)
        training = replace(training, numbers=numbers, classes=classes[rows], extras={})
    if is_large and len(training.shape) != 1:  # Without its shifts, a signal's code is another.
        training = replace(training, settings=settings | {"shifts": 0})
    if is_part or is_large:
        whole = atoms_of(training)
    n_atoms, n_features = whole.shifted.n_atoms, whole.shifted.n_features
    seconds = seconds_per_query(n_atoms, n_features, settings["penalty"], settings["occlusion"])
    n_probes = int(np.clip(_SECONDS / seconds, _FEWEST_PROBES, _MOST_PROBES))
    folds = folds_of(training.classes, seed, _FOLDS, n_probes)
    # A sample that helped to fit whitened or supervised components is unlike any query.
    is_shaped = settings.get("whiten") or settings.get("reduction") in ("rs", "eigenmaps")
    if refits := bool(is_shaped and len(rows) <= _AMPLE * n_features):
        width = width_of(training.numbers)
        products = width * (len(rows) * min(len(rows), width) + n_atoms * n_features)
        folds = folds[: max(int(_REFITTING_PRODUCTS / products), 1)]
    found = _code(training, folds, whole, atoms_of, refits, n_jobs)
    return found._replace(rows=rows[found.rows])


def _code(
    training: Training,
    folds: list[np.ndarray],
    whole: Atoms,
    atoms_of: AtomsOf,
    refits: bool,
    n_jobs: int | None,
) -> HeldOut:
    """Code each fold without its own atoms, in features fitted without it if `refits`."""

    def verdicts(rows: np.ndarray, atoms: Atoms, left_out: np.ndarray | None = None) -> HeldOut:
        features = atoms.shifted.chain.transform(read_flat(training.numbers, rows))
        verdict = atoms.explain(features, n_jobs, left_out)
        return HeldOut(rows, verdict.residual, verdict.concentration)

    def atoms_without(rows: np.ndarray) -> Atoms:
        rest = np.delete(np.arange(len(training.classes)), rows)
        seed = training.settings.get("random_state", 0)
        data = FitData(training.numbers, training.classes, training.shape, seed).among(rest)
        chain = fit_features(data, training.settings) if refits else training.chain
        numbers, classes = read_flat(training.numbers, rest), whole.classes[rest]
        return atoms_of(replace(training, numbers=numbers, classes=classes, chain=chain, extras={}))

    if not folds:  # Every class has one sample. Their residuals still show the scale.
        rows, refits = np.arange(min(len(training.classes), _MOST_PROBES)), False
        folds = np.array_split(rows, min(_FOLDS, len(rows)))
    # An equality may have no solution without a sample's atoms. New atoms know their own reach.
    if not refits and (whole.penalty or whole.occlusion):
        rows = np.sort(np.concatenate(folds))
        return verdicts(rows, whole, left_out=rows)
    found = [verdicts(rows, atoms_without(rows)) for rows in folds]
    return HeldOut(*map(np.concatenate, zip(*found, strict=True)))
