"""A clustering as a model of new samples."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

from distsparse import (
    FrameletClustering,
    InputError,
    load_model,
    save_model,
)
from tests.estimators.clustering.digits import DIGIT, DIGITS, X, Y, first
from tests.labelling.communities import EDGES, FEATURES, GIVEN


def test_new_points(fitted):
    fresh = DIGIT[400:] < 4
    assert fitted.score(DIGITS[400:][fresh], DIGIT[400:][fresh]) > 0.85
    np.testing.assert_array_equal(fitted.predict(X), fitted.transduction_)
    for distance in (1e6, 1e100):
        assert fitted.predict_proba(X[:2] + distance).sum(axis=1) == pytest.approx(1)


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X).add_prefix("pixel")
    result = FrameletClustering().fit(table, Y)
    np.testing.assert_array_equal(result.predict(table.iloc[:, ::-1]), result.transduction_)


def test_many_fitted_samples_are_searched_by_an_index(monkeypatch):
    points, truth = make_blobs(2500, 24, centers=40, cluster_std=3, random_state=0)
    model = FrameletClustering(affinity="gaussian").fit(points[:2000], first(truth[:2000], 2))
    exact = copy.deepcopy(model).predict(points[2000:])
    monkeypatch.setattr("distsparse.neighbors.cells._ALL_PAIRS_LIMIT", 1000)
    monkeypatch.setattr("distsparse.neighbors.index.NeighborIndex.nearest", None)
    assert np.mean(model.predict(points[2000:]) == exact) > 0.99


def test_a_sample_unlike_all_the_fitted_ones_is_doubted(fitted):
    assert fitted.predict_proba(X[:5] + 0.5).max(axis=1).min() > 0.8
    assert fitted.predict_proba(X[:5] * 100).max() < 0.3


TABLE = pd.DataFrame({"ink": X.sum(axis=1), "top": np.where(X[:, 3] > 9, "dark", "pale")})
TABLE = TABLE.join(pd.DataFrame(X[:, 18:23]).add_prefix("pixel"))
NAMED = np.array(["zero", "one", "two", "three", None])[Y]
CHAIN = sparse.eye_array(len(Y), k=1) + sparse.eye_array(len(Y), k=-1)


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"class_sizes": {0: 1, 1: 1, 2: 1, 3: 1}}, (sparse.csr_array(X), Y)),
        ({"unlabeled": np.nan}, (TABLE, NAMED)),
        ({"model": "exact", "affinity": "precomputed"}, (CHAIN, Y)),
        ({"affinity": "gaussian"}, (FEATURES, GIVEN, EDGES)),
    ],
    ids=["sparse", "table", "graph", "both"],
)
def test_a_saved_clustering_is_the_same_again(tmp_path, options, arguments):
    model, new = FrameletClustering(**options).fit(*arguments), copy.deepcopy(arguments[0])
    new = new.assign(ink=new["ink"] + 1) if hasattr(new, "assign") else 1.01 * new
    save_model(model, tmp_path / "model.zarr")
    loaded = load_model(tmp_path / "model.zarr")

    np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    np.testing.assert_array_equal(loaded.suggest(3), model.suggest(3))
    for name in ("transduction_", "confidence_", "suspicion_", "novelty_", "scores_", "classes_"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))
    assert (loaded.choices_, loaded.rounds_) == (model.choices_, model.rounds_)
    more = np.where(np.arange(len(arguments[1])) == 99, arguments[1][0], arguments[1])
    np.testing.assert_array_equal(loaded.relabel(more).scores_, model.relabel(more).scores_)


def test_a_step_that_views_share_is_stored_once(tmp_path):
    save_model(FrameletClustering().fit(TABLE, NAMED), tmp_path / "model.zarr")
    chains = load_model(tmp_path / "model.zarr").clustering_.chains
    assert len({chain.steps[0] for chain in [*chains.for_points, chains.strangeness]}) == 1


def test_masks_cannot_be_saved(tmp_path):
    masks = [lambda x: np.cos(x / 2), lambda x: np.sin(x / 2)]
    with pytest.raises(InputError, match="cannot hold masks"):
        save_model(FrameletClustering(family=masks).fit(X, Y), tmp_path / "model.zarr")
    assert not any(tmp_path.iterdir())
