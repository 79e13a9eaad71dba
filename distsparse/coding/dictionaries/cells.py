"""Dividing a dictionary's atoms into cells, the runs in which they are priced or passed over."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from distsparse.coding.dictionaries.panels import LONGEST_CELL, WIDEST_PANEL, Cells
from distsparse.kernels.threads import serial_blas, spans
from distsparse.neighbors.cells import fit_cells

_RUN = 4 * WIDEST_PANEL
_CELL = LONGEST_CELL // 2
_SAMPLE_PER_CENTRE = 16
_BLOCK_VALUES = 2**17


def cells_in_order(groups: np.ndarray) -> Cells:
    """Cells of atoms as they come. Groups are numbered from 0."""
    order, ends = np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))
    starts = np.concatenate([np.arange(*span, _RUN) for span in pairwise([0, *ends])])
    return Cells(order, np.append(starts, len(order)), groups[order[starts]])


def cells_of_like_atoms(atoms: np.ndarray, groups: np.ndarray) -> Cells:
    """Cells by two levels of k-means, which cost a few dozen products for each atom."""
    random = np.random.default_rng(0)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    cells: list[np.ndarray] = []
    with serial_blas:
        for rows in filter(len, members):
            branches = _clusters(atoms, rows, round((len(rows) / _CELL) ** 0.5), random)
            leaves = [
                leaf
                for branch in branches
                for leaf in _clusters(atoms, branch, round(len(branch) / _CELL), random)
            ]
            cells += _whole_panels(leaves)
    starts = np.cumsum([0, *map(len, cells)])
    order = np.concatenate(cells)
    return Cells(order, starts, groups[order[starts[:-1]]])


def _clusters(
    atoms: np.ndarray, rows: np.ndarray, count: int, random: np.random.Generator
) -> list[np.ndarray]:
    """`rows` in about `count` parts."""
    if count < 2:
        return [rows]
    sample = atoms[random.choice(rows, _SAMPLE_PER_CENTRE * count, replace=False)]
    scale = np.abs(sample).max() or 1
    centres = fit_cells((sample / scale).astype(np.float32), count)
    blocks = spans(len(rows), _BLOCK_VALUES // atoms.shape[1] + 1)
    with np.errstate(all="ignore"):  # Any cell will do for an atom that overflows.
        halves, axes = np.vecdot(centres, centres) / 2, (centres.T / scale).astype(atoms.dtype)
        nearest = np.concatenate(
            [(atoms.take(rows[b], 0) @ axes - halves).argmax(1) for b in blocks]
        )
    ends = np.cumsum(np.bincount(nearest))[:-1]
    return np.split(rows[np.argsort(nearest.astype(np.uint16), kind="stable")], ends)


def _whole_panels(clusters: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The clusters, with their borders moved so that no lane is idle, and none of them long."""
    rows = np.concatenate(clusters)
    borders = np.round(np.cumsum([0, *map(len, clusters)][:-1]) / WIDEST_PANEL).astype(int)
    for start, stop in pairwise([*np.minimum(WIDEST_PANEL * borders, len(rows)), len(rows)]):
        yield from (rows[start:stop][span] for span in spans(stop - start, LONGEST_CELL))
