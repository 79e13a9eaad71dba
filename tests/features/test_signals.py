"""The steps for signals, against plain NumPy and SciPy."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from distsparse.coding.signal_tuning import shift_step
from distsparse.features.chain import FitData
from distsparse.features.shifts import Shifts
from distsparse.features.steps.convolutions import Convolutions
from distsparse.features.steps.signals import Balance, Fill, Slope, ZScore
from distsparse.features.views import fit_views
from distsparse.samples.gaps import at_length
from distsparse.stores.chains import read_chain, write_chain
from tests.made_signals import padded, pulses, waves

NAN = np.nan


def applied(step, signals):
    signals = np.asarray(signals, float)
    fitted = step.fit(FitData(signals, shape=signals.shape[1:2]))
    return fitted.transform(signals.reshape(len(signals), -1))


def test_a_gap_is_bridged_and_padding_settles_to_the_mean():
    signal = [1, NAN, NAN, 7, *[NAN] * 60]
    (filled,) = applied(Fill(), [signal])
    assert_allclose(filled[:4], [1, 3, 5, 7])
    assert (np.diff(filled[3:]) < 0).all()
    assert filled[4] > 6
    assert filled[-1] == pytest.approx(4)


def test_stretching_fills_the_length_and_leaves_whole_signals():
    signals = [[NAN, 0, NAN, 4, NAN], [3, 1, 4, 1, 5]]
    assert_allclose(applied(Fill(stretch=True), signals), [[0, 1, 2, 3, 4], signals[1]])


def test_a_missing_channel_gets_its_usual_level_and_an_empty_signal_stays_empty():
    signals = np.stack([np.ones((4, 5)), np.full((4, 5), 9.0)], axis=2)
    signals[0, :, 1] = signals[1] = NAN
    filled = applied(Fill(), signals).reshape(signals.shape)
    assert_array_equal(filled[0], signals[2])
    assert np.isnan(filled[1]).all()
    assert np.isnan(signals[0, :, 1]).all()


def test_signals_are_padded_or_squeezed_to_one_length():
    signals = [np.array([1.0]), np.arange(5.0), np.array([NAN, 7, 8, NAN])]
    assert_array_equal(at_length(3, signals), [[1, NAN, NAN], [0, 2, 4], [7, 8, NAN]])


def test_each_channel_is_prepared_by_itself():
    signals = np.random.default_rng(0).random((6, 10, 2)) * [1, 1000] + [0, 1e6]
    expected = {
        ZScore(): stats.zscore(signals, axis=1),
        Balance(): stats.zscore(signals.reshape(-1, 2)),
        Slope(): np.gradient(signals, axis=1),  # So short a signal is not smoothed.
    }
    for step, values in expected.items():
        assert_allclose(applied(step, signals).ravel(), values.ravel(), atol=1e-9)
    assert not applied(ZScore(), np.full((2, 7), 0.1)).any()


@pytest.mark.parametrize(("length", "n_channels"), [(2, 1), (9, 1), (70, 1), (41, 8)])
def test_convolutions_are_shares_of_a_dilated_correlation(length, n_channels):
    signals = stats.zscore(np.random.default_rng(0).random((5, length, n_channels)), axis=1)
    step = Convolutions(n_filters=40).fit(FitData(signals, shape=(length,)))
    found = step.transform(signals.reshape(5, -1)).reshape(5, 40, -1)
    slopes = np.diff(signals, axis=1, prepend=signals[:, :1])
    traces = np.concatenate([signals, slopes], axis=2) * step.gains
    for at, dilation in enumerate(step.dilations):
        weights = np.zeros(8 * dilation + 1)
        weights[::dilation] = step.taps[at]
        response = ndimage.correlate1d(traces @ step.mixtures[at], weights, mode="constant")
        if at % 2 and len(weights) <= length:
            response = response[:, 4 * dilation : -4 * dilation]
        assert_allclose(found[:, at], (response[..., None] > step.levels[at]).mean(1), atol=1e-6)
    assert found.std(axis=0).any()


@pytest.mark.parametrize("count", [10, 700, 5000, 200_000])
@pytest.mark.parametrize(("length", "radius"), [(7, "all"), (300, "all"), (300, 9), (5000, 1250)])
def test_shifts_in_steps_are_few_distinct_and_within_the_radius(count, length, radius):
    step = shift_step(radius, length, count)
    shifts = Shifts.within(radius, (length,), step).vectors.ravel()
    assert len(np.unique(shifts % length)) == len(shifts) > 1
    assert len(shifts) <= 256
    assert len(shifts) * count <= max(100_000, 3 * count)
    assert abs(shifts).max() <= (length if radius == "all" else radius)
    if step > 1:
        finer = len(Shifts.within(radius, (length,), step - 1))
        assert finer > 255 or finer * count > 100_000 - count


def test_the_views_of_signals_come_back_from_a_store():
    signals, group = padded(waves(12)[0]), zarr.group()
    views = {view.name: view for view in fit_views(signals, 0, image_shape=60)}
    assert {"filled slope", "filled convolutions", "stretched z_score"} <= views.keys()
    for number, name in enumerate(["filled convolutions", "stretched balance"]):
        write_chain(group, f"view_{number}", views[name])
        restored = read_chain(group, f"view_{number}")
        assert_array_equal(restored.transform(signals), views[name].transform(signals))
        assert len(restored.transform(signals[:0])) == 0
    assert not any("slope" in view.name for view in fit_views(pulses(12)[0], 0))
