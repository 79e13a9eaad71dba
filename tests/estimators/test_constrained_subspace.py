import itertools
import pickle

import numpy as np
import pytest
import xarray as xr
from sklearn.datasets import load_digits, load_iris, make_moons
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from distsparse import (
    ConstrainedSubspaceClassifier,
    InputError,
    Status,
    load_model,
    make_classifier,
    save_model,
)
from distsparse.cli.app import main

METHODS = ["nn", "nfl", "ns", "ncsc", "ncsc-collaborative"]


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:300], y[:300], X[300:450], y[300:450]


def hull_distance(query, corners):
    edges = (corners[1:] - corners[0]).T
    steps = np.linalg.lstsq(edges, query - corners[0], rcond=1e-9)[0]
    return np.linalg.norm(query - corners[0] - edges @ steps)


def brute_force(query, points, kappa):
    subsets = itertools.combinations(points, min(kappa, len(points)))
    return min(hull_distance(query, np.array(subset)) for subset in subsets)


def greedy(query, points, kappa):
    chosen = []
    for _ in range(kappa):
        distances = [hull_distance(query, points[[*chosen, new]]) for new in range(len(points))]
        chosen.append(int(np.argmin(distances)))
    return chosen


@pytest.mark.parametrize("seed", range(40))
def test_residuals_and_codes_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    kappa, width = seed % 5 + 1, rng.choice([2, 3, 6, 12, 40])
    y = rng.permutation(np.repeat([0, 1, 2], [8, 6, rng.integers(1, 5)]))
    X, queries = rng.normal(size=(len(y), width)), rng.normal(size=(6, width))
    if seed % 2:
        first, copy, second, collinear = np.flatnonzero(y == 0)[:4]
        X[copy], X[collinear] = X[first], 3 * X[second] - 2 * X[first]
        queries[0] = X[first]
    explanation = ConstrainedSubspaceClassifier(kappa).fit(X, y).explain(queries)

    expected = [[brute_force(query, X[y == c], kappa) for c in range(3)] for query in queries]
    np.testing.assert_allclose(explanation.residual, expected, atol=1e-8)
    codes = explanation.codes.coef
    assert np.diff(codes.indptr).max() <= kappa
    np.testing.assert_allclose(codes.sum(axis=1), 1)
    missed = np.linalg.norm(queries - codes @ X, axis=1)
    np.testing.assert_allclose(missed, np.min(expected, axis=1), atol=1e-8)


def test_feature_lines_are_exact_in_a_class_too_large_to_enumerate_otherwise():
    rng = np.random.default_rng(0)
    X, y, query = rng.normal(size=(800, 5)), np.arange(800) % 2, rng.normal(size=5)
    first, second = (X[::2][each] for each in np.triu_indices(400, 1))
    along = (second - first) / np.linalg.norm(second - first, axis=1, keepdims=True)
    feet = first + along * np.vecdot(query - first, along)[:, None]
    residual = make_classifier("nfl").fit(X, y).explain([query]).residual
    assert residual[0, 0] == pytest.approx(np.linalg.norm(query - feet, axis=1).min())


def test_beyond_enumeration_the_pursuit_searches_the_sixteen_nearest():
    rng = np.random.default_rng(1)
    X, y, queries = rng.normal(size=(200, 12)), np.arange(200) % 2, rng.normal(size=(5, 12))
    residual = ConstrainedSubspaceClassifier(4).fit(X, y).explain(queries).residual
    for query, found in zip(queries, residual[:, 1], strict=True):
        near = X[1::2][np.argsort(np.linalg.norm(X[1::2] - query, axis=1))[:16]]
        assert found == pytest.approx(hull_distance(query, near[greedy(query, near, 4)]))


def test_the_collaborative_form_is_greedy_pursuit_and_equation_7():
    rng = np.random.default_rng(2)
    X, y, queries = rng.normal(size=(40, 9)) + 1, np.arange(40) % 3, rng.normal(size=(8, 9))
    X[7] = X[3]
    explanation = ConstrainedSubspaceClassifier(5, "collaborative").fit(X, y).explain(queries)
    codes = explanation.codes.coef.toarray()
    np.testing.assert_allclose(codes.sum(axis=1), 1)
    for query, code, residual in zip(queries, codes, explanation.residual, strict=True):
        least = hull_distance(query, X[greedy(query, X, 5)])
        assert np.linalg.norm(query - code @ X) == pytest.approx(least)
        assert residual == pytest.approx(
            [np.linalg.norm(query - code * (y == c) @ X) for c in range(3)]
        )


def test_nearest_subspace_is_least_squares_on_each_class(digits):
    X, y, queries, _ = digits
    explanation = make_classifier("ns").fit(X, y).explain(queries)
    for c in range(10):
        weights = np.linalg.lstsq(X[y == c].T, queries.T, rcond=1e-10)[0]
        expected = np.linalg.norm(queries - weights.T @ X[y == c], axis=1)
        np.testing.assert_allclose(explanation.residual[:, c], expected, atol=1e-7)
    missed = np.linalg.norm(queries - explanation.codes.coef @ X, axis=1)
    np.testing.assert_allclose(missed, explanation.residual.min(axis=1), atol=1e-7)


@pytest.mark.parametrize("width", [1, 4, 9, 200])
@pytest.mark.parametrize("apart", [0, 1e5])
def test_nearest_neighbour_equals_scikit_learn(width, apart):
    rng = np.random.default_rng(width)
    X, y = rng.normal(size=(900, width)), rng.integers(5, size=900)
    X[::2] += apart  # Two clusters whose own structure float32 cannot see.
    oracle = KNeighborsClassifier(1, algorithm="ball_tree").fit(X[:600], y[:600])
    model = make_classifier("nn").fit(X[:600], y[:600])
    np.testing.assert_array_equal(model.predict(X[600:]), oracle.predict(X[600:]))
    distances = oracle.kneighbors(X[600:])[0][:, 0]
    np.testing.assert_allclose(model.explain(X[600:]).residual.min(axis=1), distances)


def test_a_tie_is_undecidable_and_predicts_the_first_class():
    model = make_classifier("nn").fit([[2.0], [0.0], [9.0]], ["b", "a", "b"])
    assert model.explain([[1.0], [8.0]]).status.tolist() == [Status.UNDECIDABLE, Status.DONE]
    assert model.predict([[1.0], [8.0]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("width", [3, 10])
def test_among_many_ties_the_first_class_is_predicted(width):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(500, width)), rng.integers(6, size=300)
    distances = abs(X[300:, None] - X[:300]).sum(axis=2)
    expected = np.where(distances == distances.min(axis=1, keepdims=True), y, 6).min(axis=1)
    np.testing.assert_array_equal(make_classifier("nn").fit(X[:300], y).predict(X[300:]), expected)


def test_hulls_that_fill_the_space_decide_nothing():
    X, y = load_iris(return_X_y=True)
    explanation = ConstrainedSubspaceClassifier("all").fit(X, y).explain(X + 0.1)
    assert (explanation.status == Status.UNDECIDABLE).all()


def test_kappa_follows_the_dimension_of_the_data():
    moons = make_moons(300, noise=0.1, random_state=0)
    assert ConstrainedSubspaceClassifier().fit(*moons).choices_ == {"kappa": 1}
    rng = np.random.default_rng(0)
    planes = [rng.normal(size=(9, 3)) @ rng.normal(size=(3, 8)) for _ in range(12)]
    model = ConstrainedSubspaceClassifier().fit(np.vstack(planes), np.repeat(range(12), 9))
    assert model.kappa_ >= 4


@pytest.mark.parametrize("method", ["ns", "ncsc", "ncsc-collaborative"])
def test_automatic_choices_suit_a_narrow_table(method):
    assert cross_val_score(make_classifier(method), *load_iris(return_X_y=True), cv=3).mean() > 0.9


@pytest.mark.parametrize("method", ["nn", "nfl", "ncsc", "ncsc-collaborative"])
def test_labels_do_not_depend_on_units_batches_or_threads(method, digits):
    X, y, queries, _ = digits
    kappa = {"kappa": 6} if method.startswith("ncsc") else {}
    model = make_classifier(method, n_jobs=1, **kappa)
    expected = model.fit(X, y).predict(queries)
    assert [model.predict(queries[[row]])[0] for row in range(5)] == expected[:5].tolist()
    for gain, offset in [(1e-8, 0), (1e8, 0), (1, 1e6)]:
        model.set_params(n_jobs=2).fit(X * gain + offset, y)
        np.testing.assert_array_equal(model.predict(queries * gain + offset), expected)


def test_reject_turns_away_an_unseen_class(digits):
    X, y, queries, truth = digits
    model = ConstrainedSubspaceClassifier(3, reject=0.05).fit(X[y < 8], y[y < 8])
    rejected = model.predict(queries) == -1
    assert rejected[truth >= 8].mean() > 0.7 > 0.3 > rejected[truth < 8].mean()
    with pytest.raises(InputError, match="two samples"):
        model.fit(X[:10], y[:10])


@pytest.mark.parametrize("method", ["nn", "ns", "ncsc", "ncsc-collaborative"])
def test_scikit_learn_estimator_checks(method):
    kappa = {"kappa": 2} if method == "ncsc-collaborative" else {}
    results = check_estimator(make_classifier(method, **kappa), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("method", METHODS)
def test_the_command_a_saved_model_and_a_pickle_agree(method, digits, tmp_path):
    X, y, queries, truth = digits
    model = make_classifier(method, n_components=20).fit(X, y)
    expected = model.predict(queries)
    assert (expected == truth).mean() > 0.8
    save_model(model, tmp_path / "model.zarr")
    for copy in (load_model(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(queries), expected)

    train, test, out = (str(tmp_path / name) for name in ("train.npz", "test.npz", "out.zarr"))
    np.savez(train, images=X.reshape(-1, 8, 8), labels=y)
    np.savez(test, images=queries.reshape(-1, 8, 8))
    assert main(["classify", train, test, "-o", out, "--method", method, "--components", "20"]) == 0
    np.testing.assert_array_equal(xr.open_zarr(out)["label"], expected)
