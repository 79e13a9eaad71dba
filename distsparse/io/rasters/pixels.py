"""A scene's pixels as samples, row after row. They are read and processed a tile at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from distsparse.features.steps.context import Context
from distsparse.io.rasters.axes import Axes
from distsparse.io.rasters.files import opened
from distsparse.io.samples import rows_source
from distsparse.kernels.threads import spans
from distsparse.samples.rows import LazyArray, Rows
from distsparse.stores.grids import Grid

Box = tuple[slice, slice]  # Some rows and columns.

_TILE_VALUES = 2**23
_BLOCK_VALUES = 2**23
_CELL = 96  # Scattered pixels are read together if they lie in one square of this side.
_MOST_COLOURS = 4


@dataclass(frozen=True)
class Scene:
    """The arrays `names` of a file or data set. Every axis but the two `axes` holds bands."""

    source: str | xr.Dataset
    names: tuple[str, ...]
    axes: Axes
    grid: Grid
    n_bands: int

    def tiles(self, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        """Each box as float32 of (y, x, band), with NaN for no data."""
        with opened(self.source) as rasters:
            for box in boxes:
                window = dict(zip(self.axes, box, strict=True))
                parts = [self._bands(rasters.variables[name][window]) for name in self.names]
                with np.errstate(over="ignore"):
                    tile = np.concatenate(parts, axis=2, dtype=np.float32)
                tile[_is_filler(tile)] = np.nan
                yield tile

    def around(self, box: Box, margin: int) -> Box:
        rows, columns = (
            slice(max(part.start - margin, 0), min(part.stop + margin, size))
            for part, size in zip(box, self.grid.shape, strict=True)
        )
        return rows, columns

    def features_at(self, pixels: np.ndarray, contexts: Sequence[Context]) -> list[np.ndarray]:
        """Each context's features for the pixels with these numbers."""
        y, x = np.divmod(pixels, self.grid.shape[1])
        cells = y // _CELL * self.grid.shape[1] + x // _CELL
        order = np.argsort(cells, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        boxes = [(_span(y[group]), _span(x[group])) for group in groups]
        windows = [self.around(box, max(each.margin for each in contexts)) for box in boxes]
        found = [np.empty((len(pixels), each.n_features), np.float32) for each in contexts]
        for group, box, window, tile in zip(
            groups, boxes, windows, self.tiles(windows), strict=True
        ):
            for context, features in zip(contexts, found, strict=True):
                rows, columns = needed = self.around(box, context.margin)
                smooth = context.of_tile(tile[_within(window, needed)])
                features[group] = smooth[y[group] - rows.start, x[group] - columns.start]
        return found

    def _bands(self, window: xr.Variable) -> np.ndarray:
        values = window.compute(scheduler="synchronous").transpose(*self.axes, ...).to_numpy()
        return values.reshape(*values.shape[:2], -1)


class Pixels(Rows):
    """The features that a `context` gives each pixel. A pixel without data has NaN."""

    def __init__(self, scene: Scene, context: Context) -> None:
        height, width = scene.grid.shape
        n_rows = max(1, _BLOCK_VALUES // (width * context.n_features))
        super().__init__((height * width, context.n_features), np.float32, n_rows * width)
        self.scene, self.context, self.shared = scene, context, isinstance(scene.source, str)

    def read(self, start: int, stop: int) -> np.ndarray:
        scene, margin, width = self.scene, self.context.margin, self.scene.grid.shape[1]
        top, bottom = start // width, -(-stop // width)
        side = max(math.isqrt(_TILE_VALUES // scene.n_bands) - 2 * margin, _CELL)
        across = max(side, side**2 // (min(bottom - top, side) + 2 * margin))
        strips = [slice(top + part.start, top + part.stop) for part in spans(bottom - top, side)]
        boxes = [(strip, columns) for strip in strips for columns in spans(width, across)]
        windows = [scene.around(box, margin) for box in boxes]
        features = np.empty((bottom - top, width, self.shape[1]), np.float32)
        for box, window, tile in zip(boxes, windows, scene.tiles(windows), strict=True):
            place = _within((slice(top, bottom), slice(0, width)), box)
            features[place] = self.context.of_tile(tile)[_within(window, box)]
        return features.reshape(-1, self.shape[1])[start - top * width : stop - top * width]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.scene.features_at(rows, [self.context])[0]


def pixels_of(dataset: xr.Dataset) -> Pixels | None:
    """The samples of a data set, if it is a scene."""
    return rows if isinstance(rows := rows_source(dataset), Pixels) else None


def grid_in(dataset: xr.Dataset) -> Grid | None:
    pixels = pixels_of(dataset)
    return None if pixels is None else pixels.scene.grid


def with_context(dataset: xr.Dataset, context: Context) -> xr.Dataset:
    """A scene's data set, with the features of a fitted `context` in place of its bands."""
    bands = pixels_of(dataset)
    assert bands is not None
    pixels = Pixels(bands.scene, context)
    return dataset.drop_vars("data").assign(data=(("sample", "feature"), LazyArray(pixels)))


def _is_filler(tile: np.ndarray) -> np.ndarray:
    """Where every band holds one value of the sort that files use for no data, undeclared."""
    first = tile[..., 0]
    is_filler = (first <= -9999) | (first >= 1e30)
    if tile.shape[2] > _MOST_COLOURS:  # In a photograph, black and white are data.
        is_filler |= np.isin(first, (0, -999, 255, 65535))
    is_filler[is_filler] = (tile[is_filler] == first[is_filler, None]).all(axis=1)
    return is_filler


def _span(positions: np.ndarray) -> slice:
    return slice(int(positions.min()), int(positions.max()) + 1)


def _within(outer: Box, inner: Box) -> Box:
    rows, columns = (
        slice(part.start - whole.start, part.stop - whole.start)
        for whole, part in zip(outer, inner, strict=True)
    )
    return rows, columns
