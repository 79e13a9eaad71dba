"""A given graph beside the samples' features, and what each does for the other."""

import numpy as np
from scipy import sparse

from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.ordering import Ordering
from distsparse.graph.weights import moderated
from distsparse.samples.partition import Partition

_STEPS, _PASSED_ON = 16, 0.9
_BORROWED = 0.1  # The weight of the features' edges, so that they hardly move the given ones.


def between_vertices(
    adjacency: sparse.csr_array, samples: Partition, vertex_of_row: np.ndarray, ordering: Ordering
) -> sparse.csr_array:
    """The own vertices' rows, without invalid samples, at the mean degree of 1 that views have.

    `vertex_of_row` numbers the vertices as they were before the `ordering`.
    """
    rows = moderated(samples, adjacency)[vertex_of_row >= 0]
    columns = samples.fetch(vertex_of_row, rows.indices).astype(np.int32)
    weights = rows.data * (columns >= 0)
    shape = (rows.shape[0], ordering.before.n_vertices)
    rows = sparse.csr_array((weights, np.maximum(columns, 0), rows.indptr.copy()), shape)
    rows.eliminate_zeros()
    volume = samples.reduce(weights.sum(dtype=float))
    return ordering.move_graph(rows) * np.float32(shape[1] / (volume or 1))


def with_borrowed_edges(
    vertices: Partition, given: sparse.csr_array, features: sparse.csr_array, is_needy: np.ndarray
) -> sparse.csr_array:
    """The `given` graph, and the edges that the needy own vertices have in that of the features."""
    if not vertices.reduce(np.count_nonzero(is_needy)):
        return given
    is_borrowed = np.repeat(is_needy, np.diff(features.indptr))
    is_borrowed |= vertices.fetch(is_needy, features.indices)
    weights = features.data * is_borrowed * np.float32(_BORROWED)
    return given + sparse.csr_array((weights, features.indices, features.indptr), features.shape)


def filtered(
    vertices: Partition, points: np.ndarray, given: sparse.csr_array, features: sparse.csr_array
) -> np.ndarray:
    """The own `points` after a low-pass filter: steps of Z ← 0.9·S·Z + 0.1·X.

    S is the normalised adjacency of the `given` graph with a loop at each vertex. One with no edge
    there has those in the graph of its `features`, or it would stay far noisier than the others.
    """
    adjacency = with_borrowed_edges(vertices, given, features, np.diff(given.indptr) == 0)
    mean_weights = adjacency.sum(axis=1) / np.maximum(np.diff(adjacency.indptr), 1)
    loops = sparse.diags_array(mean_weights, offsets=vertices.start, shape=adjacency.shape)
    graph = Graph(vertices, adjacency + loops)
    laplacian, kept = graph.normalized_laplacian(), np.array([1 - _PASSED_ON], np.float32)

    def smooth(group: slice) -> np.ndarray:
        width, own = group.stop - group.start, graph.pack(points[None, :, group])
        block, other = graph.pack(points[:, group]), graph.zeros(width)
        for _ in range(_STEPS):
            laplacian.apply(block, other, scale=-_PASSED_ON, shift=_PASSED_ON, add=(kept, own))
            block, other = other, block
        return graph.unpack(block, width)

    return np.hstack(vertices.map(smooth, column_groups(points.shape[1])))
