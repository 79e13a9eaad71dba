from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification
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


@pytest.mark.parametrize("distance", [None, "sqeuclidean", "cityblock"])
def test_ridge_equals_refitting_without_each_row(table, distance, monkeypatch):
    X, indicators = table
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


def test_trees_vote_as_scikit_learns_own_do(table, monkeypatch):
    from sklearn.tree import ExtraTreeClassifier

    X, indicators = table
    queries, votes, grow = X + 0.3, [], ExtraTreeClassifier.fit

    def watched(tree, *arguments, **keywords):
        votes.append(grow(tree, *arguments, **keywords).predict_proba(queries))
        return tree

    monkeypatch.setattr(ExtraTreeClassifier, "fit", watched)
    shares = np.exp(Trees().fit(X, indicators, 0)[0].scores(queries))
    floor = (shares.sum(axis=1, keepdims=True) - 1) / 3
    np.testing.assert_allclose(shares - floor, np.mean(votes, axis=0), atol=1e-9)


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
