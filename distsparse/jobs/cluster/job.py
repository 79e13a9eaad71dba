"""The clustering job: build the graph in partitions, then label it on them."""

import dataclasses
import logging
import math
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from distsparse.errors import InputError
from distsparse.estimators.validation import check_count
from distsparse.features.steps.context import Context
from distsparse.features.views import WIDEST
from distsparse.graph.weights import neighbor_count
from distsparse.io.datasets import layout
from distsparse.io.job_inputs import data_roles
from distsparse.io.labels import as_text
from distsparse.io.rasters.pixels import with_context
from distsparse.io.samples import holds_signals, ids_of, read_rows, refuse_invalid, rows_source
from distsparse.jobs.cluster.building import (
    Builder,
    features_builder,
    from_edges,
    read_links,
    settled_context,
)
from distsparse.jobs.cluster.inputs import ClusterInput, GraphSource, Sources, as_list, open_input
from distsparse.jobs.cluster.plan import GraphSize, choose_partitions, fewest_partitions
from distsparse.jobs.cluster.solving import Solve
from distsparse.jobs.cluster.storage import Folder
from distsparse.jobs.runtime.job import Job, Source
from distsparse.jobs.runtime.run import Run
from distsparse.jobs.units import refuse_inputs_in_other_units
from distsparse.kernels.threads import blas_threads_for, serial_blas, thread_count
from distsparse.labelling.built import Built
from distsparse.labelling.rounds import FIXED, Round, record_of
from distsparse.labelling.settings import Settings, for_classes, settings_from
from distsparse.samples.duplicates import InvalidSample
from distsparse.samples.partition import Partition, run_partitioned
from distsparse.stores import cubes, locations
from distsparse.stores.blocks import save_arrays
from distsparse.stores.clusterings import write_chains
from distsparse.stores.outages import patience
from distsparse.stores.summary import summarise_samples

logger = logging.getLogger(__name__)

_CHUNK_SCORES = 1 << 20
_MOST_PARTITIONS = 1024
_CORE_SECONDS_PER_ENTRY = 5e-6


@dataclass(frozen=True, kw_only=True)
class ClusterJob(Job):
    """The arguments of `cluster`. `settings` are the estimator's parameters."""

    kind = "clustering"
    data: Sources
    graph: GraphSource | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    partitions: int | None = None
    suggest: int = 0
    answers_only: bool = False
    unit_check: bool = True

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
        sources = as_list(self.data)
        named = dict(zip(data_roles(len(sources)), sources, strict=True))
        return named | ({} if self.graph is None else {"graph": self.graph})

    def parameters(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.settings.items() if name != "n_jobs"}
        return settings | {"suggest": self.suggest, "answers_only": self.answers_only}

    def check(self) -> float:
        check_count("suggest", self.suggest, least=0)
        if not self._input.graph and self.settings["affinity"] == "precomputed":
            raise InputError("Give a job its precomputed graph as `graph`.")
        given = [n for n in FIXED if self.settings[n] not in (None, "auto", "precomputed")]
        if not self._input.has_features and given:
            raise InputError(f"A given graph is used as it is: leave out `{'`, `'.join(given)}`.")
        if self.unit_check and self._input.has_features:
            refuse_inputs_in_other_units(self._input.dataset)
        return self._checked_cost()

    def _checked_cost(self) -> float:
        for_classes(self._settings(), self._class_names)
        if self.partitions is not None:
            check_count("partitions", self.partitions)
            if self.partitions > (most := min(self._size.n_vertices, _MOST_PARTITIONS)):
                raise InputError(f"partitions must be at most {most}; got {self.partitions}.")
        # A cluster does nothing for a graph that stays one task, however long that takes.
        is_shared = (self.partitions or self._size.useful_partitions) > 1
        return is_shared * self._size.n_entries * _CORE_SECONDS_PER_ENTRY

    def execute(self, run: Run) -> dict[str, Any]:
        cube = run.cube or self._create_cube(run)
        context = self._context(run)
        with run.phase("building the graph"):
            built, folder = self._graph(run, cube)
        checkpoints = f"{folder}/checkpoints"
        solve = Solve(
            built=built,
            settings=self._settings(),
            classes=self._input.classes,
            keeps=not self.answers_only,
            context=context,
            n_suggestions=self.suggest,
            checkpoint_folder=checkpoints,
            checkpoint_seconds=patience() / 2,
            work=run.work,
            cube=cube,
            link=run.link,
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
            "choices": outcome.choices | (context.choices if context else {}),
            "suggestions": ids_of(suggested).tolist(),
            "summary": {**summary, "suspects": outcome.n_suspects},
            **self._history(cube, summary["expected_error"], outcome.n_suspects),
        }

    def _context(self, run: Run) -> Context | None:
        """For a scene, how far around each pixel to look. Its pixels then have those features."""
        if not (self._input.grid and self._input.has_features):
            return None
        context = settled_context(run, self._input.dataset, self._settings().seed)
        self._input.dataset = with_context(self._input.dataset, context)
        return context

    def _graph(self, run: Run, cube: cubes.Cube) -> tuple[Built, str]:
        """The graphs, and a folder for the checkpoints of solves on just these."""
        built = self._saved_graph(run) or self._build_graph(run, cube)
        return built, f"{run.work}/{built.shelf.name}"

    def _history(self, cube: cubes.Cube, error: float | None, n_suspects: int) -> dict[str, Any]:
        return {"rounds": [record_of(round_in(cube), None, error, n_suspects)]}

    @property
    def _class_names(self) -> list[str]:
        return list(map(as_text, self._input.classes.tolist()))

    @cached_property
    def _input(self) -> ClusterInput:
        options = self.options
        if self.graph is not None and self.settings["affinity"] == "precomputed":
            options = dataclasses.replace(options, features=options.features or "none")
        return open_input(as_list(self.data), self.graph, options)

    @cached_property
    def _size(self) -> GraphSize:
        n_samples, n_classes = self._input.dataset.sizes["sample"], len(self._input.classes)
        n_entries = self._input.graph.n_entries if self._input.graph else 0
        if (settings := self._settings()).affinity != "precomputed":
            k = neighbor_count(settings.affinity, settings.n_neighbors, n_samples)
            # About half of a point's neighbours have it among their own.
            n_entries += int(1.5 * n_samples * k)
        data = self._input.dataset.get("data")  # A later round has none.
        width = 0 if data is None else math.prod(data.shape[1:])
        return GraphSize(n_samples, n_entries, n_classes, width, settings.model != "quadratic")

    def _settings(self) -> Settings:
        settings, dataset = dict(self.settings), self._input.dataset
        if not self._input.has_features:
            settings["affinity"] = "precomputed"
        elif holds_signals(dataset):
            settings["image_shape"] = dataset["data"].shape[1:2]
        return settings_from(settings)

    def _create_cube(self, run: Run) -> cubes.Cube:
        dataset, classes = self._input.dataset, self._input.classes
        return run.create_cube(
            sizes={"sample": dataset.sizes["sample"]},
            coordinates={"class": classes},
            chunks={"sample": min(dataset.sizes["sample"], 100_000, _CHUNK_SCORES // len(classes))},
            id_dtype=ids_of(dataset.isel(sample=slice(1))).dtype,
            optional=["input"] if "input" in dataset else [],
            grid=self._input.grid,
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

    def _write_given(self, run: Run, cube: cubes.Cube) -> None:
        """The ids and labels go in the cube, and the labels where the partitions find them."""
        dataset, labels = self._input.dataset, self._input.labels
        save_arrays(f"{run.work}/labels.npz", dataclasses.asdict(labels))
        given = np.full(dataset.sizes["sample"], -1)
        given[labels.vertex] = labels.class_index
        for region in cube.regions():
            part, known = dataset.isel(region), cube.labels(given[region["sample"]])
            origin = {"input": part["input"].to_numpy()} if "input" in part else {}
            cube.write(region, sample=ids_of(part), given_label=known, **origin)

    def _build_graph(self, run: Run, cube: cubes.Cube) -> Built[Folder]:
        dataset = self._input.dataset
        locations.remove(f"{run.work}/built.json")
        self._write_given(run, cube)
        n_partitions = self.partitions or choose_partitions(self._size, run.workers())
        shares = np.arange(n_partitions + 1) * dataset.sizes["sample"] // n_partitions
        try:
            built, chains = self._on_partitions(run, "build-partition", self._builder(run), shares)
        except InvalidSample as error:
            (row,) = error.args
            refuse_invalid(dataset, read_rows(dataset, slice(row, row + 1000)), row)
            raise
        if not self.answers_only:
            cube.check()
            write_chains(cube.location, chains, vars(layout(dataset)))
        locations.write_json(f"{run.work}/built.json", vars(built) | {"shelf": built.shelf.name})
        _log_graph(built)
        return built

    def _builder(self, run: Run) -> Builder:
        settings, graph = self._settings(), self._input.graph and self._input.graph.shared(run.work)
        if graph and not self._input.has_features:
            return partial(from_edges, graph, settings.seed, run.work, run.link)
        links = partial(read_links, graph, run.link) if graph else None
        rows = rows_source(self._input.dataset)
        skips_invalid = self.options.on_invalid == "skip" or bool(self._input.grid)
        return features_builder(run, rows, self._input.labels, skips_invalid, settings, links)

    def _on_partitions[Result](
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


def round_in(cube: cubes.Cube) -> Round:
    names = list(map(as_text, cube.classes.tolist()))
    return Round(names, cube.class_index("given_label"), cube.class_index("label"))


def _in_one_process[Result](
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
