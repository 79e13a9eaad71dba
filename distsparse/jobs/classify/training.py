"""Fitting a classifier to users' files, and the model store's record of those files."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import clone

from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.estimators.context import choose_context, labelled_pixels
from distsparse.estimators.methods import make_classifier
from distsparse.estimators.persistence import read_model, write_model
from distsparse.features.catalogue import is_numeric
from distsparse.features.chain import FitData
from distsparse.features.encoding import Encoded, offer_for
from distsparse.features.shapes import is_image, shifted_shape, signal_length
from distsparse.io.datasets import Layout, layout, open_dataset, shared_layout
from distsparse.io.options import ReadOptions, parse_shape
from distsparse.io.rasters.pixels import pixels_of
from distsparse.io.samples import labels_of, rows_source, usable
from distsparse.jobs.encoding import encode_on_workers
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.job import Source
from distsparse.jobs.runtime.run import Run
from distsparse.samples.rows import IN_MEMORY_BYTES, JoinedRows, Rows, SelectedRows, as_rows
from distsparse.samples.types import Samples
from distsparse.settings import validated
from distsparse.stores.model import ModelStore


@dataclass(frozen=True)
class Profile:
    """What queries are checked against, and a job is sized by, without loading a model."""

    layout: Layout
    n_samples: int
    parameters: Mapping[str, Any]
    sparse: bool = False  # Then the layout says nothing of how much room the samples take.


@dataclass(frozen=True)
class Model:
    """A fitted classifier, and the row of the training input that each of its samples came from."""

    classifier: ResidualClassifier
    source_rows: np.ndarray


@dataclass(frozen=True)
class TrainingData:
    """Labelled inputs and the method to fit to them. It pickles as their locations."""

    sources: Sequence[Source]
    options: ReadOptions
    method: str
    settings: Mapping[str, Any]
    quiet: bool = False
    like: Layout | None = None  # Of counts, the genes to fit on, if those are not all.

    def __reduce__(self) -> tuple[object, ...]:
        return TrainingData, (
            self.sources,
            self.options,
            self.method,
            self.settings,
            True,
            self.like,
        )

    def for_queries(self, queries: Source) -> Self:
        """The same data but, of counts, only the genes that the `queries` have too."""
        like = shared_layout(first := self._datasets[0], [queries], self.options)
        is_whole = like.shape == first["data"].shape[1:]
        return self if is_whole else dataclasses.replace(self, like=like, quiet=True)

    def in_context(self) -> Self:
        """The same data but, of a scene, with the spatial context that its labels choose."""
        if pixels_of(first := self._datasets[0]) is None:
            return self
        with timed("fit"):
            context = choose_context(
                *labelled_pixels(first), self.settings.get("random_state") or 0
            )
        like = dataclasses.replace(layout(first), shape=(context.n_features,), context=context)
        return dataclasses.replace(self, like=like, quiet=True)

    @cached_property
    def _datasets(self) -> list[xr.Dataset]:
        first = open_dataset(
            self.sources[0], self.options, role="train", like=self.like, quiet=self.quiet
        )
        others = [
            open_dataset(source, self.options, role="data", like=first, quiet=self.quiet)
            for source in self.sources[1:]
        ]
        for dataset in others:
            if "label" not in dataset:
                raise InputError(f"{dataset.attrs['source']} has no labels to train on.")
        return [first, *others]

    @cached_property
    def profile(self) -> Profile:
        n_labeled = sum(np.count_nonzero(labels_of(dataset)[1]) for dataset in self._datasets)
        facts = (int(n_labeled), self._classifier().get_params(), self._samples().sparse)
        return Profile(layout(self._datasets[0]), *facts)

    def encode(self, run: Run) -> Encoded | None:
        """Have the workers encode the samples that `fit` takes, if an encoder is chosen."""
        classifier, samples = self._classifier(), self._samples()
        settings: Any = validated(classifier.record, vars(classifier))
        shape = shifted_shape(samples.shape[1:], getattr(settings, "image_shape", None))
        if not (offer := offer_for(FitData(samples, shape=shape), classifier.wanted_encoder())):
            return None
        samples, labels, _ = self._usable()
        classes = np.unique(labels, return_inverse=True)[1]
        data = FitData(samples, classes, shape, settings.random_state)
        return encode_on_workers(run, offer, data)

    def fit(self, encoded: Encoded | None = None) -> Model:
        samples, labels, kept = self._usable()
        if encoded:
            encoded = dataclasses.replace(encoded, vectors=_held_if_small(as_rows(encoded.vectors)))
        with timed("fit"):
            given = samples if encoded and is_numeric(samples) else _held_if_small(samples)
            return Model(self._classifier().fit_encoded(given, labels, encoded), kept)

    def _usable(self) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The samples with a label and, with `on_invalid="skip"`, no NaN; their labels and rows."""
        labels = np.concatenate([dataset["label"].to_numpy() for dataset in self._datasets])
        labeled = np.concatenate([usable(dataset, self.options) for dataset in self._datasets])
        samples = self._samples()
        kept = np.flatnonzero(labeled)
        if not labeled.all():
            samples = SelectedRows(samples, kept)
        return samples, labels[kept], kept

    def write(self, model: Model, store: ModelStore) -> None:
        """Store `model`, with what a later job needs to know about these inputs."""
        with timed("write"):
            write_model(model.classifier, store)
            source = {"layout": vars(self.profile.layout)}
            store.write_source(model.source_rows, source)

    def _classifier(self) -> ResidualClassifier:
        settings = dict(self.settings)
        # Reading gives a sample its shape, but one or three axes are not known to shift.
        if self.options.image_shape and not self.options.resize:
            shape = parse_shape(self.options.image_shape)
            if not is_image(shape) and "image_shape" in make_classifier(self.method).get_params():
                settings.setdefault("image_shape", shape)
        first = self._datasets[0]
        is_signal = first.attrs.get("kind") == "signals"
        if is_signal and "image_shape" in make_classifier(self.method).get_params():
            settings.setdefault("image_shape", first["data"].shape[1:2])
        return make_classifier(self.method, **settings)

    def _samples(self) -> Rows:
        parts = [rows_source(dataset) for dataset in self._datasets]
        return parts[0] if len(parts) == 1 else JoinedRows(parts)


def _held_if_small(samples: Rows) -> Samples:
    return samples[:] if samples.sparse or samples.dense_bytes < IN_MEMORY_BYTES else samples


def read_profile(location: str) -> Profile:
    """The profile of a saved model. One from `save_model` has no record of files."""
    store = ModelStore.open(location)
    facts = (store.shape[0], store.parameters, store.is_sparse)
    kind: Any = {"kind": "signals"} if signal_length(store.parameters.get("image_shape")) else {}
    if source := store.source:
        return Profile(Layout(**source["layout"] | kind), *facts)
    samples, names = store.samples(), store.value_names
    listed = None if names is None else names.tolist()
    layout = Layout(
        store.shape[1:], listed, dtype=samples.dtype.name, column_kinds=store.column_kinds, **kind
    )
    return Profile(layout, *facts)


def open_model(location: str) -> Model:
    """A saved model, set to use one thread, as a task must."""
    store = ModelStore.open(location)
    classifier = read_model(store, n_jobs=1)
    if classifier.atoms_:
        classifier.atoms_.memory = math.inf  # The job's plan decides where the atoms go.
    return Model(classifier, store.source_rows)


def compile_kernels(classifier: ResidualClassifier) -> None:
    """Solve a toy problem in the way of a fitted `classifier`, whose own may take long."""
    toy = clone(classifier)
    small = {"shifts": 0, "n_components": None, "image_shape": None, "kappa": 2, "reject": None}
    small["companions"] = small["encoder"] = None
    small = classifier.choices_ | small
    toy.set_params(**{name: small[name] for name in small.keys() & toy.get_params().keys()})
    images = np.random.default_rng(0).random((13, 4, 4))
    toy.fit(images[1:], np.arange(12) % 2).explain(images[:1])
