"""The framelet transform as users call it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import check_adjacency, check_count
from distsparse.graph.framelets import Family, Framelets
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.partition import Partition


class GraphFramelet:
    """A tight wavelet frame W on a graph, so that WᵀW = I. It computes in float32.

    Parameters
    ----------
    adjacency : (vertices, vertices) non-negative weights, sparse or dense.
    family : "haar", "linear", or masks as functions on [0, π], the low-pass one first.
        Their squares must sum to 1.
    levels : the number of scales.
    n_terms : the Chebyshev terms that stand for each mask.
    n_jobs : threads, over groups of sixteen signals. None uses all cores.

    Attributes
    ----------
    scale : the factor on the Laplacian D − A at level 1. Each further level doubles it.
    n_bands : levels × high-pass masks, plus the low-pass band.
    """

    def __init__(
        self,
        adjacency: Any,
        family: Family = "haar",
        levels: int = 1,
        n_terms: int = 8,
        n_jobs: int | None = None,
    ) -> None:
        check_count("levels", levels)
        check_count("n_terms", n_terms, least=2)
        adjacency, _ = check_adjacency(adjacency)
        self.n_vertices = adjacency.shape[0]
        self._graph = Graph(Partition.whole(self.n_vertices, n_jobs), adjacency)
        self._frame = Framelets(self._graph, family, levels, n_terms)
        self.scale = self._frame.scale
        self.n_bands = self._frame.n_bands

    def analyze(self, f: ArrayLike) -> np.ndarray:
        """Signals (vertices, ...) to (bands, vertices, ...): level by level, low-pass last."""

        def transform(signals: np.ndarray) -> np.ndarray:
            bands = self._graph.zeros(signals.shape[-1], self.n_bands)
            self._frame.analyze(self._graph.pack(signals), bands)
            return bands

        return self._by_groups(transform, f, (self.n_vertices,), (self.n_bands, self.n_vertices))

    def synthesize(self, coefficients: ArrayLike) -> np.ndarray:
        """The adjoint of `analyze`, and its inverse: (bands, vertices, ...) to (vertices, ...)."""

        def transform(bands: np.ndarray) -> np.ndarray:
            return self._frame.synthesize(self._graph.pack(bands))

        axes = (self.n_bands, self.n_vertices)
        return self._by_groups(transform, coefficients, axes, (self.n_vertices,))

    def _by_groups(
        self,
        transform: Callable[[np.ndarray], np.ndarray],
        values: ArrayLike,
        axes_in: tuple[int, ...],
        axes_out: tuple[int, ...],
    ) -> np.ndarray:
        array = np.asarray(values)
        if array.shape[: len(axes_in)] != axes_in or array.dtype.kind not in "biuf":
            raise InputError(
                f"Expected real numbers whose shape begins with {axes_in}; got {array.dtype} of "
                f"shape {array.shape}."
            )
        if not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0].tolist()
            raise InputError(f"The value at {place} is NaN or infinite. Replace it with a number.")
        columns = array.reshape(*axes_in, -1)
        result = np.empty((*axes_out, columns.shape[-1]), np.float32)

        def fill(group: slice) -> None:
            block = transform(columns[..., group])
            result[..., group] = self._graph.unpack(block, group.stop - group.start)

        self._graph.partition.map(fill, column_groups(columns.shape[-1]))
        return result.reshape(axes_out + array.shape[len(axes_in) :])
