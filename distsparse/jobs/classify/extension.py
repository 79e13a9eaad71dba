"""Labelling queries by a clustering: every worker loads it once, and takes its own blocks."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from distsparse.errors import InputError
from distsparse.features.chain import Chain
from distsparse.features.steps.strangeness import Strangeness
from distsparse.io.datasets import Layout
from distsparse.jobs.classify import blocks
from distsparse.jobs.classify.job import SECONDS_TO_ENCODE, ClassifyJob, unencoded
from distsparse.jobs.classify.training import Profile
from distsparse.jobs.runtime.job import location_of
from distsparse.jobs.runtime.run import Run
from distsparse.jobs.units import refuse_strange
from distsparse.labelling.extension import Clustering
from distsparse.samples.types import Block
from distsparse.stores import cubes, locations
from distsparse.stores.clusterings import ClusteringStore
from distsparse.stores.summary import summarise_samples

_SECONDS_PER_QUERY = 1e-4


@dataclass(frozen=True, kw_only=True)
class ExtensionJob(ClassifyJob):
    """The arguments of `classify`, where `train` is a clustering's cube or its saved model."""

    def parameters(self) -> dict[str, Any]:
        return {}

    def check(self) -> float:
        place = locations.public(self._store.location)
        if given := [*["method"] * bool(self.method), *self.settings, *["codes"] * self.codes]:
            raise InputError(
                f"{place} is a clustering, which labels samples as it was fitted to. Leave out "
                f"`{'`, `'.join(given)}`."
            )
        if self._store.layout is None:
            raise InputError(
                f"{place} was made from a graph alone, so it cannot place samples by their "
                "features. Add the new vertices to the graph, and cluster that."
            )
        self._store.refuse_missing_chunks()
        return self._queries.size * self._seconds_per_query

    def execute(self, run: Run) -> dict[str, Any]:
        with run.phase("loading"):
            model = run.share("clustering", _open_clustering, self._store.location)
            if self.unit_check and (some := self._queries.sample()).shape[0]:
                names = self._profile.layout.feature_names
                run.call("check-units", _check_units, model, some, names)
            n_held_out = run.call("count-judges", _count_judges, model)
        cube = run.cube or self._create_answers(run)
        spread = partial(self._spread_blocks, run, model, cube, solve=blocks.extend_to_queries)
        self._solve(run, cube, spread)
        return {
            "choices": self._store.choices,
            "model": self._store.location,
            "summary": summarise_samples(cube, self._store.given.counts, n_held_out),
        }

    @cached_property
    def _store(self) -> ClusteringStore:
        return ClusteringStore.open(str(location_of(self.train)))

    @cached_property
    def _profile(self) -> Profile:
        return Profile(Layout(**self._store.layout or {}), self._store.built.sample_bounds[-1], {})

    @property
    def _saved_model(self) -> str:
        return self._store.location

    @property
    def _seconds_per_query(self) -> float:
        return _SECONDS_PER_QUERY + SECONDS_TO_ENCODE * ("encoder" in self._store.choices)

    def _create_answers(self, run: Run) -> cubes.Cube:
        queries, classes = self._queries, self._store.classes
        size = blocks.block_size(
            queries.size,
            self._seconds_per_query,
            n_threads=sum(worker.threads for worker in run.workers()),
            largest=min(queries.largest_block(), math.ceil(2**22 / len(classes))),
        )
        return run.create_cube(
            coordinates={"class": classes},
            sizes={"sample": queries.size, "rank": blocks.STRONGEST_ATOMS},
            chunks={"sample": size},
            id_dtype=queries.id_dtype(),
            optional=[] if (truth := queries.true_labels()) is None else ["true_label"],
            without=["concentration", "gap", "residual"],
            true_labels=truth,
            grid=queries.grid,
        )


def _open_clustering(location: str) -> Clustering:
    return ClusteringStore.open(location).clustering(n_jobs=1).prepared()


def _count_judges(clustering: Clustering) -> int:
    return clustering.solution.answers.pool.n_judges


def _check_units(clustering: Clustering, queries: Block, names: list[str] | None) -> None:
    assert clustering.chains is not None
    *steps, fence, strangeness = clustering.chains.strangeness.steps
    assert isinstance(strangeness, Strangeness)
    known = np.vstack([strangeness.least, strangeness.greatest])
    if (rest := unencoded(conversion := Chain(tuple(steps)), queries)) is not None:
        refuse_strange(rest, names, conversion, Chain((fence,)), strangeness, known)
