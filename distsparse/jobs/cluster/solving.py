"""The second stage: from a saved graph to the cube's chunks."""

from dataclasses import dataclass

import numpy as np

from distsparse.features.steps.context import Context
from distsparse.io.labels import as_text
from distsparse.jobs.cluster.building import given_labels
from distsparse.jobs.cluster.storage import Checkpoints
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.progress import Link
from distsparse.labelling.built import Built, Choices
from distsparse.labelling.progress import SolverState, Watcher
from distsparse.labelling.settings import Settings, for_classes
from distsparse.labelling.solve import Solution, solve
from distsparse.samples.partition import Partition
from distsparse.stores.clusterings import write_solution
from distsparse.stores.cubes import Cube

_CURVES = {
    "primal": "ADMM primal residual",
    "dual": "ADMM dual residual",
    "residual": "Conjugate gradient residual",
}


@dataclass(frozen=True)
class Outcome:
    """What a solve says besides the cube's variables. `suggested` are rows, best first."""

    choices: Choices
    n_suspects: int
    n_held_out: int
    suggested: np.ndarray


@dataclass(frozen=True)
class Solve:
    """The program that labels a graph's vertices and writes the result.

    If it `keeps` them, the graphs and all that new samples need go in the cube's store too.
    """

    built: Built
    settings: Settings
    classes: np.ndarray
    keeps: bool
    context: Context | None
    n_suggestions: int
    checkpoint_folder: str
    checkpoint_seconds: float
    work: str
    cube: Cube
    link: Link

    def __call__(self, vertices: Partition) -> Outcome:
        with timed("solve"):
            given, watcher = given_labels(self.work), self._watcher(vertices)
            settings = for_classes(self.settings, list(map(as_text, self.classes.tolist())))
            solution = solve(self.built, vertices, given, settings, watcher)
            self.link.flush()
            suggested = solution.suggest(self.built, self.n_suggestions, settings.seed)
        with timed("write"):
            self._write(solution, vertices)
            if self.keeps:
                self.cube.check()
                write_solution(
                    self.cube.location, self.built, solution, self.settings, self.classes
                )
        ending: Choices = {
            "n_iter": solution.convergence.n_iter,
            "residuals": solution.convergence.residuals,
        }
        n_suspects = int(np.count_nonzero(solution.answers.verdicts.suspicion > 0.5))
        n_held_out = solution.answers.pool.n_judges
        return Outcome(solution.choices | ending, n_suspects, n_held_out, suggested)

    def _watcher(self, vertices: Partition) -> Watcher:
        checkpoints = Checkpoints(self.checkpoint_folder, vertices, self.checkpoint_seconds)
        reported: dict[str, dict[str, float]] = {}
        self.link.advance(0)

        def on_step(state: SolverState) -> None:
            self.link.check()
            checkpoints.offer(state)
            if vertices.rank == 0:
                self.link.advance()
                # ADMM measures its residuals only every few steps.
                if reported.get(state.name) != state.residuals:
                    reported[state.name] = dict(state.residuals)
                    for name, value in state.residuals.items():
                        self.link.record(_CURVES.get(name, name), value)

        return Watcher(on_step, checkpoints.saved)

    def _write(self, solution: Solution, vertices: Partition) -> None:
        """Partitions take turns at the chunks, and each fetches what belongs in its own."""
        chunks = [region["sample"] for region in self.cube.regions()]
        chunks += [slice(0, 0)] * (-len(chunks) % vertices.n_partitions)
        for chunk in chunks[vertices.rank :: vertices.n_partitions]:
            answers = solution.for_samples(chunk)
            del answers["probabilities"]
            if self.context:
                rows = np.arange(chunk.start, chunk.stop)
                doubted = self.context.doubted(answers["confidence"], len(self.classes))
                np.copyto(
                    answers["confidence"], doubted, where=~np.isin(rows, solution.given.vertex)
                )
            if chunk.stop:
                label = self.cube.labels(answers.pop("class_index"))
                answers["runner_up"] = self.cube.labels(answers["runner_up"])
                self.cube.write({"sample": chunk}, label=label, **answers)
