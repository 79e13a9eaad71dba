"""Where a raster lies: which axes are y and x, their coordinates, and the projection."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from distsparse.stores.grids import PROJECTION, Grid

type Axes = tuple[Hashable, Hashable]  # The dimensions that run down and across.

_DOWN = {"y", "lat", "latitude", "northing", "row", "rows", "line", "lines"}
_ACROSS = {"x", "lon", "long", "longitude", "easting", "col", "cols", "column", "columns"}


def named_axes(array: xr.DataArray) -> Axes | None:
    """The dimensions that the array's own names, or their attribute `axis`, say are y and x."""

    def find(names: set[str], letter: str) -> Hashable | None:
        marked = (
            d for d in array.dims if d in array.coords and array[d].attrs.get("axis") == letter
        )
        return next(marked, None) or next((d for d in array.dims if str(d).lower() in names), None)

    down, across = find(_DOWN, "Y"), find(_ACROSS, "X")
    return (down, across) if down and across else None


def grid_of(array: xr.DataArray, axes: Axes, among: xr.Dataset) -> Grid:
    """The grid of an array `among` others, one of which may describe its projection."""
    coordinates: dict[str, Any] = {
        name: (array[axis].to_numpy(), _plain(array[axis].attrs))
        for name, axis in zip("yx", axes, strict=True)
        if axis in array.coords and array[axis].dtype.kind in "iuf"
    }
    mapping = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping") or PROJECTION
    projection = _plain(among[mapping].attrs) if mapping in among.variables else {}
    return Grid((array.sizes[axes[0]], array.sizes[axes[1]]), coordinates, projection)


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    """As JSON values."""
    return {
        str(name): np.asarray(value).tolist()
        for name, value in attributes.items()
        if np.asarray(value).dtype.kind in "biuU" or np.isfinite(value).all()
    }
