"""Ruling out far candidates with products of bytes, which are four times as fast as float32's.

Each point is rounded to bytes in a unit of its own, and knows how far that moved it. By the
triangle inequality, no pair is ruled out that could enter a list. The rest are measured in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import (
    HAS_BYTE_PRODUCTS,
    HAS_WIDE_REGISTERS,
    add_byte_products,
    as_float32,
    greater_bits,
    load,
    lowest_bit,
    maximum,
    repeat,
    splat,
    total,
)
from distsparse.neighbors.lists import farthest, insert

PANEL = 64 if HAS_WIDE_REGISTERS else 16  # Candidates that are compared together,
_QUERIES = 6  # and the queries that they are compared with, which together fill the registers.
_LEAST_QUERIES = 16  # For fewer, rounding the candidates takes longer than float32 products.
_MOST_FEATURES = 2**16  # Sums of more could overflow.
_MOST_WASTE = 0.1  # The share of pairs measured in vain at which float32 products are faster.
_OFFSET = 128  # The instruction takes one side's bytes as unsigned.


class Rounded(NamedTuple):
    """Points as `words` of four bytes times their `unit`, which is within `error` of the truth.

    `norm` is the rounded point's squared length, and `bias` undoes the other side's offset.
    """

    words: np.ndarray
    unit: np.ndarray
    norm: np.ndarray
    error: np.ndarray
    bias: np.ndarray


def is_worthwhile(queries: np.ndarray) -> bool:
    n_queries, n_features = queries.shape
    return HAS_BYTE_PRODUCTS and n_queries >= _LEAST_QUERIES and n_features <= _MOST_FEATURES


def round_queries(points: np.ndarray) -> Rounded:
    return Rounded(*_round(points, _QUERIES, _OFFSET))


def round_candidates(points: np.ndarray) -> Rounded:
    return Rounded(*_round(points, PANEL, 0))


@kernel
def _round(points: np.ndarray, height: int, offset: int) -> tuple[np.ndarray, ...]:
    """The words are in panels of `height` points, and a panel has one word of each at a time."""
    n_points, n_features = points.shape
    n_padded, depth = -(-n_points // height) * height, -(-n_features // 4)
    memory = np.empty(n_padded * depth + 16, np.int32)
    words = memory[-np.int64(memory.ctypes.data) % 64 // 4 :]  # On a cache line.
    unit, error = np.zeros(n_padded, np.float32), np.zeros(n_padded, np.float32)
    norm, bias = np.full(n_padded, np.nan, np.float32), np.zeros(n_padded, np.int32)
    octets = np.full(4 * depth, offset, np.uint8)
    quads, bits = octets.view(np.int32), points.view(np.int32)
    for row in range(n_points):
        largest = np.int32(0x0D000000)  # About 4e-31. Magnitudes are in the order of their bits.
        for feature in range(n_features):
            largest = np.int32(max(largest, np.int32(bits[row, feature] & 0x7FFFFFFF)))
        step = np.int32(largest).view(np.float32) / np.float32(127)
        gain, summed = np.float32(1) / step, np.int32(0)
        squares = missed = np.float32(0)
        for feature in range(n_features):
            scaled = points[row, feature] * gain
            level = np.rint(scaled)
            octets[feature] = np.int32(level) + offset
            summed = np.int32(summed + np.int32(level))
            squares += level * level
            missed += (scaled - level) * (scaled - level)
        unit[row], norm[row], bias[row] = step, squares * step * step, -_OFFSET * summed
        # The second term covers float32's rounding of a distance that is found from norms.
        error[row] = step * (np.sqrt(missed) + np.float32(1e-3) * np.sqrt(squares))
        first = row // height * height * depth + row % height
        for word in range(depth):
            words[np.uint64(first + word * height)] = quads[word]
    return words, unit, norm, error, bias


@kernel
def sift(
    entries: np.ndarray,
    k: int,
    rows: np.ndarray,
    queries: np.ndarray,
    left: Rounded,
    ids: np.ndarray,
    candidates: np.ndarray,
    right: Rounded,
    mutual: bool,
) -> int:
    """As `NearestLists.offer`, until bytes prove too coarse. Return the count of queries done."""
    depth, n_wasted = -(-queries.shape[1] // 4), 0
    radius, radii = np.zeros(_QUERIES, np.float32), np.zeros(len(right.unit), np.float32)
    hits = np.zeros(_QUERIES, np.int64)
    for place in range(len(ids) if mutual else 0):
        radii[place] = np.sqrt(farthest(entries, ids[place], k))
    for top in range(0, len(rows), _QUERIES):
        if n_wasted > _MOST_WASTE * (top + _LEAST_QUERIES) * len(ids):
            return top
        height = min(_QUERIES, len(rows) - top)
        for line in range(height):
            radius[line] = np.sqrt(farthest(entries, rows[top + line], k))
        for first in range(0, len(ids), PANEL):
            a = b = c = d = e = f = load(right.bias, first, PANEL)
            for word in range(depth):
                theirs = load(right.words, first * depth + word * PANEL, PANEL)
                at = top * depth + word * _QUERIES
                a = add_byte_products(a, repeat(left.words, at, PANEL), theirs)
                b = add_byte_products(b, repeat(left.words, at + 1, PANEL), theirs)
                c = add_byte_products(c, repeat(left.words, at + 2, PANEL), theirs)
                d = add_byte_products(d, repeat(left.words, at + 3, PANEL), theirs)
                e = add_byte_products(e, repeat(left.words, at + 4, PANEL), theirs)
                f = add_byte_products(f, repeat(left.words, at + 5, PANEL), theirs)
            panel = (
                load(right.unit, first, PANEL),
                load(right.norm, first, PANEL),
                load(right.error, first, PANEL),
                load(radii, first, PANEL),
            )
            unit, norm, error = left.unit, left.norm, left.error
            hits[0] = _within(a, unit[top], norm[top], error[top], radius[0], *panel)
            hits[1] = _within(b, unit[top + 1], norm[top + 1], error[top + 1], radius[1], *panel)
            hits[2] = _within(c, unit[top + 2], norm[top + 2], error[top + 2], radius[2], *panel)
            hits[3] = _within(d, unit[top + 3], norm[top + 3], error[top + 3], radius[3], *panel)
            hits[4] = _within(e, unit[top + 4], norm[top + 4], error[top + 4], radius[4], *panel)
            hits[5] = _within(f, unit[top + 5], norm[top + 5], error[top + 5], radius[5], *panel)
            if not hits[0] | hits[1] | hits[2] | hits[3] | hits[4] | hits[5]:
                continue
            for line in range(height):
                bits, row = hits[line], rows[top + line]
                while bits:
                    column = np.uint64(first + lowest_bit(bits))
                    bits &= bits - 1
                    squared = _squared_distance(queries, top + line, candidates, column)
                    n_wasted += (squared > radius[line] ** 2) & (squared > radii[column] ** 2)
                    if squared < farthest(entries, row, k):
                        insert(entries, row, ids[column], squared)
                    if mutual and squared < farthest(entries, ids[column], k):
                        insert(entries, ids[column], row, squared)
                        radii[column] = np.sqrt(farthest(entries, ids[column], k))
                radius[line] = np.sqrt(farthest(entries, row, k))
    return len(rows)


@kernel
def _within(
    products: Any,
    unit: float,
    norm: float,
    error: float,
    radius: float,
    units: Any,
    norms: Any,
    errors: Any,
    radii: Any,
) -> int:
    """A bit for each candidate of a panel that may be within the query's radius, or its own."""
    reach = maximum(splat(radius, PANEL), radii) + splat(error, PANEL) + errors
    doubled = splat(np.float32(2) * unit, PANEL) * units * as_float32(products)
    return greater_bits(reach * reach, splat(norm, PANEL) + norms - doubled)


@kernel
def _squared_distance(left: np.ndarray, row: int, right: np.ndarray, other: Any) -> np.float32:
    width, squares = left.shape[1], splat(np.float32(0), 16)
    for at in range(0, width - 15, 16):
        difference = load(left, row * width + at, 16) - load(
            right, np.int64(other) * width + at, 16
        )
        squares += difference * difference
    squared = total(squares)
    for feature in range(width - width % 16, width):
        squared += (left[row, feature] - right[other, feature]) ** 2
    return squared
