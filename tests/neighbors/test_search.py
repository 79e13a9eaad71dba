"""The running lists and the index for new queries, against all distances."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from distsparse.neighbors import sieve
from distsparse.neighbors.cells import ApproximateIndex, searchable
from distsparse.neighbors.exact import closest

RANDOM = np.random.default_rng(0)
POINTS = {
    "normal": RANDOM.normal(size=(500, 37)),
    "heavy tails": RANDOM.standard_t(2, size=(500, 70)),
    "one wide feature": RANDOM.normal(size=(500, 20)) * np.r_[100, np.ones(19)],
    "far from the origin": RANDOM.normal(size=(500, 16)) + 40,
    "mostly zero": RANDOM.poisson(0.05, size=(500, 9)),
}


@pytest.mark.parametrize("has_bytes", [True, False])
@pytest.mark.parametrize("k", [1, 8, 90])
@pytest.mark.parametrize("name", POINTS)
def test_bytes_rule_out_no_neighbour(monkeypatch, name, k, has_bytes):
    monkeypatch.setattr(sieve, "HAS_BYTE_PRODUCTS", has_bytes)
    queries, points = np.split(POINTS[name].astype(np.float32), [101])
    true = cdist(queries, points)
    found = np.take_along_axis(true, closest(queries, points, k), axis=1)
    np.testing.assert_allclose(found, np.sort(true, axis=1)[:, :k], rtol=1e-3)


def test_new_queries_reach_the_recall_however_far_one_is():
    queries, points = np.split(make_blobs(9300, 12, centers=9, random_state=0)[0], [300])
    queries[0] = 1e30
    index = pickle.loads(pickle.dumps(searchable(points, 10, recall=0.95)))
    ids, squared = index.nearest(queries, 10, n_jobs=2)
    true = cdist(queries, points, "sqeuclidean")
    assert isinstance(index, ApproximateIndex)
    np.testing.assert_allclose(squared, np.take_along_axis(true, ids, axis=1))
    assert np.mean(squared <= np.sort(true, axis=1)[:, 9:10] * (1 + 1e-9)) > 0.93
    np.testing.assert_array_equal(index.nearest(queries[5:6], 10, n_jobs=2)[0], ids[5:6])
