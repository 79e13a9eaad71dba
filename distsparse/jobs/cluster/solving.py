"""The second stage: from a saved graph to the cube's chunks."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from distsparse.jobs.cluster.building import BuiltGraph, given_labels, labels_by_vertex
from distsparse.jobs.cluster.storage import Checkpoints, SavedGraphs, load_arrays
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.progress import Link
from distsparse.labelling.progress import Monitor, SolverState
from distsparse.labelling.settings import Settings
from distsparse.labelling.solve import Labelling, label_vertices
from distsparse.labelling.suggestions import suggest
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.status import Status
from distsparse.stores.cubes import Cube

_CURVES = {
    "primal": "ADMM primal residual",
    "dual": "ADMM dual residual",
    "residual": "Conjugate gradient residual",
}


@dataclass(frozen=True)
class Outcome:
    """What a solve says besides the cube's variables. `suggested` are rows, best first."""

    choices: dict[str, Any]
    n_suspects: int
    suggested: np.ndarray


@dataclass(frozen=True)
class Solve:
    """The program that labels a graph's vertices and writes the result."""

    graph: BuiltGraph
    settings: Settings
    n_suggestions: int
    checkpoint_seconds: float
    work: str
    cube: Cube
    link: Link

    @property
    def checkpoint_folder(self) -> str:
        return f"{self.work}/{self.graph.name}/checkpoints"

    def __call__(self, vertices: Partition) -> Outcome:
        folder = f"{self.work}/{self.graph.name}"
        numbering = load_arrays(f"{folder}/numbering.{vertices.rank}.npz")
        samples = replace(vertices, bounds=np.array(self.graph.sample_bounds))
        vertex_of_row = numbering["vertex_of_row"]
        labels, labelled_rows = labels_by_vertex(samples, vertex_of_row, given_labels(self.work))

        adjacencies = SavedGraphs(folder, vertices.rank, len(self.graph.views))
        with timed("solve"):
            monitor = self._monitor(vertices)
            result = label_vertices(
                vertices, adjacencies, labels, self.settings, monitor, numbering["copies"]
            )
            self.link.flush()
            picks = suggest(
                result.graph, labels, result.confidence, self.n_suggestions, self.settings.seed
            )
        with timed("write"):
            self._write(samples, vertex_of_row, result, replace(labels, vertex=labelled_rows))
        choices = {
            **self.graph.choices,
            "views": dict(zip(self.graph.views, result.view_weights.tolist(), strict=True)),
            **result.choices,
            "n_iter": result.convergence.n_iter,
            "residuals": result.convergence.residuals,
        }
        suggested = vertices.fetch(numbering["row_of_vertex"], picks)
        return Outcome(choices, int(result.suspect.sum()), suggested)

    def _monitor(self, vertices: Partition) -> Monitor:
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

        return Monitor(on_step, checkpoints.saved)

    def _write(
        self, samples: Partition, vertex_of_row: np.ndarray, result: Labelling, by_row: Labels
    ) -> None:
        """Partitions take turns at the chunks, and each fetches what belongs in its own."""
        chunks = [region["sample"] for region in self.cube.regions()]
        chunks += [slice(0, 0)] * (-len(chunks) % samples.n_partitions)
        confidence = result.confidence
        for chunk in chunks[samples.rank :: samples.n_partitions]:
            vertex = samples.fetch(vertex_of_row, np.arange(chunk.start, chunk.stop))
            by_sample = partial(_by_sample, result.graph.partition, vertex)
            class_index = by_sample(result.class_index, -1)
            values = {
                "confidence": by_sample(confidence, np.nan),
                "score": by_sample(result.scores, np.nan),
                "status": by_sample(result.status, Status.INVALID_INPUT),
            }
            here = slice(*np.searchsorted(by_row.vertex, [chunk.start, chunk.stop]))
            labelled, suspicion = by_row.vertex[here] - chunk.start, np.zeros(len(vertex))
            suspicion[labelled] = result.suspicion[here]
            if self.settings.trust_labels:
                class_index[labelled] = by_row.class_index[here]  # Equal samples may differ.
            if len(vertex):
                values |= {"suspicion": suspicion, "suspect": suspicion > 0.5}
                self.cube.write({"sample": chunk}, label=self.cube.labels(class_index), **values)


def _by_sample(
    vertices: Partition, vertex: np.ndarray, per_vertex: np.ndarray, if_invalid: float
) -> np.ndarray:
    values = np.full((len(vertex), *per_vertex.shape[1:]), if_invalid, per_vertex.dtype)
    values[vertex >= 0] = vertices.fetch(per_vertex, vertex[vertex >= 0])
    return values
