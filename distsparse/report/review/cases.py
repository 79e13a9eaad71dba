"""Each sample under review, beside the labelled samples like it in its likeliest classes."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from distsparse.errors import InputError
from distsparse.io.datasets import layout
from distsparse.io.graphs import is_graph
from distsparse.io.labels import as_texts
from distsparse.io.samples import read_rows
from distsparse.report.inputs import ClusteredTraining, Inputs
from distsparse.report.review.previews import BRIEF, Detail, Preview, Viewer
from distsparse.report.tallies import read_samples, slabs
from distsparse.stores import groups
from distsparse.stores.clusterings import ClusteringStore

logger = logging.getLogger(__name__)

_EXAMPLES = 3
_MOST_COMPARED = 50_000
_LINKS = 8

Previews = Callable[[np.ndarray, Detail], dict[int, Preview]]
# For the sample at a place in a list, and a class: the class's labelled rows, most alike first.
Nearest = Callable[[int, str], np.ndarray]


class Candidate(NamedTuple):
    """A class that a sample may have, with the rows of labelled samples that are like it."""

    name: str
    examples: list[int]


class Case(NamedTuple):
    """A row of `described`, with its preview and those of each candidate class's examples."""

    facts: dict[str, Any]
    preview: Preview
    examples: dict[str, list[Preview]]


@dataclass
class Evidence:
    """What a cube and its inputs can show of its samples. Without the inputs, that is their ids."""

    inputs: Inputs

    @cached_property
    def classes(self) -> list[str]:
        return as_texts(self.inputs.cube["class"].to_numpy()).tolist()

    def previews(self, rows: np.ndarray, detail: Detail) -> dict[int, Preview]:
        return self._viewers[0](rows, detail) if self._viewers else {}

    def examples(self, rows: Sequence[int]) -> dict[int, Preview]:
        """The previews of labelled samples, by their rows in `Candidate` and `typical`."""
        try:
            return self._viewers[1](np.array(rows, int), BRIEF) if self._viewers else {}
        except InputError as error:
            logger.warning("The labelled samples cannot be shown: %s", error)
            return {}

    def ranked(self, picked: pd.DataFrame, n: int) -> list[list[str]]:
        """Each sample's `n` likeliest classes, beginning with those that its row names."""
        cube, rows = self.inputs.cube, picked.index.to_numpy()
        misfit = np.zeros((len(rows), 0))
        for name in {"score", "residual"}.intersection(cube):
            misfit = cube[name][rows].to_numpy() * (-1 if name == "score" else 1)
        by_score = np.array(self.classes, object)[np.argsort(misfit)[:, :n]].tolist()
        named = picked[["proposed", "given", "runner_up"]].to_numpy().tolist()
        lists = (filter(None, first + rest) for first, rest in zip(named, by_score, strict=True))
        return [list(dict.fromkeys(names))[:n] for names in lists]

    def candidates(self, picked: pd.DataFrame, n: int) -> list[list[Candidate]]:
        rows = picked.index.to_numpy()
        nearest = self._likeness(rows) if self._members else None

        def candidate(line: int, name: str) -> Candidate:
            alike = nearest(line, name) if nearest and name in self._members else rows[:0]
            others = alike[alike != rows[line]] if self._is_clustering else alike
            return Candidate(name, others[:_EXAMPLES].tolist())

        ranked = enumerate(self.ranked(picked, n))
        return [[candidate(line, name) for name in names] for line, names in ranked]

    def cases(self, picked: pd.DataFrame, n: int) -> list[Case]:
        """The samples with their `n` likeliest classes, or none if they cannot be shown."""
        if not (previews := self.previews(picked.index.to_numpy(), BRIEF)):
            return []
        candidates = self.candidates(picked, n)
        shown = self.examples([row for each in candidates for _, rows in each for row in rows])
        return [
            Case(facts, previews[row], {name: [shown[at] for at in rows] for name, rows in own})
            for (row, facts), own in zip(picked.to_dict("index").items(), candidates, strict=True)
        ]

    def typical(self) -> dict[str, int]:
        """The row of one labelled sample of each class."""
        return {name: int(rows[0]) for name, rows in self._members.items()}

    @property
    def _is_clustering(self) -> bool:
        return self.inputs.cube.attrs[groups.KIND] == "clustering"

    @cached_property
    def _viewers(self) -> tuple[Previews, Previews] | None:
        """Those of the cube's samples and of the labelled ones."""
        inputs = self.inputs
        try:
            if self._is_clustering and is_graph(inputs.location("data")):
                return self._links, self._links
            dataset = inputs.answered
        except InputError as error:
            logger.warning("The samples can be named but not shown: %s", error)
            return None
        if not dataset["data"].size:
            return self._links, self._links
        own = Viewer(partial(read_rows, dataset), layout(dataset))
        if self._is_clustering:
            return own.previews, own.previews
        return own.previews, replace(own, read=inputs.training.samples).previews

    def _links(self, rows: np.ndarray, detail: Detail) -> dict[int, Preview]:
        """A vertex has nothing to show but its id, and its neighbours with their answers."""
        cube, kept = self.inputs.cube, self.inputs.kept
        links = (
            kept.neighbors(rows, _LINKS)
            if kept and detail != BRIEF
            else np.zeros((len(rows), 0), int)
        )
        shown = np.union1d(rows, links[links >= 0])
        ids = dict(zip(shown, as_texts(cube["sample"][shown].to_numpy()), strict=True))
        answers = read_samples(cube, shown)["label"]
        return {
            row: Preview(
                text=f"Vertex {ids[row]}",
                fields=[(f"linked to {ids[end]}", answers[end]) for end in ends if end >= 0],
            )
            for row, ends in zip(rows.tolist(), links, strict=True)
        }

    @cached_property
    def _members(self) -> dict[str, np.ndarray]:
        """The rows of each class's labelled samples, but for suspects."""
        if not self._viewers:
            return {}
        if self._is_clustering:
            given = (slab["given_label"][~slab["suspect"]] for slab in slabs(self.inputs.cube))
            labels = pd.concat(each[each != ""].astype(str) for each in given)
        else:
            labels = self.inputs.training.labelled()
        return {str(name): rows.to_numpy() for name, rows in labels.groupby(labels).groups.items()}

    def _likeness(self, rows: np.ndarray) -> Nearest:
        cube = self.inputs.cube
        if self._is_clustering:
            return self._by_distance(rows, self.inputs.kept)
        atoms = cube["atom_sample"][rows].to_numpy()
        if isinstance(training := self.inputs.training, ClusteredTraining):
            # The nearest fitted sample stands for a query, whose own point is not kept.
            return self._by_distance(atoms[:, 0].clip(0), training.kept)

        def by_code(line: int, name: str) -> np.ndarray:
            members = self._members[name]
            in_code = atoms[line][np.isin(atoms[line], members)]
            return pd.unique(np.append(in_code, members[: _EXAMPLES + 1]))

        return by_code

    def _by_distance(self, rows: np.ndarray, kept: ClusteringStore | None) -> Nearest:
        """Samples are compared in the clustering's best view or, without one, by their scores."""
        most = max(2 * _EXAMPLES, _MOST_COMPARED // len(self.classes))
        members = {name: each[:: -(-len(each) // most)] for name, each in self._members.items()}
        needed = np.unique(np.concatenate([rows, *members.values()]))
        points = kept.points(needed) if kept else None
        if points is None:
            points = self.inputs.cube["score"][needed].to_numpy()

        def by_distance(line: int, name: str) -> np.ndarray:
            own, others = (points[needed.searchsorted(at)] for at in (rows[[line]], members[name]))
            return members[name][np.argsort(cdist(own, others)[0], kind="stable")]

        return by_distance
