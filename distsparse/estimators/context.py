"""Letting a scene's labels choose how far around each pixel to look.

Labels are held out a field at a time, where a field is a patch of one class on the map. Held out
alone, a pixel is told by the labelled pixel beside it, which flatters any amount of smoothing.
"""

import logging
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from distsparse.coding.tuning import draw_rows
from distsparse.features.moments import moments
from distsparse.features.steps.context import Context
from distsparse.io.rasters.pixels import Pixels, pixels_of
from distsparse.io.samples import labels_of
from distsparse.samples.labels import Labels

logger = logging.getLogger(__name__)

_TRIED_PIXELS = 1000
_FITTED_TILES, _FITTED_RADIUS = 12, 32
_SOFTNESS = 0.1  # Margins within about this of 0 count as part of an error.


def labelled_pixels(scene: xr.Dataset) -> tuple[Pixels, Labels]:
    pixels, (labels, labeled) = pixels_of(scene), labels_of(scene)
    assert pixels is not None
    assert labels is not None
    classes, class_index = np.unique(labels[labeled], return_inverse=True)
    return pixels, Labels(np.flatnonzero(labeled), class_index, len(classes))


def choose_context(pixels: Pixels, given: Labels, seed: int) -> Context:
    """The fitted context whose features best find each field's class in the other fields."""
    scene, width = pixels.scene, pixels.scene.grid.shape[1]
    tried = draw_rows(given.class_index, _TRIED_PIXELS, seed)
    centres = np.random.default_rng(seed).permutation(given.vertex[tried])[:_FITTED_TILES]
    dots = [
        (slice(y, y + 1), slice(x, x + 1)) for y, x in zip(*divmod(centres, width), strict=True)
    ]
    tiles = scene.tiles([scene.around(dot, _FITTED_RADIUS) for dot in dots])
    candidates = pixels.context.candidates(list(tiles), seed)

    features = scene.features_at(given.vertex[tried], candidates)
    has_data = np.isfinite(features[0][:, 0]) if features[0].size else np.zeros(len(tried), bool)
    if not has_data.any():
        return candidates[0]
    bands, *smoothed = (each[has_data] for each in features)
    standardized = bands * moments(lambda: [bands]).standard_gains
    distances = [cdist(points, points) for points in (standardized, *smoothed)]
    classes = given.class_index[tried][has_data]
    fields = _two_or_more(fields_of(given, width)[tried][has_data], classes)
    margins = [_margins(each, classes, fields) for each in distances]
    if not len(margins[0]):
        return candidates[0]
    levels = int(np.argmin([special.expit(-each / _SOFTNESS).mean() for each in margins]))
    apart = np.mean(margins[levels] > 0)
    beside = np.mean(_margins(distances[levels], classes, np.arange(len(classes))) > 0)
    return replace(candidates[levels], trust=min(float(apart / beside), 1.0) if apart else 0.0)


def announce_context(context: Context) -> None:
    if context.levels:
        logger.info("Spatial context: up to %d pixels around each.", context.margin)
    else:
        logger.info("Spatial context: none, since the labels do not support it.")


def fields_of(given: Labels, width: int) -> np.ndarray:
    """A number for each labelled pixel, which it shares with those of its class that it touches."""
    pixels, classes, pairs = given.vertex, given.class_index, []
    for down, across in ((0, 1), (1, -1), (1, 0), (1, 1)):
        wanted = pixels + down * width + across
        others = np.minimum(np.searchsorted(pixels, wanted), len(pixels) - 1)
        is_beside = (pixels[others] == wanted) & (wanted % width - pixels % width == across)
        own = np.flatnonzero(is_beside & (classes[others] == classes))
        pairs.append([own, others[own]])
    ends = np.hstack(pairs)
    touching = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(pixels),) * 2)
    return connected_components(touching, directed=False)[1]


def _two_or_more(fields: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The fields, with that of a class which has no other cut into an upper and a lower half."""
    fields = fields.copy()
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        if np.ptp(fields[members]) == 0:
            fields[members[: len(members) // 2]] = fields.max() + 1
    return fields


def _margins(distances: np.ndarray, classes: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """From −1 to 1, how much nearer a pixel is to its class in other fields than to a rival."""
    is_same = classes[:, None] == classes
    own = np.where(is_same & (fields[:, None] != fields), distances, np.inf).min(axis=1)
    rival = np.where(is_same, np.inf, distances).min(axis=1)
    own, rival = (each[np.isfinite(own + rival)] for each in (own, rival))
    return (rival - own) / np.maximum(rival + own, np.finfo(float).tiny)
