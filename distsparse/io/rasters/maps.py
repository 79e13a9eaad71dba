"""Maps of labels: finding one in a file, fitting it to its scene, and what in it means no label."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.io.contents import Contents
from distsparse.io.names import listed, names_map
from distsparse.io.rasters.axes import grid_of, named_axes
from distsparse.io.rasters.pixels import Scene

_FILLERS = (255, 65535)
_CLOSE = 0.25  # Of a pixel: coordinates are often rounded.


class Map(NamedTuple):
    place: str
    values: xr.DataArray


def read_map(rasters: xr.Dataset, place: str, wanted: str | None) -> Map:
    names = [str(name) for name, array in rasters.data_vars.items() if array.squeeze().ndim == 2]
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


def lay_over(contents: Contents, given: Map, scene: Scene, mark: str | None) -> None:
    """Give the pixels the labels of a map. Where it has none, they keep what they had."""
    labels = _on_scene(given, scene).ravel()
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
    if contents.labels is not None and contents.labeled is not None:
        labels, labeled = np.where(labeled, labels, contents.labels), labeled | contents.labeled
    contents.labels, contents.labeled = labels, labeled
    contents.notes.append(f"Labels from the map in {given.place}")


def _on_scene(given: Map, scene: Scene) -> np.ndarray:
    """The map's values as (y, x) of the scene. Its axes may be swapped, or run the other way."""
    array = given.values.squeeze(drop=True)
    shares_axes = set(scene.axes) == set(array.dims)
    axes = scene.axes if shares_axes else named_axes(array)
    if axes is None:  # Its axes lie as the scene's do.
        values, own = array.to_numpy().T if scene.is_turned else array.to_numpy(), None
    else:
        values = array.transpose(*axes).to_numpy()
        own = grid_of(array, axes, array.coords.to_dataset())
    if values.shape != scene.grid.shape:
        sizes = ("x".join(map(str, shape)) for shape in (values.shape, scene.grid.shape))
        raise InputError(
            "{} has {} pixels, but the scene has {}. Make the map on the scene's grid.".format(
                given.place, *sizes
            )
        )
    if own is None or not (own.is_placed and scene.grid.is_placed):
        return values
    for axis, name in enumerate("yx"):
        mine, wanted = own.coordinates[name][0], scene.grid.coordinates[name][0]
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
    """What is not the background. A `mark` that the user names is left for later."""
    if labels.dtype.kind not in "iuf":
        return labels == labels if labels.dtype.kind == "b" else labels.astype(bool)
    is_blank = ~np.isfinite(labels)
    if mark is not None:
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
