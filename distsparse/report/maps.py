"""A raster's answers as maps, beside its scene."""

import math

import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from distsparse.errors import InputError
from distsparse.io.job_inputs import answered_roles
from distsparse.io.labels import as_text
from distsparse.io.rasters.pixels import pixels_of
from distsparse.report.inputs import Inputs
from distsparse.report.style import WIDTH, colours, new_figure, short, styled
from distsparse.report.tallies import CubeLike, as_cube
from distsparse.stores.grids import is_raster

_LONGEST_SIDE = 600
_CLASSES_NAMED = 40
_STRETCH = (2, 98)  # The percentiles of a band that are drawn as black and as full colour.


@styled
def plot_maps(cube: CubeLike) -> Figure:
    """Draw a raster's classes and confidence, beside its scene if that is still there.

    Parameters
    ----------
    cube
        The result of a job on a scene, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        The maps. A large scene is thinned to 600 pixels a side.

    Examples
    --------
    >>> import numpy as np
    >>> import distsparse
    >>> scene = np.random.default_rng(0).normal(size=(20, 30, 3))
    >>> scene[:, 15:] += 5
    >>> labels = np.zeros((20, 30), int)
    >>> labels[::5, 2], labels[::5, 27] = 1, 2
    >>> cube = distsparse.cluster(scene, "map.zarr", labels=labels)
    >>> distsparse.plot_maps(cube).savefig("map.png")
    """
    if not is_raster(cube := as_cube(cube)):
        raise InputError("This needs the cube of a scene, whose samples are pixels.")
    height, width = cube.attrs["grid"]
    step = math.ceil(max(height, width) / _LONGEST_SIDE)
    shown = np.arange(0, height, step)[:, None] * width + np.arange(0, width, step)
    labels, confidence = (_at(cube[name], shown) for name in ("label", "confidence"))
    classes, scene = cube["class"].to_numpy(), _scene_in_colour(Inputs(cube), step)
    index = np.ma.masked_array(np.searchsorted(classes, labels), ~np.isin(labels, classes))
    palette = colours(len(classes))

    n_panels = 2 + (scene is not None)
    figure = new_figure(min(WIDTH / n_panels * height / width, 6) + 1.2)
    *others, by_class, by_confidence = panels = figure.subplots(1, n_panels)
    for panel in others:
        panel.set_title("Scene")
        panel.imshow(scene, interpolation="none")
    by_class.set_title("Classes")
    limits = {"vmin": -0.5, "vmax": len(classes) - 0.5}
    by_class.imshow(index, ListedColormap(palette), interpolation="none", **limits)
    by_confidence.set_title("Confidence")
    image = by_confidence.imshow(confidence, "cividis", vmin=0, vmax=1, interpolation="none")
    figure.colorbar(image, cax=by_confidence.inset_axes((1.03, 0, 0.04, 1)))
    for panel in panels:
        panel.set_axis_off()
    names = [short(as_text(name), 16) for name in classes[:_CLASSES_NAMED].tolist()]
    keys = [Patch(color=colour) for colour in palette[: len(names)]]
    n_columns = min(len(names), 100 // (max(map(len, names)) + 8))
    figure.legend(keys, names, loc="outside lower center", ncols=n_columns, handlelength=1)
    return figure


def _at(variable: xr.DataArray, pixels: np.ndarray) -> np.ndarray:
    return np.array(variable[pixels.ravel()].to_numpy().tolist()).reshape(pixels.shape)


def _scene_in_colour(inputs: Inputs, step: int) -> np.ndarray | None:
    """Red, green, blue and opacity. Of many bands, three from along the spectrum are shown."""
    try:
        dataset = inputs.queries if "queries" in answered_roles(inputs.cube) else inputs.data
    except InputError:
        return None
    pixels = pixels_of(dataset)
    assert pixels is not None
    scene, used = pixels.scene, pixels.context.used
    height, width = scene.grid.shape
    bands = np.arange(scene.n_bands) if used is None else used
    if len(bands) not in (3, 4):
        bands = bands[np.array([5, 3, 1]) * len(bands) // 6]
    lines = [(slice(y, y + 1), slice(0, width)) for y in range(0, height, step)]
    picture = np.concatenate([line[:, ::step, bands[:3]] for line in scene.tiles(lines)])
    if not (has_data := np.isfinite(picture).all(axis=2)).any():
        return None
    low, high = np.percentile(picture[has_data], _STRETCH, axis=0)
    stretched = (np.nan_to_num(picture) - low) / np.where(high > low, high - low, 1)
    return np.dstack([stretched.clip(0, 1), has_data])
