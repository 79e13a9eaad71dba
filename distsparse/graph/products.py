"""The compiled sparse product, on rows whose entries are interleaved in bundles of four."""

from typing import Any

import numpy as np

from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import gather, load, prefetch, repeat, splat, store

LANES = 16
BUNDLE = 4  # Rows that are summed together, so that no addition waits for the one before.
TILE = 64  # Rows whose sums stay in the first-level cache until they are used.

_CACHED = 2**21  # Values. A larger block is in main memory, where it pays to ask for rows ahead.
_AHEAD = 128


@kernel
def multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    diagonal: np.ndarray,
    block: np.ndarray,
    out: np.ndarray,
    scale: float,
    shift: float,
    keep: float,
    source_weights: np.ndarray,
    sources: np.ndarray,
    sink_weights: np.ndarray,
    sinks: np.ndarray,
) -> None:
    """See `Operator.apply`."""
    lanes, size = block.shape[1], block.size
    sums, own = np.empty(TILE * lanes, np.float32), np.empty(TILE, np.float32)
    gains = np.empty(TILE, np.float32)
    scales, keeps = splat(np.float32(scale), LANES), splat(np.float32(keep), LANES)
    for tile in range(0, len(diagonal), TILE):
        first = tile * lanes
        for row in range(0, TILE, LANES):
            shifts = splat(np.float32(shift), LANES)
            store(own, row, scales * load(diagonal, tile + row, LANES) + shifts)
            store(gains, row, scales * load(factors, tile + row, LANES))
        if lanes == 1:
            _sum_rows_of_one(starts, columns, weights, block, tile, sums)
            for row in range(0, TILE, LANES):
                value = load(own, row, LANES) * load(block, first + row, LANES)
                value += keeps * load(out, first + row, LANES)
                value += load(gains, row, LANES) * load(sums, row, LANES)
                store(out, first + row, value)
        else:
            _rows_of_sixteen(starts, columns, weights, block, tile, gains, own, keeps, out)
        for source in range(len(source_weights)):
            weight = repeat(source_weights, source, LANES)
            for at in range(first, first + TILE * lanes, LANES):
                added = weight * load(sources, source * size + at, LANES)
                store(out, at, load(out, at, LANES) + added)
        for sink in range(len(sink_weights)):
            weight = repeat(sink_weights, sink, LANES)
            for at in range(first, first + TILE * lanes, LANES):
                added = weight * load(out, at, LANES)
                store(sinks, sink * size + at, load(sinks, sink * size + at, LANES) + added)


@kernel
def _sum_rows_of_one(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    block: np.ndarray,
    tile: int,
    sums: np.ndarray,
) -> None:
    for row in range(0, TILE, BUNDLE):
        bundle = np.uint32((tile + row) // BUNDLE)  # Unsigned, it needs no test for being negative.
        total = splat(np.float32(0), BUNDLE)
        for at in range(starts[bundle], starts[bundle + 1], BUNDLE):
            total += load(weights, at, BUNDLE) * gather(block, columns, at, BUNDLE)
        store(sums, row, total)


@kernel
def _rows_of_sixteen(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    block: np.ndarray,
    tile: int,
    gains: np.ndarray,
    own: np.ndarray,
    keeps: Any,
    out: np.ndarray,
) -> None:
    for row in range(0, TILE, BUNDLE):
        bundle = np.uint32((tile + row) // BUNDLE)
        if block.size > _CACHED:
            end = min(starts[bundle + 1] + _AHEAD, len(columns))
            for at in range(starts[bundle] + _AHEAD, end):
                prefetch(block, np.int64(columns[np.uint64(at)]) * LANES)
        a = b = c = d = splat(np.float32(0), LANES)
        for at in range(starts[bundle], starts[bundle + 1], BUNDLE):
            a += _term(weights, columns, block, at)
            b += _term(weights, columns, block, at + 1)
            c += _term(weights, columns, block, at + 2)
            d += _term(weights, columns, block, at + 3)
        _finish(repeat(gains, row, LANES) * a, own, row, block, tile, keeps, out)
        _finish(repeat(gains, row + 1, LANES) * b, own, row + 1, block, tile, keeps, out)
        _finish(repeat(gains, row + 2, LANES) * c, own, row + 2, block, tile, keeps, out)
        _finish(repeat(gains, row + 3, LANES) * d, own, row + 3, block, tile, keeps, out)


@kernel
def _term(weights: np.ndarray, columns: np.ndarray, block: np.ndarray, at: int) -> Any:
    return repeat(weights, at, LANES) * load(block, np.int64(columns[np.uint64(at)]) * LANES, LANES)


@kernel
def _finish(
    value: Any,
    own: np.ndarray,
    row: int,
    block: np.ndarray,
    tile: int,
    keeps: Any,
    out: np.ndarray,
) -> None:
    at = (tile + row) * LANES
    value += repeat(own, row, LANES) * load(block, at, LANES)
    store(out, at, value + keeps * load(out, at, LANES))
