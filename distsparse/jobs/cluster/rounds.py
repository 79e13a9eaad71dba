"""A later round of a clustering: further labels, on the graphs that its cube has kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from distsparse.errors import InputError
from distsparse.estimators.validation import check_count
from distsparse.features.steps.context import Context
from distsparse.io.amendments import Amended, labels_after
from distsparse.io.job_inputs import origin_of
from distsparse.io.rasters.maps import lay_over, split_maps
from distsparse.jobs.cluster.inputs import ClusterInput, as_list
from distsparse.jobs.cluster.job import ClusterJob, round_in
from distsparse.jobs.runtime.job import given_options, location_of
from distsparse.jobs.runtime.run import Run
from distsparse.labelling.built import Built
from distsparse.labelling.rounds import record_of, refuse_other_graph
from distsparse.stores import cubes, groups, locations
from distsparse.stores.clusterings import ClusteringStore, write_chains

# The reading options that a file of labels has a use for.
_FOR_LABELS = {"labels", "label_column", "id_column", "unlabeled", "decimal"}


@dataclass(frozen=True, kw_only=True)
class NextRoundJob(ClusterJob):
    """`data` is an earlier round's cube. `settings` are changes to those that it was made with."""

    def __post_init__(self) -> None:
        if len(as_list(self.data)) > 1 or self.graph is not None:
            raise InputError(
                "A clustering's next round takes no further samples and no `graph`. Label new "
                "samples with `distsparse classify`, or cluster all the data again."
            )
        earlier = vars(self._earlier.settings) | {"n_jobs": None}
        del earlier["unlabeled"]
        object.__setattr__(self, "settings", earlier | dict(self.settings))
        super().__post_init__()

    def check(self) -> float:
        check_count("suggest", self.suggest, least=0)
        if idle := sorted(given_options(self.options).keys() - _FOR_LABELS):
            raise InputError(f"A later round reads no samples: leave out `{'`, `'.join(idle)}`.")
        if not self.options.labels:
            raise InputError(
                f"{self._place} is a clustering. For its next round, give further `labels`."
            )
        refuse_other_graph(self._earlier.settings, self._settings())
        n_partitions = len(self._earlier.built.vertex_bounds) - 1
        if self.partitions not in (None, n_partitions):
            raise InputError(
                f"{self._place} keeps its graph in {n_partitions} parts. Leave out `partitions`."
            )
        self._earlier.refuse_missing_chunks()
        return self._checked_cost() * (n_partitions > 1)

    @property
    def _place(self) -> str:
        return locations.public(self._earlier.location)

    @cached_property
    def _earlier(self) -> ClusteringStore:
        return ClusteringStore.open(str(location_of(as_list(self.data)[0])))

    @cached_property
    def _earlier_cube(self) -> cubes.Cube:
        return cubes.Cube(self._earlier.location)

    @cached_property
    def _amended(self) -> Amended:
        ids, given = (
            self._earlier_cube.read("sample"),
            self._earlier_cube.class_index("given_label"),
        )
        labels, labeled, options = self._earlier.classes[given], given >= 0, self.options
        if grid := self._earlier_cube.grid:
            maps, options = split_maps(options)
            labels, labeled = lay_over(labels, labeled, maps, grid, options.unlabeled)
        return labels_after(ids, labels, labeled, options, self._place)

    @cached_property
    def _input(self) -> ClusterInput:
        cube, (labels, labeled, _) = self._earlier_cube, self._amended
        variables = {"label": labels, "labeled": labeled, "sample": cube.read("sample")}
        variables |= {"input": cube.read("input")} if "input" in cube.fills else {}
        dataset = xr.Dataset({name: ("sample", values) for name, values in variables.items()})
        return ClusterInput(dataset, None, self._earlier.layout is not None, cube.grid)

    def _context(self, run: Run) -> Context | None:
        return (self._earlier.layout or {}).get("context")

    def _graph(self, run: Run, cube: cubes.Cube) -> tuple[Built, str]:
        self._write_given(run, cube)
        if not self.answers_only:
            write_chains(cube.location, self._earlier.chains, self._earlier.layout)
        return self._earlier.built, run.work

    def _history(self, cube: cubes.Cube, error: float | None, n_suspects: int) -> dict[str, Any]:
        record = record_of(round_in(cube), round_in(self._earlier_cube), error, n_suspects)
        return {
            "rounds": [*self._earlier.rounds, record | {"checked": self._amended.checked.tolist()}],
            "origin": origin_of(groups.store_attributes(self._earlier.location) or {}),
        }
