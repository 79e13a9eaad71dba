import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import Lasso
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from distsparse import FrameletClustering
from distsparse.experiments import discriminants, methods, papers
from distsparse.experiments.trials import Data, Trial, draw_per_class


@pytest.fixture(scope="module")
def genes():
    rng = np.random.default_rng(0)
    y = (np.arange(240) % 3 == 0).astype(int)
    X = (rng.normal(size=(240, 80)) + 1.5 * y[:, None] * (np.arange(80) < 8)) * rng.uniform(
        1, 3, 80
    )
    return X[:40], y[:40], X[40:], y[40:]


def digits_trial(n_classes=10):
    digits = load_digits(n_class=n_classes)
    data = Data(digits.images[:300], digits.target[:300])
    return Trial(data, draw_per_class(data.classes, 8, np.random.default_rng(0)), 8, 0)


def test_road_minimises_its_objective_as_coordinate_descent_does(genes):
    X, y = genes[:2]
    delta = (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)) / 2
    pooled = sum(np.cov(X[y == c].T, bias=True) * np.mean(y == c) for c in (0, 1))
    # The objective is ½wᵀ(S + γδδᵀ)w − γδᵀw + λ‖w‖₁, which any square root turns into a lasso.
    values, vectors = np.linalg.eigh(pooled + 10 * np.outer(delta, delta))
    root = (vectors * np.sqrt(values.clip(min=0))).T[values > 1e-9]
    target = np.linalg.lstsq(root.T, 10 * delta)[0]
    path = discriminants.road_weights(X, y)
    for index in (0, 6, 12):
        penalty = discriminants.ROAD_PENALTIES[index] * 10 * abs(delta).max()
        oracle = Lasso(penalty / len(root), fit_intercept=False, tol=1e-13, max_iter=10**5)
        np.testing.assert_allclose(path[index], oracle.fit(root, target).coef_, atol=1e-6)


def test_the_independence_rule_is_naive_bayes_with_pooled_variances(genes):
    X, y, queries, _ = genes
    oracle = GaussianNB(priors=[0.5, 0.5]).fit(X, y)
    oracle.var_[:] = np.average(oracle.var_, axis=0, weights=oracle.class_count_)
    found = discriminants.independence_rule(X, y, queries)
    np.testing.assert_array_equal(found, oracle.predict(queries))


def test_shrunken_centroids_follow_scikit_learn(genes):
    X, y, queries, _ = genes
    path = discriminants.shrunken_centroids(X, y, queries)
    fit = NearestCentroid().fit(X, y)
    spread = fit.within_class_std_dev_ + np.median(fit.within_class_std_dev_)
    threshold = 0.9 * 9 / 19 * abs(fit.deviations_).max()
    centroids = NearestCentroid(shrink_threshold=threshold).fit(X, y).centroids_
    distances = (((queries[:, None] - centroids) / spread) ** 2).sum(axis=2)
    expected = (distances - 2 * np.log(np.bincount(y) / len(y))).argmin(axis=1)
    np.testing.assert_array_equal(path[10], expected)


@pytest.mark.parametrize("path", ["shrunken_centroids", "road", "rotated_road"])
def test_cross_validation_beats_the_larger_class(path, genes):
    *problem, truth = genes
    found = discriminants.cross_validated(getattr(discriminants, path), *problem, seed=0)
    assert (found == truth).mean() > 0.8


def test_sharing_the_features_changes_no_answer():
    trial = digits_trial()
    for method in ("tsrc-2d", "src", "yang", "tsrc-1d"):
        shared = methods.paper_classifier(trial, method, n_components=15)
        np.testing.assert_array_equal(shared, methods.classifier(trial, method, n_components=15))


def test_sharing_the_graph_changes_no_answer():
    trial = digits_trial(2)
    alone = FrameletClustering("exact", "gaussian", trust_labels=True, threshold=0.5)
    expected = trial.of_queries(alone.fit_predict(trial.samples, trial.partial_labels))
    np.testing.assert_array_equal(methods.paper_clustering(trial, "exact"), expected)


@pytest.mark.parametrize(
    ("name", "counts", "setting", "n_train", "n_test"),
    [
        ("figure-3", [7000] * 10, 350, [350] * 10, [100] * 10),
        ("figure-5", [10] * 40, 7, [7] * 40, [3] * 40),
        ("figure-7", [59, 64], 28, [28, 28], [24, 24]),
        ("figure-8", [10] * 40, 140, [5] * 40, [5] * 40),
        ("table-3", [47, 25], "leukemia", [23, 12], [24, 13]),
        ("table-3", [150, 31], "lung", [75, 15], [75, 16]),
    ],
)
def test_splits_are_the_papers(name, counts, setting, n_train, n_test):
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.repeat(range(len(counts)), counts))
    train, given, test = papers.EXPERIMENTS[name].draw(classes, setting, rng)
    assert (np.bincount(given).tolist(), np.bincount(classes[test]).tolist()) == (n_train, n_test)
    assert (given == classes[train]).all()
    assert not set(train) & set(test)
    if name == "figure-3":
        assert train.max() < 60_000 <= test.min()


def test_table_1_flips_a_fifth_of_500_labels():
    classes = np.arange(13_782) % 2
    train, given, test = papers.EXPERIMENTS["table-1"].draw(classes, 20, np.random.default_rng(0))
    assert (len(train), (given != classes[train]).sum(), len(test)) == (500, 100, 13_282)
