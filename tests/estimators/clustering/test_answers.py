"""The models' answers, and how sure they are."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning

from distsparse import FrameletClustering, Status, adjacency_from_edges
from tests.estimators.clustering.digits import DIGIT, DIGITS, MODELS, TRUTH, X, Y, first


@pytest.mark.parametrize("affinity", ["auto", "gaussian"])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_labels_digits(model, affinity):
    result = FrameletClustering(model, affinity).fit(X, Y)
    assert np.mean(result.transduction_ == TRUTH) > 0.9
    assert (result.status_ == Status.DONE).all()
    assert result.n_iter_ > 1
    np.testing.assert_array_equal(result.label_distributions_.argmax(axis=1), result.transduction_)
    np.testing.assert_allclose(result.label_distributions_.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_confidence_is_near_the_accuracy_and_ranks_the_errors(seed):
    order = np.random.default_rng(seed).permutation(len(DIGIT))
    result = FrameletClustering().fit(DIGITS[order], first(DIGIT[order], 5))
    right = result.transduction_ == DIGIT[order]
    assert right.mean() > 0.9
    assert abs(result.confidence_.mean() - right.mean()) < 0.05
    assert result.confidence_[right].mean() > result.confidence_[~right].mean() + 0.05


def test_the_papers_threshold():
    result = FrameletClustering("exact", "gaussian", threshold=0.3).fit(X, first(TRUTH % 2, 9))
    np.testing.assert_array_equal(result.transduction_, result.scores_[:, 1] >= 0.3)


def test_running_out_of_steps_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        result = FrameletClustering("exact", max_iter=3).fit(X, Y)
    assert result.n_iter_ == 3
    assert set(result.residuals_) == {"primal", "dual"}
    assert (result.status_ == Status.NOT_CONVERGED).all()


@pytest.mark.parametrize("n_samples", [300, 2400])
def test_class_sizes_are_met(n_samples):
    points = np.random.default_rng(0).random((n_samples, 2))
    given = np.full(n_samples, None)
    given[[points[:, 0].argmin(), points[:, 0].argmax()]] = "left", "right"
    found = FrameletClustering(class_sizes={"right": 1, "left": 4}).fit_predict(points, given)
    assert np.mean(found == "left") == pytest.approx(0.8, abs=0.01)


def test_a_small_class_is_found_and_an_unlabelled_one_suggested():
    points, truth = make_blobs([3000, 300, 60], centers=4.5 * np.eye(3, 12), random_state=0)
    given = np.where(np.arange(len(truth)) < 80, truth, first(truth, 3))
    found = FrameletClustering().fit_predict(points, given)
    assert min(np.mean(found[truth == label] == label) for label in range(3)) > 0.85
    picks = FrameletClustering().fit(points, np.where(given == 2, -1, given)).suggest(15)
    assert len(set(picks)) == 15
    assert 2 in truth[picks]


def test_labels_reach_far_along_thin_shapes():
    points, truth = make_circles(3000, noise=0.01, factor=0.5, random_state=0)
    assert np.mean(FrameletClustering().fit_predict(points, first(truth, 1)) == truth) > 0.99
    on_one_side = np.where(points[:, 0] > 0.1, truth, -1)
    assert np.mean(FrameletClustering().fit_predict(points, on_one_side) == truth) > 0.99
    path = adjacency_from_edges(np.c_[0:599, 1:600])
    found = FrameletClustering(affinity="precomputed").fit_predict(path, [0, *[-1] * 598, 1])
    assert np.mean(found == (np.arange(600) >= 300)) > 0.98


def test_banknotes(data_folder):
    table = np.loadtxt(data_folder / "banknote.csv", delimiter=",")
    truth = table[:, 4].astype(int)
    given = np.where(np.arange(len(truth)) % 27 == 0, truth, -1)
    assert np.mean(FrameletClustering().fit_predict(table[:, :4], given) != truth) < 0.0145
