"""Saving and loading a fitted classifier or clustering. No pickle is written or read."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

import distsparse
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.estimators.clustering import FrameletClustering
from distsparse.estimators.methods import METHODS
from distsparse.kernels.threads import map_in_threads
from distsparse.settings import validated
from distsparse.stores.clusterings import ClusteringStore, write_chains, write_solution
from distsparse.stores.groups import new_store, refuse_missing_chunks, store_kind
from distsparse.stores.locations import Location
from distsparse.stores.model import ModelStore, write_atoms


def save_model(
    estimator: ResidualClassifier | FrameletClustering, path: Location, *, overwrite: bool = False
) -> None:
    """Store a fitted classifier or clustering, for `load_model` or `classify`.

    The store holds the samples, or points from which much of them can be recovered.

    Parameters
    ----------
    estimator : SparseRepresentationClassifier, ConstrainedSubspaceClassifier or FrameletClustering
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
        if isinstance(estimator, FrameletClustering):
            _write_clustering(estimator, group)
            return
        write_model(estimator, store := ModelStore(group))
        if (atoms := estimator.atoms_) and atoms.held_bytes <= atoms.memory:
            write = partial(write_atoms, atoms.shifted, store.create_dictionary(atoms.shifted))
            map_in_threads(write, atoms.shifted.block_rows(), estimator.n_jobs)


def load_model(path: Location) -> Any:
    """Open a model that `save_model` or `distsparse fit` stored, in this or an earlier release.

    Parameters
    ----------
    path : path or URL
        A model store, or the cube that `cluster` made.

    Returns
    -------
    SparseRepresentationClassifier, ConstrainedSubspaceClassifier or FrameletClustering
        The fitted estimator.

    Examples
    --------
    >>> from distsparse import load_model, make_classifier, save_model
    >>> save_model(make_classifier("nn").fit([[0], [9]], ["low", "high"]), "model.zarr")
    >>> load_model("model.zarr").predict([[2]]).tolist()
    ['low']
    """
    if store_kind(path) == "clustering" or ClusteringStore.is_in(path):
        clustering = ClusteringStore.open(path)
        _refuse_scene(clustering.layout)
        return _read_clustering(clustering)
    store = ModelStore.open(path)
    _refuse_scene((store.source or {}).get("layout"))
    refuse_missing_chunks(store.group, path)
    estimator = read_model(store)
    if estimator.atoms_:
        estimator.atoms_.prepared()  # Read now, while the store is sure to hold this model.
        estimator.atoms_.stored = None
    return estimator


def write_model(estimator: ResidualClassifier, store: ModelStore) -> None:
    if not isinstance(estimator, ResidualClassifier):
        raise InputError(
            f"A model store holds an estimator of ours, not a {type(estimator).__name__}."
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


def _refuse_scene(layout: Mapping[str, Any] | None) -> None:
    if layout and layout["context"]:
        raise InputError(
            "This model was fitted to a scene, and needs each pixel's surroundings, which an "
            "estimator is not given. Give it, and the scene, to `distsparse classify`."
        )


def _write_clustering(estimator: FrameletClustering, group: Any) -> None:
    check_is_fitted(estimator)
    fitted, location = estimator.clustering_, group.store.location
    if not isinstance(fitted.settings.family, str):
        raise InputError("A store cannot hold masks, which are functions. Give a family by name.")
    mark = fitted.settings.unlabeled
    settings = replace(fitted.settings, unlabeled=None if pd.isna(mark) else mark, n_jobs=None)
    group.attrs["rounds"] = estimator.rounds_
    write_chains(location, fitted.chains, estimator.layout_)
    write_solution(location, fitted.built, fitted.solution, settings, estimator.classes_)


def _read_clustering(store: ClusteringStore) -> FrameletClustering:
    store.refuse_missing_chunks()
    fitted = store.clustering()
    # Read now, while the store is sure to hold this clustering.
    shelf = {
        name: fitted.built.shelf[name] for name in map("{}.0".format, fitted.built.array_names)
    }
    fitted = replace(fitted, built=replace(fitted.built, shelf=shelf))
    estimator = FrameletClustering(**vars(fitted.settings))
    estimator.layout_ = layout = store.layout or {"shape": fitted.built.sample_bounds[1:]}
    estimator.n_features_in_ = math.prod(layout["shape"])
    if names := layout.get("feature_names"):
        estimator.feature_names_in_ = np.array(names, object)
    if kinds := layout.get("column_kinds"):
        estimator.column_kinds_ = list(kinds)
    return estimator.restore(fitted, store.classes, store.rounds)
