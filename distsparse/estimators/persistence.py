"""The model store: a fitted classifier as a zarr group that holds no pickle."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import zarr
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

import distsparse
from distsparse.coding.dictionaries.shifted import ShiftedDictionary
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier, Training
from distsparse.estimators.methods import METHODS
from distsparse.features.eigenmaps import Eigenmap
from distsparse.features.embeddings import EigenmapFeatures
from distsparse.features.mapping import FeatureMap, Recipe
from distsparse.kernels.threads import map_in_threads
from distsparse.samples.blocks import read_flat, row_slices, width_of
from distsparse.samples.rows import IN_MEMORY_BYTES
from distsparse.samples.types import Samples
from distsparse.stores.groups import new_store, open_store, refuse_missing_chunks
from distsparse.stores.locations import Location

_EVERY_CHUNK: Any = {"write_empty_chunks": True}  # So that a missing one is a sign of damage.
_EIGENMAP = {
    "landmarks": ["landmark", "component"],
    "coordinates": ["landmark", "eigenvector"],
    "eigenvalues": ["eigenvector"],
    "bandwidth": [],
    "n_neighbors": [],
}
_CSR = {"data": "nonzero", "indices": "nonzero", "indptr": "sample_edge"}


def save_model(estimator: ResidualClassifier, path: Location, *, overwrite: bool = False) -> None:
    """Store a fitted classifier at a path or URL. `overwrite` replaces only a store of ours."""
    with new_store(path, "model", overwrite=overwrite) as group:
        write_model(estimator, group)
        engine = getattr(estimator, "engine_", None)
        if engine and engine.held_bytes <= engine.memory:
            write = partial(write_atoms, engine.recipe, create_dictionary(engine.recipe, group))
            map_in_threads(write, engine.recipe.block_rows(), engine.recipe.n_jobs)


def load_model(path: Location) -> Any:
    """The fitted classifier that `save_model` or `distsparse fit` stored."""
    group = open_store(path, "model")
    refuse_missing_chunks(group, path)
    estimator = read_model(group)
    if engine := getattr(estimator, "engine_", None):
        engine.prepared()  # Read now, while the store is sure to hold this model.
        engine.stored = None
    return estimator


def create_dictionary(recipe: ShiftedDictionary, group: zarr.Group) -> zarr.Array:
    """Lay out `dictionary(atom, feature)`, with a chunk for each of the recipe's blocks."""
    return group.create_array(
        "dictionary",
        shape=(recipe.n_atoms, recipe.n_features),
        chunks=(recipe.atom_range(recipe.block_rows()[0]).stop, recipe.n_features),
        dtype=recipe.dtype,
        compressors=None,  # Atoms hardly compress, and would read several times more slowly.
        dimension_names=["atom", "feature"],
    )


def write_atoms(recipe: ShiftedDictionary, dictionary: zarr.Array, rows: slice) -> None:
    dictionary.with_config(_EVERY_CHUNK)[recipe.atom_range(rows)] = recipe.atoms_of(rows)


def write_model(estimator: ResidualClassifier, group: zarr.Group) -> None:
    if not isinstance(estimator, ResidualClassifier):
        raise InputError(
            f"A model store holds a classifier of ours, not a {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    training, feature_map = estimator.training_, estimator.training_.feature_map
    _write(group, "class", estimator.classes_, ["class"])
    _write(group, "sample_class", training.classes, ["sample"])
    _write(group, "mean", feature_map.mean, ["value"])
    _write(group, "gains", feature_map.gains, ["value"])
    if feature_map.projection is not None:
        _write(group, "projection", feature_map.projection, ["value", "component"])
    if isinstance(feature_map, EigenmapFeatures):
        for name, dimensions in _EIGENMAP.items():
            values = np.asarray(getattr(feature_map.eigenmap, name))
            _write(group, f"eigenmap_{name}", values, dimensions)
    if hasattr(estimator, "feature_names_in_"):
        _write(group, "value_name", estimator.feature_names_in_, ["value"])
    _write_samples(group, training.samples)
    model = {
        "estimator": type(estimator).__name__,
        "parameters": estimator.get_params(),
        "recipe": asdict(feature_map.recipe),
        "shape": feature_map.shape,
        "settings": training.settings,
        "choices": training.choices,
        "threshold": training.threshold,
    }
    group.attrs["model"] = json.loads(json.dumps(model, default=lambda value: value.tolist()))


def read_model(group: Any) -> Any:
    model = group.attrs["model"]
    if model["estimator"] not in {name for name, _ in METHODS.values()}:
        raise InputError(f"The model is of an unknown estimator, {model['estimator']!r}.")
    parameters = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in model["parameters"].items()
    }
    estimator = getattr(distsparse, model["estimator"])(**parameters)
    feature_map = FeatureMap(
        recipe=Recipe(**model["recipe"]),
        shape=tuple(model["shape"]),
        mean=group["mean"][:],
        gains=group["gains"][:],
        projection=group["projection"][:] if "projection" in group else None,
    )
    if "eigenmap_landmarks" in group:
        eigenmap = Eigenmap(**{name: group[f"eigenmap_{name}"][()] for name in _EIGENMAP})
        feature_map = EigenmapFeatures(**vars(feature_map), eigenmap=eigenmap)
    training = Training(
        samples=_read_samples(group),
        classes=group["sample_class"][:],
        feature_map=feature_map,
        settings=model["settings"],
        choices=model["choices"],
        threshold=model["threshold"],
    )
    if "value_name" in group:
        estimator.feature_names_in_ = group["value_name"][:].astype(object)
    classes = group["class"][:]
    estimator.restore(
        np.array(classes.tolist()) if classes.dtype.kind == "T" else classes, training
    )
    if "dictionary" in group:
        estimator.engine_.stored = group["dictionary"]
    return estimator


def _write(group: zarr.Group, name: str, values: np.ndarray, dimensions: list[str]) -> None:
    if values.dtype.kind in "OU":
        values = np.array(values.tolist())
        values = values.astype("T") if values.dtype.kind == "U" else values
    group.create_array(name, data=values, dimension_names=dimensions, config=_EVERY_CHUNK)


def _write_samples(group: zarr.Group, samples: Samples) -> None:
    n_samples, shape = samples.shape[0], tuple(samples.shape[1:])
    blocks = row_slices(n_samples, width_of(samples))
    if sparse.issparse(read_flat(samples, slice(1))):
        whole = read_flat(samples, slice(None))
        for part, dimension in _CSR.items():
            _write(group, f"samples_{part}", getattr(whole, part), [dimension])
        return
    stored = group.create_array(
        "samples",
        shape=samples.shape,
        dtype=samples.dtype,
        chunks=(blocks[0].stop, *shape),
        dimension_names=["sample", *(f"axis_{axis}" for axis in range(len(shape)))],
        config=_EVERY_CHUNK,
    )
    for rows in blocks:
        stored[rows] = read_flat(samples, rows).reshape(-1, *shape)


def _read_samples(group: Any) -> Samples:
    if "samples" in group:
        stored = group["samples"]
        return stored[:] if stored.nbytes <= IN_MEMORY_BYTES else stored
    shape = (group["sample_class"].shape[0], group["mean"].shape[0])
    return sparse.csr_array(tuple(group[f"samples_{part}"][:] for part in _CSR), shape=shape)
