"""A raster's cube as a GeoTIFF of two bands: each pixel's class, and the confidence in it."""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.io.rasters.files import require
from distsparse.kernels.threads import spans

_TILE = 256
_EXACT = 2**24  # float32 holds whole numbers up to this.


def write_geotiff(cube: xr.Dataset, file: IO[bytes]) -> None:
    """Classes that are no whole numbers are numbered from 1. The first band's tags name them."""
    require("rioxarray", "A GeoTIFF")
    import rasterio

    classes, (height, width) = cube["class"].to_numpy(), cube["status"].shape
    keeps_numbers = classes.dtype.kind == "i" and abs(classes).max() <= _EXACT
    codes = classes if keeps_numbers else np.arange(1, len(classes) + 1)
    layout = {"height": height, "width": width, "count": 2, "dtype": "float32", "nodata": np.nan}
    storage = {"tiled": True, "compress": "deflate", "interleave": "band", "bigtiff": "if_safer"}
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(category=rasterio.errors.NotGeoreferencedWarning, action="ignore"),
    ):
        draft = Path(folder, "map.tif")
        with rasterio.open(draft, "w", "GTiff", **layout, **storage, **_placement(cube)) as tiff:
            tiff.descriptions = ("label", "confidence")
            tiff.update_tags(1, **{f"class_{c}": n for c, n in zip(codes, classes, strict=True)})
            for rows in spans(height, _TILE):
                labels = cube["label"][rows].to_numpy()
                index = pd.Index(classes).get_indexer(labels.ravel()).reshape(labels.shape)
                bands = [np.append(codes, np.nan)[index], cube["confidence"][rows].to_numpy()]
                bands[1] = np.where(index < 0, np.nan, bands[1])
                tiff.write(
                    np.array(bands, np.float32), window=((rows.start, rows.stop), (0, width))
                )
        with draft.open("rb") as written:
            shutil.copyfileobj(written, file)


def _placement(cube: xr.Dataset) -> dict[str, Any]:
    import rioxarray  # noqa: F401 - It gives arrays their `rio`.

    place = cube["status"].rio
    if not cube["status"].coords:
        return {}
    # The stored transform goes stale when xarray cuts a scene, so coordinates overrule it.
    return {"crs": place.crs, "transform": place.transform(recalc=True)}
