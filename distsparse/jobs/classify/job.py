"""The classification job: fit once, then solve blocks of queries, each into its own chunks."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.estimators.context import announce_context
from distsparse.estimators.methods import method_identity
from distsparse.features.chain import Chain
from distsparse.features.encoding import Encoded
from distsparse.features.pretrained.sources import with_pinned_encoder
from distsparse.features.steps.encoders import PhotoEncoder, TextEncoder
from distsparse.features.steps.table import table_of
from distsparse.io.encoding import explaining_vectors
from distsparse.jobs.classify import blocks
from distsparse.jobs.classify.plan import Needs, Plan, plan_for
from distsparse.jobs.classify.queries import Queries
from distsparse.jobs.classify.training import (
    Model,
    Profile,
    TrainingData,
    compile_kernels,
    open_model,
    read_profile,
)
from distsparse.jobs.classify.units import refuse_other_units
from distsparse.jobs.runtime.job import Job, Source, location_of
from distsparse.jobs.runtime.run import Run
from distsparse.samples.blocks import dense
from distsparse.samples.cells import TEXT, kinds_of
from distsparse.samples.types import Block
from distsparse.stores import cubes, groups
from distsparse.stores.model import ModelStore
from distsparse.stores.summary import summarise_samples

logger = logging.getLogger(__name__)

_LONGEST_CODE = 2**16
_CODE_CHUNK = 1024
SECONDS_TO_ENCODE = 0.05  # One query on one core: between a text's time and a photo's.
_QUERIES_PER_ROUND = 1024  # Enough to pay for a trip to every shard.


@dataclass(frozen=True, kw_only=True)
class ClassifyJob(Job):
    """The arguments of `classify`. `settings` are the classifier's parameters."""

    kind = "classification"
    train: Source
    queries: Source
    method: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    codes: bool = False
    unit_check: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "settings", with_pinned_encoder(self.settings))

    def inputs(self) -> dict[str, Source]:
        return {"train": self.train, "queries": self.queries}

    def parameters(self) -> dict[str, Any]:
        method = (
            self.settings if self._saved_model else method_identity(self._method, self.settings)
        )
        return {**method, "codes": self.codes}

    def check(self) -> float:
        if self._saved_model and (self.method or self.settings):
            given = ", ".join([*["method"] * bool(self.method), *self.settings])
            raise InputError(
                f"{self._saved_model} is a fitted model, whose {given} cannot change. "
                "Give that to `distsparse fit`, or classify from the training data."
            )
        if self._saved_model:
            groups.refuse_missing_chunks(groups.open_store(self._saved_model), self._saved_model)
        return self._queries.size * blocks.seconds_per_query(self._profile)

    def execute(self, run: Run) -> dict[str, Any]:
        plan_for(Needs.at_least(self._profile), run)  # Refuse before the long part.
        location = self._saved_model or f"{run.work}/model"
        # Fit once for all attempts, so that a resumed job goes on with the very same model.
        is_fitted = self._saved_model or (groups.store_attributes(location) or {}).get("complete")
        encoded = None if is_fitted else self._training.encode(run)
        with run.phase("fitting"):
            if not is_fitted:
                self._fit(run, encoded, location)
            if self._profile.layout.context:
                self._take_context(read_profile(location))
            model = run.share("model", open_model, location)
            facts = run.call("compile", _prepare, model, len(run.workers()) > 1)
            if self.unit_check and (some := self._queries.sample()).shape[0]:
                run.call(
                    "check-units", _check_units, model, some, self._profile.layout.feature_names
                )
        plan = plan_for(facts.needs, run)
        logger.info("Plan: %s.", plan)
        cube = run.cube or self._create_cube(run, facts, plan)
        if plan.kind == "held":
            self._solve(run, cube, partial(self._spread_blocks, run, model, cube))
        else:
            self._solve(run, cube, partial(self._spread_atoms, run, model, cube, location, plan))
        if self.codes:
            cube.trim_codes()
        context = self._queries.reader.context
        kept = self._saved_model or self._profile.parameters.get("occlusion")
        return {
            "choices": facts.choices | (context.choices if context else {}),
            "plan": plan.kind,
            "model": location.removeprefix(f"{self.output}/") if kept else None,
            "summary": summarise_samples(cube, facts.label_counts, facts.n_held_out),
        }

    @property
    def _method(self) -> str:
        return (self.method or "auto").lower()

    @cached_property
    def _saved_model(self) -> str | None:
        location = location_of(self.train)
        return location if location and groups.store_kind(location) == "model" else None

    @cached_property
    def _training(self) -> TrainingData:
        training = TrainingData([self.train], self.options, self._method, self.settings)
        return training.for_queries(self.queries)

    @cached_property
    def _profile(self) -> Profile:
        return read_profile(self._saved_model) if self._saved_model else self._training.profile

    @cached_property
    def _queries(self) -> Queries:
        like, options = self._profile.layout, self.options
        if like.context and not self._saved_model:  # The map is that of the training scene.
            options = replace(options, labels=())
        with explaining_vectors(like):
            return Queries(self.queries, options, like)

    def _take_context(self, fitted: Profile) -> None:
        """Until the model is fitted, a scene's pixels have only their bands."""
        assert fitted.layout.context is not None
        self._queries.take_context(fitted.layout.context)
        announce_context(fitted.layout.context)

    def _fit(self, run: Run, encoded: Encoded | None, location: str) -> None:
        if location_of(self.train):
            run.call("fit", _fit_and_save, self._training, encoded, location)
        else:  # Sending the data would cost more than fitting it here.
            _fit_and_save(self._training, encoded, location)

    def _create_cube(self, run: Run, facts: _ModelFacts, plan: Plan) -> cubes.Cube:
        queries = self._queries
        largest = min(queries.largest_block(), math.ceil(2**22 / len(facts.classes)))
        if plan.kind == "held":
            seconds = blocks.seconds_per_query(self._profile, facts.n_atoms)
            seconds += SECONDS_TO_ENCODE * ("encoder" in facts.choices)
            n_threads = sum(worker.threads for worker in run.workers())
            size = blocks.block_size(queries.size, seconds, n_threads=n_threads, largest=largest)
        else:
            size = min(queries.size, _QUERIES_PER_ROUND, largest)
        truth = queries.true_labels()
        sizes = {"sample": queries.size, "rank": blocks.STRONGEST_ATOMS}
        optional = [] if truth is None else ["true_label"]
        if facts.n_axes:
            sizes["axis"] = facts.n_axes
            optional += ["atom_shift"]
        if self.codes:
            sizes["entry"] = min(facts.n_atoms, _LONGEST_CODE)
            optional += ["code_atom", "code_coefficient"]
        return run.create_cube(
            coordinates={"class": facts.classes},
            sizes=sizes,
            chunks={"sample": size, "entry": _CODE_CHUNK},
            id_dtype=queries.id_dtype(),
            optional=optional,
            true_labels=truth,
            grid=queries.grid,
        )

    def _solve(self, run: Run, cube: cubes.Cube, classify_all: Callable[..., Any]) -> None:
        queries, pending = self._queries, [region["sample"] for region in cube.pending()]
        done = queries.size - sum(rows.stop - rows.start for rows in pending)
        with run.phase("classifying", queries.size, "queries", done):
            for count, gap in classify_all(map(queries.block, pending)):
                run.link.advance(count)
                if "gap" in cube.fills:
                    run.link.record("Largest duality gap in a block", gap)

    def _spread_blocks(
        self,
        run: Run,
        model: Any,
        cube: cubes.Cube,
        items: Iterable[xr.Dataset],
        solve: blocks.Solver = blocks.code_queries,
    ) -> Iterator[tuple[int, float]]:
        """Every worker has the whole model, and takes its own blocks."""
        reader = run.share("queries", _itself, self._queries.reader)
        return run.map("classify", blocks.classify_block, items, reader, model, cube, solve)

    def _spread_atoms(
        self,
        run: Run,
        model: Any,
        cube: cubes.Cube,
        location: str,
        plan: Plan,
        items: Iterable[xr.Dataset],
    ) -> Iterator[tuple[int, float]]:
        """The coordinator solves one block at a time, and all the workers price for it."""
        own = open_model(location)
        atoms = own.classifier.atoms_
        assert atoms is not None
        if run.client is None:
            atoms.use(atoms.shifted)
        else:
            from distsparse.jobs.classify.shards import ShardedDictionary

            atoms.use(ShardedDictionary(atoms.shifted, model, plan, run.executor))
        for block in items:
            run.link.check()
            yield blocks.classify_block(block, self._queries.reader, own, cube, blocks.code_queries)


@dataclass(frozen=True)
class _ModelFacts:
    classes: np.ndarray
    choices: dict[str, Any]
    n_atoms: int
    n_axes: int
    needs: Needs
    label_counts: np.ndarray
    n_held_out: int


def _fit_and_save(training: TrainingData, encoded: Encoded | None, location: str) -> None:
    training = training.in_context()
    model = training.fit(encoded)
    with groups.new_store(location, "model", overwrite=True) as group:
        training.write(model, ModelStore(group))


def _prepare(model: Model, is_one_of_many: bool) -> _ModelFacts:
    classifier = model.classifier
    if is_one_of_many:  # The other workers then find the kernels in the cache.
        compile_kernels(classifier)
    _, shifts = classifier.describe_atoms(np.zeros(1, np.int64))
    n_atoms = int(classifier.n_atoms_)
    return _ModelFacts(
        classifier.classes_,
        classifier.choices_,
        n_atoms,
        shifts.shape[1],
        Needs.of(classifier),
        np.bincount(classifier.training_.classes),
        classifier.decider_.pool.n_judges,
    )


def _check_units(model: Model, queries: Block, names: list[str] | None) -> None:
    if (rest := unencoded(model.classifier.training_.conversion, queries)) is not None:
        refuse_other_units(model.classifier, rest, names)


def unencoded(conversion: Chain, queries: Block) -> Block | None:
    """What is left to check with no encoder: photos are judged here, and text has no unit."""
    first, *_ = *conversion.steps, None
    if isinstance(first, PhotoEncoder):
        first.refuse_other_white(dense(queries))
        return None
    if (table := table_of(conversion)) and isinstance(table.text, TextEncoder):
        queries = dense(queries).copy()
        queries[:, [kind == TEXT for kind in kinds_of(queries)]] = None
    return queries


def _itself(value: Any) -> Any:
    return value
