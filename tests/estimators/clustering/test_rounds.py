"""Later rounds of labelling, on the graphs of the first."""

import copy

import numpy as np
import pytest

from distsparse import FrameletClustering, InputError
from tests.estimators.clustering.digits import DIGIT, DIGITS, TRUTH, X, Y, first

MORE = first(TRUTH, 9)


@pytest.mark.parametrize("model", ["quadratic", "exact"])
def test_a_round_with_a_new_class_equals_a_fresh_fit(monkeypatch, model):
    fresh = FrameletClustering(model).fit(X, MORE)
    result = FrameletClustering(model).fit(X, early := np.where(Y == 1, -1, Y))
    before = result.transduction_
    monkeypatch.setattr("distsparse.graph.weights.search", None)
    result.relabel(np.where(early >= 0, -1, MORE))

    np.testing.assert_array_equal(result.label_distributions_, fresh.label_distributions_)
    np.testing.assert_array_equal(result.predict(X + 0.5), fresh.predict(X + 0.5))
    assert result.rounds_[1] == fresh.rounds_[0] | {
        "added": 24,
        "corrected": 0,
        "changed": np.count_nonzero(before != fresh.transduction_),
        "new_classes": ["1"],
    }


def test_a_label_overrules_the_earlier_one_or_all_are_replaced(fitted):
    result = copy.deepcopy(fitted).set_params(trust_labels=True)
    result.relabel([3] + [None] * (len(Y) - 1))
    np.testing.assert_array_equal(result.transduction_[Y >= 0], [3, *Y[Y >= 0][1:]])
    assert (result.rounds_[1]["added"], result.rounds_[1]["corrected"]) == (0, 1)
    result.relabel(np.array(["even", "odd", ""])[first(TRUTH % 2, 5)], replace=True)
    assert result.classes_.tolist() == ["even", "odd"]
    assert [each["labels"] for each in result.rounds_] == [16, 16, 10]


def test_suggested_labels_lower_the_error_more_than_the_next_rows_do():
    model, errors = FrameletClustering().fit(DIGITS[:900], first(DIGIT[:900], 1)), []
    for choose in (lambda model, _: model.suggest(10), lambda _, at: range(at, at + 10)):
        result = copy.deepcopy(model)
        for start in (10, 20, 30):
            result.relabel(np.where(np.isin(range(900), choose(result, start)), DIGIT[:900], -1))
        errors.append(np.mean(result.transduction_ != DIGIT[:900]))
    assert errors[0] < min(errors[1], 0.05)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, Y[1:], "Give every sample an entry"),
        ({}, ["one"] + [""] * (len(Y) - 1), "all numbers or all text"),
        ({"n_neighbors": 5}, MORE, "`n_neighbors` cannot change"),
        ({"class_sizes": [1, 1]}, MORE, "one positive number for each"),
    ],
)
def test_a_refused_round_loses_nothing(fitted, options, labels, message):
    result = copy.deepcopy(fitted).set_params(**options)
    with pytest.raises(InputError, match=message):
        result.relabel(labels)
    assert result.rounds_ == fitted.rounds_
    np.testing.assert_array_equal(result.predict(X + 0.5), fitted.predict(X + 0.5))
