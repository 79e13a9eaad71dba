import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from distsparse import InputError, nearest_neighbors


def check(X, k, **options):
    indices, distances = nearest_neighbors(X, k, **options)
    true = cdist(X, X)
    np.fill_diagonal(true, np.inf)
    np.testing.assert_allclose(distances, np.sort(true, axis=1)[:, :k], rtol=1e-4)
    np.testing.assert_allclose(distances, np.take_along_axis(true, indices, axis=1), rtol=1e-6)
    assert (np.diff(np.sort(indices, axis=1), axis=1) > 0).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(2, 900), st.integers(1, 40), st.integers(1, 50), st.booleans())
def test_equals_brute_force(n, n_features, k, tied):
    X = np.random.default_rng(n).normal(size=(n, n_features))
    check(X > 1 if tied else X, min(k, n - 1))


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e9)])
def test_any_unit_and_thread_count(scale, offset, n_jobs):
    check(np.random.default_rng(0).normal(size=(1700, 12)) * scale + offset, 8, n_jobs=n_jobs)


@pytest.mark.parametrize("spread", [1e-2, 1e-3, 1e-5])
def test_tight_clusters_far_apart(spread):
    check(make_blobs(900, 30, cluster_std=spread, random_state=0)[0], 10)


def test_more_copies_than_neighbours():
    check(np.repeat(np.random.default_rng(0).normal(size=(20, 10)), 30, axis=0), 5)


def test_sparse_input():
    X = sparse.random_array((200, 50), density=0.3, rng=0)
    np.testing.assert_array_equal(nearest_neighbors(X, 4), nearest_neighbors(X.toarray(), 4))


def test_an_approximate_search_reaches_its_recall_and_says_so(caplog):
    X = make_blobs(10_000, 14, centers=8, random_state=0)[0]
    with caplog.at_level(logging.INFO, "distsparse"):
        _, found = nearest_neighbors(X, 10, exact=False)
    assert "recall of 0.99" in caplog.text
    assert np.mean(found <= nearest_neighbors(X, 10)[1][:, -1:]) >= 0.99


@pytest.mark.parametrize(
    ("X", "k", "message"),
    [(np.eye(3), 3, "2 others"), (np.eye(3), 0, "at least 1"), ([[0], [np.nan]], 1, "row 1")],
)
def test_bad_input(X, k, message):
    with pytest.raises(InputError, match=message):
        nearest_neighbors(X, k)


def test_wide_sparse_input_stays_sparse():
    narrow = sparse.random_array((200, 50), density=0.3, rng=0, format="csr")
    expected = nearest_neighbors(narrow.toarray(), 4)
    wide = sparse.csr_array((narrow.data, narrow.indices * 10**7, narrow.indptr), (200, 10**9))
    indices, distances = nearest_neighbors(wide, 4)
    np.testing.assert_array_equal(indices, expected[0])
    np.testing.assert_allclose(distances, expected[1])


@pytest.mark.parametrize("n_features", [3, 12])
def test_an_extreme_value_spoils_no_other_neighbours(n_features):
    X = np.random.default_rng(0).normal(size=(300, n_features))
    X[0, 1] = 1e140
    check(X, 5)
    X[0, 1] = -1e308
    with pytest.raises(InputError, match="overflow"):
        nearest_neighbors(X, 5)
