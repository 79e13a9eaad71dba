"""The job that fits a classifier and saves it, for many later classifications."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from distsparse.io import stores
from distsparse.jobs.job import Job, Source
from distsparse.jobs.progress import Link
from distsparse.jobs.run import Run
from distsparse.jobs.training import TrainingData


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
            return run.call("fit", _fit, self._training, self.output, run.attributes, run.link)


def _fit(
    training: TrainingData, output: str, attributes: Mapping[str, Any], link: Link
) -> dict[str, Any]:
    model = training.fit()
    link.check()
    training.write(model, stores.start_over(output, "model"))
    classifier = model.classifier
    summary = {
        "samples": len(model.source_rows),
        "classes": len(classifier.classes_),
        "atoms": int(classifier.n_atoms_),
    }
    return {**attributes, "choices": classifier.choices_, "summary": summary}
