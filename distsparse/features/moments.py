"""Means, variances and principal components, as reductions over blocks of rows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from distsparse.samples.blocks import dense, is_wide_sparse
from distsparse.samples.rows import stack
from distsparse.samples.types import Block

Blocks = Callable[[], Iterable[Block]]  # Each call starts a pass over dense or sparse blocks.

_EXACT_SIDE = 2048  # Up to this many samples or features, the components are exact.
_EXACT_VALUES = 2**27  # The most values to hold at once for the samples' Gram matrix.
_POWER_STEPS = 3
_NULL = 1e-10  # Of the largest variance.
_LEAST_VARIANCE = 1e-200  # A smaller one counts as 0, since dividing by it could overflow.


class Moments(NamedTuple):
    n_samples: int
    mean: np.ndarray
    variance: np.ndarray

    @property
    def standard_gains(self) -> np.ndarray:
        """The factors that give each feature unit variance, and remove a constant one."""
        return 1 / np.sqrt(np.where(self.variance > 0, self.variance, np.inf))


class Components(NamedTuple):
    axes: np.ndarray  # (features, components), orthonormal
    variances: np.ndarray  # (components,), falling


def moments(blocks: Blocks) -> Moments:
    """Each feature's mean and variance. An offset far larger than the spread costs no accuracy."""
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for block in blocks():
        size = block.shape[0]
        if sparse.issparse(block):
            block = sparse.csr_array(block, dtype=np.float64)
            block_mean = block.sum(axis=0) / size
            block_squares = np.maximum(block.power(2).sum(axis=0) - size * block_mean**2, 0)
        else:
            # Measured from its first row, a constant feature has a variance of exactly 0.
            moved = np.subtract(block, block[0], dtype=np.float64)
            shift = moved.mean(axis=0)
            block_mean = block[0] + shift
            block_squares = np.maximum(np.einsum("ij,ij->j", moved, moved) - size * shift**2, 0)
        apart, share = block_mean - mean, size / (count + size)
        mean, squares = mean + share * apart, squares + block_squares + count * share * apart**2
        count += size
    return Moments(count, mean, np.where(squares > _LEAST_VARIANCE, squares / count, 0))


def principal_components(
    blocks: Blocks,
    found: Moments,
    n_components: int,
    gains: np.ndarray | float = 1.0,
    seed: int = 0,
) -> Components:
    """The leading components of (samples − mean) × gains, less any of no variance."""
    count, mean, width = found.n_samples, found.mean, len(found.mean)
    gains = np.broadcast_to(gains, width)
    if width <= min(count, _EXACT_SIDE):
        scatter = np.zeros((width, width))
        for block in blocks():
            centred = dense(block) - mean
            scatter += centred.T @ centred
        squares, axes = _leading(scatter * np.outer(gains, gains), n_components)
    elif count <= _EXACT_SIDE and count * width <= _EXACT_VALUES:
        rows = stack(list(blocks()))
        squares, weights = _leading(gram_matrix(rows, mean, gains), n_components)
        axes = gains[:, None] * _centred_sums(rows, mean, weights / np.sqrt(squares))
    else:
        squares, axes = _by_subspace_iteration(blocks, mean, gains, n_components, seed)
    return Components(axes, squares / count)


def gram_matrix(rows: Block, mean: np.ndarray, gains: np.ndarray | float) -> np.ndarray:
    """The products of the rows of (rows − mean) × gains with one another."""
    if not is_wide_sparse(rows):
        centred = dense(rows) - mean
        centred *= gains
        return centred @ centred.T
    scaled, centre = sparse.csr_array(rows * np.broadcast_to(gains, len(mean))), mean * gains
    along = scaled @ centre
    return (scaled @ scaled.T).toarray() - along - along[:, None] + centre @ centre


def _centred_sums(rows: Block, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows − mean)ᵀ · weights, without making sparse rows dense."""
    if sparse.issparse(rows):
        return rows.T @ weights - np.outer(mean, weights.sum(axis=0))
    return (rows - mean).T @ weights


def _leading(scatter: np.ndarray, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = linalg.eigh(scatter, driver="evd", check_finite=False)
    rank = min(n_components, np.count_nonzero(values > max(_NULL * values[-1], _LEAST_VARIANCE)))
    return values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])


def _by_subspace_iteration(
    blocks: Blocks, mean: np.ndarray, gains: np.ndarray, n_components: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    size = min(n_components + 10 + n_components // 4, len(mean))
    scattered = np.random.default_rng(seed).standard_normal((len(mean), size))
    for _ in range(_POWER_STEPS + 1):
        basis = linalg.qr(scattered, mode="economic", check_finite=False)[0]
        probes = np.ascontiguousarray(basis * gains[:, None])
        scattered = np.zeros(basis.shape)
        for block in blocks():
            if sparse.issparse(block):
                scattered += _centred_sums(block, mean, block @ probes - mean @ probes)
            else:
                centred = block - mean
                scattered += centred.T @ (centred @ probes)
        scattered *= gains[:, None]
    squares, mixtures = _leading(basis.T @ scattered, n_components)
    return squares, basis @ mixtures
