import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from distsparse.features.images import deskew, equalize


def test_equalising_gives_each_value_its_mid_rank():
    images = np.random.default_rng(0).integers(0, 256, (4, 30, 20))
    ranks = (stats.rankdata(images.reshape(4, -1), axis=1) - 0.5) / 600
    assert_allclose(equalize(images), ranks.reshape(images.shape))
    assert_allclose(equalize(np.ones((1, 3, 3))), 0.5)


def test_deskewing_centres_and_straightens_light_or_dark_ink():
    rows, columns = np.mgrid[:31, :31] - 15.0
    stroke = np.exp(-(((rows - 2) / 4) ** 2) - ((columns + 3 - 0.6 * rows) / 2) ** 2)
    light, dark, blank = deskew(np.array([stroke, 9 - stroke, 0 * stroke]))
    places = np.array([rows.ravel(), columns.ravel()])
    before, after = (np.cov(places, aweights=image.ravel()) for image in (stroke, light))
    assert_allclose(np.average(places, axis=1, weights=light.ravel()), 0, atol=1e-2)
    assert abs(after[0, 1]) < 0.03 * before[0, 1]
    assert np.sqrt(after[0, 0]) == pytest.approx(
        np.sqrt(0.18 * 31 * np.sqrt(before[0, 0])), rel=0.02
    )
    assert_allclose(9 - dark, light, atol=1e-9)
    assert not blank.any()
