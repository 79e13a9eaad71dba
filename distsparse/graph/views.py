"""Ways of looking at the features, each of which gives its own neighbours.

Views are fitted on a sample of rows, and none depends on the data's unit or offset.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from distsparse.threads import map_in_threads

Rows = Any  # A two-dimensional NumPy array or a SciPy CSR.

_WIDEST = 128
_WHITENED = 50
_WIDEST_DENSIFIED = 4096  # Up to here a sparse block takes the dense path, to the same result.
_BLOCK_ENTRIES = 1 << 19
_FARTHEST = 1e15  # Squares of coordinates must stay finite in float32.


@dataclass(frozen=True)
class View:
    """x ↦ ((root(x) − mean)·scale) @ basis, at unit length if `spherical`.

    Where `origin` is set, root(x) is the signed square root of x − origin at unit length.
    """

    name: str
    origin: float | None
    mean: np.ndarray
    scale: np.ndarray
    basis: np.ndarray | None = None
    spherical: bool = False

    def transform(self, rows: Rows, n_jobs: int | None = 1) -> np.ndarray:
        """Float32 points. A sparse input is never made dense as a whole."""
        width = rows.shape[1] if self.basis is None else self.basis.shape[1]
        points = np.empty((rows.shape[0], width), np.float32)
        step = max(_BLOCK_ENTRIES // min(rows.shape[1], _WIDEST_DENSIFIED), 1)

        def fill(start: int) -> None:
            block = self._scaled(_rooted(rows[start : start + step], self.origin))
            if sparse.issparse(block):
                block = block @ self.basis - self._offset
            elif self.basis is not None:
                block = block @ self.basis
            points[start : start + step] = _unit_length(block) if self.spherical else block

        map_in_threads(fill, range(0, len(points), step), n_jobs)
        return points

    def reduced(self, rows: Rows, seed: int) -> Self:
        """This view on the leading principal components of `rows`, which are already rooted."""
        scaled = self._scaled(rows)
        # Sparse rows are not centred, so their mean takes up one direction.
        rank = min(_WIDEST + sparse.issparse(scaled), *scaled.shape)
        basis = randomized_svd(scaled, rank, n_iter=2, random_state=seed)[2].T
        axes, _ = _principal_axes(scaled @ basis)
        return replace(self, basis=np.ascontiguousarray(basis @ axes[:, :_WIDEST]))

    @cached_property
    def _offset(self) -> np.ndarray:
        return (self.mean * self.scale) @ self.basis

    def _scaled(self, block: Rows) -> Rows:
        if sparse.issparse(block):
            return (block @ sparse.diags_array(self.scale)).astype(np.float32)
        centred = block - self.mean
        centred *= self.scale
        return np.clip(centred, -_FARTHEST, _FARTHEST, out=centred).astype(np.float32)


def plain_view(sample: Rows, seed: int) -> View:
    """The features as they are. Only those too wide to be made dense are reduced."""
    rows = _rooted(sample, None)
    view = _centred("raw", None, *_moments(rows))
    return view.reduced(rows, seed) if sparse.issparse(rows) else view


def fit_views(sample: Rows, seed: int, n_jobs: int | None = 1) -> list[View]:
    """The five views of the default graph, in the order in which ties are settled."""
    origin = _median_entry(sample)
    rows, roots = _rooted(sample, None), _rooted(sample, origin)
    mean, deviation = _moments(rows)
    raw = _centred("raw", None, mean, deviation)
    varies = deviation > 1e-12 * np.abs(mean)
    scale = np.divide(1, deviation, out=raw.scale.copy(), where=varies)
    standardized = View("standardized", None, mean, scale)
    root = _centred("root", origin, *_moments(roots))
    if sample.shape[1] > _WIDEST:
        pairs = [(raw, rows), (standardized, rows), (root, roots)]
        raw, standardized, root = map_in_threads(
            lambda pair: pair[0].reduced(pair[1], seed), pairs, n_jobs
        )
    return [
        replace(_whitened(root, sample), name="whitened root", spherical=True),
        replace(_whitened(raw, sample), name="whitened"),
        root,
        raw,
        standardized,
    ]


def _centred(name: str, origin: float | None, mean: np.ndarray, deviation: np.ndarray) -> View:
    return View(name, origin, mean, np.full(len(mean), 1 / (deviation.max() or 1)))


def _whitened(view: View, sample: Rows) -> View:
    """Leading components, each divided by the square root of its standard deviation."""
    axes, deviation = _principal_axes(view.transform(sample))
    kept = min(_WHITENED, max(np.count_nonzero(deviation > 1e-5 * deviation[0]), 1))
    axes = axes[:, :kept] / np.sqrt(np.maximum(deviation[:kept], np.float32(1e-10)))
    return replace(view, basis=axes if view.basis is None else view.basis @ axes)


def _principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes as columns, and the standard deviation along each, largest first."""
    centred = points - points.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
    return axes[:, ::-1].astype(np.float32), np.sqrt(np.abs(variances[::-1]), dtype=np.float32)


def _rooted(block: Rows, origin: float | None) -> Rows:
    if sparse.issparse(block) and (origin or block.shape[1] <= _WIDEST_DENSIFIED):
        block = block.toarray()
    if sparse.issparse(block):
        block = sparse.csr_array(block, dtype=np.float64, copy=True)
        if origin is None:
            return block
        block.data = np.copysign(np.sqrt(np.abs(block.data)), block.data)
        return normalize(block, copy=False)
    if origin is None:
        return block
    offsets = np.subtract(block, origin, dtype=np.float64)
    roots = np.abs(offsets)
    roots /= np.maximum(roots.sum(axis=1, keepdims=True), 1e-300)
    return np.copysign(np.sqrt(roots, out=roots), offsets, out=roots)


def _unit_length(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)


def _moments(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    if sparse.issparse(rows):
        mean = rows.mean(axis=0)
        return mean, np.sqrt(np.maximum(rows.power(2).mean(axis=0) - mean**2, 0))
    return rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)


def _median_entry(sample: Rows) -> float:
    """The background level: zero for counts and for ink on black, wherever they are offset to."""
    if sparse.issparse(sample):
        if 2 * sample.nnz < sample.shape[0] * sample.shape[1]:
            return 0.0
        sample = sample.toarray()
    return float(np.median(sample[:: max(sample.size // 200_000, 1)].astype(np.float64)))
