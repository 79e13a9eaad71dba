"""The graph built from features, whatever their form."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

from distsparse import FrameletClustering, Status
from tests.estimators.clustering.digits import MODELS, TRUTH, X, Y, first


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X * 1e-8,
        lambda X: X * 1e8,
        lambda X: X + 1e6,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.uint8),
        np.asfortranarray,
        read_only,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        np.ndarray.tolist,
    ],
)
def test_the_form_of_the_features_changes_nothing(fitted, convert):
    converted = convert(X)
    before = pickle.dumps(converted)
    result = FrameletClustering().fit(converted, Y)
    np.testing.assert_array_equal(result.transduction_, fitted.transduction_)
    np.testing.assert_allclose(result.scores_, fitted.scores_, atol=0.03)
    assert pickle.dumps(converted) == before


def test_booleans_count_as_numbers():
    found = [FrameletClustering().fit_predict(each, Y) for each in (X > 8, 1.0 * (X > 8))]
    np.testing.assert_array_equal(*found)


def test_images_gain_deskewed_views():
    result = FrameletClustering().fit(X.reshape(-1, 8, 8), Y)
    assert "deskewed root" in result.choices_["views"]
    assert np.mean(result.predict(X.reshape(-1, 8, 8)) == TRUTH) > 0.9


def test_wide_sparse_features_stay_sparse(monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    rates = np.full((3, 5000), 0.01) + 0.4 * (np.arange(5000) // 100 == np.arange(3)[:, None])
    counts = sparse.csr_array(rng.poisson(rates[truth]))
    result = FrameletClustering().fit(counts, first(truth, 3))
    assert np.mean(result.transduction_ == truth) > 0.98
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    assert np.mean(result.predict(counts) == truth) > 0.98


@pytest.mark.parametrize("reduction", [None, "eigenmaps", "rs"])
def test_reductions(reduction):
    result = FrameletClustering(reduction=reduction, n_components=6).fit(X, Y)
    assert np.mean(result.transduction_ == TRUTH) > 0.85
    assert np.mean(result.predict(X) == result.transduction_) > 0.98


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "features",
    [np.eye(2), np.zeros((6, 3)), np.ones((6, 200)), np.c_[np.r_[0 * X[:1], X[:7]], np.ones(8)]],
    ids=["two samples", "all zero", "all equal", "zero row and constant feature"],
)
def test_degenerate_features_give_a_result(features, model):
    result = FrameletClustering(model).fit(features, [0, 1, *[-1] * (len(features) - 2)])
    assert set(result.transduction_) <= {0, 1}
    for values in (result.scores_, result.confidence_, result.suspicion_):
        assert np.isfinite(values).all()
    assert np.isfinite(result.predict_proba(features + 1)).all()


@pytest.mark.parametrize("affinity", ["auto", "gaussian"])
def test_repeated_points(affinity):
    given = np.r_[Y, np.full(29 * len(Y), -1)]
    result = FrameletClustering(affinity=affinity).fit(np.tile(X, (30, 1)), given)
    assert not result.affinity_matrix_.diagonal().any()
    assert np.isfinite(result.scores_).all()
    assert (result.status_ == Status.DONE).all()
    assert affinity == "gaussian" or np.mean(result.transduction_ == np.tile(TRUTH, 30)) > 0.9


@pytest.mark.parametrize(("n_samples", "n_features"), [(900, 6), (5000, 13)])
def test_the_order_of_the_rows_changes_nothing(n_samples, n_features):
    rng = np.random.default_rng(0)
    answers = rng.integers(2, size=(n_samples, n_features))
    noisy = answers.sum(axis=1) + rng.normal(size=n_samples) > n_features / 2
    given, order = np.where(np.arange(n_samples) < 200, noisy, -1), rng.permutation(n_samples)
    before = FrameletClustering().fit(answers, given)
    after = FrameletClustering().fit(answers[order], given[order])
    np.testing.assert_array_equal(after.transduction_, before.transduction_[order])
    np.testing.assert_allclose(after.suspicion_, before.suspicion_[order], atol=1e-6)


def test_each_sample_finds_its_neighbours_in_the_affinity_matrix():
    places = np.random.default_rng(0).permutation(np.r_[:200, :50])
    result = FrameletClustering(n_neighbors=2).fit(places[:, None], [0, 1, *[-1] * 248])
    place_of_vertex = np.empty(200, int)
    place_of_vertex[result.vertex_] = places
    assert np.ptp(place_of_vertex[np.array(result.affinity_matrix_.nonzero())], axis=0).max() == 2


@pytest.mark.parametrize("model", MODELS)
def test_a_cluster_without_a_label_goes_to_the_nearest(model):
    points, blob = make_blobs(
        200, centers=[[0, 0], [90, 90], [120, 120], [-30, -30]], random_state=0
    )
    given = first(np.where(blob < 2, blob, -1), 5)
    found = FrameletClustering(model, "gaussian").fit_predict(points, given)
    np.testing.assert_array_equal(found, np.array([0, 1, 1, 0])[blob])
