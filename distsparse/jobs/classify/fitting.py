"""The job that fits a classifier and saves it, for many later classifications."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import zarr

from distsparse.coding.atoms import Atoms
from distsparse.estimators.methods import method_identity
from distsparse.estimators.persistence import read_model
from distsparse.features.encoding import Encoded
from distsparse.features.pretrained.sources import with_pinned_encoder
from distsparse.jobs.classify.plan import room_of
from distsparse.jobs.classify.training import TrainingData
from distsparse.jobs.runtime.executors import Worker
from distsparse.jobs.runtime.job import Job, Source
from distsparse.jobs.runtime.progress import Link
from distsparse.jobs.runtime.run import Run
from distsparse.stores import groups
from distsparse.stores.model import ModelStore, write_atoms

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class FitJob(Job):
    kind = "model"
    train: Sequence[Source]
    method: str = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "settings", with_pinned_encoder(self.settings))

    def inputs(self) -> dict[str, Source]:
        return {f"train_{i + 1}" if i else "train": source for i, source in enumerate(self.train)}

    def parameters(self) -> dict[str, Any]:
        return method_identity(self.method, self.settings)

    @cached_property
    def _training(self) -> TrainingData:
        return TrainingData(self.train, self.options, self.method, self.settings)

    def check(self) -> float:
        _ = self._training.profile
        return 0.0  # It is one task, which no local cluster would speed up.

    def execute(self, run: Run) -> dict[str, Any]:
        training, encoded = self._training, self._training.encode(run)
        with run.phase("fitting"):
            where = (run.destination, run.workers(), run.link)
            facts = run.call("fit", _fit, training, encoded, *where)
        model = run.share("model", _open_unfinished, run.destination)
        with run.phase("storing atoms", len(blocks := facts.pop("blocks")), "chunks"):
            for _ in run.map("atoms", _store_atoms, blocks, model):
                run.link.advance(1)
        return {**run.attributes, **facts}


def _fit(
    training: TrainingData,
    encoded: Encoded | None,
    output: str,
    workers: Sequence[Worker],
    link: Link,
) -> dict[str, Any]:
    training = training.in_context()
    model = training.fit(encoded)
    link.check()
    classifier, store = model.classifier, ModelStore(groups.start_over(output, "model"))
    training.write(model, store)
    blocks = []
    if atoms := classifier.atoms_:
        # Atoms that these workers could not hold would be regenerated, never read.
        if atoms.held_bytes <= sum(map(room_of, workers)):
            store.create_dictionary(atoms.shifted)
            blocks = atoms.shifted.block_rows()
        else:
            logger.info("The dictionary exceeds the workers' memory, so the model regenerates it.")
    summary = {
        "samples": len(model.source_rows),
        "classes": len(classifier.classes_),
        "atoms": int(classifier.n_atoms_),
    }
    return {"choices": classifier.choices_, "summary": summary, "blocks": blocks}


def _open_unfinished(output: str) -> Atoms | None:
    store = ModelStore(zarr.open_group(groups.zarr_store(output), mode="r+"))
    return read_model(store, n_jobs=1).atoms_


def _store_atoms(rows: slice, atoms: Atoms) -> None:
    assert isinstance(atoms.stored, zarr.Array)
    write_atoms(atoms.shifted, atoms.stored, rows)
