"""The job behind every experiment: one task, and one chunk of the cube, for each trial."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
import zarr

from distsparse.errors import InputError
from distsparse.estimators.validation import check_count
from distsparse.experiments.trials import Data, Protocol, Trial
from distsparse.features.encoding import Encoded
from distsparse.io.convert import convert
from distsparse.io.datasets import open_dataset
from distsparse.io.samples import labels_of, rows_source
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.run import Run
from distsparse.samples.rows import IN_MEMORY_BYTES
from distsparse.status import Status
from distsparse.stores import groups
from distsparse.stores.cubes import Cube, Region

MOST_ROUNDS = 100_000
_SECONDS_PER_METHOD = 0.5


@dataclass(frozen=True, kw_only=True)
class ExperimentJob(Job):
    """Fills a cube of errors over method, the protocol's axis and round."""

    kind = "experiment"
    seed: int = 0

    @property
    @abstractmethod
    def protocol(self) -> Protocol:
        """What to run. Bad arguments are refused here."""

    @property
    @abstractmethod
    def datasets(self) -> Mapping[str, xr.Dataset]:
        """The data: one set, or one for each setting of an axis named "data_set"."""

    def extras(self) -> Mapping[str, xr.Variable]:
        """Further variables for the cube."""
        return {}

    def encode(self, run: Run, data: Data) -> Encoded | None:
        """The samples as a pretrained encoder's vectors, if methods are to have those."""
        return None

    def check(self) -> float:
        check_count("seed", self.seed, least=0, most=2**32 - 1)
        return sum(self.protocol.rounds) * len(self.protocol.methods) * _SECONDS_PER_METHOD

    def execute(self, run: Run) -> dict[str, Any]:
        protocol = self.protocol
        cube = run.cube or run.create_cube(
            coordinates={
                "method": list(protocol.methods),
                protocol.axis: list(protocol.settings),
                "round": range(max(protocol.rounds)),
            },
            chunks={protocol.axis: 1, "round": 1},
            attributes={"title": protocol.title},
        )
        pending = [
            region
            for region in cube.pending()
            if region["round"].start < protocol.rounds[region[protocol.axis].start]
        ]
        # Round by round, so that an unfinished cube already has every curve.
        pending.sort(key=lambda region: region["round"].start)
        with run.phase("preparing"):
            sources = {name: _reachable(run, name, data) for name, data in self.datasets.items()}
        choices = {}
        for name, source in sources.items():
            if encoded := self.encode(run, source):
                sources[name] = replace(source, encoded=Data(encoded.vectors, source.classes))
                choices["encoder"] = encoded.encoding.model
        data = run.share("data", _all_loaded, sources)
        total = sum(protocol.rounds)
        with run.phase("comparing", total, "trials", total - len(pending)), _quiet_methods():
            for _ in run.map("trial", run_trial, pending, protocol, data, self.seed, cube):
                run.link.advance()
        run.link.check()
        group = zarr.open_group(
            groups.zarr_store(run.destination), mode="r+", use_consolidated=False
        )
        for name, variable in self.extras().items():
            values, dimensions = variable.to_numpy(), list(map(str, variable.dims))
            values = values.astype("T") if values.dtype.kind == "U" else values
            group.create_array(name, data=values, dimension_names=dimensions, overwrite=True)
        return {"summary": {"trials": total}} | ({"choices": choices} if choices else {})


def run_trial(
    region: Region, protocol: Protocol, datasets: Mapping[str, Data], seed: int, cube: Cube
) -> None:
    """Score every method on one split, which depends on nothing but the seed and the round."""
    setting = protocol.settings[region[protocol.axis].start]
    data = datasets[setting] if protocol.axis == "data_set" else next(iter(datasets.values()))
    rng = np.random.default_rng([seed, region["round"].start])
    trial = Trial(data, protocol.draw(data.classes, setting, rng), setting, seed)
    scores = np.array([trial.score(method) for method in protocol.methods.values()])
    error, seconds = scores.T[:, :, None, None]
    cube.write(region, error=error, seconds=seconds, status=np.full(error.shape, Status.DONE))


def chosen_methods(names: Any, available: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `available` that `names` lists, as a sequence or separated by commas."""
    names = names.split(",") if isinstance(names, str) else names
    names = [str(name).strip().lower() for name in names if str(name).strip()]
    if unknown := [name for name in names or [""] if name not in available]:
        raise InputError(f"There is no method {unknown[0]!r}. Choose from {', '.join(available)}.")
    return {name: available[name] for name in names}


def classes_of(dataset: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and each sample's place among them, or -1."""
    labels, labeled = labels_of(dataset)
    assert labels is not None
    classes = np.full(len(labels), -1)
    names, classes[labeled] = np.unique(labels[labeled], return_inverse=True)
    return names, classes


def _reachable(run: Run, name: str, dataset: xr.Dataset) -> Data:
    """The data in a form that is small to send: what workers cannot read goes into the output."""
    samples = rows_source(dataset)
    if run.client and not samples.shared:
        staged = f"{run.work}/{name}.zarr"
        convert(dataset[["data"]], staged, overwrite=True, on_invalid="skip")
        samples = rows_source(open_dataset(staged, quiet=True))
    return Data(samples, classes_of(dataset)[1])


def _all_loaded(sources: Mapping[str, Data]) -> dict[str, Data]:
    return {name: _loaded(data) for name, data in sources.items()}


def _loaded(data: Data) -> Data:
    samples = data.samples[:] if data.samples.dense_bytes < IN_MEMORY_BYTES else data.samples
    return replace(data, samples=samples, encoded=data.encoded and _loaded(data.encoded))


@contextmanager
def _quiet_methods() -> Iterator[None]:
    """Hundreds of fits would each announce their automatic choices."""
    logger = logging.getLogger("distsparse.estimators")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
