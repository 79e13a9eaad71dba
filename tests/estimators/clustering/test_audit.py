"""Finding the given labels that are wrong."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from distsparse import FrameletClustering
from tests.estimators.clustering.digits import DIGIT, DIGITS, MODELS, TRUTH, X, first


def test_a_fully_labelled_input_is_audited():
    wrong = np.arange(len(DIGIT)) % 10 == 3
    given = np.where(wrong, (DIGIT + 1 + np.arange(len(DIGIT)) % 9) % 10, DIGIT)
    result = FrameletClustering().fit(DIGITS, given)
    assert result.suspect_[wrong].mean() > 0.93
    assert wrong[result.suspect_].mean() > 0.9
    assert np.mean(result.transduction_ == DIGIT) > 0.98
    assert len(result.suggest(5)) == 0


@pytest.mark.parametrize("model", MODELS)
def test_wrong_labels_are_overruled_unless_trusted(model):
    given = first(TRUTH, 15)
    given[0] = 1
    result = FrameletClustering(model).fit(X, given)
    assert result.suspicion_.argmax() == 0
    assert result.transduction_[0] == (1 if model == "exact" else 0)
    trusting = FrameletClustering(model, trust_labels=True).fit(X, given)
    np.testing.assert_array_equal(trusting.transduction_[given >= 0], given[given >= 0])
    assert not trusting.suspect_.any()


def test_one_blatant_flip_among_few_labels_is_flagged():
    truth = np.arange(90) % 3
    points = np.random.default_rng(0).normal(size=(90, 5)) + 12 * np.eye(5)[truth]
    result = FrameletClustering().fit(points, np.r_[1, truth[1:42], [-1] * 48])
    assert np.flatnonzero(result.suspect_).tolist() == [0]
    np.testing.assert_array_equal(result.transduction_, truth)


def test_rare_flips_among_many_classes_are_flagged():
    points, truth = load_digits(return_X_y=True)
    given, flipped = truth.copy(), np.arange(len(truth)) % 150 == 0
    given[flipped] = (truth[flipped] + 3) % 10
    suspect = FrameletClustering().fit(points, given).suspect_
    assert suspect[flipped].mean() >= 0.9
    assert suspect[~flipped].mean() <= 0.005


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rule", [lambda ones: ones >= 2, lambda ones: ones % 2])
def test_equal_rows_vote(model, rule):
    rng = np.random.default_rng(0)
    answers = rng.integers(2, size=(2400, 4))
    truth = rule(answers.sum(axis=1)).astype(int)
    flipped = (rng.random(2400) < 0.15) & (np.arange(2400) < 800)
    given = np.where(np.arange(2400) < 800, truth ^ flipped, -1)
    result = FrameletClustering(model).fit(answers, given)
    np.testing.assert_array_equal(result.transduction_, truth)
    np.testing.assert_array_equal(result.predict(answers), truth)
    np.testing.assert_array_equal(result.suspect_, flipped)


def test_labels_that_were_copied_with_their_rows_do_not_vouch_for_each_other():
    given = first(TRUTH, 15)
    given[:4] = (given[:4] + 1) % 4
    once = FrameletClustering().fit(X, given)
    thrice = FrameletClustering().fit(np.tile(X, (3, 1)), np.tile(given, 3))
    assert thrice.choices_["flip_rate"] == pytest.approx(once.choices_["flip_rate"], rel=1e-3)
    np.testing.assert_allclose(thrice.scores_[: len(X)], once.scores_, atol=1e-4)
