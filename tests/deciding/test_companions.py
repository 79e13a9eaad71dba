import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from distsparse import InputError
from distsparse.deciding import ridge
from distsparse.deciding.companions import COMPANIONS, fit_companion
from distsparse.deciding.ridge import Ridge
from distsparse.deciding.trees import Trees
from distsparse.samples.labels import Labels


@pytest.fixture(scope="module")
def table():
    X, y = make_classification(60, 6, n_informative=4, n_classes=3, random_state=0)
    return X, np.eye(3)[y]


@pytest.mark.parametrize(
    ("distance", "n_more"), [(None, 0), (None, 90), ("sqeuclidean", 0), ("cityblock", 0)]
)
def test_ridge_equals_refitting_without_each_row(table, distance, n_more, monkeypatch):
    X, indicators = table
    X = np.hstack([X, np.random.default_rng(0).random((len(X), n_more))])
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.3]))
    fitted, held_out = Ridge(distance).fit(X, indicators, 0)
    similarity = {"sqeuclidean": rbf_kernel, "cityblock": laplacian_kernel}.get(distance)
    kernel = similarity(X, gamma=fitted.decay) if similarity else X @ X.T
    penalty = 0.3 * (kernel.diagonal().mean() - kernel.mean())

    def refitted(rows):
        """The dual system, with an intercept that is not penalised."""
        ones = np.ones((len(rows), 1))
        system = np.block(
            [[kernel[np.ix_(rows, rows)] + penalty * np.eye(len(rows)), ones], [ones.T, 0]]
        )
        dual = np.linalg.solve(system, np.vstack([indicators[rows], np.zeros(3)]))
        return kernel[:, rows] @ dual[:-1] + dual[-1] - indicators[rows].mean(axis=0)

    every = np.arange(len(X))
    np.testing.assert_allclose(fitted.scores(X), refitted(every), atol=1e-5)
    expected = [refitted(np.delete(every, row))[row] for row in every]
    np.testing.assert_allclose(held_out, expected, atol=1e-5)


def shares_of(fitted, points):
    shares = np.exp(fitted.scores(points))
    return shares - (shares.sum(axis=1, keepdims=True) - 1) / shares.shape[1]


def test_trees_vote_as_a_plain_walk_down_them_does(table):
    X, indicators = table
    fitted, votes = Trees().fit(X, indicators, 0)[0], np.zeros((len(X), 3))
    for (row, query), node in itertools.product(enumerate(X + 0.3), fitted.roots):
        while (column := fitted.nodes[node, 0]) >= 0:
            node = fitted.nodes[node, 1 if query[column] <= fitted.levels[node] else 2]
        votes[row, fitted.nodes[node, 1]] += 1 / len(fitted.roots)
    np.testing.assert_allclose(shares_of(fitted, X + 0.3), votes, atol=1e-9)


def test_trees_grow_as_scikit_learns_own_do(table):
    """The draws differ, so the forests agree as far as two of 150 trees can."""
    X, indicators = table
    peer = ExtraTreesClassifier(150, criterion="entropy", max_features=None, bootstrap=True)
    peer.set_params(random_state=0).fit(X, indicators.argmax(axis=1))
    fitted, _ = Trees().fit(X, indicators, 0)
    assert abs(shares_of(fitted, X + 0.3) - peer.predict_proba(X + 0.3)).mean() < 0.045
    n_nodes = sum(tree.tree_.node_count for tree in peer.estimators_)
    assert len(fitted.nodes) == pytest.approx(n_nodes, rel=0.05)
    np.testing.assert_array_equal(Trees().fit(X, indicators, 0)[0].levels, fitted.levels)


def test_rows_that_no_cut_divides_share_a_leaf():
    X = np.zeros((200, 40))
    X[100:, 39] = 1
    fitted, _ = Trees().fit(X, np.eye(2)[np.repeat([0, 1], [75, 125])], 0)
    np.testing.assert_allclose(shares_of(fitted, X[[0, -1]]), [[0.75, 0.25], [0, 1]], atol=0.02)


@pytest.mark.parametrize("name", COMPANIONS)
def test_held_out_scores_know_nothing_of_random_labels(name):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 20)), random.integers(2, size=300)
    _, held_out = COMPANIONS[name].fit(X, np.eye(2)[y], 0)
    assert 0.4 < np.mean(held_out.argmax(axis=1) == y) < 0.6


@pytest.mark.parametrize("child", [-5, 0, 10**9])
def test_damaged_trees_are_refused(table, child):
    fitted, _ = Trees().fit(*table, 0)
    nodes = fitted.nodes.copy()
    nodes[0, 1:] = child
    with pytest.raises(InputError, match="damaged"):
        replace(fitted, nodes=nodes).scores(table[0])


def test_a_hopeless_companion_sees_few_of_many_labels():
    X, read = np.random.default_rng(0).normal(size=(20_000, 3)), []
    labels = Labels(np.arange(len(X)), (X[:, 0] > 0).astype(int), 2)

    def points_of(rows):
        read.append(len(rows))
        return X[rows]

    assert fit_companion(Ridge(), points_of, labels, labels.vertex, lambda *_: 20, 0) is None
    assert read == [100]
    _, scores = fit_companion(Ridge(), points_of, labels, labels.vertex, lambda *_: 1, 0)
    assert np.mean(scores.argmax(axis=1) == labels.class_index) > 0.99
