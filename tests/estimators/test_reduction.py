import numpy as np
import pytest
import xarray as xr
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from distsparse import (
    FrameletClustering,
    InputError,
    Reduction,
    load_model,
    make_classifier,
    save_model,
)
from distsparse.cli.app import main

REDUCTIONS = ["pca", "mds", "eigenmaps", "rs"]


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:400], y[:400], X[400:500], y[400:500]


def assert_equal_up_to_signs(found, expected):
    np.testing.assert_allclose(found * np.sign(np.vecdot(found.T, expected.T)), expected, atol=1e-6)


def test_pca_equals_scikit_learn(digits):
    X, _, queries, _ = digits
    expected = PCA(5, svd_solver="full").fit(X).transform(queries)
    assert_equal_up_to_signs(Reduction("pca", 5).fit(X).transform(queries), expected)
    assert_equal_up_to_signs(
        Reduction("pca", 5).fit(sparse.csr_array(X)).transform(queries), expected
    )


def test_mds_equals_the_double_centred_distances(digits):
    X = digits[0][:50]
    centring = np.eye(50) - 1 / 50
    values, vectors = linalg.eigh(-centring @ cdist(X, X, "sqeuclidean") @ centring / 2)
    expected = (vectors[:, -4:] * np.sqrt(values[-4:]))[:, ::-1]
    assert_equal_up_to_signs(Reduction("mds", 4).fit_transform(X), expected)


@pytest.mark.parametrize("width", [8, 90])
def test_rs_is_the_eigenvectors_of_its_definition_on_the_labelled_rows(width):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 3, 5, 8], 70)
    X = rng.normal(size=(70, width)) + rng.normal(size=(10, width))[y]
    known = X[y != -1]
    means = np.array([X[y == label].mean(axis=0) for label in y[y != -1]])
    within, between = (np.cov(part.T, bias=True) for part in (known - means, means))
    axes = linalg.eigh(within + 2.5 * between)[1][:, :-5:-1]
    found = Reduction("rs", 4, rho=2.5).fit_transform(X, y)
    assert_equal_up_to_signs(found, (X - X.mean(axis=0)) @ axes)


def test_eigenmaps_solves_the_generalised_eigenproblem():
    X = make_swiss_roll(300, random_state=0)[0]
    squared = kneighbors_graph(X, 10, mode="distance").toarray() ** 2
    weights = np.where(squared > 0, np.exp(-squared / squared.max(axis=1).mean()), 0)
    weights = np.maximum(weights, weights.T)
    degrees = np.diag(weights.sum(axis=1))
    expected = linalg.eigh(degrees - weights, degrees)[1][:, 1:4]
    expected *= np.sqrt(300) / np.linalg.norm(expected)
    found = Reduction("eigenmaps", 3).fit_transform(X)
    assert_equal_up_to_signs(found, expected - expected.mean(axis=0))


def test_eigenmaps_places_new_points_along_the_curve_and_far_ones_finitely():
    def spiral(turns):
        return turns[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])

    reduction = Reduction("eigenmaps", 1).fit(spiral(np.linspace(4, 14, 400)))
    steps = np.diff(reduction.transform(spiral(np.linspace(4.5, 13.5, 37)))[:, 0])
    assert (steps > 0).all() or (steps < 0).all()
    assert np.isfinite(reduction.transform([[1e9, -1e9]])).all()


@pytest.mark.parametrize("method", REDUCTIONS)
def test_a_pipeline_classifies_digits_in_any_unit(method, digits):
    X, y, queries, truth = digits
    pipeline = make_pipeline(Reduction(method, 12), KNeighborsClassifier(1))
    assert pipeline.fit(X, y).score(queries, truth) > 0.8
    assert pipeline.fit(X * 1e-8 + 1e-2, y).score(queries * 1e-8 + 1e-2, truth) > 0.8


@pytest.mark.parametrize("method", REDUCTIONS)
def test_identical_samples_give_finite_coordinates(method):
    assert np.isfinite(Reduction(method).fit_transform(np.ones((4, 3)), [0, 0, 1, 1])).all()


def test_rs_says_when_minus_one_hides_a_class():
    with pytest.raises(InputError, match="unlabeled=None"):
        Reduction("rs").fit(np.eye(4), [-1, -1, 1, 1])


@pytest.mark.parametrize("method", ["pca", "eigenmaps", "rs"])
def test_scikit_learn_estimator_checks(method):
    results = check_estimator(Reduction(method, 2), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("method", "reduction"),
    [("auto", "eigenmaps"), ("auto", "rs"), ("tsrc-2d", "mds"), ("nfl", "eigenmaps"), ("nn", "rs")],
)
def test_classifiers_reduce_and_saved_models_keep_it(method, reduction, digits, tmp_path):
    X, y, queries, truth = digits
    images, queries = X.reshape(-1, 8, 8), queries.reshape(-1, 8, 8)
    model = make_classifier(method, reduction=reduction, n_components=15).fit(images, y)
    assert model.score(queries, truth) > 0.75
    residual = model.explain(queries).residual
    save_model(model, tmp_path / "model.zarr")
    np.testing.assert_allclose(
        load_model(tmp_path / "model.zarr").explain(queries).residual, residual, atol=1e-6
    )
    assert (
        xr.open_zarr(tmp_path / "model.zarr").attrs["model"]["parameters"]["reduction"] == reduction
    )
    if method == "nn":
        pipeline = make_pipeline(Reduction(reduction, 15), KNeighborsClassifier(1)).fit(X, y)
        np.testing.assert_array_equal(model.predict(queries), pipeline.predict(queries))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_both_commands_give_their_estimators_answers(reduction, digits, tmp_path):
    X, y, queries, _ = digits
    partial = np.where(np.arange(len(y)) < 100, y, -1)
    train, test, part, first, second = (
        str(tmp_path / name) for name in ("train.npz", "test.npz", "part.npz", "1.zarr", "2.zarr")
    )
    np.savez(train, X=X, y=y)
    np.savez(test, X=queries)
    np.savez(part, X=X, y=partial)
    options = ["--reduction", reduction, "--components", "3"]
    assert main(["classify", train, test, "-o", first, "--method", "nn", *options]) == 0
    assert main(["cluster", part, "-o", second, "--unlabeled", "-1", *options]) == 0

    expected = make_classifier("nn", reduction=reduction, n_components=3).fit(X, y).predict(queries)
    np.testing.assert_array_equal(xr.open_zarr(first)["label"], expected)
    expected = FrameletClustering(reduction=reduction, n_components=3).fit_predict(X, partial)
    np.testing.assert_array_equal(xr.open_zarr(second)["label"], expected)
    assert (expected != FrameletClustering().fit_predict(X, partial)).any()
