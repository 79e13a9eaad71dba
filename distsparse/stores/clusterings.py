"""The group in which a cube or a model store keeps a fitted clustering; see docs/formats.md."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import zarr
from scipy import sparse

from distsparse.deciding.pool import Pool
from distsparse.errors import InputError
from distsparse.features.chain import Chain
from distsparse.kernels.threads import shared_property
from distsparse.labelling.answers import Answers
from distsparse.labelling.built import Built, Chains, Choices, Shelf
from distsparse.labelling.extension import Clustering
from distsparse.labelling.progress import Convergence
from distsparse.labelling.reach import Reach
from distsparse.labelling.settings import Settings
from distsparse.labelling.solve import Solution
from distsparse.labelling.verdicts import Verdicts
from distsparse.labelling.weighing import best_with_points
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import stack
from distsparse.samples.types import Block
from distsparse.stores import groups, locations
from distsparse.stores.chains import pack, pack_layout, unpack, unpack_layout
from distsparse.stores.locations import Location
from distsparse.stores.replacement import ARRAYS
from distsparse.stores.shelves import StoredShelf

GROUP = "fitted"
_SOLUTION, _SHELF = f"{GROUP}/solution", f"{GROUP}/vertices"


def write_chains(location: str, chains: Chains | None, layout: Mapping[str, Any] | None) -> None:
    """Begin the group, in place of any unfinished one. `layout` is the form of the samples."""
    group: Any = zarr.create_group(groups.zarr_store(f"{location}/{GROUP}"), overwrite=True)
    state = chains and _with_shared_steps(chains)
    layout = pack_layout(group, layout) if chains and layout else None
    group.attrs.update(chains=pack(group, ("chains",), state, {}), layout=layout)
    group.create_group(_SHELF.removeprefix(f"{GROUP}/"))


def write_solution(
    location: str, built: Built, solution: Solution, settings: Settings, classes: np.ndarray
) -> None:
    """Add the graphs and their solution. Every partition calls it, and writes its own rows."""
    shelf, rank, answers = StoredShelf(location, _SHELF), solution.vertices.rank, solution.answers
    for name in built.array_names:
        shelf[f"{name}.{rank}"] = built.shelf[f"{name}.{rank}"]
    shelf[f"scores.{rank}"], shelf[f"reach.{rank}"] = solution.scores, answers.reach.chance
    for name in ("class_index", "probabilities", "evidence"):
        shelf[f"{name}.{rank}"] = getattr(answers, name)
    if rank:
        return
    parameters = dict(vars(settings))
    if isinstance(sizes := settings.class_sizes, Mapping):  # JSON has only text for keys.
        parameters["class_sizes"] = {"classes": list(sizes), "sizes": list(sizes.values())}
    state = {
        "settings": parameters,
        "built": {name: value for name, value in vars(built).items() if name != "shelf"},
        "classes": classes,
        "given": vars(solution.given),
        "verdicts": vars(answers.verdicts),
        "pool": answers.pool.state,
        "reach": answers.reach[1:],
        "surprises": solution.surprises.tolist(),
        "choices": solution.choices,
        "convergence": vars(solution.convergence),
    }
    group = zarr.create_group(groups.zarr_store(f"{location}/{_SOLUTION}"), overwrite=True)
    group.attrs.update({name: pack(group, (name,), part, {}) for name, part in state.items()})


class ClusteringStore:
    """A fitted clustering in a complete store. Each part is read when it is asked for.

    All but `built` join the partitions, so they need the memory of what they return.
    """

    def __init__(self, location: str, root: zarr.Group) -> None:
        self.location = location
        self.rounds: list[dict[str, Any]] = list(root.attrs["rounds"])  # type: ignore[arg-type]
        self._root: Any = root

    @staticmethod
    def is_in(location: Location) -> bool:
        return GROUP in (groups.store_attributes(location) or {}).get(ARRAYS, ())

    @classmethod
    def open(cls, location: Location) -> Self:
        root = groups.open_store(location, "clustering", "model")
        if not cls.is_in(location):
            is_old = root.attrs["format_version"] == 1
            cause = "by an earlier release" if is_old else "with `answers_only=True`"
            raise InputError(
                f"{locations.public(location)} holds only answers, since it was made {cause}. "
                "Cluster the data again for a result that keeps its graphs."
            )
        return cls(locations.absolute(location), root)

    def refuse_missing_chunks(self) -> None:
        for path in (GROUP, _SOLUTION, _SHELF):
            groups.refuse_missing_chunks(self._root[path], self.location)

    @shared_property
    def layout(self) -> dict[str, Any] | None:
        """The fields of `Layout` for its samples, or None if it has a graph and no features."""
        packed = self._root[GROUP].attrs["layout"]
        return packed and unpack_layout(self._root[GROUP], packed)

    @property
    def classes(self) -> np.ndarray:
        return self._part("classes")

    @property
    def given(self) -> Labels:
        """The labels of the valid samples, by row."""
        return Labels(**self._part("given"))

    @property
    def choices(self) -> Choices:
        return self._part("choices")

    @property
    def settings(self) -> Settings:
        parameters = self._part("settings")
        if isinstance(sizes := parameters["class_sizes"], dict):
            parameters["class_sizes"] = dict(zip(sizes["classes"], sizes["sizes"], strict=True))
        return Settings(**parameters)

    @shared_property
    def built(self) -> Built[StoredShelf]:
        """The graphs, in the partitions that built them."""
        record = self._root[_SOLUTION].attrs["built"]
        return Built(StoredShelf(self.location, _SHELF), **record)

    @property
    def chains(self) -> Chains | None:
        if (state := unpack(self._root[GROUP], self._root[GROUP].attrs["chains"])) is None:
            return None

        def chain(name: str, places: tuple[int, ...]) -> Chain:
            return Chain(tuple(state["steps"][place] for place in places), name)

        strangeness, columns, *views = (each and chain(*each) for each in state["chains"])
        return Chains(tuple(views), columns, strangeness, state["medians"])

    def clustering(self, n_jobs: int | None = None) -> Clustering:
        """The whole of it. The arrays of its graphs are read when they are first used."""
        return Clustering(self._whole, self.chains, self._solution(n_jobs), self.settings)

    def suggest(self, n: int) -> np.ndarray:
        """The rows of up to `n` unlabelled samples, the most worth labelling first."""
        return self._solution().suggest(self._whole, n, self.settings.seed)

    def points(self, rows: np.ndarray) -> np.ndarray | None:
        """Some samples in the best view, with NaN for invalid ones. Only their chunks are read."""
        if not self.built.n_with_points:
            return None
        view = best_with_points(self.built, np.array(self._part("surprises")))
        vertex, bounds = self._whole.vertex_of_row()[rows], self.built.vertex_bounds
        owner = np.searchsorted(bounds, vertex, side="right") - 1
        width = self.built.shelf.array(f"points-{view}.0").shape[1]
        points = np.full((len(vertex), width), np.nan, np.float32)
        for rank in np.unique(owner[vertex >= 0]):
            stored = self.built.shelf.array(f"points-{view}.{rank}")
            points[owner == rank] = stored.oindex[vertex[owner == rank] - bounds[rank]]
        return points

    def neighbors(self, rows: np.ndarray, k: int) -> np.ndarray:
        """The rows of each sample's `k` strongest neighbours, strongest first, padded with -1."""
        found, first_rows = np.full((len(rows), k), -1), self._whole.row_of_vertex()
        graph = self._adjacency
        for line, vertex in zip(found, self._whole.vertex_of_row()[rows], strict=True):
            edges = slice(*graph.indptr[vertex : vertex + 2]) if vertex >= 0 else slice(0)
            strongest = graph.indices[edges][np.argsort(-graph.data[edges], kind="stable")[:k]]
            line[: len(strongest)] = first_rows[strongest]
        return found

    @shared_property
    def _adjacency(self) -> sparse.csr_array:
        return self._solution().adjacency(self._whole)

    @shared_property
    def _whole(self) -> Built:
        built: Built = self.built
        return replace(
            built,
            shelf=_Joined(built.shelf, len(built.vertex_bounds) - 1),
            sample_bounds=[0, built.sample_bounds[-1]],
            vertex_bounds=[0, built.vertex_bounds[-1]],
        )

    def _solution(self, n_jobs: int | None = None) -> Solution:
        built, shelf, given = self._whole, self._whole.shelf, self.given
        samples = Partition.whole(built.sample_bounds[-1], n_jobs)
        answers = Answers(
            shelf["class_index.0"],
            shelf["probabilities.0"],
            Verdicts(**self._part("verdicts")),
            shelf["evidence.0"],
            Reach(shelf["reach.0"], *self._part("reach")),
            Pool.restored(self._part("pool")),
            {},
        )
        return Solution(
            answers=answers,
            scores=shelf["scores.0"],
            vertices=Partition.whole(built.vertex_bounds[-1], n_jobs),
            labels=given.on_vertices(samples, built.vertex_of_row()).pooled()[0],
            given=given,
            samples=samples,
            vertex_of_row=built.vertex_of_row(),
            surprises=np.array(self._part("surprises")),
            choices=self.choices,
            convergence=Convergence(**self._part("convergence")),
        )

    def _part(self, name: str) -> Any:
        group = self._root[_SOLUTION]
        return unpack(group, group.attrs[name])


class _Joined(dict[str, Block]):
    """A shelf of one partition, which has the rows of all those on the `parts`."""

    def __init__(self, parts: Shelf, n_partitions: int) -> None:
        self._parts, self._n_partitions = parts, n_partitions

    def __missing__(self, name: str) -> Block:
        names = (f"{name.removesuffix('.0')}.{rank}" for rank in range(self._n_partitions))
        return self.setdefault(name, stack([self._parts[each] for each in names]))


def _with_shared_steps(chains: Chains) -> dict[str, Any]:
    """Each step once, so that one which several chains share, such as an encoder, runs once."""
    every = [chains.strangeness, chains.columns, *chains.views]
    steps = list(dict.fromkeys(step for chain in filter(None, every) for step in chain.steps))
    listed = [chain and (chain.name, list(map(steps.index, chain.steps))) for chain in every]
    return {"steps": steps, "chains": listed, "medians": chains.medians}
