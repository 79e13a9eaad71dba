"""Atoms and residuals rounded to small integers, and laid out for the processor's vectors.

Products of 16-bit integers run at twice the rate of float32, and of bytes at four times. They give
the same answer in any batch. What rounding takes from each vector is measured, so by Cauchy and
Schwarz a product's error has a strict bound.

Nothing here may leave the process, since its shape suits this processor.
"""

from typing import NamedTuple

import numpy as np

from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel

WIDEST_PANEL = 64
# Atoms whose products stay in registers together.
PANEL = WIDEST_PANEL if simd.HAS_WIDE_REGISTERS else 16
LONGEST_CELL = 16 * WIDEST_PANEL

_BYTE_BIAS = 128  # The instruction wants one side unsigned, so this is added to the atoms' bytes.
_LONGEST = 32000.0  # Of a rounded vector, so that a product fits an int32.
_LARGEST_BYTE = 127.0
_AHEAD = 8  # Rows that are fetched before they are needed.
_FLOAT_ROUNDING = 1e-3  # In steps. It covers float64, even where every entry is on the grid.
_TRIALS = 32


class Grid(NamedTuple):
    """Atoms are rounded as (atom − centre) × gains, and residuals as residual ÷ gains."""

    centre: np.ndarray
    gains: np.ndarray
    in_bytes: bool

    @classmethod
    def fine(cls, n_features: int) -> Grid:
        """Sixteen bits, which suit any atoms."""
        return cls(np.zeros(n_features), np.ones(n_features), False)

    @classmethod
    @np.errstate(all="ignore")
    def quickest(cls, sample: np.ndarray) -> Grid:
        """Bytes, if the processor is quick with them and they tell these atoms' scores apart.

        They do not where the atoms lie close to a subspace, since residuals point out of it.
        """
        n_atoms, n_features = sample.shape
        centre = sample.mean(axis=0, dtype=np.float64)
        ranges = np.abs(sample - centre).max(axis=0)
        # The root shares the evening out between atoms and residuals, which makes the least error.
        gains = np.maximum(ranges, ranges.mean() / 4) ** -0.5
        if not (simd.HAS_BYTE_PRODUCTS and np.isfinite(gains).all() and gains.all()):
            return cls.fine(n_features)

        # What is left of some atoms by a code of some others stands for the residuals.
        code, trials, atoms = np.split(sample - centre, [n_atoms // 16, n_atoms // 16 + _TRIALS])
        basis, _ = np.linalg.qr(code[: n_features // 2].T)
        residuals = (trials - trials @ basis @ basis.T) / gains
        atoms = atoms * gains
        errors = np.abs(atoms).max() * np.linalg.norm(residuals, axis=1)
        errors += np.abs(residuals).max(axis=1) * np.linalg.norm(atoms, axis=1).max()
        errors *= np.sqrt(n_features / 12) / _LARGEST_BYTE
        is_enough = np.median(errors / (residuals @ atoms.T).std(axis=1)) < 1
        return cls(centre, gains, True) if is_enough else cls.fine(n_features)


class Cells(NamedTuple):
    """Atoms in runs, each of one group. Cell i has the rows `order[starts[i] : starts[i + 1]]`."""

    order: np.ndarray
    starts: np.ndarray
    groups: np.ndarray


class Panels(NamedTuple):
    """Rounded vectors, side by side. The panels of one cell share a group and a scale."""

    words: np.ndarray  # (panels, words, lanes) two or four features in each int32
    rows: np.ndarray  # (panels, lanes) each lane's row of the vectors, or -1
    starts: np.ndarray  # (cells + 1,) each cell's first panel
    groups: np.ndarray  # (cells,)
    scales: np.ndarray  # (cells,) what one integer step is worth
    lengths: np.ndarray  # (cells,) of the longest vector, on the grid
    slips: np.ndarray  # (cells,) the farthest that rounding moved a vector
    in_bytes: bool


def pack_atoms(atoms: np.ndarray, cells: Cells, grid: Grid) -> Panels:
    starts = np.append(0, np.cumsum(-(-np.diff(cells.starts) // PANEL)))
    panels = _empty_panels(starts, cells.groups, grid, PANEL)
    _quantise(atoms, cells, grid, _BYTE_BIAS * grid.in_bytes, panels)
    return panels


def pack_residuals(residuals: np.ndarray, grid: Grid) -> tuple[Panels, np.ndarray]:
    """Each residual as a cell of one lane, and what the atoms' bias adds to its products."""
    each = np.arange(len(residuals) + 1)
    panels = _empty_panels(each, each[:-1], grid, 1)
    dual = Grid(0 * grid.centre, 1 / grid.gains, grid.in_bytes)
    _quantise(residuals, Cells(each[:-1], each, each[:-1]), dual, 0, panels)
    if not grid.in_bytes:
        return panels, np.zeros(len(residuals))
    return panels, _BYTE_BIAS * panels.words.view(np.int8).sum(axis=(1, 2), dtype=np.float64)


def _empty_panels(starts: np.ndarray, groups: np.ndarray, grid: Grid, lanes: int) -> Panels:
    n_panels, n_words = int(starts[-1]), -(-len(grid.gains) // (4 if grid.in_bytes else 2))
    words = simd.aligned_zeros((n_panels, n_words, lanes), np.int32)
    rows, (scales, lengths, slips) = np.full((n_panels, lanes), -1), np.empty((3, len(groups)))
    return Panels(words, rows, starts, groups, scales, lengths, slips, grid.in_bytes)


@kernel
def _quantise(vectors: np.ndarray, cells: Cells, grid: Grid, bias: int, panels: Panels) -> None:
    n_features, (_, n_words, lanes) = vectors.shape[1], panels.words.shape
    centre, gains, order = grid.centre, grid.gains, cells.order
    peaks, words = np.zeros(n_features), np.zeros(n_words, np.int32)
    octets, halves = words.view(np.int8), words.view(np.int16)
    for cell in range(len(panels.scales)):
        start, stop, longest = cells.starts[cell], cells.starts[cell + 1], 1e-280
        for place in range(start, stop):
            simd.prefetch_row(vectors, order[min(place + _AHEAD, len(order) - 1)])
            row, squares = order[place], 0.0
            for feature in range(n_features):
                entry = abs((vectors[row, feature] - centre[feature]) * gains[feature])
                peaks[feature] = entry if entry > peaks[feature] else peaks[feature]
                squares += entry * entry
            longest = max(longest, squares)
        peak = 0.0
        for feature in range(n_features if grid.in_bytes else 0):
            peak, peaks[feature] = max(peak, peaks[feature]), 0.0
        scale = max(np.sqrt(longest) / _LONGEST, peak / _LARGEST_BYTE)

        slip, place, steps = 0.0, start, 1 / scale
        for panel in range(panels.starts[cell], panels.starts[cell + 1]):
            for lane in range(lanes):
                if place < stop:  # Spare lanes repeat the last vector, and so raise no maximum.
                    row, squares, place = order[place], 0.0, place + 1
                    for feature in range(n_features):
                        entry = (vectors[row, feature] - centre[feature]) * gains[feature] * steps
                        rounded = np.rint(entry)
                        squares += (entry - rounded) * (entry - rounded)
                        if grid.in_bytes:
                            octets[feature] = np.int32(rounded) + bias
                        else:
                            halves[feature] = np.int32(rounded)
                    panels.rows[panel, lane], slip = row, max(slip, squares)
                for word in range(n_words):
                    panels.words[panel, word, lane] = words[word]
        panels.scales[cell], panels.lengths[cell] = scale, np.sqrt(longest)
        panels.slips[cell] = (np.sqrt(slip) + _FLOAT_ROUNDING) * scale
