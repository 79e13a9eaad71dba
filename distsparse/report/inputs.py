"""A job's inputs, opened again as the job read them. InputError says that one is gone."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.io.datasets import Layout, layout, open_dataset
from distsparse.io.job_inputs import answered_roles, read_options_of, unchanged_input
from distsparse.io.joining import open_together
from distsparse.io.labels import as_text, as_texts
from distsparse.io.samples import read_rows
from distsparse.stores import cubes, groups
from distsparse.stores.clusterings import ClusteringStore


def stored_clustering(location: str | None) -> ClusteringStore | None:
    """The points and graphs that a cube or a model store has kept, if it has."""
    is_kept = location and groups.store_kind(location) and ClusteringStore.is_in(location)
    return ClusteringStore.open(location) if location and is_kept else None


class Inputs:
    def __init__(self, cube: xr.Dataset) -> None:
        self.cube = cube
        self.options = read_options_of(cube)

    @cached_property
    def kept(self) -> ClusteringStore | None:
        return stored_clustering(self.cube.encoding.get("source"))

    def location(self, role: str) -> str:
        """Where an input is, provided that it still is what the job read."""
        return unchanged_input(self.cube, role)

    @cached_property
    def data(self) -> xr.Dataset:
        """What was clustered."""
        sources = [self.location(role) for role in answered_roles(self.cube)]
        return open_together(sources, self.options, quiet=True)

    @cached_property
    def training(self) -> StoredTraining | FileTraining | ClusteredTraining:
        location = self.location("train")
        if kept := stored_clustering(location):
            return ClusteredTraining(kept)
        if groups.store_kind(location) == "model":
            return StoredTraining(location)
        # The job has passed these labels, whatever they look like.
        options = replace(self.options, unlabeled=self.options.unlabeled or "none")
        return FileTraining(open_dataset(location, options, role="train", quiet=True))

    @cached_property
    def queries(self) -> xr.Dataset:
        location, like = self.location("queries"), self.training.layout
        return open_dataset(location, self.options, role="queries", like=like, quiet=True)

    @property
    def answered(self) -> xr.Dataset:
        """The samples that the cube has answers for."""
        return self.data if self.cube.attrs[groups.KIND] == "clustering" else self.queries

    def paths(self, rows: np.ndarray) -> list[str]:
        """The file of each of these samples, or "" for one that is not a file."""
        folders, part = self.answered.attrs.get("folders", {}), self.answered.isel(sample=rows)
        owners = part["input"].to_numpy().tolist() if "input" in part else [""] * len(rows)
        return [
            folders[owner] + name.removeprefix(f"{owner}:") if owner in folders else ""
            for owner, name in zip(owners, as_texts(part["sample"].to_numpy()), strict=True)
        ]

    def error_images(self, queries: np.ndarray) -> np.ndarray | None:
        """What an occlusion-aware model put down to occlusion; None for other models."""
        source = self.cube.encoding.get("source")
        if not (source and self.cube.attrs.get("model")):
            return None
        from distsparse.estimators.persistence import load_model
        from distsparse.stores.model import ModelStore

        location = cubes.model_location(source)
        if groups.store_kind(location) and ModelStore.open(location).parameters.get("occlusion"):
            return load_model(location).error_images(queries)
        return None


class FileTraining:
    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset, self.layout = dataset, layout(dataset)

    def labelled(self) -> pd.Series:
        """The class of each sample that has one, by row."""
        rows = np.flatnonzero(self.dataset["labeled"])
        return pd.Series(self.labels(rows), rows)

    def samples(self, rows: np.ndarray) -> np.ndarray:
        return read_rows(self.dataset, rows)

    def labels(self, rows: np.ndarray) -> list[str]:
        return list(map(as_text, self.dataset["label"][rows].to_numpy().tolist()))

    def ids(self, rows: np.ndarray) -> list[str]:
        return list(map(as_text, self.dataset["sample"][rows].to_numpy().tolist()))


class StoredTraining:
    """The samples in a model store, by their row in the input that it was fitted to."""

    def __init__(self, location: str) -> None:
        from distsparse.jobs.classify.training import read_profile
        from distsparse.stores.model import ModelStore

        self.store = ModelStore.open(location)
        self.layout: Layout = read_profile(location).layout

    def labelled(self) -> pd.Series:
        return pd.Series(self.labels(self.store.source_rows), self.store.source_rows)

    def samples(self, rows: np.ndarray) -> np.ndarray:
        return self.store.samples()[np.searchsorted(self.store.source_rows, rows)]

    def labels(self, rows: np.ndarray) -> list[str]:
        classes = self.store.sample_classes[np.searchsorted(self.store.source_rows, rows)]
        return list(map(as_text, self.store.classes[classes].tolist()))

    def ids(self, rows: np.ndarray) -> list[str]:
        return [f"row {row}" for row in rows]


class ClusteredTraining:
    """The samples of a clustering that has labelled new ones. Their labels are its answers."""

    def __init__(self, kept: ClusteringStore) -> None:
        self.kept, self.layout = kept, Layout(**kept.layout or {"shape": (0,)})

    @cached_property
    def _fitted(self) -> Inputs:
        return Inputs(cubes.open_cube(self.kept.location))  # A saved model is refused.

    def labelled(self) -> pd.Series:
        given = self.kept.given
        return pd.Series(as_texts(self.kept.classes)[given.class_index], given.vertex)

    def samples(self, rows: np.ndarray) -> np.ndarray:
        return read_rows(self._fitted.data, rows)

    def labels(self, rows: np.ndarray) -> list[str]:
        return as_texts(self._fitted.cube["label"][rows].to_numpy()).tolist()

    def ids(self, rows: np.ndarray) -> list[str]:
        return as_texts(self._fitted.cube["sample"][rows].to_numpy()).tolist()
