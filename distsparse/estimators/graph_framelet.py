"""The framelet transform as users call it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import Matrix, check_adjacency
from distsparse.estimators.validation import check_count
from distsparse.graph.framelets import Family, Framelets
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.samples.partition import Partition


class GraphFramelet:
    """A tight wavelet frame W on a graph, so that WᵀW = I. It computes in float32.

    Parameters
    ----------
    adjacency : array of shape (vertices, vertices)
        Non-negative weights, sparse or dense.
    family
        "haar", "linear", or masks as functions on [0, π], the low-pass one first. Their squares
        must sum to 1.
    levels
        The number of scales.
    n_terms
        The Chebyshev terms that stand for each mask.
    n_jobs
        Threads, over groups of sixteen signals. None uses all cores.

    Attributes
    ----------
    scale
        The factor on the Laplacian D − A at level 1. Each further level doubles it.
    n_bands
        Levels × high-pass masks, plus the low-pass band.

    Examples
    --------
    >>> import numpy as np
    >>> from distsparse import GraphFramelet, adjacency_from_edges
    >>> frame = GraphFramelet(adjacency_from_edges([(0, 1), (1, 2), (2, 3)]), levels=2)
    >>> bands = frame.analyze([1, 1, 5, 5])
    >>> bands.shape
    (3, 4)
    >>> np.allclose(frame.synthesize(bands), [1, 1, 5, 5], atol=1e-3)
    True
    """

    def __init__(
        self,
        adjacency: Matrix,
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
        """Split signals into bands.

        Parameters
        ----------
        f : array of shape (vertices, ...)
            One signal or many.

        Returns
        -------
        coefficients : array of shape (bands, vertices, ...)
            Level by level, with the low-pass band last.
        """

        def transform(signals: np.ndarray, bands: np.ndarray, scratch: np.ndarray) -> np.ndarray:
            self._frame.analyze(self._graph.pack(signals, out=scratch[1]), bands, scratch)
            return bands

        return self._by_groups(transform, f, (self.n_vertices,), (self.n_bands, self.n_vertices))

    def synthesize(self, coefficients: ArrayLike) -> np.ndarray:
        """Join bands into signals. This is the adjoint of `analyze`, and its inverse.

        Parameters
        ----------
        coefficients : (bands, vertices, ...)

        Returns
        -------
        f : (vertices, ...)
        """

        def transform(given: np.ndarray, bands: np.ndarray, scratch: np.ndarray) -> np.ndarray:
            return self._frame.synthesize(self._graph.pack(given, out=bands), scratch)

        axes = (self.n_bands, self.n_vertices)
        return self._by_groups(transform, coefficients, axes, (self.n_vertices,))

    def _by_groups(
        self,
        transform: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        values: ArrayLike,
        axes_in: tuple[int, ...],
        axes_out: tuple[int, ...],
    ) -> np.ndarray:
        array = np.asarray(values)
        if (
            array.shape[: len(axes_in)] != axes_in
            or array.size == 0
            or array.dtype.kind not in "biuf"
        ):
            raise InputError(
                f"Expected real numbers whose shape begins with {axes_in}; got {array.dtype} of "
                f"shape {array.shape}."
            )
        columns = array.reshape(*axes_in, -1).astype(np.float32, copy=False)
        if not np.isfinite(columns).all():
            place = np.argwhere(~np.isfinite(columns.reshape(array.shape)))[0].tolist()
            raise InputError(f"The value at {place} is NaN, infinite or too large for float32.")

        def transformed(group: slice) -> np.ndarray:
            width = group.stop - group.start
            blocks = self._graph.zeros(width, self.n_bands + 2)
            return self._graph.unpack(transform(columns[..., group], blocks[2:], blocks[:2]), width)

        parts = self._graph.partition.map(transformed, column_groups(columns.shape[-1]))
        result = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        return result.reshape(axes_out + array.shape[len(axes_in) :])
