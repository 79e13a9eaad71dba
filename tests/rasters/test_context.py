import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from distsparse import ReadOptions, open_dataset
from distsparse.estimators.context import choose_context, fields_of, labelled_pixels
from distsparse.features.steps.context import Context, _average
from distsparse.io.rasters import pixels
from distsparse.samples.labels import Labels
from tests.rasters.scenes import few_labels, fields


def opened(scene, labels):
    return open_dataset(scene, ReadOptions(labels=labels), role="cluster")


def chosen(scene, labels):
    return choose_context(*labelled_pixels(opened(scene, labels)), 0)


@pytest.mark.parametrize("gap", [1, 3])
def test_a_pass_is_the_weighted_mean_of_the_neighbours_with_data(gap):
    tile = np.random.default_rng(gap).normal(size=(7, 9, 3)).astype(np.float32)
    tile[2, 4], guide = np.nan, np.float32([2, 1, 0.5])
    padded = np.pad(tile, [(gap, gap), (gap, gap), (0, 0)], constant_values=np.nan)
    near = np.array(
        [padded[y : y + 7, x : x + 9] for y in (0, gap, 2 * gap) for x in (0, gap, 2 * gap)]
    )
    weights = np.exp(-np.square(near - tile) @ guide / 4)[..., None]
    with np.errstate(invalid="ignore"):
        expected = np.nansum(weights * near, axis=0) / np.nansum(weights, axis=0)
    np.testing.assert_allclose(_average(tile, guide, gap, 4.0), expected, atol=1e-4)


@pytest.mark.parametrize("levels", range(5))
def test_tiles_and_scattered_pixels_leave_no_seam(levels, monkeypatch):
    scene, truth = fields(70, 230)
    scene = np.where((np.arange(230) % 50 == 7)[:, None], np.nan, scene).astype(np.float32)
    context = Context(n_bands=6).candidates([scene], 0)[levels]
    whole = context.of_tile(scene).reshape(70 * 230, -1)
    monkeypatch.setattr(pixels, "_TILE_VALUES", 1)
    monkeypatch.setattr(pixels, "_CELL", 32)
    rows = pixels.pixels_of(pixels.with_context(opened(scene, few_labels(truth)), context))
    cuts = [0, 100, 230 * 33, 230 * 33 + 5, len(whole)]
    in_parts = np.concatenate([rows[a:b] for a, b in itertools.pairwise(cuts)])
    np.testing.assert_allclose(in_parts, whole, atol=1e-4)
    some = np.random.default_rng(0).integers(0, len(whole), 40)
    np.testing.assert_allclose(rows[some], whole[some], atol=1e-4)


def test_the_unit_of_a_band_changes_nothing():
    scene = fields()[0].astype(np.float32)
    other = scene * np.float32([1e-4, 1, 1e3, 5, 1, 1]) + np.float32([0, 273, 0, 0, 0, 0])
    first, second = (Context(n_bands=6).candidates([s], 0)[3].of_tile(s) for s in (scene, other))
    np.testing.assert_allclose(abs(first), abs(second), atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_context_is_used_only_where_neighbours_share_a_class(seed):
    for side, is_used in ((12, True), (1, False)):
        scene, truth = fields(side=side, noise=1.5 if is_used else 0.5, seed=seed)
        assert bool(chosen(scene, few_labels(truth)).levels) == is_used


def test_labels_in_whole_fields_do_not_vouch_for_other_fields():
    scene, truth = fields(96, 96, noise=0.3)
    own_tints = np.random.default_rng(1).normal(0, 300, (8, 8, 6)).repeat(12, 0).repeat(12, 1)
    in_fields = np.where(
        (np.arange(96) // 12 % 2 == 0)[:, None] & (np.arange(96) % 12 < 3), truth, 0
    )
    assert chosen(scene + own_tints, in_fields).trust < 0.7
    assert chosen(scene, in_fields).trust > 0.98
    doubted = replace(Context(), trust=0.5).doubted(np.array([1, 0.4, 0.1]), 4)
    assert doubted.tolist() == [0.5, 0.25, 0.1]


@pytest.mark.parametrize("seed", range(5))
def test_fields_are_the_patches_of_one_class(seed):
    labels = np.random.default_rng(seed).integers(-3, 2, (9, 11))
    rows = np.flatnonzero(labels >= 0)
    found = fields_of(Labels(rows, labels.flat[rows], 2), 11)
    patches = sum(ndimage.label(labels == c, np.ones((3, 3)))[0] * 100**c for c in (0, 1)).flat[
        rows
    ]
    assert ((found[:, None] == found) == (patches[:, None] == patches)).all()
