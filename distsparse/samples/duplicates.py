"""Repeated rows, which would otherwise fill one another's neighbour lists."""

from hashlib import sha256

import numpy as np

from distsparse.samples.blocks import flat_blocks
from distsparse.samples.types import Samples

_COPIES_KEPT = 4


def row_hashes(samples: Samples) -> np.ndarray:
    """A 64-bit hash of each row, the same in every process.

    Among ten million rows, two agree by chance once in 400,000 data sets.
    """
    digests = bytearray()
    for block in flat_blocks(samples):
        if isinstance(block, np.ndarray):
            rows = (row.tobytes() for row in block)
        else:
            spans = map(slice, block.indptr[:-1], block.indptr[1:])
            rows = (block.indices[span].tobytes() + block.data[span].tobytes() for span in spans)
        digests += b"".join(sha256(row).digest()[:8] for row in rows)
    return np.frombuffer(digests, np.int64)


def merge_copies(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that become vertices, in order, and each row's vertex.

    A few copies of a row tell of the density there, and stay. Further ones join the first, as do
    all copies where they make up most of the data.
    """
    order = np.argsort(hashes, kind="stable")
    run_start = np.searchsorted(hashes[order], hashes[order])
    copy_number = np.arange(len(order)) - run_start
    n_kept = _COPIES_KEPT if np.mean(copy_number > 0) < 0.25 else 1
    stands_in = np.empty_like(order)
    stands_in[order] = np.where(copy_number < n_kept, order, order[run_start])
    return np.unique(stands_in, return_inverse=True)


def distinct_rows(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    return merge_copies(row_hashes(samples))
