import numpy as np
import pytest
from scipy import sparse

from distsparse.labelling.links import filtered
from distsparse.samples.partition import run_partitioned
from tests.labelling.communities import EDGES


@pytest.mark.parametrize("bounds", [[0, 600], [0, 100, 350, 600]])
@pytest.mark.parametrize("width", [1, 17, 20])
def test_the_filter_is_the_polynomial_in_the_normalised_adjacency(bounds, width):
    points = np.random.default_rng(0).normal(size=(600, width)).astype(np.float32)
    ring = sparse.eye_array(600, k=1) + sparse.eye_array(600, k=-599)
    ring = sparse.csr_array(ring + ring.T, dtype=np.float32)
    is_alone = EDGES.sum(axis=1) == 0
    assert is_alone.any()
    edges = EDGES.toarray() + 0.1 * ring.toarray() * (is_alone | is_alone[:, None])
    edges += np.diag(edges.sum(axis=1) / (edges > 0).sum(axis=1))
    step, expected = edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1))), points
    for _ in range(16):
        expected = 0.9 * step @ expected + 0.1 * points

    def program(vertices):
        own = slice(vertices.start, vertices.stop)
        return filtered(vertices, points[own], EDGES[own], ring[own])

    np.testing.assert_allclose(np.vstack(run_partitioned(bounds, program)), expected, atol=1e-5)
