"""An orthonormal basis of one query's active atoms, updated as atoms come and go.

Row i of `basis` is [q | t]: a unit vector q in its first `width` columns, then the coefficients
that give q + Σ t[j]·atom[j] = 0. The t are triangular: they are the inverse of a QR
factorisation's R, kept as such so that no step waits on a triangular solve. Everything beyond the
triangle and the `size` rows in use is zero, so loops run over whole vectors and four rows at once.

A point [residual | coefficients] and a direction of travel have the layout of a row.
"""

import numpy as np

from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel

LANES = 8

_CANCELLED = 1e-4
_LEANING = 1e-13


def padded(count: int) -> int:
    """`count` rounded up to whole vectors."""
    return count + -count % LANES


@kernel
def dot_four(
    matrix: np.ndarray, starts: tuple[int, int, int, int], vector: np.ndarray, length: int
) -> tuple[float, float, float, float]:
    """The products of `vector` with the four stretches of `matrix` that begin at `starts`."""
    first = second = third = fourth = simd.splat(0.0, LANES)
    for column in range(0, length, LANES):
        entries = simd.load(vector, column, LANES)
        first += entries * simd.load(matrix, starts[0] + column, LANES)
        second += entries * simd.load(matrix, starts[1] + column, LANES)
        third += entries * simd.load(matrix, starts[2] + column, LANES)
        fourth += entries * simd.load(matrix, starts[3] + column, LANES)
    return simd.total(first), simd.total(second), simd.total(third), simd.total(fourth)


@kernel
def squared_length(vector: np.ndarray, length: int) -> float:
    squares = simd.splat(0.0, LANES)
    for column in range(0, length, LANES):
        entries = simd.load(vector, column, LANES)
        squares += entries * entries
    return simd.total(squares)


@kernel
def add_multiple(
    vector: np.ndarray, factor: float, matrix: np.ndarray, start: int, length: int
) -> None:
    """Add `factor` times the stretch of `matrix` that begins at `start` to `vector`."""
    factors = simd.splat(factor, LANES)
    for column in range(0, length, LANES):
        added = factors * simd.load(matrix, start + column, LANES)
        simd.store(vector, column, simd.load(vector, column, LANES) + added)


@kernel
def project(
    basis: np.ndarray, size: int, width: int, direction: np.ndarray, slack: np.ndarray, bent: bool
) -> None:
    """Move what the active atoms can explain from the vector part of `direction` to its
    coefficients. If `bent`, leave the vector a product of −slack[j] with atom j, rather than 0.
    """
    stride, last = basis.shape[1], (size - 1) // 4 * 4
    for done in range(0, size, 4):
        row = done if size % 2 else last - done  # Start on the rows that are still in cache.
        at = row * stride
        starts = (at, at + stride, at + 2 * stride, at + 3 * stride)
        a, b, c, d = dot_four(basis, starts, direction, width)
        if bent:
            tails = (starts[0] + width, starts[1] + width, starts[2] + width, starts[3] + width)
            e, f, g, h = dot_four(basis, tails, slack, row + 4)
            a, b, c, d = a - e, b - f, c - g, d - h
        for column in range(0, width + row + 4, LANES):
            entries = simd.load(direction, column, LANES)
            entries -= simd.splat(a, LANES) * simd.load(basis, starts[0] + column, LANES)
            entries -= simd.splat(b, LANES) * simd.load(basis, starts[1] + column, LANES)
            entries -= simd.splat(c, LANES) * simd.load(basis, starts[2] + column, LANES)
            entries -= simd.splat(d, LANES) * simd.load(basis, starts[3] + column, LANES)
            simd.store(direction, column, entries)


@kernel
def orthogonalise(basis: np.ndarray, size: int, width: int, direction: np.ndarray) -> None:
    """Project an atom, twice if it cancelled heavily or a sample of rows shows it still leaning."""
    before = squared_length(direction, width)
    project(basis, size, width, direction, direction, size < 0)
    after, step = squared_length(direction, width), size // 4 * basis.shape[1]
    a, b, c, d = dot_four(basis, (size * 0, step, 2 * step, 3 * step), direction, width)
    if after < _CANCELLED * before or a * a + b * b + c * c + d * d > _LEANING**2 * after:
        project(basis, size, width, direction, direction, size < 0)


@kernel
def append(basis: np.ndarray, size: int, width: int, direction: np.ndarray, length: float) -> None:
    """Add the atom that was projected to `direction`, whose vector part has this `length`."""
    gain = simd.splat(1 / length, LANES)
    for column in range(0, width + size, LANES):
        entries = gain * simd.load(direction, column, LANES)
        simd.store(basis, size * basis.shape[1] + column, entries)
    basis[size, width + size] = -1 / length


@kernel
def remove(basis: np.ndarray, size: int, width: int, place: int, freed: np.ndarray) -> None:
    """Rotate the atom at `place` into one row, and take that row out into `freed`.

    `freed` is the direction that the other atoms do not span. It still has the removed column.
    """
    stride, pivot = basis.shape[1], width + place
    for column in range(0, width + size, LANES):
        simd.store(freed, column, simd.load(basis, place * stride + column, LANES))
    gathered = basis[place, pivot]
    squares = gathered**2
    for row in range(place + 1, size):
        entry = basis[row, pivot]
        squares += entry**2
        length = np.sqrt(squares)
        cosine, sine = simd.splat(gathered / length, LANES), simd.splat(entry / length, LANES)
        gathered = length
        for column in range(0, width + row + 1, LANES):
            lower = simd.load(basis, row * stride + column, LANES)
            carried = simd.load(freed, column, LANES)
            simd.store(basis, (row - 1) * stride + column, cosine * lower - sine * carried)
            simd.store(freed, column, sine * lower + cosine * carried)
    for row in range(place, size - 1):
        close_gap(basis, row * stride + pivot, row * stride + width + row + 2)
    for column in range(0, width + size, LANES):
        simd.store(basis, (size - 1) * stride + column, simd.splat(0.0, LANES))


@kernel
def close_gap(array: np.ndarray, gap: int, end: int) -> None:
    """Delete the entry at `gap` from a stretch that is followed by zeros from `end` on."""
    for column in range(gap, end, LANES):
        simd.store(array, column, simd.load(array, column + 1, LANES))
