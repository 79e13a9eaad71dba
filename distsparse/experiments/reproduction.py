"""Reproducing one of the papers' figures or tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.estimators.validation import check_count
from distsparse.experiments import papers
from distsparse.experiments.job import MOST_ROUNDS, ExperimentJob, chosen_methods
from distsparse.io.datasets import open_dataset, sample_dimensions
from distsparse.io.options import ReadOptions
from distsparse.jobs.launch import run_job
from distsparse.stores import cubes, locations

if TYPE_CHECKING:
    from distributed import Client


def reproduce(
    name: str,
    output: locations.Location,
    *,
    rounds: int | None = None,
    methods: str | Sequence[str] | None = None,
    queries_per_class: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    client: Client | None = None,
) -> xr.Dataset:
    """Run one of the papers' experiments into a cube at `output`, and return the cube.

    Parameters
    ----------
    name
        "figure-2", "-3", "-5", "-7" or "-8" of the tensor paper; "table-1" to "table-4" or
        "figure-1" of the graph paper.
    output
        A path or URL. The same experiment resumes there.
    rounds, methods, queries_per_class
        Fewer than the paper's, for a shorter run. The last is for the tensor paper.
    seed
        It decides every split, wherever the rounds run.
    overwrite
        Whether to compute the result anew, in place of whatever store of ours is at `output`.
    client
        The Dask client to run on. The default is the current one or, with none, threads.

    Returns
    -------
    xarray.Dataset
        The `error` of each method, setting and round, beside the `paper_error`.

    Examples
    --------
    The data is downloaded once, unless it is in the folder that DISTSPARSE_DATA names.

    >>> import distsparse
    >>> cube = distsparse.reproduce("table-1", "table-1.zarr", rounds=2)  # doctest: +SKIP
    >>> table = distsparse.experiment_table(cube)  # doctest: +SKIP
    """
    job = ReproduceJob(
        name=name,
        output=locations.absolute(output),
        rounds=rounds,
        methods=methods,
        queries_per_class=queries_per_class,
        seed=seed,
    )
    run_job(job, client=client, overwrite=overwrite)
    return cubes.open_cube(output)


@dataclass(frozen=True, kw_only=True)
class ReproduceJob(ExperimentJob):
    """The arguments of `reproduce`."""

    name: str
    rounds: int | None = None
    methods: str | Sequence[str] | None = None
    queries_per_class: int | None = None

    @cached_property
    def protocol(self) -> papers.Experiment:
        if self.name not in papers.EXPERIMENTS:
            known = ", ".join(papers.EXPERIMENTS)
            raise InputError(f"There is no experiment {self.name!r}. Choose from {known}.")
        experiment = papers.EXPERIMENTS[self.name]
        if self.rounds is not None:
            check_count("rounds", self.rounds, most=MOST_ROUNDS)
            experiment = replace(experiment, rounds=[self.rounds] * len(experiment.settings))
        if self.methods is not None:
            chosen = chosen_methods(self.methods, experiment.methods)
            experiment = replace(experiment, methods=chosen)
        if self.queries_per_class is not None:
            check_count("queries_per_class", self.queries_per_class)
            if experiment.axis not in ("train_per_class", "components"):
                raise InputError(f"{self.name} labels all its samples: omit `queries_per_class`.")
            draw = partial(experiment.draw, n_test=self.queries_per_class)
            experiment = replace(experiment, draw=draw)
        return experiment

    @cached_property
    def datasets(self) -> dict[str, xr.Dataset]:
        return {name: _as_dataset(*papers.load(name)) for name in self.protocol.data}

    def inputs(self) -> Mapping[str, xr.Dataset]:
        return self.datasets

    def parameters(self) -> dict[str, Any]:
        return {
            "experiment": self.name,
            "methods": list(self.protocol.methods),
            "rounds": list(self.protocol.rounds),
            "queries_per_class": self.queries_per_class,
            "seed": self.seed,
        }

    def extras(self) -> dict[str, xr.Variable]:
        experiment = self.protocol
        if self.name == "figure-1":
            return self._embedding()
        if not experiment.published:
            return {}
        unknown = [np.nan] * len(experiment.settings)
        errors = [experiment.published.get(method, unknown) for method in experiment.methods]
        return {"paper_error": xr.Variable(("method", experiment.axis), np.array(errors))}

    def _embedding(self) -> dict[str, xr.Variable]:
        sets = self.datasets.values()
        points = [papers.embed(data["data"].to_numpy(), self.seed) for data in sets]
        names = np.repeat(list(self.datasets), list(map(len, points)))
        return {
            "embedding": xr.Variable(("point", "dimension"), np.vstack(points)),
            "point_data_set": xr.Variable("point", names),
            "point_label": xr.Variable("point", np.concatenate([data["label"] for data in sets])),
        }


def _as_dataset(samples: np.ndarray, labels: np.ndarray) -> xr.Dataset:
    variables = {"data": (sample_dimensions(samples.shape), samples), "label": ("sample", labels)}
    options = ReadOptions(unlabeled="none")
    return open_dataset(xr.Dataset(variables), options, role="train", quiet=True)
