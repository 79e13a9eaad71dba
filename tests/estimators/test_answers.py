"""What both estimators promise about their answers on data that is no set of clean clusters."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits, load_wine, make_blobs

from distsparse import FrameletClustering, load_model, make_classifier, save_model


def overlapping(size, seed=0):
    """Two of twelve columns tell a class that a fifth of the rows have. Also the best rule."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(size, 12)) * np.logspace(0, 3, 12)
    logits = 2.5 * X[:, 0] + 1.5 * np.sign(X[:, 1]) - 2.5
    return X, (random.random(size) < expit(logits)).astype(int), (logits > 0).astype(int)


def calibration_error(probabilities, truth):
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    return np.abs(np.bincount((9.99 * confidence).astype(int), confidence - is_right)).sum() / len(
        truth
    )


@pytest.fixture(scope="module")
def clustering():
    X, y, _ = overlapping(1500)
    return FrameletClustering().fit(X, np.where(np.arange(1500) < 300, y, -1)), y


@pytest.mark.parametrize("job", ["classify", "cluster"])
def test_answers_are_nearly_the_best_and_know_their_error(job, clustering):
    X, y, _ = overlapping(1500)
    model = clustering[0] if job == "cluster" else make_classifier().fit(X[:300], y[:300])
    queries, truth, best = overlapping(3000, seed=1)
    probabilities, answers = model.predict_proba(queries), model.predict(queries)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), answers)
    assert np.mean(answers != truth) < np.mean(best != truth) + 0.025
    assert model.expected_error_ == pytest.approx(np.mean(answers != truth), abs=0.04)
    assert calibration_error(probabilities, truth) < 0.05
    assert sum(model.choices_["weights"].values()) == pytest.approx(1, abs=0.005)


def test_a_suspect_label_among_overlapping_classes_is_kept_with_doubt(clustering):
    model, y = clustering
    assert np.mean(model.transduction_[:300] != y[:300]) <= 0.01
    kept = model.suspect_ & (model.transduction_ == y)
    assert kept.any()
    assert (model.confidence_[kept] <= 0.5).all()
    np.testing.assert_array_equal(model.runner_up_[kept], 1 - y[kept])


@pytest.mark.parametrize("method", ["src", "yang", "nn", "ncsc", "ns"])
def test_a_papers_method_is_calibrated_and_keeps_its_answers(method):
    X, y = load_digits(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 5, X.shape)
    model = make_classifier(method, n_components=20).fit(X[::2], y[::2])
    found = model.explain(X[1::2])
    assert "weights" not in model.choices_
    np.testing.assert_array_equal(found.probabilities.argmax(axis=1), found.residual.argmin(axis=1))
    assert found.confidence.mean() == pytest.approx(np.mean(found.class_index == y[1::2]), abs=0.07)


def test_companions_can_be_left_out():
    X, y, _ = overlapping(200)
    assert make_classifier(companions=None).fit(X, y).choices_["weights"] == {"code": 1}
    for settings in ({"companions": None}, {"model": "exact"}, {"threshold": 0.5}):
        assert FrameletClustering(**settings).fit(X, y).choices_["weights"] == {"graph": 1}


def test_a_saved_model_keeps_its_companions(tmp_path):
    X, y, _ = overlapping(400)
    model = make_classifier().fit(np.vstack([X[:150], X[:20]]), np.append(y[:150], y[:20]))
    assert "trees" in model.choices_["weights"]
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert loaded.expected_error_ == model.expected_error_


@pytest.mark.parametrize("companions", ["auto", None])
def test_equal_training_rows_vote_in_any_order(companions):
    random = np.random.default_rng(0)
    X = random.integers(4, size=(900, 2))
    truth = X.sum(axis=1) % 2
    noisy = truth ^ (random.random(900) < 0.1)
    for order in (np.arange(900), np.argsort(noisy == truth)):
        model = make_classifier(companions=companions).fit(X[order], noisy[order])
        found = model.explain(X[:100].astype(np.float32))
        np.testing.assert_array_equal(found.class_index, truth[:100])
        assert found.confidence.mean() == pytest.approx(0.9, abs=0.03)


def test_copied_training_rows_do_not_hide_the_error():
    X, y, _ = overlapping(150)
    once, thrice = (make_classifier().fit(np.tile(X, (n, 1)), np.tile(y, n)) for n in (1, 3))
    assert thrice.expected_error_ == pytest.approx(once.expected_error_, abs=0.03)


def test_rare_classes_do_not_swell():
    y = np.repeat(range(4), (8, 250, 250, 8))
    X = np.random.default_rng(3).normal(size=(len(y), 5)) + np.outer(y, [1.5, 0, 0, 0, 0])
    given = np.where(np.arange(len(y)) % 2, y, -1)
    assert np.bincount(FrameletClustering().fit_predict(X, given), minlength=4)[[0, 3]].max() <= 16


@pytest.mark.parametrize(
    "change", [10, 1e-3, [10, *[1] * 12]], ids=["larger", "smaller", "a column"]
)
def test_only_the_unlike_queries_lose_their_confidence(change):
    X, y = load_wine(return_X_y=True)
    queries, is_changed = X[1::2].copy(), np.arange(89) % 3 == 0
    queries[is_changed] *= change
    model = make_classifier().fit(X[::2], y[::2])
    found = model.explain(queries)
    np.testing.assert_array_equal(found.unfamiliar, is_changed)
    assert found.confidence[is_changed].max() < 0.4
    assert np.median(found.confidence[~is_changed]) > 0.9
    np.testing.assert_array_equal(model.predict(queries), found.class_index)


def test_novelty_finds_a_class_without_labels():
    X, y = make_blobs(600, centers=7 * np.eye(3, 8), random_state=0)
    given = np.where((np.arange(600) < 40) & (y < 2), y, -1)
    novelty = FrameletClustering().fit(X, given).novelty_
    assert (novelty[given >= 0] == 0).all()
    assert novelty[y < 2].max() < novelty[y == 2].min() <= novelty.max() <= 1


def test_a_batch_without_labels_goes_by_the_linear_companion():
    random = np.random.default_rng(0)
    y, is_new = np.arange(900) % 3, np.arange(900) >= 300
    X = 5 * np.eye(3, 10)[y] + random.normal(size=(900, 10))
    X[:, 9] += 25 * is_new
    found = FrameletClustering().fit_predict(X, np.where(is_new, -1, y))
    assert np.mean(found[is_new] == y[is_new]) > 0.95
