"""Pricing every shift of every sample without generating the atoms.

An atom is [(shifted sample − mean) · projection, lift] times the gain that gives it unit length. So
its product with a residual is one correlation of the sample with projection · residual, times that
gain. The gains are found once, and a round then costs in proportion to the queries that remain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distsparse.coding.dictionaries.harmonics import FILTERS, Harmonics, Tables, correlate
from distsparse.coding.dictionaries.shortlists import Lists, Question, Shortlist, cut_back
from distsparse.features.shifts import Shifts
from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel
from distsparse.kernels.threads import map_in_threads
from distsparse.samples.blocks import row_slices

_COPIES = 16  # About the room that a sample's series take, in samples.
_ROUNDING = 1e-6  # Of the few float32 operations that follow a correlation.


class Map(NamedTuple):
    """From a prepared sample to its atom."""

    mean: np.ndarray
    projection: np.ndarray
    lift: float


class _Filters(NamedTuple):
    series: np.ndarray
    constants: np.ndarray  # (filters,) to add to a product before the gain
    tables: Tables


class Correlator:
    """Prices the prepared samples that `read` gives for a slice of rows."""

    offset_error = _ROUNDING  # As a share of an offset.

    def __init__(
        self,
        read: Callable[[slice], np.ndarray],
        n_samples: int,
        shifts: Shifts,
        mapping: Map,
        n_jobs: int | None,
    ) -> None:
        self._read, self._map, self._harmonics = read, mapping, Harmonics(shifts)
        self.blocks = row_slices(n_samples, _COPIES * len(mapping.mean))
        # A constant is the same under every shift, and without it a large offset swamps float32.
        self._level = mapping.mean.mean()
        self._gains = np.empty((n_samples, len(shifts)), np.float32)
        filters = self._filters(mapping.projection.T, 0.0)
        mean_length = np.linalg.norm(mapping.mean - self._level)

        @np.errstate(all="ignore")  # What float32 cannot hold makes the error bound infinite.
        def measure(rows: slice) -> float:
            samples, gains = read(rows) - self._level, self._gains[rows]
            gains[:] = mapping.lift**2
            _add_squares(
                self._harmonics.of_samples(samples), filters, self._harmonics.room(), gains
            )
            gains[:] = np.where(gains < np.inf, 1 / np.sqrt(gains), np.inf)
            return np.max((np.linalg.norm(samples, axis=1) + mean_length) * gains.max(axis=1))

        # A product errs by at most this times its filter's length. So does each feature of an atom.
        reach = np.max(map_in_threads(measure, self.blocks, n_jobs))
        slip = reach * self._harmonics.error(len(mapping.mean)) * np.linalg.norm(mapping.projection)
        self.error = 2 * slip + _ROUNDING * len(mapping.projection.T)  # For a residual of length 1.

    def scan(self, question: Question, blocks: list[slice]) -> Shortlist:
        """Scores within `error` × the residual's length of the true ones, tight atoms included."""
        residuals, (_, projection, lift) = question.residuals, self._map
        # Row by row, since a matrix product would round differently in another batch.
        filters = (residuals[:, None, : projection.shape[1]] @ projection.T)[:, 0]
        filters = self._filters(filters, lift * residuals[:, -1])
        offsets = np.pad(question.offsets.T, [(0, 0), (0, -len(residuals) % FILTERS)])
        offsets = np.ascontiguousarray(offsets, np.float32)
        lists, room = Lists.empty(question), self._harmonics.room()
        for rows in blocks:
            samples = self._harmonics.of_samples(self._read(rows) - self._level)
            _scan(samples, rows.start, self._gains, filters, offsets, room, question, lists)
        return lists.closed(question.length)

    def _filters(self, filters: np.ndarray, lifted: np.ndarray | float) -> _Filters:
        constants = lifted - np.vecdot(filters, self._map.mean - self._level)
        constants = np.pad(constants, (0, -len(filters) % FILTERS)).astype(np.float32)
        return _Filters(self._harmonics.of_filters(filters), constants, self._harmonics.tables)


@kernel
def _add_squares(
    samples: np.ndarray, filters: _Filters, room: np.ndarray, squares: np.ndarray
) -> None:
    for index, series in enumerate(filters.series):
        constants = simd.load(filters.constants, index * FILTERS, FILTERS)
        for row, sample in enumerate(samples):
            products = correlate(sample, series, filters.tables, room)
            for shift, place in enumerate(filters.tables.shifts):
                features = simd.load(products, place * FILTERS, FILTERS) + constants
                squares[row, shift] += simd.total(features * features)


@kernel
def _scan(
    samples: np.ndarray,
    first_row: int,
    gains: np.ndarray,
    filters: _Filters,
    offsets: np.ndarray,
    room: np.ndarray,
    question: Question,
    lists: Lists,
) -> None:
    (n_groups, width), n_shifts = offsets.shape, gains.shape[1]
    cuts, scores = np.full(width, np.inf, np.float32), np.empty(FILTERS, np.float32)
    for query, cut in enumerate(lists.cuts):
        cuts[query] = cut
    for index, series in enumerate(filters.series):
        first = index * FILTERS
        constants = simd.load(filters.constants, first, FILTERS)
        for row in range(first_row, first_row + len(samples)):
            products = correlate(samples[row - first_row], series, filters.tables, room)
            for shift, place in enumerate(filters.tables.shifts):
                found = simd.load(products, place * FILTERS, FILTERS) + constants
                found *= simd.repeat(gains, row * n_shifts + shift, FILTERS)
                found += simd.load(offsets, (n_groups > 1) * shift * width + first, FILTERS)
                found = simd.maximum(found, simd.splat(np.float32(0), FILTERS) - found)
                lanes = simd.greater_bits(found, simd.load(cuts, first, FILTERS))
                simd.store(scores, 0, found)
                while lanes:
                    lane, lanes = simd.lowest_bit(lanes), lanes & (lanes - 1)
                    query, atom = first + lane, row * n_shifts + shift
                    if question.excluded[query, 0] <= atom < question.excluded[query, 1]:
                        continue
                    size, cut = lists.sizes[query], lists.cuts[query]
                    largest = max(lists.largest[query], scores[lane])
                    lists.atoms[query, size], lists.scores[query, size] = atom, scores[lane]
                    size += scores[lane] > cut
                    if size == lists.atoms.shape[1]:
                        size, cut = cut_back(lists, query, size, cut, largest, question.length)
                    lists.sizes[query], lists.largest[query] = size, largest
                    lists.cuts[query] = cuts[query] = cut
