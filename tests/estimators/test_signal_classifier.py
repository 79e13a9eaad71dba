"""Signals through the estimators."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsparse import InputError, load_model, make_classifier, save_model
from tests.made_signals import padded, pulses, waves


def fitted(signals, labels, method="auto", **settings):
    return make_classifier(method, image_shape=(60,), n_jobs=1, **settings).fit(signals, labels)


@pytest.fixture(scope="module")
def of_pulses():
    return fitted(*pulses(18))


@pytest.fixture(scope="module")
def of_waves():
    return fitted(*waves(30))


def test_shapes_that_lie_anywhere_get_wide_shifts():
    model = fitted(*pulses(18), companions=None)
    assert model.choices_["shifts"] in (15, "all")
    assert model.score(*pulses(60, seed=1)) > 0.95
    assert fitted(*pulses(18), companions=None, shifts=0).score(*pulses(60, seed=1)) < 0.8


def test_times_that_tell_the_class_get_no_shifts_that_reach_them():
    signals, labels = pulses(108, anywhere=False)[0][::3], np.arange(36) % 2
    signals[labels == 1] = np.roll(signals[labels == 1], 4, axis=1)
    model = fitted(signals[:18], labels[:18], companions=None)
    assert model.choices_["shifts"] in (0, 2)
    assert model.score(signals[18:], labels[18:]) == 1


def test_a_drifting_level_is_taken_out():
    labels, changes = np.arange(60) % 3, np.random.default_rng(0).standard_normal((60, 60))
    signals = changes.cumsum(axis=1) + 30 * changes[:, :1]
    signals[np.arange(60), 10 + 20 * labels] += 8
    model = fitted(signals[:18], labels[:18], companions=None)
    assert model.choices_["slope"]
    assert model.score(signals[18:], labels[18:]) > 0.9


def test_an_atom_is_its_sample_under_its_shift():
    signals, labels = pulses(18, length=600)
    model = make_classifier(image_shape=600, companions=None, n_jobs=1).fit(signals, labels)
    move = model.shifts_[7]
    assert move == 4 * model.choices_["shift_step"]
    code = model.encode(np.roll(signals[5:6], move, axis=1)).coef
    sample, shift = model.describe_atoms(code.indices[[code.data.argmax()]])
    assert (sample.item(), shift.item()) == (5, move.item())


def test_signals_cut_at_any_length_keep_their_pace(of_waves):
    assert of_waves.choices_["conversion"] == "filled"
    assert of_waves.score(*waves(40, seed=1)) == 1


def test_signals_at_any_pace_are_stretched():
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    times = [np.linspace(0, 2 * np.pi, random.integers(25, 61)) for _ in labels]
    signals = [np.sin((3 + label) * time) for label, time in zip(labels, times, strict=True)]
    signals = [signal + 0.3 * random.standard_normal(len(signal)) for signal in signals]
    model = fitted(signals[:20], labels[:20])
    assert model.choices_["conversion"] == "stretched"
    assert model.score(signals[20:], labels[20:]) == 1


def test_every_form_of_the_queries_gets_the_same_answers(of_waves):
    signals = waves(6, seed=1, longest=50)[0]
    array, expected = padded(signals), of_waves.predict_proba(signals)
    forms = [
        array,
        array.reshape(6, -1),
        array.transpose(0, 2, 1),
        [signal.T for signal in signals],
        padded(signals, 70),
        padded(signals, 50),
        pd.DataFrame(array.reshape(6, -1)),
        dask.array.from_array(array, (4, 30, 1)),
    ]
    for form in forms:
        assert_allclose(of_waves.predict_proba(form), expected)
    assert_allclose(of_waves.predict_proba(signals[1:2]), expected[1:2], atol=1e-4)


def test_queries_may_have_gaps_that_the_training_signals_lack(of_pulses):
    queries, labels = pulses(30, seed=1)
    queries[:, [0, 17, 40]] = np.nan
    assert of_pulses.score(queries, labels) > 0.9
    assert np.isnan(queries[:, 17]).all()


@pytest.mark.parametrize("method", ["tsrc", "nn"])
def test_the_papers_methods_fill_gaps_and_choose_nothing(method):
    signals, labels = pulses(18, anywhere=False)
    signals[::2, 30] = np.nan
    model = fitted(signals[:9], labels[:9], method)
    assert model.n_atoms_ == (9 * 60 if method == "tsrc" else 9)
    assert model.score(signals[9:], labels[9:]) == 1


@pytest.mark.parametrize("change", [lambda x: x * 1e-8, lambda x: x + 1e6, sparse.csr_array])
def test_no_unit_or_offset_changes_an_answer(of_pulses, change):
    (signals, labels), queries = pulses(18), pulses(30, seed=1)[0]
    found = fitted(change(signals), labels).predict_proba(change(queries))
    assert_allclose(found, of_pulses.predict_proba(queries), atol=0.03)


def test_other_units_are_unfamiliar_and_other_times_are_not(of_pulses):
    queries = pulses(30, seed=1)[0]
    assert not of_pulses.explain(queries).unfamiliar.any()
    assert of_pulses.explain(100 * queries).unfamiliar.all()


def test_one_signal_to_a_class_and_flat_ones():
    signals, labels = pulses(3, anywhere=False)
    model = fitted(np.vstack([signals, np.zeros(60)]), [*labels, 3])
    assert model.predict(np.roll(signals, 3, axis=1)).tolist() == [0, 1, 2]
    assert model.predict(np.zeros((1, 60))) == 3


def test_a_saved_model_answers_as_before(of_waves, tmp_path):
    save_model(of_waves, tmp_path / "model.zarr")
    queries, loaded = waves(10, seed=2)[0], load_model(tmp_path / "model.zarr")
    assert_array_equal(loaded.predict_proba(queries), of_waves.predict_proba(queries))
    assert "ridge" in loaded.choices_["weights"]


@pytest.mark.parametrize(
    ("queries", "words"),
    [
        (np.r_[np.ones((1, 60)), np.full((1, 60), np.nan)], "row 1, column 0"),
        (np.r_[np.nan, np.inf, np.ones(58)][None], "first at row 0, column 1 "),
        (np.ones((2, 61)), "61 features"),
        ([np.ones((50, 2)), np.ones((40, 3))], "same channels"),
        ([[1, 2], ["a"]], "array of numbers"),
    ],
)
def test_what_no_filling_mends_is_refused(of_pulses, queries, words):
    with pytest.raises(InputError if "features" not in words else ValueError, match=words):
        of_pulses.predict(queries)


def test_the_public_sets(data_folder):
    for name, least in {"GunPoint": 0.97, "ArrowHead": 0.82, "Trace": 0.98}.items():
        data = np.load(data_folder / "ucr" / f"{name}.npz")
        model = make_classifier(image_shape=data["x_train"].shape[1:])
        model.fit(data["x_train"], data["y_train"])
        assert model.score(data["x_test"], data["y_test"]) >= least
