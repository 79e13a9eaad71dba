"""Extreme values steer nothing and overflow nothing, and sparse samples stay sparse."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import datasets

from distsparse import (
    FrameletClustering,
    InputError,
    classify,
    load_model,
    make_classifier,
    save_model,
)
from distsparse.features.chain import FitData
from distsparse.features.steps.guards import Fence
from tests.features import extremes

DIGITS, WINE = datasets.load_digits(return_X_y=True), datasets.load_wine(return_X_y=True)


def accuracies(X, y, scored=slice(None)):
    """Of both estimators on the odd rows, given the labels of the even ones."""
    is_given = np.arange(len(y)) % 2 == 0
    classified = make_classifier(n_jobs=1).fit(X[::2], y[::2]).predict(X[1::2])
    clustered = FrameletClustering(n_jobs=1).fit_predict(X, np.where(is_given, y, -1))[1::2]
    return np.mean((np.array([classified, clustered]) == y[1::2])[:, scored], axis=1)


@pytest.mark.timeout(900)  # Every kernel is compiled anew.
def test_extreme_values_give_finite_answers_within_bounds(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, extremes.__file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-20:] + done.stderr


@pytest.mark.parametrize(
    ("data", "fill"),
    [(DIGITS, 9.97e36), (DIGITS, -9999), (WINE, -999), (WINE, 1e9), (WINE, -1.7e308)],
)
def test_a_few_fill_values_steer_nothing(data, fill):
    X, y = data[0][:400].copy(), data[1][:400]
    X[[10, 70]], X[100, 3], X[120, 7] = fill, fill, -fill
    assert (accuracies(X, y) >= accuracies(data[0][:400], y) - 0.025).all()


@pytest.mark.parametrize("size", [30, 1e6])
def test_a_rare_class_with_large_values_is_found(size):
    random, y = np.random.default_rng(0), np.arange(400) // 2 % 2
    y[:12], y[12:24] = 2, 3
    X = random.normal(size=(400, 120)) + 2 * (y == 1)[:, None]
    X[:, :2] = 0
    X[y == 2, 0], X[y == 3, 1] = random.uniform(size, 2 * size, (2, 12))
    assert_array_equal(accuracies(X, y, slice(12)), 1)


@pytest.mark.parametrize("per_column", [False, True])
def test_seldom_used_columns_pass_unchanged(per_column):
    random = np.random.default_rng(0)
    one_hot = np.eye(60)[random.integers(0, 60, 300)]
    counts = random.poisson(20, (300, 200)) * (random.random((300, 200)) < 0.02)
    for X in (one_hot, counts, np.column_stack([one_hot, random.normal(0, 1e-3, 300)])):
        fence = Fence(robust=True, per_column=per_column).fit(FitData(X))
        assert_array_equal(fence.transform(X), X)
        assert_array_equal(fence.for_fitting(X), X)


def test_values_beyond_the_fence_keep_their_order():
    fence = Fence(robust=True).fit(FitData(np.linspace(0, 1, 50)[:, None]))
    far = np.geomspace(1, 1e308, 200)
    values = fence.transform(np.append(-far[::-1], far)[:, None])[:, 0]
    assert (np.diff(values) > 0).all()
    assert abs(values).max() < 1000


def test_the_papers_methods_take_large_values_as_they_are():
    X, y = WINE[0].copy(), WINE[1]
    X[5] = 1e7
    found = make_classifier("nn").fit(X, y).explain(X + 1e5)
    assert_allclose(found.residual.min(axis=1), cdist(X + 1e5, X).min(axis=1))
    centred = X - X.mean(axis=0)
    expected = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    assert_allclose(make_classifier("src").fit(X, y).dictionary(), expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-310, 1e300])
def test_an_absurd_unit_changes_no_label(scale):
    X, y = WINE
    assert_array_equal(accuracies(X * scale, y), accuracies(X, y))


def wide_rows(width, count=200):
    random, y = np.random.default_rng(0), np.arange(count) // 2 % 2
    telling = random.integers(0, 25, (count, 8)) + 25 * y[:, None]
    columns = np.column_stack([telling, random.integers(50, width, (count, 16))])
    places = (np.arange(count).repeat(24), columns.ravel())
    return sparse.csr_array((np.ones(columns.size), places), shape=(count, width)), y


def test_a_million_sparse_columns_take_little_room(tmp_path):
    assert (accuracies(*wide_rows(5000, 60)) > 0.8).all()  # It also loads the kernels.
    X, y = wide_rows(10**6)
    tracemalloc.start()
    found = accuracies(X, y)
    save_model(make_classifier().fit(X[::2], y[::2]), tmp_path / "model.zarr")
    cube = classify(tmp_path / "model.zarr", X[1::2], tmp_path / "out.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # That is twelve dense rows.
    assert (found > 0.95).all()
    assert_array_equal(cube["label"], load_model(tmp_path / "model.zarr").predict(X[1::2]))


@pytest.mark.parametrize(("method", "params"), [("nn", {}), ("yang", {"n_components": 9})])
def test_leaving_out_unused_columns_changes_no_residual(method, params):
    X, y = wide_rows(5000, 40)
    found, expected = (
        make_classifier(method, **params).fit(form[:30], y[:30]).explain(form[30:]).residual
        for form in (X, X.toarray())
    )
    assert_allclose(found, expected, atol=1e-6)


def test_a_sparse_matrix_with_a_stray_index_is_refused():
    X = sparse.csr_array(np.eye(4))
    X.indices[2] = 10**6
    with pytest.raises(InputError, match="malformed"):
        make_classifier().fit(X, [0, 0, 1, 1])
