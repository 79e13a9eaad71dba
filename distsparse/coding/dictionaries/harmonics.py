"""The product of every shift of a sample with a vector of filters, by real Fourier series.

On short axes, multiplying by the cosines and sines outright is many times as fast as an FFT. The
filters lie side by side in the lanes, and a shift and its opposite share their two sums.
"""

import math
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from distsparse.features.shifts import Shifts
from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel

FILTERS = 32 if simd.HAS_WIDE_REGISTERS else 16  # That are correlated together.


class Tables(NamedTuple):
    """What `correlate` needs. Along each axis, a frequency has a cosine part and a sine part."""

    sizes: np.ndarray  # (axes, 3) the counts of its frequencies, distances and shifts
    waves: np.ndarray  # (axes, distances, frequencies, 2) the inverse transform
    targets: np.ndarray  # (axes, distances, 2) the place of that shift and of its opposite, or -1
    places: np.ndarray  # (frequencies × parts,) where each term of a product's series goes
    shifts: np.ndarray  # (shifts,) where each one's products end up


class Harmonics:
    """Transforms flat samples and filters for `correlate`."""

    def __init__(self, shifts: Shifts) -> None:
        self._shape = shape = shifts.shape
        moves = [np.unique(vectors, return_inverse=True) for vectors in (shifts.vectors % shape).T]
        longest = max(shape) // 2 + 1
        sizes, targets = np.zeros((len(shape), 3), int), np.full((len(shape), longest + 1, 2), -1)
        waves = np.zeros((len(shape), longest + 1, longest, 2), np.float32)
        for axis, (size, (steps, _)) in enumerate(zip(shape, moves, strict=True)):
            distances, which = np.unique(np.minimum(steps, size - steps), return_inverse=True)
            targets[axis, which, (2 * steps > size).astype(int)] = np.arange(len(steps))
            sizes[axis] = size // 2 + 1, len(distances), len(steps)
            # A frequency stands for its negative too, unless it is its own.
            weights = np.where(2 * np.arange(size // 2 + 1) % size, 2, 1) / size
            waves[axis, : len(distances), : len(weights)] = (
                _waves(size)[distances] * weights[:, None]
            )
        places = self._by_frequency(np.arange(math.prod(2 * sizes[:, 0]))[None]).ravel()
        ends = np.ravel_multi_index([which for _, which in moves], tuple(sizes[:, 2]))
        self.tables = Tables(sizes, waves, targets, places, ends)
        # Of ‖sample‖ ‖filter‖. Each sum in float32 loses at most a rounding for each of its terms.
        self._roundings = 2 ** len(shape) * np.finfo(np.float32).eps / 2

    def error(self, n_values: int) -> float:
        """Bounds the error of a product, as a share of ‖sample‖ × ‖filter‖."""
        n_terms = 2 ** len(self._shape) * n_values // math.prod(self._shape)
        return float(self._roundings * (n_terms + 2 + np.sum(self.tables.sizes[:, 0] + 2)))

    def of_samples(self, rows: np.ndarray) -> np.ndarray:
        """(samples, frequencies, parts, terms): the weights of a filter's terms in a product."""
        series, parts = self._series(rows), np.arange(2 ** len(self._shape))
        # On each axis the cosine part is cos·cos + sin·sin, and the sine part cos·sin − sin·cos.
        signs = reduce(np.kron, [np.array([[1, 1], [-1, 1]], np.float32)] * len(self._shape))
        mixing = signs * (parts[:, None, None] == parts[:, None] ^ parts)
        mixed = np.tensordot(series, mixing, (3, 0)).swapaxes(2, 3)
        return np.ascontiguousarray(mixed).reshape(*mixed.shape[:3], -1)

    def of_filters(self, filters: np.ndarray) -> np.ndarray:
        """(sets of filters, frequencies, terms, FILTERS), with zeros after the last filter."""
        series = self._series(np.pad(filters, [(0, -len(filters) % FILTERS), (0, 0)]))
        series = series.reshape(-1, FILTERS, series.shape[1], math.prod(series.shape[2:]))
        lanes = simd.aligned_zeros((len(series), *series.shape[2:], FILTERS), np.float32)
        lanes[:] = np.moveaxis(series, 1, -1)
        return lanes

    def room(self) -> np.ndarray:
        """The two buffers that `correlate` works between."""
        return simd.aligned_zeros((2, len(self.tables.places), FILTERS), np.float32)

    def _series(self, rows: np.ndarray) -> np.ndarray:
        """(rows, frequencies, channels, parts), rounded only at the end."""
        values = np.moveaxis(rows.reshape(len(rows), *self._shape, -1), -1, 1)
        for size in self._shape:  # Each axis in turn goes from the front to the back.
            values = np.tensordot(values, _waves(size).reshape(size, -1), (2, 0))
        series = self._by_frequency(values.astype(np.float32))
        return np.moveaxis(series.reshape(len(rows), -1, *series.shape[1:]), 1, 2)

    def _by_frequency(self, values: np.ndarray) -> np.ndarray:
        """From (frequency, part) on each axis to (any, all frequencies, all parts)."""
        n_axes = len(self._shape)
        split = values.reshape(-1, *(n for size in self._shape for n in (size // 2 + 1, 2)))
        order = (0, *range(1, 2 * n_axes, 2), *range(2, 2 * n_axes + 1, 2))
        return split.transpose(order).reshape(len(split), -1, 2**n_axes)


@lru_cache(maxsize=8)
def _waves(size: int) -> np.ndarray:
    """(places, frequencies, 2): cosines and sines."""
    angles = 2 * np.pi / size * np.outer(np.arange(size), np.arange(size // 2 + 1))
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


@kernel
def correlate(
    sample: np.ndarray, filters: np.ndarray, tables: Tables, room: np.ndarray
) -> np.ndarray:
    """The products of one sample with one set of filters. Shift i's are row `tables.shifts[i]`."""
    source, target, places = room[0], room[1], tables.places
    n_frequencies, n_parts, n_terms = sample.shape
    for frequency in range(n_frequencies):
        for part in range(frequency * n_parts, (frequency + 1) * n_parts, 2):
            even = odd = simd.splat(np.float32(0), FILTERS)
            for term in range(n_terms):
                lanes = simd.load(filters, (frequency * n_terms + term) * FILTERS, FILTERS)
                even += lanes * simd.repeat(sample, part * n_terms + term, FILTERS)
                odd += lanes * simd.repeat(sample, (part + 1) * n_terms + term, FILTERS)
            simd.store(source, places[part] * FILTERS, even)
            simd.store(source, places[part + 1] * FILTERS, odd)

    before, after = 1, len(places)
    for axis in range(len(tables.sizes)):
        after //= 2 * tables.sizes[axis, 0]
        _invert(source, target, before, after, tables, axis)
        source, target, before = target, source, before * tables.sizes[axis, 2]
    return source


@kernel
def _invert(
    source: np.ndarray, target: np.ndarray, before: int, after: int, tables: Tables, axis: int
) -> None:
    """From (before, frequencies × 2, after) to (before, shifts, after), two distances at a time."""
    n_frequencies, n_distances, n_shifts = tables.sizes[axis]
    waves, targets, step = tables.waves[axis], tables.targets[axis], after * FILTERS
    span = 2 * waves.shape[1]
    for outer in range(before):
        for inner in range(after):
            read = outer * 2 * n_frequencies * step + inner * FILTERS
            written = outer * n_shifts * step + inner * FILTERS
            for distance in range(0, n_distances, 2):
                a = b = c = d = simd.splat(np.float32(0), FILTERS)
                for part in range(0, 2 * n_frequencies, 2):
                    cosines = simd.load(source, read + part * step, FILTERS)
                    sines = simd.load(source, read + (part + 1) * step, FILTERS)
                    at = distance * span + part
                    a += cosines * simd.repeat(waves, at, FILTERS)
                    b += sines * simd.repeat(waves, at + 1, FILTERS)
                    c += cosines * simd.repeat(waves, at + span, FILTERS)
                    d += sines * simd.repeat(waves, at + span + 1, FILTERS)
                _put(target, written, step, targets[distance, 0], a + b)
                _put(target, written, step, targets[distance, 1], a - b)
                _put(target, written, step, targets[distance + 1, 0], c + d)
                _put(target, written, step, targets[distance + 1, 1], c - d)


@kernel
def _put(target: np.ndarray, start: int, step: int, place: int, products: simd.Vector) -> None:
    if place >= 0:
        simd.store(target, start + place * step, products)
