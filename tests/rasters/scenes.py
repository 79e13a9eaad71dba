"""Generated scenes: square fields whose spectra differ by less than the pixels' noise."""

import numpy as np
import xarray as xr

CRS = "EPSG:32616"


def fields(height=48, width=60, n_bands=6, side=12, noise=1.5, seed=0):
    """A scene of (y, x, band), and the class of each pixel, from 1 to 3."""
    spectra = np.random.default_rng(7).normal(size=(4, n_bands))
    random = np.random.default_rng(seed)
    plots = random.integers(1, 4, (-(-height // side), -(-width // side)))
    truth = plots.repeat(side, 0).repeat(side, 1)[:height, :width].astype(np.uint8)
    scene = 1000 + 100 * (spectra[truth] + noise * random.normal(size=(height, width, n_bands)))
    return scene.round().astype(np.int16), truth


def few_labels(truth, per_class=12, seed=0):
    random, labels = np.random.default_rng(seed), np.zeros_like(truth)
    for name in np.unique(truth):
        labels.flat[random.choice(np.flatnonzero(truth == name), per_class, replace=False)] = name
    return labels


def placed(values, east=500_000.0):
    """A scene or map on a grid of 30 m, as rioxarray holds it."""
    import rioxarray  # noqa: F401

    height, width = values.shape[:2]
    coordinates = {"y": 4.4e6 - 30 * (np.arange(height) + 0.5), "x": east + 30 * np.arange(width)}
    array = xr.DataArray(values, coordinates, ("y", "x", "band")[: values.ndim], name="values")
    return array.transpose(..., "y", "x").rio.write_crs(CRS)
