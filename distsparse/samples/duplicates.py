"""Equal rows, which share a vertex: apart, they would fill one another's neighbour lists."""

from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from distsparse.samples.blocks import read_flat, width_of
from distsparse.samples.cells import is_invalid
from distsparse.samples.partition import Partition
from distsparse.samples.shares import Share
from distsparse.samples.types import Block


class InvalidSample(Exception):
    """Its argument is a row that holds NaN or infinity."""


class Numbering(NamedTuple):
    """The `distinct` valid samples, numbered in order of their first rows.

    `vertex_of_row` is -1 for an invalid row. `own_rows` are the first rows within the share.
    `ranks` number those in an order that follows from their values alone.
    """

    distinct: Partition
    vertex_of_row: np.ndarray
    own_rows: np.ndarray
    ranks: np.ndarray


def number_vertices(share: Share, merges: bool) -> Numbering:
    """Unless it `merges`, every valid row is a vertex and keeps its place.

    Ranks go by the product with a fixed direction, which no unit or offset of the data reorders.
    Rows that are not numbers go by their hash.
    """
    samples, width = share.partition, width_of(share.rows)
    # So short that the product with a finite row is finite.
    direction = np.random.default_rng(0).uniform(-0.5, 0.5, width) / width
    keys, hashes = np.empty(samples.n_owned), np.empty(samples.n_owned, np.int64)
    for span, block in share.blocks():
        flat = read_flat(block, slice(None))
        hashes[span] = row_hashes(flat) if merges else 0
        with np.errstate(all="ignore"):
            if flat.dtype.kind in "biuf":
                keys[span] = flat @ direction
            else:
                keys[span] = np.where(is_invalid(flat).any(axis=1), np.nan, hashes[span])
    rows, valid = np.arange(samples.start, samples.stop), np.isfinite(keys)
    first_invalid = samples.reduce(rows[~valid].min(initial=samples.n_vertices), "min")
    if first_invalid < samples.n_vertices and not share.skips_invalid:
        raise InvalidSample(int(first_invalid))
    first = _first_copies(samples, hashes) if merges else rows
    own = np.flatnonzero(valid & (first == rows))
    distinct, numbers = samples.resized(len(own)), np.full(len(rows), -1)
    numbers[own] = np.arange(distinct.start, distinct.stop)
    ranks = _ranks(distinct, keys[own]) if merges else numbers[own]
    return Numbering(distinct, samples.fetch(numbers, first), own, ranks)


def row_hashes(block: Block) -> np.ndarray:
    """A 64-bit hash of each row, the same in every process.

    Among ten million rows, two agree by chance once in 400,000 data sets.
    """
    if block.dtype.kind not in "biuf":
        rows = (repr(row).casefold().encode() for row in block.tolist())
    elif isinstance(block, np.ndarray):
        unsigned = block + 0.0 if block.dtype.kind == "f" else block  # -0.0 equals 0.0.
        rows = (row.tobytes() for row in unsigned)
    else:
        spans = map(slice, block.indptr[:-1], block.indptr[1:], strict=True)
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


def _ranks(partition: Partition, keys: np.ndarray) -> np.ndarray:
    """The place of each own key among all. Every partition sorts one range of them."""
    borders = np.sort(partition.fetch(keys, partition.draw(64 * partition.n_partitions, 0)))[64::64]
    sorters = replace(partition, bounds=np.arange(partition.n_partitions + 1))
    ids = np.arange(partition.start, partition.stop)
    _, met_keys, met_ids = sorters.route(np.searchsorted(borders, keys), keys, ids)
    places = np.arange(len(met_ids)) + partition.resized(len(met_ids)).start
    asked, answers = partition.route(met_ids[np.argsort(met_keys, kind="stable")], places)
    ids[asked - partition.start] = answers
    return ids
