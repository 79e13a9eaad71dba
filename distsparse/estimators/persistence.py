"""Saving and loading a fitted classifier. No pickle is written or read."""

from dataclasses import replace
from functools import partial

from sklearn.utils.validation import check_is_fitted

import distsparse
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.estimators.methods import METHODS
from distsparse.kernels.threads import map_in_threads
from distsparse.settings import validated
from distsparse.stores.groups import new_store, refuse_missing_chunks
from distsparse.stores.locations import Location
from distsparse.stores.model import ModelStore, write_atoms


def save_model(estimator: ResidualClassifier, path: Location, *, overwrite: bool = False) -> None:
    """Store a fitted classifier, for `load_model` or `classify`.

    Parameters
    ----------
    estimator : SparseRepresentationClassifier or ConstrainedSubspaceClassifier
    path : path or URL
        Where to write the zarr store.
    overwrite : bool, default False
        Whether to replace a distsparse store at `path`. Nothing else is ever replaced.

    Examples
    --------
    >>> from distsparse import load_model, make_classifier, save_model
    >>> save_model(make_classifier("nn").fit([[0], [9]], ["low", "high"]), "model.zarr")
    >>> load_model("model.zarr").classes_.tolist()
    ['high', 'low']
    """
    with new_store(path, "model", overwrite=overwrite) as group:
        write_model(estimator, store := ModelStore(group))
        if (atoms := estimator.atoms_) and atoms.held_bytes <= atoms.memory:
            write = partial(write_atoms, atoms.shifted, store.create_dictionary(atoms.shifted))
            map_in_threads(write, atoms.shifted.block_rows(), estimator.n_jobs)


def load_model(path: Location) -> ResidualClassifier:
    """Open a model that `save_model` or `distsparse fit` stored, in this or an earlier release.

    Parameters
    ----------
    path : path or URL

    Returns
    -------
    SparseRepresentationClassifier or ConstrainedSubspaceClassifier
        The fitted classifier.

    Examples
    --------
    >>> from distsparse import load_model, make_classifier, save_model
    >>> save_model(make_classifier("nn").fit([[0], [9]], ["low", "high"]), "model.zarr")
    >>> load_model("model.zarr").predict([[2]]).tolist()
    ['low']
    """
    store = ModelStore.open(path)
    refuse_missing_chunks(store.group, path)
    estimator = read_model(store)
    if estimator.atoms_:
        estimator.atoms_.prepared()  # Read now, while the store is sure to hold this model.
        estimator.atoms_.stored = None
    return estimator


def write_model(estimator: ResidualClassifier, store: ModelStore) -> None:
    if not isinstance(estimator, ResidualClassifier):
        raise InputError(
            f"A model store holds a classifier of ours, not a {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    training, parameters = estimator.training_, estimator.get_params()
    # In place of a generator, the seed that was drawn from it.
    parameters["random_state"] = training.settings.get("random_state", parameters["random_state"])
    parameters = dict(vars(validated(estimator.record, parameters)))
    if parameters.get("encoder") not in (None, "auto"):
        parameters["encoder"] = training.choices["encoder"]  # With its revision.
    names = getattr(estimator, "feature_names_in_", None)
    extras = {
        "decider": estimator.decider_.state,
        "column_kinds": getattr(estimator, "column_kinds_", None),
    }
    training = replace(training, extras=training.extras | extras)
    store.write(type(estimator).__name__, parameters, estimator.classes_, names, training)


def read_model(store: ModelStore, **changes: object) -> ResidualClassifier:
    """The stored classifier, with any `changes` to parameters that fitting does not depend on."""
    if store.estimator not in {name for name, _ in METHODS.values()}:
        raise InputError(f"The model is of an unknown estimator, {store.estimator!r}.")
    estimator = getattr(distsparse, store.estimator)(**store.parameters | changes)
    if (names := store.value_names) is not None:
        estimator.feature_names_in_ = names
    if estimator.restore(store.classes, store.training()).atoms_:
        estimator.atoms_.stored = store.dictionary
    if kinds := estimator.training_.extras.get("column_kinds"):
        estimator.column_kinds_ = list(kinds)
    return estimator
