import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from distsparse import InputError
from distsparse.graph.components import find_components
from distsparse.graph.weights import graph_from_points
from distsparse.samples.partition import Partition, run_partitioned

POINTS = np.random.default_rng(0).normal(size=(150, 20)).astype(np.float32)
SQUARED = cdist(POINTS, POINTS, "sqeuclidean")
NEAREST = np.argsort(SQUARED, axis=1)


def test_the_papers_graph():
    chosen = np.zeros((150, 150), bool)
    np.put_along_axis(chosen, NEAREST[:, 1:11], True, axis=1)
    sigma = np.sort(SQUARED, axis=1)[:, 10].mean()
    adjacency, _ = graph_from_points(Partition.whole(150), POINTS, "gaussian")
    expected = np.exp(-SQUARED / sigma) * (chosen | chosen.T)
    np.testing.assert_allclose(adjacency.toarray(), expected, atol=1e-6)


def test_the_default_graph():
    expected = np.zeros((150, 150))
    for point, ids in enumerate(NEAREST[:, 1:21]):
        offsets = (POINTS[ids] - POINTS[point]).astype(float)
        gram = offsets @ offsets.T
        root = np.linalg.cholesky(gram / gram.diagonal().mean() + 0.1 * np.eye(20))
        weights, _ = nnls(root.T, np.linalg.solve(root, np.ones(20)))
        shared = [len({*NEAREST[point, :21]} & {*NEAREST[other, :21]}) for other in ids]
        expected[point, ids] = (weights / weights.sum() + 0.001 / 20) * shared
    expected = (expected + expected.T) * 150 / (2 * expected.sum())
    adjacency, _ = graph_from_points(Partition.whole(150), POINTS)
    np.testing.assert_allclose(adjacency.toarray(), expected, atol=2e-3)


def test_components_are_joined_to_their_nearest():
    place = np.repeat(np.cumsum(20.0 + np.arange(40)), 15)
    points = np.random.default_rng(0).normal(size=(600, 2)) + place[:, None]
    adjacency, _ = graph_from_points(Partition.whole(600), points.astype(np.float32), "gaussian")
    rows, columns = adjacency.nonzero()
    assert connected_components(adjacency)[0] == 1
    assert np.abs(rows // 15 - columns // 15).max() == 1


@pytest.mark.parametrize(("n_points", "n_features"), [(150, 3), (150, 20), (8100, 8)])
def test_points_without_distances_reach_no_kernel(n_points, n_features):
    points = np.random.default_rng(0).normal(size=(n_points, n_features)).astype(np.float32)
    points[7, 1] = np.nan
    with pytest.raises(InputError, match="overflow"):
        graph_from_points(Partition.whole(n_points), points)


@pytest.mark.parametrize("seed", range(4))
def test_components_are_scipys_on_any_partitioning(seed):
    edges = sparse.random_array((300, 300), density=0.002, format="csr", rng=seed)
    adjacency = edges + edges.T
    count, expected = connected_components(adjacency)
    for bounds in ([0, 300], [0, 100, 100, 300]):
        parts = run_partitioned(
            bounds, lambda part: find_components(part, adjacency[part.start : part.stop])
        )
        assert parts[0][0] == count
        np.testing.assert_array_equal(np.hstack([part[1] for part in parts]), expected)
