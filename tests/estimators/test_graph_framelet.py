import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from distsparse import GraphFramelet, InputError, adjacency_from_edges

MASKS = {
    "haar": [lambda x: np.cos(x / 2), lambda x: np.sin(x / 2)],
    "linear": [
        lambda x: np.cos(x / 2) ** 2,
        lambda x: np.sin(x) / 2**0.5,
        lambda x: np.sin(x / 2) ** 2,
    ],
}


def random_graph(n, seed=0, density=0.05):
    upper = sparse.triu(sparse.random_array((n, n), density=density, rng=seed), 1)
    return upper + upper.T


GRAPHS = {
    "random": random_graph(150),
    "star": adjacency_from_edges([(0, leaf) for leaf in range(1, 101)]),
    # Its largest eigenvalue is π, so the masks are used over their whole range.
    "ring": adjacency_from_edges([(i, (i + 1) % 90) for i in range(90)]) * 0.785,
    "heavy": random_graph(70) * 1e8,
}


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("levels", [1, 2, 3, 4])
@pytest.mark.parametrize("family", MASKS)
def test_against_the_eigendecomposition(family, levels, graph):
    adjacency, rng = GRAPHS[graph], np.random.default_rng(0)
    frame = GraphFramelet(adjacency, family, levels)
    spectrum, basis = np.linalg.eigh(laplacian(adjacency.toarray().astype(float)))
    assert frame.scale * 2 ** (levels - 1) * spectrum[-1] <= np.pi
    low, *high = MASKS[family]
    passed, responses = 1, []
    for level in range(levels):
        responses += [passed * mask(frame.scale * 2**level * spectrum) for mask in high]
        passed = passed * low(frame.scale * 2**level * spectrum)
    matrix = np.array([(basis * response) @ basis.T for response in [*responses, passed]])

    for shape in [(), (19,)]:
        signal = rng.normal(size=(len(basis), *shape))
        other = rng.normal(size=(len(matrix), *signal.shape))
        bands, back = frame.analyze(signal), frame.synthesize(other)
        assert relative(bands, matrix @ signal) < 1e-5
        assert relative(back, np.einsum("bij,bi...->j...", matrix, other)) < 1e-5
        assert relative(frame.synthesize(bands), signal) < 1e-5
        mismatch = np.vdot(bands, other) - np.vdot(signal, back)
        assert abs(mismatch) < 1e-5 * np.linalg.norm(signal) * np.linalg.norm(other)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 140), st.floats(0, 0.5), st.lists(st.integers(1, 5), max_size=2))
def test_any_graph_and_shape_keeps_the_energy(n, density, shape):
    frame = GraphFramelet(random_graph(n, n, density), "linear", 2)
    signal = np.random.default_rng(n).normal(size=(n, *shape))
    bands = frame.analyze(signal)
    assert bands.shape == (5, n, *shape)
    assert np.linalg.norm(bands) == pytest.approx(np.linalg.norm(signal), rel=1e-5)


def test_own_masks():
    signal = np.arange(150.0)
    own = GraphFramelet(GRAPHS["random"], MASKS["linear"], 2).analyze(signal)
    np.testing.assert_allclose(own, GraphFramelet(GRAPHS["random"], "linear", 2).analyze(signal))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": [np.cos, np.cos]}, "no tight frame"),
        ({"family": [np.cos, lambda x: np.nan]}, "no tight frame"),
        ({"family": [np.cos, lambda x: 1j * np.sin(x)]}, "real"),
        ({"family": "cubic"}, "haar"),
        ({"levels": 0}, "levels"),
        ({"n_terms": 1}, "n_terms"),
    ],
)
def test_bad_parameters(arguments, message):
    with pytest.raises(InputError, match=message):
        GraphFramelet(GRAPHS["star"], **arguments)


def test_bad_signals():
    frame = GraphFramelet(GRAPHS["star"])
    with pytest.raises(InputError, match=r"\(101,\)"):
        frame.analyze(np.ones((3, 101)))
    with pytest.raises(InputError, match=r"\[4\] is NaN"):
        frame.analyze(np.where(np.arange(101) == 4, np.nan, 1))


def test_edge_lists():
    adjacency = adjacency_from_edges([(0, 1), (1, 0), (1, 2), (1, 2), (2, 2)], [1, 1, 2, 3, 9], 4)
    assert adjacency.toarray().tolist() == [[0, 1, 0, 0], [1, 0, 3, 0], [0, 3, 0, 0], [0] * 4]
    for edges, weights in [([(0, -1)], None), ([(0, 1.5)], None), ([(0, 1)], [-1]), ([0], None)]:
        with pytest.raises(InputError):
            adjacency_from_edges(edges, weights)
