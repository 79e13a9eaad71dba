"""Which of a file's arrays are the scene and the map, and which of their axes hold bands."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.features.steps.context import Context
from distsparse.io import formats
from distsparse.io.contents import OPTIONS_FOR_ARRAYS, Contents, Request
from distsparse.io.labels import find_named
from distsparse.io.limits import check_shape
from distsparse.io.names import counted, listed, names_map
from distsparse.io.rasters import maps
from distsparse.io.rasters.axes import Axes, grid_of, named_axes
from distsparse.io.rasters.files import as_rasters, opened, raster_format, reads_in_windows
from distsparse.io.rasters.pixels import Pixels, Scene


def read_scene(source: Any, request: Request) -> tuple[Contents, Request]:
    """The pixels of `source`, and the request with the labels that are still to be laid over."""
    is_file = source is None
    source = request.location if is_file else as_rasters(source)
    given, with_tables = maps.split_maps(request.options)
    with opened(source) as rasters:
        own = _own_map(rasters, request)
        if own and not given:
            given = [maps.Map(request.location, rasters[own].load())]
        elif request.role in ("train", "cluster") and not request.options.labels:
            raise InputError(
                f"{request.location} is a scene, and has no labels. Give `labels` a map of its "
                "height and width, with a class at some pixels and 0 at the others."
            )
        bands = rasters.drop_vars([own] if own else [])
        scene, notes = _find_scene(bands, given[0].values if given else None, request)
        given = [_turned(each, bands[scene.names[0]], scene.axes) for each in given]
    if not is_file or reads_in_windows(source):
        scene = replace(scene, source=source)
    contents = Contents(
        raster_format(source) if is_file else "xarray",
        Pixels(scene, _context_for(scene, request)),
        label_column=own,
        kind="scene",
        heeded=OPTIONS_FOR_ARRAYS,
        notes=notes,
    )
    if given:
        none = np.zeros(len(contents.data), bool)
        laid = maps.lay_over(none, none, given, scene.grid, request.options.unlabeled)
        contents.labels, contents.labeled = laid
        contents.notes += [f"Labels from the map in {each.place}" for each in given]
    return contents, replace(request, amendments=formats.read_label_files(with_tables))


def _turned(given: maps.Map, bands: xr.DataArray, axes: Axes) -> maps.Map:
    """The map as (y, x). If it does not say which is which, they lie as the scene's do."""
    if set(axes) == set(given.values.dims):
        return given._replace(values=given.values.transpose(*axes))
    has_x_first = bands.dims.index(axes[1]) < bands.dims.index(axes[0])
    return given._replace(values=given.values.T) if has_x_first else given


def _own_map(rasters: xr.Dataset, request: Request) -> str | None:
    """The array of labels that lies beside the bands, if there is one."""
    names = [str(name) for name, array in rasters.data_vars.items() if array.ndim > 1]
    if (wanted := request.options.label_column) in names:
        return wanted
    if wanted and not request.options.labels:
        find_named(names, wanted, "label_column", request, "array")
    likely = [name for name in names if names_map(name) and maps.is_map(rasters[name])]
    if len(likely) > 1 and not request.options.labels and request.role != "queries":
        raise InputError(
            f"{request.location} has several arrays that could be the labels: {listed(likely)}. "
            "Name one with `label_column`."
        )
    return likely[0] if likely and len(names) > 1 else None


def _find_scene(
    rasters: xr.Dataset, labels: xr.DataArray | None, request: Request
) -> tuple[Scene, list[str]]:
    names = _band_arrays(rasters, request)
    first, like = rasters[names[0]], request.like
    n_bands = (like.context.n_bands if like.context else math.prod(like.shape)) if like else None
    axes = named_axes(first) or _axes_by_size(first, labels, n_bands, request.location)
    if strangers := [name for name in names if not set(axes) <= set(rasters[name].dims)]:
        raise InputError(
            f"{request.location} holds several arrays that could be the scene: "
            f"{listed([names[0], *strangers], 20)}. Choose one with `features`."
        )
    if like and like.context and set(like.context.band_names) == set(names):
        names = list(like.context.band_names)
    grid = grid_of(first, axes, rasters)
    n_pixels, n_values = math.prod(grid.shape), sum(rasters[name].size for name in names)
    scene = Scene(rasters[names], tuple(names), axes, grid, n_values // max(n_pixels, 1))
    check_shape(request.location, (n_pixels, scene.n_bands))
    note = f"A scene of {grid.shape[0]:,}x{grid.shape[1]:,} pixels"
    note += f" and {counted(scene.n_bands, 'band')}, whose pixels are the samples"
    return scene, [note, *[f"Bands from {listed(names, 12)}"] * (len(rasters.data_vars) > 1)]


def _band_arrays(rasters: xr.Dataset, request: Request) -> list[str]:
    """Those that `features` names, or else those with the most axes."""
    arrays = {
        str(name): array
        for name, array in rasters.data_vars.items()
        if array.squeeze().ndim > 1 and array.dtype.kind in "biuf"
    }
    if asked := request.options.features:
        wanted = (name.strip() for name in asked.split(","))
        found = (find_named(list(arrays), name, "features", request, "array") for name in wanted)
        if chosen := [list(arrays)[position] for position in found if position is not None]:
            return chosen
    if not arrays:
        raise InputError(f"{request.location} has no array of numbers with a height and a width.")
    largest = max(arrays.values(), key=lambda array: array.size)
    names = [name for name in arrays if not names_map(name)] or list(arrays)
    if axes := named_axes(largest):
        return [name for name in names if set(axes) <= set(arrays[name].dims)]
    return [name for name in names if arrays[name].ndim == largest.ndim]


def _axes_by_size(
    bands: xr.DataArray, labels: xr.DataArray | None, n_bands: int | None, place: str
) -> Axes:
    """The two that have the size of the map, or that leave the training scene's bands."""
    if labels is not None and labels.sizes.items() <= bands.sizes.items():
        down, across = (name for name in bands.dims if name in labels.dims)
        return down, across
    for way in (slice(0, 2), slice(-2, None)):
        shape = bands.shape[way]
        if labels is None:
            is_right = n_bands is None or bands.size == n_bands * math.prod(shape)
        else:
            is_right = shape == labels.shape
        if is_right or bands.ndim == 2:
            down, across = bands.dims[way]
            return down, across
    size = "x".join(map(str, bands.shape))
    if labels is None:
        raise InputError(
            f"{place} has the shape {size}, but the training data has {n_bands} bands."
        )
    raise InputError(
        f"{place} has the shape {size}, but its map of labels has "
        f"{'x'.join(map(str, labels.shape))}. A map needs the scene's height and width."
    )


def _context_for(scene: Scene, request: Request) -> Context:
    own = Context(n_bands=scene.n_bands, band_names=scene.names)
    if not (like := request.like):
        return own
    context = like.context or replace(own, n_bands=math.prod(like.shape))
    if context.n_bands != scene.n_bands:
        arrays = f", from {listed(scene.names)}" * (len(scene.names) > 1)
        raise InputError(
            f"{request.location} has {counted(scene.n_bands, 'band')}{arrays}, but the training "
            f"data has {context.n_bands}. Give both the same bands, in the same order."
        )
    return context
