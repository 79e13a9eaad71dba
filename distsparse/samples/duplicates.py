"""Equal rows, which share a vertex: apart, they would fill one another's neighbour lists."""

from hashlib import sha256

import numpy as np

from distsparse.samples.blocks import read_flat, width_of
from distsparse.samples.partition import Partition
from distsparse.samples.shares import Share
from distsparse.samples.types import Block


class InvalidSample(Exception):
    """Its argument is a row that holds NaN or infinity."""


def number_vertices(share: Share, merges: bool) -> tuple[Partition, np.ndarray, np.ndarray]:
    """The vertices' partition, each own row's vertex, and the own rows that stand for one.

    Vertices are numbered in order of their first rows. An invalid row has the vertex -1.
    """
    samples, width = share.partition, width_of(share.rows)
    # So short that the product with a finite row is finite.
    direction = np.random.default_rng(0).uniform(-0.5, 0.5, width) / width
    keys, hashes = np.empty(samples.n_owned), np.empty(samples.n_owned, np.int64)
    for span, block in share.blocks():
        flat = read_flat(block, slice(None))
        with np.errstate(invalid="ignore"):
            keys[span] = flat @ direction
        hashes[span] = row_hashes(flat) if merges else 0
    rows, valid = np.arange(samples.start, samples.stop), np.isfinite(keys)
    first_invalid = samples.reduce(rows[~valid].min(initial=samples.n_vertices), "min")
    if first_invalid < samples.n_vertices and not share.skips_invalid:
        raise InvalidSample(int(first_invalid))
    first = _first_copies(samples, hashes) if merges else rows
    own = np.flatnonzero(valid & (first == rows))
    distinct, numbers = samples.resized(len(own)), np.full(len(rows), -1)
    numbers[own] = np.arange(distinct.start, distinct.stop)
    return distinct, samples.fetch(numbers, first), own


def row_hashes(block: Block) -> np.ndarray:
    """A 64-bit hash of each row, the same in every process.

    Among ten million rows, two agree by chance once in 400,000 data sets.
    """
    if isinstance(block, np.ndarray):
        rows = (row.tobytes() for row in block)
    else:
        spans = map(slice, block.indptr[:-1], block.indptr[1:])
        rows = (block.indices[span].tobytes() + block.data[span].tobytes() for span in spans)
    return np.frombuffer(b"".join(sha256(row).digest()[:8] for row in rows), np.int64)


def _first_copies(samples: Partition, hashes: np.ndarray) -> np.ndarray:
    """For each own row, the first that equals it. Equal hashes meet at one owner."""
    rows = np.arange(samples.start, samples.stop)
    _, met_hashes, met_rows = samples.route(hashes % samples.n_vertices, hashes, rows)
    _, first, group = np.unique(met_hashes, return_index=True, return_inverse=True)
    asked, answers = samples.route(met_rows, met_rows[first][group])
    rows[asked - samples.start] = answers
    return rows
