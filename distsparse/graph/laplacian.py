"""A partition's rows of a graph, laid out for fast products with its Laplacians.

Solvers work on *blocks*: float32 arrays with a row per vertex, in the graph's own order, then
the halo. A block holds one signal, or sixteen that travel together in a vector register.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.graph.products import BUNDLE, LANES, TILE, multiply
from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import aligned_zeros
from distsparse.kernels.threads import spans
from distsparse.samples.partition import Halo, Partition

_NEIGHBOURHOOD = 512  # Rows that are adjacent both in the graph and in memory.
_NO_BLOCKS = np.zeros((0, 1, 1), np.float32)
_NO_WEIGHTS = np.zeros(0, np.float32)


def column_groups(n_columns: int) -> list[slice]:
    """The columns that share a block."""
    return spans(n_columns, LANES)


class Graph:
    """The rows that a partition owns of a symmetric adjacency, whose columns are global ids."""

    def __init__(self, partition: Partition, adjacency: sparse.csr_array) -> None:
        self.partition = partition
        self.adjacency = adjacency
        starts = adjacency.indptr.astype(np.int64, copy=False)
        self.degree = _row_sums(starts, adjacency.data)
        self.volume = float(partition.reduce(self.degree.sum()))
        self.n_rows = -(-partition.n_owned // TILE) * TILE

        columns = adjacency.indices.astype(np.int32, copy=False)
        order = _nearby_order(starts, columns, partition.start)
        # Rows of equal length share a bundle with no padding, and make its loop predictable.
        lengths = np.diff(starts)[order]
        by_length = np.lexsort((-lengths, np.arange(len(order)) // _NEIGHBOURHOOD))
        self._order = order[by_length]
        self.row_of = np.empty_like(order)
        self.row_of[self._order] = np.arange(len(order))

        halo = partition.others_among(columns)
        self.halo = Halo(partition, halo, self.row_of)
        self._n_halo = len(halo)
        row_of_id = np.zeros(partition.n_vertices, np.uint32)
        row_of_id[partition.start : partition.stop] = self.row_of
        row_of_id[halo] = self.n_rows + np.arange(len(halo))

        widths = np.pad(lengths[by_length], (0, self.n_rows - len(order)))[::BUNDLE]
        self._starts = np.concatenate([[0], np.cumsum(widths * BUNDLE)])
        self._columns = np.zeros(self._starts[-1], np.uint32)
        self._weights = np.zeros(self._starts[-1], np.float32)
        weights = adjacency.data.astype(np.float32, copy=False)
        bundled = (self._starts, self._columns, self._weights)
        _bundle_rows(starts, columns, weights, self._order, row_of_id, *bundled)

        # An isolated vertex counts as having degree 1. The block multiplies any other.
        self.root_degree = np.sqrt(np.where(self.degree > 0, self.degree, 1.0))
        self.inverse_root_block = self.pack(1 / self.root_degree[:, None])
        self.halo.exchange(self.inverse_root_block)

    @property
    def mean_degree(self) -> float:
        return self.volume / self.partition.n_vertices

    def zeros(self, n_columns: int, *stack: int) -> np.ndarray:
        """An empty block, or a stack of them, whose rows do not straddle cache lines."""
        shape = (*stack, self.n_rows + self._n_halo, 1 if n_columns == 1 else LANES)
        return aligned_zeros(shape, np.float32)

    def pack(self, signals: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The block, or stack, of up to sixteen signals given as (..., owned vertices, signals)."""
        *stack, n_owned, n_columns = signals.shape
        block = self.zeros(n_columns, *stack) if out is None else out
        owned = block[..., :n_owned, :n_columns]
        # The mode spares a buffer; no index is out of range.
        np.take(
            signals.astype(np.float32, copy=False), self._order, axis=-2, out=owned, mode="clip"
        )
        return block

    def place(self, vertices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The block that is the sum of each row of `values` at its vertex, and zero elsewhere."""
        block = self.zeros(values.shape[1])
        owned = self.partition.owns(vertices)
        rows = self.row_of[vertices[owned] - self.partition.start]
        np.add.at(block[:, : values.shape[1]], rows, values[owned].astype(np.float32))
        return block

    def unpack(self, block: np.ndarray, n_columns: int) -> np.ndarray:
        """The first signals of a block or a stack, in the order of the owned vertices."""
        return block.take(self.row_of, axis=-2)[..., :n_columns]

    def read(self, block: np.ndarray, vertices: np.ndarray) -> np.ndarray:
        """A block's rows at `vertices`, which every partition asks for."""
        values = np.zeros((len(vertices), block.shape[1]), np.float32)
        owned = self.partition.owns(vertices)
        values[owned] = block[self.row_of[vertices[owned] - self.partition.start]]
        return self.partition.reduce(values)

    def neighbor_sum(self) -> Operator:
        """A."""
        return self._operator(np.zeros_like(self.degree), self._weights)

    def laplacian(self) -> Operator:
        """D − A."""
        return self._operator(self.degree, self._weights, -1.0)

    def normalized_laplacian(self) -> Operator:
        """I − D^-½ A D^-½, whose spectrum lies in [0, 2]."""
        factor = self.inverse_root_block.ravel()
        weights = _scale_entries(self._starts, self._columns, self._weights, factor)
        return self._operator(np.ones_like(self.degree), weights, -1.0)

    def walk(self) -> Operator:
        """D⁻¹A, which replaces each value by the mean of its neighbours', if it has any."""
        return self._operator(self.degree == 0, self._weights, self.root_degree**-2)

    def spectral_bound(self) -> float:
        """An upper bound on the eigenvalues of D − A."""
        # Those of D + A are no smaller, and any positive x bounds them by max((D + A)x / x).
        signless = self._operator(self.degree, self._weights)
        vector, image = self.pack(self.root_degree[:, None]), self.zeros(1)
        owned = slice(self.partition.n_owned)
        bound = 0.0
        for _ in range(8):
            signless.apply(vector, image)
            bound = self.partition.reduce((image[owned] / vector[owned]).max(initial=0), "max")
            if bound == 0:
                return 1.0
            vector = np.maximum(image / bound, np.float32(1e-20))
        return float(bound) * (1 + 1e-5)

    def in_row_order(self, values: np.ndarray) -> np.ndarray:
        """The owned vertices' `values`, of any type, in the order of a block's first rows."""
        return values[self._order]

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """A value per owned vertex, in the order of a block's rows and without the halo."""
        return self.pack(values[:, None])[: self.n_rows, 0]

    def _operator(
        self, diagonal: np.ndarray, weights: np.ndarray, factor: np.ndarray | float = 1.0
    ) -> Operator:
        factors = self.per_row(np.broadcast_to(factor, self.degree.shape))
        return Operator(self, self._starts, self._columns, weights, factors, self.per_row(diagonal))


@dataclass(frozen=True)
class Operator:
    """A matrix M that has the graph's pattern, and a diagonal.

    Each row's `weights` are multiplied by its one of the `factors`, so operators can share them.
    """

    graph: Graph
    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    factors: np.ndarray
    diagonal: np.ndarray

    def apply(
        self,
        block: np.ndarray,
        out: np.ndarray,
        scale: float = 1.0,
        shift: float = 0.0,
        keep: float = 0.0,
        add: tuple[np.ndarray, np.ndarray] = (_NO_WEIGHTS, _NO_BLOCKS),
        add_to: tuple[np.ndarray, np.ndarray] = (_NO_WEIGHTS, _NO_BLOCKS),
    ) -> None:
        """out ← (scale·M + shift·I)·block + keep·out, in one pass over memory.

        `add` and `add_to` each pair float32 weights with a stack of blocks. The weighted sum of
        the first is added to `out`; then each block of the second gains its multiple of `out`.
        """
        self.graph.halo.exchange(block)
        matrix = (self.starts, self.columns, self.weights, self.factors, self.diagonal)
        multiply(*matrix, block, out, float(scale), float(shift), float(keep), *add, *add_to)


@kernel
def _nearby_order(starts: np.ndarray, columns: np.ndarray, first_id: int) -> np.ndarray:
    """The owned vertices as a series of small breadth-first balls."""
    n_owned = len(starts) - 1
    order = np.empty(n_owned, np.int64)
    placed = np.zeros(n_owned, np.bool_)
    n_placed = 0
    for seed in range(n_owned):
        if placed[seed]:
            continue
        head, limit = n_placed, n_placed + _NEIGHBOURHOOD
        order[n_placed], placed[seed] = seed, True
        n_placed += 1
        while head < n_placed < limit:
            for entry in range(starts[order[head]], starts[order[head] + 1]):
                vertex = columns[entry] - first_id
                if 0 <= vertex < n_owned and not placed[vertex]:
                    order[n_placed], placed[vertex] = vertex, True
                    n_placed += 1
            head += 1
    return order


@kernel
def _bundle_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    row_of_id: np.ndarray,
    bundle_starts: np.ndarray,
    bundle_columns: np.ndarray,
    bundle_weights: np.ndarray,
) -> None:
    """Interleave the entries of every four rows."""
    for row, vertex in enumerate(order):
        at = bundle_starts[row // BUNDLE] + row % BUNDLE
        for entry in range(starts[vertex], starts[vertex + 1]):
            bundle_columns[at] = row_of_id[columns[entry]]
            bundle_weights[at] = weights[entry]
            at += BUNDLE


@kernel
def _scale_entries(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    """Multiply each weight by the factors of both its ends."""
    scaled = np.empty(len(weights), np.float32)
    for bundle in range(len(starts) - 1):
        for at in range(starts[bundle], starts[bundle + 1]):
            row = bundle * BUNDLE + at % BUNDLE
            scaled[at] = factor[row] * weights[at] * factor[columns[at]]
    return scaled


@kernel
def _row_sums(starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """In float64, without the copy of all weights that SciPy would make."""
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        for entry in range(starts[row], starts[row + 1]):
            sums[row] += weights[np.uint64(entry)]
    return sums
