"""scikit-learn's conventions, the user's own labels, and refusals."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsparse import FrameletClustering, InputError
from tests.estimators.clustering.digits import TRUTH, X, Y, first


@parametrize_with_checks([FrameletClustering(unlabeled=None, n_jobs=1)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("names", "mark", "options"),
    [
        (["zero", "one", "two", "three"], -1, {}),
        (["d", "c", "b", "a"], None, {}),
        (["d", "c", "b", "a"], "?", {"unlabeled": "?"}),
        ([70, -5, 3, 0], -1, {}),
        ([-1, 1, 2, 3], 0, {"unlabeled": 0}),
        ([-1.0, 1.0, 2.0, 3.0], np.nan, {"unlabeled": None}),
    ],
)
def test_the_users_own_labels_come_back(fitted, names, mark, options):
    given = [[*names, mark][label] for label in Y]
    found = FrameletClustering(**options).fit_predict(X, given)
    assert found.tolist() == [names[label] for label in fitted.transduction_]


def test_cross_validation_scores_only_labelled_rows():
    assert cross_val_score(FrameletClustering(), X, first(TRUTH, 12), cv=3).min() > 0.85


def test_threads_change_nothing():
    points, truth = make_blobs(3200, 12, centers=20, cluster_std=3, random_state=0)
    one, two = (FrameletClustering(n_jobs=n).fit(points, first(truth, 3)) for n in (1, 2))
    np.testing.assert_array_equal(one.transduction_, two.transduction_)
    assert len(one.choices_["views"]) < 6  # Some were screened out.


@pytest.mark.parametrize(
    ("options", "features", "given", "message"),
    [
        ({}, X, np.full(len(X), -1), "No sample has a label"),
        ({}, X, np.where(Y == 1, 1, -1), "one class, 1.*unlabeled=None"),
        ({}, X, Y[1:], "samples but y has"),
        ({}, X, Y + 0.5, "continuous"),
        ({}, np.where(np.arange(64) == 5, np.nan, X), Y, "row 0, column 5"),
        ({"model": "lasso"}, X, Y, "`model` must be 'quadratic', or"),
        ({"nu": 0}, X, Y, "`nu` must be"),
        ({"class_sizes": [1, 2]}, X, Y, "one positive number for each"),
        ({"class_sizes": {9: 1}}, X, Y, "labelled classes are"),
        ({"model": "exact", "family": [np.sin, np.cos]}, X, Y, "zero at frequency 0"),
        ({"affinity": "precomputed"}, X, Y, "square"),
        ({"affinity": "precomputed"}, [[0, 1e300], [1, 0]], [0, 1], r"1e\+300 in row 0"),
        ({"affinity": "precomputed"}, [[0, -1], [-1, 0]], [0, 1], "row 0, column 1"),
        ({"affinity": "precomputed"}, [[0, np.nan], [1, 0]], [0, 1], "finite"),
    ],
)
def test_refusals(options, features, given, message):
    with pytest.raises(InputError, match=message):
        FrameletClustering(**options).fit(features, given)
