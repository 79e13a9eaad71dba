"""Coarse graphs against sparse products, and on any partitioning."""

import numpy as np
import pytest
from scipy import sparse

from distsparse.graph.coarsening import coarsen
from distsparse.graph.laplacian import Graph
from distsparse.graph.weights import graph_from_points
from distsparse.samples.partition import Partition, run_partitioned

KEPT = np.array([5, 700, 701, 1500])


def neighbor_graph():
    points = np.random.default_rng(0).random((2025, 3), np.float32)
    return graph_from_points(Partition.whole(2025), points)[0]


def lattice():
    path = sparse.diags_array([np.ones(44)] * 2, offsets=[-1, 1])
    return sparse.csr_array(sparse.kronsum(path, path))


def coarsened(adjacency, size, partition=None):
    partition = partition or Partition.whole(adjacency.shape[0])
    return coarsen(Graph(partition, adjacency[partition.start : partition.stop]), KEPT, size)


@pytest.mark.parametrize("make", [neighbor_graph, lattice])
@pytest.mark.parametrize("size", [100, 1900])
def test_groups_are_connected_and_their_edges_are_summed(make, size):
    adjacency = make()
    found = coarsened(adjacency, size)
    members = sparse.csr_array((np.ones(2025), (np.arange(2025), found.group)))
    summed = (members.T @ adjacency @ members).toarray()
    np.fill_diagonal(summed, 0)
    np.testing.assert_allclose(found.coarse.adjacency.toarray(), summed, rtol=1e-5)
    assert len(summed) == pytest.approx(size + len(KEPT), abs=2)
    np.testing.assert_array_equal(found.group[KEPT], found.kept_groups)
    assert (np.bincount(found.group)[found.kept_groups] == 1).all()
    inside = adjacency * (members @ members.T)
    assert sparse.csgraph.connected_components(inside)[0] == len(summed)


@pytest.mark.parametrize("make", [neighbor_graph, lattice])
def test_every_partitioning_finds_the_same_groups(make):
    adjacency = make()
    whole = coarsened(adjacency, 100)
    parts = run_partitioned([0, 700, 700, 702, 2025], lambda part: coarsened(adjacency, 100, part))
    np.testing.assert_array_equal(np.hstack([part.group for part in parts]), whole.group)
    assert (
        sparse.vstack([part.coarse.adjacency for part in parts]) != whole.coarse.adjacency
    ).nnz == 0


def test_refining_restores_a_smooth_signal():
    found = coarsened(lattice(), 400)
    ramps = np.column_stack(np.divmod(np.arange(2025), 45)) / 45
    means = np.column_stack([np.bincount(found.group, ramp) for ramp in ramps.T])
    means /= np.bincount(found.group)[:, None]
    refined = found.refined(means)
    assert abs(refined - ramps).mean() < abs(means[found.group] - ramps).mean()
    np.testing.assert_allclose(refined[KEPT], ramps[KEPT], atol=1e-6)


def test_isolated_vertices_use_up_no_groups_and_keep_their_values():
    padded = sparse.block_diag([lattice(), sparse.csr_array((5000, 5000))], "csr")
    found = coarsened(padded, 500)
    n_groups = found.coarse.partition.n_vertices
    assert n_groups == pytest.approx(5504, abs=2)
    np.testing.assert_allclose(found.refined(np.ones((n_groups, 17))), 1, atol=1e-5)


def test_a_graph_of_random_edges_is_left_whole():
    edges = sparse.random_array((4000, 4000), density=1e-3, format="csr", rng=0)
    found = coarsened((edges + edges.T).sign(), 500)
    assert found.coarse is found.fine
