"""The clustering job: build the graph in partitions, then label it on them."""

import dataclasses
import logging
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.estimators.validation import check_count
from distsparse.features.views import WIDEST
from distsparse.graph.weights import neighbor_count
from distsparse.io.job_inputs import data_roles
from distsparse.io.labels import as_text
from distsparse.io.options import split_keywords
from distsparse.io.samples import ids_of, read_rows, refuse_invalid, rows_source
from distsparse.jobs.cluster.building import features_builder, from_edges
from distsparse.jobs.cluster.inputs import ClusterInput, GraphSource, Sources
from distsparse.jobs.cluster.plan import GraphSize, choose_partitions, fewest_partitions
from distsparse.jobs.cluster.solving import Solve
from distsparse.jobs.cluster.storage import Folder
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.executors import Result
from distsparse.jobs.runtime.job import Job, Source, locate
from distsparse.jobs.runtime.run import Run
from distsparse.kernels.threads import blas_threads_for, serial_blas, thread_count
from distsparse.labelling.build import Built
from distsparse.labelling.settings import Settings, for_classes, settings_from
from distsparse.samples.duplicates import InvalidSample
from distsparse.samples.partition import Partition, run_partitioned
from distsparse.stores import cubes, locations
from distsparse.stores.blocks import save_arrays
from distsparse.stores.outages import patience
from distsparse.stores.summary import summarise_samples

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

_CHUNK_SCORES = 1 << 20
_MOST_PARTITIONS = 1024
_CORE_SECONDS_PER_ENTRY = 5e-6
_OF_FEATURES = ("affinity", "n_neighbors", "reduction", "n_components", "encoder")


def cluster(
    data: Sources,
    output: locations.Location,
    *,
    graph: GraphSource | None = None,
    partitions: int | None = None,
    suggest: int = 0,
    overwrite: bool = False,
    client: "Client | None" = None,
    **options: Any,
) -> xr.Dataset:
    """Complete the partial labelling of `data` into a cube at `output`, and return the cube.

    Running the same job again resumes it, or returns at once if it is finished.

    Parameters
    ----------
    data
        Samples of which some have labels, or a graph file whose labels are in the file `labels`.
        A list of inputs is one set: columns are matched by name, and counts by their common genes.
    output
        A path or URL.
    graph
        The samples' graph, in place of one built from their features: a sparse adjacency, an
        AnnData with neighbours, or the location of either or of an edge list, which may be a folder
        of parts.
    partitions
        The number of parts to cut the graph into. By default it follows size and memory.
    suggest
        How many samples to name in the cube's attribute `suggestions` as most worth labelling.
    overwrite
        Whether to replace another job's result at `output`.
    client
        The Dask client to run on. The default is the current one or, with none, threads.
    **options
        The parameters of `FrameletClustering`, such as `model`, and the fields of `ReadOptions`.

    Returns
    -------
    cube
        Each sample's `label`, `confidence`, `score`, `status`, `suspicion` and `suspect`, and of
        several inputs, its `input`.

    Examples
    --------
    >>> import numpy as np
    >>> from distsparse import cluster
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    >>> np.savez("points.npz", X=X, y=["low", "", "", "high", "", ""])
    >>> cluster("points.npz", "points.zarr")["label"].values.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    """
    reading, settings = split_keywords(options)
    job = ClusterJob(
        data=list(map(locate, _listed(data))),
        graph=None if graph is None else locate(graph),
        output=locations.absolute(output),
        options=reading,
        settings=settings,
        partitions=partitions,
        suggest=suggest,
    )
    run_job(job, client=client, overwrite=overwrite)
    return cubes.open_cube(output)


@dataclass(frozen=True, kw_only=True)
class ClusterJob(Job):
    """The arguments of `cluster`. `settings` are the estimator's parameters."""

    kind = "clustering"
    data: Sources
    graph: GraphSource | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    partitions: int | None = None
    suggest: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [name for name in vars(Settings()) if name != "unlabeled"]
        if unknown := sorted(self.settings.keys() - names):
            raise InputError(f"cluster takes no {unknown[0]}. It takes {', '.join(names)}.")
        settings = settings_from(self.settings)  # Once, since a generator gives another seed later.
        if not isinstance(settings.family, str):
            raise InputError("A job takes a family by name. For masks, use FrameletClustering.")
        if isinstance(sizes := settings.class_sizes, Mapping):
            settings.class_sizes = {as_text(name): size for name, size in sizes.items()}
        object.__setattr__(self, "settings", {name: getattr(settings, name) for name in names})

    def inputs(self) -> dict[str, Source]:
        sources = _listed(self.data)
        named = dict(zip(data_roles(len(sources)), sources, strict=True))
        return named | ({} if self.graph is None else {"graph": self.graph})

    def parameters(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.settings.items() if name != "n_jobs"}
        return settings | {"suggest": self.suggest}

    def check(self) -> float:
        check_count("suggest", self.suggest, least=0)
        if not self._input.graph and self.settings["affinity"] == "precomputed":
            raise InputError("Give a job its precomputed graph as `graph`.")
        given = [n for n in _OF_FEATURES if self.settings[n] not in (None, "auto", "precomputed")]
        if self._input.graph and given:
            raise InputError(f"A given graph is used as it is: leave out `{'`, `'.join(given)}`.")
        self._settings()
        if self.partitions is not None:
            check_count("partitions", self.partitions)
            if self.partitions > (most := min(self._size.n_vertices, _MOST_PARTITIONS)):
                raise InputError(f"partitions must be at most {most}; got {self.partitions}.")
        # A cluster does nothing for a graph that stays one task, however long that takes.
        is_shared = (self.partitions or self._size.useful_partitions) > 1
        return is_shared * self._size.n_entries * _CORE_SECONDS_PER_ENTRY

    def execute(self, run: Run) -> dict[str, Any]:
        cube = run.cube or self._create_cube(run)
        with run.phase("building the graph"):
            built = self._saved_graph(run) or self._build_graph(run, cube)
        checkpoints, seconds = f"{run.work}/{built.shelf.name}/checkpoints", patience() / 2
        solve = Solve(
            built, self._settings(), self.suggest, checkpoints, seconds, run.work, cube, run.link
        )
        with run.phase("solving", unit="steps"):
            bounds, saved = (
                np.array(built.vertex_bounds),
                partial(locations.list_names, checkpoints),
            )
            outcome = self._on_partitions(run, "solve-partition", solve, bounds, saved)
        suggested = self._input.dataset.isel(sample=outcome.suggested)
        summary = summarise_samples(cube, self._input.labels.counts, outcome.n_held_out)
        return {
            "choices": outcome.choices,
            "suggestions": ids_of(suggested).tolist(),
            "summary": {**summary, "suspects": outcome.n_suspects},
        }

    @cached_property
    def _input(self) -> ClusterInput:
        return ClusterInput(_listed(self.data), self.graph, self.options)

    @cached_property
    def _size(self) -> GraphSize:
        n_samples, n_classes = self._input.dataset.sizes["sample"], len(self._input.classes)
        if self._input.graph:
            return GraphSize(n_samples, self._input.graph.n_entries, n_classes)
        settings = self._settings()
        k = neighbor_count(settings.affinity, settings.n_neighbors, n_samples)
        # About half of a point's neighbours have it among their own.
        return GraphSize(n_samples, int(1.5 * n_samples * k), n_classes)

    def _settings(self) -> Settings:
        affinity = {"affinity": "precomputed"} if self._input.graph else {}
        classes = [as_text(label) for label in self._input.classes.tolist()]
        return for_classes(settings_from({**self.settings, **affinity}), classes)

    def _create_cube(self, run: Run) -> cubes.Cube:
        dataset, classes = self._input.dataset, self._input.classes
        return run.create_cube(
            sizes={"sample": dataset.sizes["sample"]},
            coordinates={"class": classes},
            chunks={"sample": min(dataset.sizes["sample"], 100_000, _CHUNK_SCORES // len(classes))},
            id_dtype=ids_of(dataset.isel(sample=slice(1))).dtype,
            optional=["input"] if "input" in dataset else [],
        )

    def _saved_graph(self, run: Run) -> Built[Folder] | None:
        """An earlier attempt's graph, if its partitions suit this one."""
        record = locations.read_json(f"{run.work}/built.json")
        if record is None:
            return None
        n_partitions = record["choices"]["partitions"]
        if self.partitions is None:
            suits = n_partitions >= fewest_partitions(self._size, run.workers())
        else:
            suits = n_partitions == self.partitions
        return Built(Folder(run.work, record.pop("shelf")), **record) if suits else None

    def _build_graph(self, run: Run, cube: cubes.Cube) -> Built[Folder]:
        dataset, labels = self._input.dataset, self._input.labels
        locations.remove(f"{run.work}/built.json")
        save_arrays(f"{run.work}/labels.npz", dataclasses.asdict(labels))
        given = np.full(dataset.sizes["sample"], -1)
        given[labels.vertex] = labels.class_index
        for region in cube.regions():
            part, known = dataset.isel(region), cube.labels(given[region["sample"]])
            origin = {"input": part["input"].to_numpy()} if "input" in part else {}
            cube.write(region, sample=ids_of(part), given_label=known, **origin)

        n_partitions = self.partitions or choose_partitions(self._size, run.workers())
        shares = np.arange(n_partitions + 1) * dataset.sizes["sample"] // n_partitions
        try:
            built = self._on_partitions(run, "build-partition", self._builder(run), shares)
        except InvalidSample as error:
            (row,) = error.args
            refuse_invalid(dataset, read_rows(dataset, slice(row, row + 1000)), row)
            raise
        locations.write_json(f"{run.work}/built.json", vars(built) | {"shelf": built.shelf.name})
        _log_graph(built)
        return built

    def _builder(self, run: Run) -> Callable[[Partition], Built[Folder]]:
        settings = self._settings()
        if graph := self._input.graph:
            return partial(from_edges, graph.shared(run.work), settings.seed, run.work, run.link)
        rows, skips_invalid = rows_source(self._input.dataset), self.options.on_invalid == "skip"
        return features_builder(run, rows, self._input.labels, skips_invalid, settings)

    def _on_partitions(
        self,
        run: Run,
        name: str,
        program: Callable[[Partition], Result],
        bounds: np.ndarray,
        saved: Callable[[], object] | None = None,
    ) -> Result:
        n_jobs = self.settings["n_jobs"]
        if run.client is None:
            # Ctrl-C reaches only this thread. The program's own learn of it through the link.
            with ThreadPoolExecutor(1) as pool:
                try:
                    return pool.submit(
                        run.call, name, _in_one_process, program, bounds, n_jobs
                    ).result()
                except KeyboardInterrupt:
                    run.link.stop_reason = "The job was interrupted."
                    raise
        if len(bounds) == 2:
            return run.call(name, _in_one_process, program, bounds, n_jobs)
        from distsparse.jobs.dask.teams import run_team

        return run_team(run, name, program, bounds, self._size.n_bytes(len(bounds) - 1), saved)


def _listed(data: Sources) -> list[Source]:
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not sources:
        raise InputError("The list of inputs is empty.")
    return sources


def _in_one_process(
    program: Callable[[Partition], Result], bounds: np.ndarray, n_jobs: int | None
) -> Result:
    n_threads = max(1, min(thread_count(n_jobs), _threads_here()) // (len(bounds) - 1))
    if len(bounds) == 2:
        with blas_threads_for(WIDEST * int(bounds[-1])):
            return program(Partition(bounds, n_jobs=n_threads))
    with serial_blas:
        return run_partitioned(
            bounds.tolist(), lambda part: program(dataclasses.replace(part, n_jobs=n_threads))
        )[0]


def _threads_here() -> int:
    """The threads of the worker that runs this task, or else this machine's cores."""
    if distributed := sys.modules.get("distributed"):
        from distsparse.jobs.dask.internals import threads_of

        with suppress(ValueError):
            return threads_of(distributed.get_worker())
    return thread_count(None)


def _log_graph(built: Built) -> None:
    choices, facts = built.choices, [f"{built.vertex_bounds[-1]:,} vertices"]
    if (recall := choices.get("neighbor_recall", 1)) != 1:
        facts.append(f"approximate neighbours with a recall of {recall:.3f}")
    if (count := choices["partitions"]) != 1:
        facts.append(f"{count} partitions that cut {choices['edge_cut']:.1%} of edges")
    logger.info("Graph: %s", "; ".join(facts))
