"""Reading samples a block of rows at a time, whatever holds them."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from distsparse.kernels.threads import spans
from distsparse.samples.types import Block, Samples

_BLOCK_VALUES = 2**21
_WIDEST_DENSIFIED = 4096


def width_of(samples: Samples) -> int:
    """The number of values in one sample."""
    return math.prod(samples.shape[1:])


def read_flat(samples: Samples, rows: slice | np.ndarray) -> Block:
    """Some samples in memory, one to a row. Sparse ones stay sparse."""
    block = samples[rows]
    if sparse.issparse(block):
        return block
    block = np.asarray(block)
    return block.reshape(len(block), width_of(samples))


def dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def is_wide_sparse(block: Block) -> bool:
    """Whether even a block of these samples must stay sparse."""
    return sparse.issparse(block) and block.shape[1] > _WIDEST_DENSIFIED


def dense_if_narrow(block: Block) -> Block:
    """Narrow sparse samples take the dense path, so that their form does not change a result."""
    return block if is_wide_sparse(block) else dense(block)


def row_peaks(block: Block) -> np.ndarray:
    """The largest magnitude in each row, in float64."""
    if isinstance(block, np.ndarray):
        return np.maximum(block.max(axis=1).astype(float), -block.min(axis=1).astype(float))
    return abs(block.astype(float)).max(axis=1).toarray().ravel()


def row_slices(n_rows: int, width: int, at_least: int = 1) -> list[slice]:
    """Blocks of about two million values, which bound memory and still suit matrix products."""
    return spans(n_rows, max(at_least, _BLOCK_VALUES // max(width, 1)))


def flat_blocks(samples: Samples) -> Iterator[Block]:
    """All the samples, in order."""
    for rows in row_slices(samples.shape[0], width_of(samples), at_least=256):
        yield read_flat(samples, rows)
