"""Maps of labels: finding one in a file, fitting it to its scene, and what in it means no label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.contents import IsRaster
from distsparse.io.names import listed, names_map
from distsparse.io.options import ReadOptions
from distsparse.io.rasters.axes import grid_of, named_axes
from distsparse.io.rasters.files import as_rasters, opened
from distsparse.stores import locations
from distsparse.stores.grids import Grid

_FILLERS = (255, 65535)
_CLOSE = 0.25  # Of a pixel: coordinates are often rounded.


class Map(NamedTuple):
    place: str
    values: xr.DataArray


def is_map(array: xr.DataArray) -> bool:
    return array.squeeze().ndim == 2 and array.dtype.kind in "biuf"


def split_maps(options: ReadOptions) -> tuple[list[Map], ReadOptions]:
    """The maps among the `labels`, and the options with the others, which are tables."""
    maps, tables = [], []
    for each in options.labels:
        try:
            formats.read_label_files(replace(options, labels=(each,)))
        except IsRaster:
            is_file = isinstance(each, str)
            place = locations.absolute(each) if is_file else "the given map"
            with opened(place if is_file else as_rasters(each)) as rasters:
                maps.append(_find_map(rasters, place, options.label_column))
        else:
            tables.append(each)
    return maps, replace(options, labels=tuple(tables))


def _find_map(rasters: xr.Dataset, place: str, wanted: str | None) -> Map:
    names = [str(name) for name, array in rasters.data_vars.items() if is_map(array)]
    if not names:
        raise InputError(
            f"{place} is no map of labels: that has one band, with each class as a number. "
            "Colours are not read as classes."
        )
    names = [wanted] if wanted in names else list(filter(names_map, names)) or names
    if len(names) > 1:
        raise InputError(
            f"{place} has several arrays that could be the labels: {listed(names)}. "
            "Name one with `label_column`."
        )
    return Map(place, rasters[names[0]].squeeze(drop=True).load())


def lay_over(
    labels: np.ndarray, labeled: np.ndarray, maps: Sequence[Map], grid: Grid, mark: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels' labels, and which have one, after these `maps`. Their gaps change nothing."""
    for each in maps:
        later, is_given = _labels_of(each, grid, mark)
        labels, labeled = np.where(is_given, later, labels), labeled | is_given
    return labels, labeled


def _labels_of(given: Map, grid: Grid, mark: str | None) -> tuple[np.ndarray, np.ndarray]:
    labels = _on_grid(given, grid).ravel()
    labeled = _has_label(labels, mark, given.place)
    if labels.dtype.kind == "f":
        labels = np.where(labeled, labels, 0)
        if (labels % 1).any() or abs(labels).max() >= 2**31:
            raise InputError(
                f"{given.place} holds values that are no classes, such as "
                f"{labels[(labels % 1 != 0) | (abs(labels) >= 2**31)][0]}. A map has whole "
                "numbers: resample it by nearest neighbour."
            )
        labels = labels.astype(np.int32)
    return labels, labeled


def _on_grid(given: Map, grid: Grid) -> np.ndarray:
    """The map's values as (y, x) of the scene. Its axes may be swapped, or run the other way."""
    array = given.values.squeeze(drop=True)
    axes = named_axes(array) or (array.dims[0], array.dims[1])
    values, own = array.transpose(*axes).to_numpy(), grid_of(array, axes, array.coords.to_dataset())
    if values.shape != grid.shape:
        sizes = ("x".join(map(str, shape)) for shape in (values.shape, grid.shape))
        raise InputError(
            "{} has {} pixels, but the scene has {}. Make the map on the scene's grid.".format(
                given.place, *sizes
            )
        )
    if not (own.is_placed and grid.is_placed):
        return values
    for axis, name in enumerate("yx"):
        mine, wanted = own.coordinates[name][0], grid.coordinates[name][0]
        if (mine[-1] > mine[0]) != (wanted[-1] > wanted[0]):
            mine, values = mine[::-1], np.flip(values, axis)
        if abs(mine - wanted).max() > _CLOSE * np.ptp(wanted) / len(wanted):
            raise InputError(
                f"{given.place} lies elsewhere than the scene: its {name} runs from {mine[0]:.8g} "
                f"to {mine[-1]:.8g}, and the scene's from {wanted[0]:.8g} to {wanted[-1]:.8g}. "
                "Make the map on the scene's grid."
            )
    return values


def _has_label(labels: np.ndarray, mark: str | None, place: str) -> np.ndarray:
    """What is not the background, or not the `mark` if the user names one."""
    is_blank = ~np.isfinite(labels)
    if mark is not None:
        return ~is_blank & (labels != pd.to_numeric(mark, errors="coerce"))
    if labels.dtype == bool:
        return ~is_blank
    is_blank |= (labels < 0) | np.isin(labels, _FILLERS)
    n_blank, n_zeros = np.count_nonzero(is_blank), np.count_nonzero(labels == 0)
    if n_blank and n_zeros > n_blank and n_zeros < len(labels) / 2:
        raise InputError(
            f"{place} has 0 on {n_zeros:,} pixels, and another mark of no label on {n_blank:,}. "
            "If 0 means no label too, give `unlabeled=0`. If it is a class, give `unlabeled` the "
            "other mark, or 'none'."
        )
    # Where something else fills the background, 0 is a class like the others.
    return ~is_blank if n_blank >= n_zeros else ~is_blank & (labels != 0)
