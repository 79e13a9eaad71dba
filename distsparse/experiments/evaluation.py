"""Comparing methods on a user's own labelled data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.estimators.methods import METHODS, make_classifier
from distsparse.estimators.validation import check_count
from distsparse.experiments import methods as ways
from distsparse.experiments.job import MOST_ROUNDS, ExperimentJob, chosen_methods, classes_of
from distsparse.experiments.trials import Data, Protocol, draw_per_class
from distsparse.features.chain import FitData
from distsparse.features.encoding import Encoded, Encoder, offer_for
from distsparse.features.pretrained.sources import pinned
from distsparse.features.reductions import Method
from distsparse.features.shapes import shifted_shape
from distsparse.features.views import without_gaps
from distsparse.io.datasets import open_dataset
from distsparse.io.options import ReadOptions
from distsparse.io.samples import holds_signals, rows_source, usable
from distsparse.jobs.encoding import encode_on_workers
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.job import Source, locate
from distsparse.jobs.runtime.run import Run
from distsparse.labelling.settings import MODELS
from distsparse.samples.rows import for_xarray
from distsparse.settings import Count, Seed, checked, seed_of
from distsparse.stores import cubes, locations

if TYPE_CHECKING:
    from distributed import Client

DEFAULT_METHODS = ("auto", "knn", "svm")

_ENCODED_BY_DEFAULT = ("auto", "quadratic", "knn", "svm")
_AVAILABLE = {
    **{name: partial(ways.classifier, method=name) for name in METHODS},
    **{name: partial(ways.clustering, model=name) for name in MODELS},
    **{name: partial(ways.baseline, method=name) for name in ("knn", "svm")},
}


def evaluate(
    data: Source,
    output: locations.Location,
    *,
    methods: str | Sequence[str] = DEFAULT_METHODS,
    train_per_class: int | Sequence[int] | None = None,
    rounds: int = 10,
    queries_per_class: int | None = None,
    reduction: str | None = None,
    n_components: int | None = None,
    encoder: Encoder = "auto",
    seed: Seed = 0,
    overwrite: bool = False,
    client: Client | None = None,
    **reading: Any,
) -> xr.Dataset:
    """Compare methods on the same random splits of `data`, and return the cube of their errors.

    Everything, features included, is fitted anew in each round. Only an encoder is chosen, and
    applied, once for all rounds.

    Parameters
    ----------
    data
        Labelled data. Samples without a label are left out.
    output
        A path or URL. The same comparison resumes there.
    methods
        Methods of `make_classifier`; models of `FrameletClustering`, which see the queries too,
        without their labels; and the baselines "knn" and "svm".
    train_per_class
        The training samples of each class, one number or several. The default is half of the
        smallest class.
    rounds
        The random splits for each of those.
    queries_per_class
        The most queries of each class. By default all the other samples are queries.
    reduction, n_components
        A reduction for every method, as `Reduction` names them, and its size.
    encoder
        The pretrained model for text and photos, as the estimators take it. The papers' methods
        get its vectors only if it is named.
    seed
        It decides every split, wherever the rounds run. It may be a RandomState or a Generator.
    overwrite
        Whether to replace another job's result at `output`.
    client
        The Dask client to run on. The default is the current one or, with none, threads.
    **reading
        The fields of `ReadOptions`.

    Returns
    -------
    xarray.Dataset
        The cube, with `error` in percent and `seconds`, by method, training size and round.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from distsparse import evaluate
    >>> X, y = load_iris(return_X_y=True)
    >>> np.savez("iris.npz", X=X, y=y)
    >>> cube = evaluate("iris.npz", "errors.zarr", methods="nn,svm", train_per_class=5, rounds=2)
    >>> dict(cube["error"].sizes)
    {'method': 2, 'train_per_class': 1, 'round': 2}
    """
    job = EvaluateJob(
        data=locate(data),
        output=locations.absolute(output),
        options=ReadOptions(**reading),
        methods=methods,
        train_per_class=train_per_class,
        rounds=rounds,
        queries_per_class=queries_per_class,
        reduction=reduction,
        n_components=n_components,
        encoder=encoder,
        seed=seed_of(checked("seed", seed, Seed)),
    )
    run_job(job, client=client, overwrite=overwrite)
    return cubes.open_cube(output)


@dataclass(frozen=True, kw_only=True)
class EvaluateJob(ExperimentJob):
    """The arguments of `evaluate`."""

    data: Source
    methods: str | Sequence[str] = DEFAULT_METHODS
    train_per_class: int | Sequence[int] | None = None
    rounds: int = 10
    queries_per_class: int | None = None
    reduction: str | None = None
    n_components: int | None = None
    encoder: Encoder = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if checked("encoder", self.encoder, Encoder) not in (None, "auto"):
            object.__setattr__(self, "encoder", pinned(cast(str, self.encoder)))

    def inputs(self) -> dict[str, Source]:
        return {"data": self.data}

    def parameters(self) -> dict[str, Any]:
        return {
            "methods": list(chosen_methods(self.methods, _AVAILABLE)),
            "train_per_class": self._given_sizes(),
            "rounds": self.rounds,
            "queries_per_class": self.queries_per_class,
            "seed": self.seed,
            **self._features(),
            **({} if self.encoder == "auto" else {"encoder": self.encoder}),
        }

    def encode(self, run: Run, data: Data) -> Encoded | None:
        length = data.samples.shape[1] if holds_signals(self.datasets["data"]) else None
        shape = shifted_shape(data.samples.shape[1:], length)
        labelled = FitData(data.samples, data.classes, shape, self.seed)
        is_wanted = any(map(self._takes_vectors, self.protocol.methods))
        offer = offer_for(labelled, self.encoder if is_wanted else None)
        return encode_on_workers(run, offer, labelled) if offer else None

    @cached_property
    def datasets(self) -> Mapping[str, xr.Dataset]:
        dataset = open_dataset(self.data, self.options, role="train")
        dataset = dataset.assign(labeled=("sample", usable(dataset, self.options)))
        if holds_signals(dataset):  # The baselines take no gaps.
            filled, _ = without_gaps(rows_source(dataset), dataset["data"].shape[1], self.seed)
            dataset["data"] = (dataset["data"].dims, for_xarray(filled))
        return {"data": dataset}

    @cached_property
    def protocol(self) -> Protocol:
        check_count("rounds", self.rounds, most=MOST_ROUNDS)
        checked("reduction", self.reduction, Method | None)
        for name in ("queries_per_class", "n_components"):
            checked(name, getattr(self, name), Count | None)
        sizes = self._sizes()
        return Protocol(
            title="Error by method",
            axis="train_per_class",
            settings=sizes,
            rounds=[self.rounds] * len(sizes),
            draw=partial(draw_per_class, n_test=self.queries_per_class),
            methods={
                name: partial(
                    partial(ways.on_vectors, method=method)
                    if self._takes_vectors(name)
                    else method,
                    **self._features(),
                    **self._shifts(name),
                )
                for name, method in chosen_methods(self.methods, _AVAILABLE).items()
            },
        )

    def _takes_vectors(self, method: str) -> bool:
        if self.encoder not in (None, "auto") and method.startswith("tsrc"):
            raise InputError(
                f"{method} shifts pixels, which an encoder does not keep. Leave out that method or "
                "`encoder`."
            )
        return method in _ENCODED_BY_DEFAULT or self.encoder != "auto"

    def _features(self) -> dict[str, Any]:
        given = {"reduction": self.reduction, "n_components": self.n_components}
        return {name: value for name, value in given.items() if value is not None}

    def _shifts(self, method: str) -> dict[str, Any]:
        """The axes that shift, for a method that takes them."""
        sample_shape = self.datasets["data"]["data"].shape[1:]
        if holds_signals(self.datasets["data"]) and (method in METHODS or method in MODELS):
            return {"image_shape": sample_shape[:1]}
        if method not in METHODS or "shifts" not in make_classifier(method).get_params():
            return {}
        # Volumes shift only if `image_shape` says so.
        shape = shifted_shape(sample_shape, None) or (self.options.image_shape and sample_shape)
        if method.startswith("tsrc") and not shape:
            raise InputError(
                f"{method} shifts images, and these samples have no shape. "
                "Give `image_shape`, or leave the method out."
            )
        return {"image_shape": shape or None}

    def _given_sizes(self) -> list[int]:
        sizes = [] if self.train_per_class is None else np.ravel(self.train_per_class).tolist()
        for size in sizes:
            check_count("train_per_class", size)
        return sorted(set(sizes))

    def _sizes(self) -> list[int]:
        names, classes = classes_of(self.datasets["data"])
        counts = np.bincount(classes[classes >= 0])
        if len(counts) < 2:
            raise InputError("The valid samples are of fewer than two classes.")
        sizes = self._given_sizes() or [max(1, int(counts.min()) // 2)]
        if sizes[-1] >= counts.min():
            raise InputError(
                f"The class {names[counts.argmin()].item()!r} has only {counts.min()} labelled, so "
                f"training on {sizes[-1]} of each class leaves it no query. Lower "
                "`train_per_class`, or leave that class out of the data."
            )
        return sizes
