"""What building a clustering leaves behind: its graphs, and the way from samples to points."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import sparse

from distsparse.features.chain import Chain
from distsparse.samples.types import Block

type Choices = dict[str, str | float | dict[str, float]]


class Shelf(Protocol):
    """Where the arrays of a graph are kept, by name."""

    def __getitem__(self, name: str, /) -> Block: ...

    def __setitem__(self, name: str, array: Block, /) -> None: ...


@dataclass(frozen=True)
class Built[Kept: Shelf]:
    """A graph for each of the `views`. The record is the same on every partition.

    The first `n_plain` views are of the features. Beside a given graph, as many more are of the
    same features filtered over it, and the last is that graph itself.

    The arrays are on the `shelf`, and the methods read those of the partition `rank`. All other
    fields are JSON values.
    """

    shelf: Kept
    sample_bounds: list[int]
    vertex_bounds: list[int]
    views: list[str]
    choices: Choices
    has_columns: bool = False
    n_plain: int = 0

    @property
    def n_with_points(self) -> int:
        return min(2 * self.n_plain, len(self.views))

    @property
    def kinds(self) -> list[slice]:
        """The plain views, the filtered ones and the given graph, as far as there are any."""
        bounds = sorted({0, self.n_plain, self.n_with_points, len(self.views)})
        return [slice(*pair) for pair in pairwise(bounds)]

    @property
    def array_names(self) -> list[str]:
        """What each partition has on the shelf, before a full stop and its rank."""
        graphs = [f"adjacency-{view}" for view in range(len(self.views))]
        points = [f"points-{view}" for view in range(self.n_with_points)]
        return [*graphs, *points, *["columns"] * self.has_columns, "vertex-of-row", "row-of-vertex"]

    def adjacency(self, view: int, rank: int = 0) -> sparse.csr_array:
        return self.shelf[f"adjacency-{view}.{rank}"]

    def points(self, view: int, rank: int = 0) -> np.ndarray:
        """The own vertices in a view, as float32. A given graph has none."""
        return self.shelf[f"points-{view}.{rank}"]

    def shows_columns(self, best_view: int) -> bool:
        """Whether the companions see a table's columns, which know nothing of a given graph."""
        return self.has_columns and best_view < self.n_plain

    def companions_points(self, best_view: int, rank: int = 0) -> np.ndarray:
        """The own vertices as the companions see them: a table's columns, else the best view."""
        if self.shows_columns(best_view):
            return self.shelf[f"columns.{rank}"]
        return self.points(best_view, rank)

    def vertex_of_row(self, rank: int = 0) -> np.ndarray:
        """The vertex of each row in the partition's share of the samples, or -1 if invalid."""
        return self.shelf[f"vertex-of-row.{rank}"]

    def row_of_vertex(self, rank: int = 0) -> np.ndarray:
        """The first row of each own vertex."""
        return self.shelf[f"row-of-vertex.{rank}"]


@dataclass(frozen=True)
class Chains:
    """What makes points of samples, fitted or new.

    `views` has a chain for each plain view, and `columns` gives a table's columns to the
    companions. `strangeness` tells how unlike the fitted samples another is. If those were plain
    numbers, so that no step fills gaps, their `medians` do.
    """

    views: tuple[Chain, ...]
    columns: Chain | None
    strangeness: Chain
    medians: np.ndarray | None

    @property
    def for_points(self) -> list[Chain]:
        return [*self.views, *filter(None, [self.columns])]

    def after(self, conversion: Chain) -> Chains:
        """The same for the samples of which `conversion` made the fitted ones."""
        views = tuple(conversion + view for view in self.views)
        columns = self.columns and conversion + self.columns
        return Chains(views, columns, conversion + self.strangeness, None)
