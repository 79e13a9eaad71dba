"""The job that fits a classifier and saves it, for many later classifications."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import zarr

from distsparse.estimators.persistence import create_dictionary, read_model, write_atoms
from distsparse.jobs.classify.plan import room_of
from distsparse.jobs.classify.training import TrainingData
from distsparse.jobs.runtime.executors import Worker
from distsparse.jobs.runtime.job import Job, Source
from distsparse.jobs.runtime.progress import Link
from distsparse.jobs.runtime.run import Run
from distsparse.stores import groups

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class FitJob(Job):
    kind = "model"
    train: Sequence[Source]
    method: str = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)

    def inputs(self) -> dict[str, Source]:
        return {f"train_{i + 1}" if i else "train": source for i, source in enumerate(self.train)}

    def parameters(self) -> dict[str, Any]:
        return {"method": self.method, **self.settings}

    @cached_property
    def _training(self) -> TrainingData:
        return TrainingData(self.train, self.options, self.method, self.settings)

    def check(self) -> float:
        _ = self._training.profile
        return 0.0  # It is one task, which no local cluster would speed up.

    def execute(self, run: Run) -> dict[str, Any]:
        with run.phase("fitting"):
            facts = run.call("fit", _fit, self._training, run.destination, run.workers(), run.link)
        model = run.share("model", _open_unfinished, run.destination)
        with run.phase("storing atoms", len(blocks := facts.pop("blocks")), "chunks"):
            for _ in run.map("atoms", _store_atoms, blocks, model):
                run.link.advance(1)
        return {**run.attributes, **facts}


def _fit(
    training: TrainingData, output: str, workers: Sequence[Worker], link: Link
) -> dict[str, Any]:
    model = training.fit()
    link.check()
    classifier, group = model.classifier, groups.start_over(output, "model")
    training.write(model, group)
    blocks = []
    if engine := getattr(classifier, "engine_", None):
        # Atoms that these workers could not hold would be regenerated, never read.
        if engine.held_bytes <= sum(map(room_of, workers)):
            create_dictionary(engine.recipe, group)
            blocks = engine.recipe.block_rows()
        else:
            logger.info("The dictionary exceeds the workers' memory, so the model regenerates it.")
    summary = {
        "samples": len(model.source_rows),
        "classes": len(classifier.classes_),
        "atoms": int(classifier.n_atoms_),
    }
    return {"choices": classifier.choices_, "summary": summary, "blocks": blocks}


def _open_unfinished(output: str) -> Any:
    return read_model(zarr.open_group(groups.zarr_store(output), mode="r+")).engine_


def _store_atoms(rows: slice, engine: Any) -> None:
    write_atoms(engine.recipe, engine.stored, rows)
