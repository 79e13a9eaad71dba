"""Which views are built. The choice must not make the answer jump with the number of samples."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from distsparse import FrameletClustering
from distsparse.labelling.screening import least_gain, worth_building


def edges(*numbers):
    """A graph with the edges of these numbers, of which there are a hundred."""
    return sparse.csr_array(np.isin(np.arange(100), np.r_[numbers]).reshape(10, 10) * 1.0)


LEFT, COPY, MIDDLE, RIGHT = (edges(slice(at, at + 20)) for at in (0, 0, 10, 20))


def test_the_bar_starts_from_nothing_and_rises_gradually():
    bars = np.array([least_gain(size) for size in range(2, 100_000)])
    assert bars[0] == 0 < bars[-1]
    assert 0 <= np.diff(bars).min() <= np.diff(bars).max() < bars[-1] / 1000


def test_a_view_must_both_count_and_differ():
    assert worth_building([RIGHT, LEFT, COPY], [1, 0, 0.1], bar=0.03) == [1, 0]
    assert worth_building([RIGHT, LEFT, COPY], [5, 0, 0.1], bar=0.03) == [1]
    assert worth_building([RIGHT, LEFT, COPY], [5, 0, 0.1], bar=0.001) == [1, 0]


def test_where_labels_cannot_tell_the_view_that_others_agree_with_leads():
    assert worth_building([LEFT, RIGHT, MIDDLE], [0, 0, 0], bar=0.2) == [2]
    assert worth_building([LEFT, RIGHT, MIDDLE], [0, 0, 0], bar=0.03) == [2, 0, 1]


@pytest.mark.parametrize("n_labels", [20, 100])
def test_the_answer_does_not_jump_where_screening_begins(monkeypatch, n_labels):
    X, truth = (each[:601] for each in load_digits(return_X_y=True))
    given, fits = np.where(np.arange(601) < n_labels, truth, -1), []
    for sample in (601, 600):
        monkeypatch.setattr("distsparse.labelling.screening._SAMPLE", sample)
        fits.append(FrameletClustering().fit(X, given))
    whole, screened = (fit.choices_["views"] for fit in fits)
    assert sum(weight > 0 for weight in whole.values()) > 2
    assert {name: screened.get(name, 0) for name in whole} == pytest.approx(whole, abs=0.03)
    assert np.mean(fits[0].transduction_ == fits[1].transduction_) > 0.99
