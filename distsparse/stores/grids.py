"""The grid of a raster's cube, which has `y` and `x` where other cubes have `sample`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
import zarr

AXES = ("y", "x")
PROJECTION = "spatial_ref"  # The variable whose attributes describe it, as CF and GDAL have it.


@dataclass(frozen=True, eq=False)
class Grid:
    """Pixels are numbered row after row. An axis may have `coordinates`: values and attributes."""

    shape: tuple[int, int]
    coordinates: Mapping[str, tuple[np.ndarray, Mapping[str, Any]]]
    projection: Mapping[str, Any]

    @classmethod
    def read(cls, group: Any) -> Self:
        axes = {name: (group[name][:], dict(group[name].attrs)) for name in AXES if name in group}
        projection = dict(group[PROJECTION].attrs) if PROJECTION in group else {}
        return cls(group["status"].shape, axes, projection)

    @property
    def is_placed(self) -> bool:
        """Whether its coordinates say more than the numbers of the rows and columns."""
        return len(self.coordinates) == len(AXES) and not all(
            np.array_equal(np.floor(values), np.arange(len(values)))
            for values, _ in self.coordinates.values()
        )

    def write(self, group: zarr.Group) -> dict[str, str]:
        """Store the grid. Return the attributes by which a variable refers to it."""
        for name, (values, attributes) in self.coordinates.items():
            group.create_array(name, data=values, dimension_names=[name], attributes={**attributes})
        if not self.projection:
            return {}
        group.create_array(
            PROJECTION, shape=(), dtype="int64", dimension_names=(), attributes={**self.projection}
        )
        return {"coordinates": PROJECTION, "grid_mapping": PROJECTION}


def is_raster(cube: xr.Dataset) -> bool:
    """Whether a cube's samples are pixels, in either of its two forms."""
    return "grid" in cube.attrs


def as_samples(cube: xr.Dataset) -> xr.Dataset:
    """A cube with the dimension `sample`. A raster's pixels get numbers, and keep `y` and `x`."""
    if "sample" in cube.dims or not is_raster(cube):
        return cube
    import dask.array

    shape, n_rows = cube["status"].shape, cube["status"].encoding["chunks"][0]
    chunks = {"y": n_rows, "x": -1}
    flat = cube.drop_dims(AXES).drop_vars(PROJECTION, errors="ignore")
    for name in (*AXES, *cube.data_vars):
        variable = cube[name].variable.to_base_variable()
        others = {axis: size for axis, size in variable.sizes.items() if axis not in AXES}
        spread = variable.chunk().set_dims(dict(zip(AXES, shape, strict=True)) | others)
        values = spread.chunk(chunks).data.reshape(-1, *others.values())
        encoding = {"chunks": values.chunksize}
        flat[name] = xr.Variable(("sample", *others), values, variable.attrs, encoding)
    numbers = dask.array.arange(math.prod(shape), chunks=n_rows * shape[1])
    flat = flat.assign_coords(xr.Coordinates({"sample": ("sample", numbers)}, indexes={}))
    flat.encoding = cube.encoding
    return flat
