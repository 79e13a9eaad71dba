import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from distsparse.graph.ordering import order_by_edges, order_by_points, order_cells
from distsparse.samples.partition import run_partitioned

N = 10_000


@pytest.fixture(scope="module")
def strip():
    """Points on a strip of 4 by 1, their graph, and its best cut in four: three straight lines."""
    points = (np.random.default_rng(0).random((N, 2)) * [4, 1]).astype(np.float32)
    directed = kneighbors_graph(points, 10)
    adjacency = sparse.csr_array(directed.maximum(directed.T), dtype=np.float32)
    return points, adjacency, cut(adjacency, points[:, 0].astype(int))


def cut(adjacency, part):
    rows, columns = adjacency.nonzero()
    return np.count_nonzero(part[rows] != part[columns])


def orderings(n_partitions, order, rows):
    bounds = np.arange(n_partitions + 1) * N // n_partitions
    return run_partitioned(bounds, lambda part: order(part, rows[part.start : part.stop]))


@pytest.mark.parametrize("order", [order_by_points, order_by_edges])
def test_the_cut_is_near_the_best_and_the_same_order_serves_any_count(strip, order):
    points, adjacency, best = strip
    rows = points if order is order_by_points else adjacency
    four = orderings(4, order, rows)
    new_ids, bounds = np.concatenate([one.new_ids for one in four]), four[0].partition.bounds

    np.testing.assert_array_equal(np.sort(new_ids), np.arange(N))
    assert np.diff(bounds).max() < 1.07 * N / 4
    assert cut(adjacency, np.searchsorted(bounds, new_ids, "right")) < 2.5 * best
    three = orderings(3, order, rows)
    np.testing.assert_array_equal(np.concatenate([one.new_ids for one in three]), new_ids)


def test_rows_and_edges_move_to_their_new_numbers(strip):
    points, adjacency, _ = strip
    weighted = (
        sparse.diags_array(points[:, 0] + 1) @ adjacency @ sparse.diags_array(points[:, 0] + 1)
    )
    weighted = sparse.csr_array(weighted.maximum(weighted.T))

    def move(partition):
        own = slice(partition.start, partition.stop)
        ordering = order_by_edges(partition, weighted[own])
        return ordering.move(np.arange(N)[own]), ordering.move_graph(weighted[own])

    old_ids, rows = zip(*run_partitioned([0, 10, 7000, N], move), strict=True)
    old_ids = np.concatenate(old_ids)
    assert (sparse.vstack(rows) != weighted[old_ids][:, old_ids]).nnz == 0


def test_a_shuffled_chain_of_cells_is_put_back_in_line():
    chain = np.random.default_rng(0).permutation(37)
    links = np.zeros((37, 37))
    links[chain[:-1], chain[1:]] = 1
    assert order_cells(links, np.ones(37)).tolist() in (chain.tolist(), chain[::-1].tolist())
