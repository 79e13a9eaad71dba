import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from distsparse.features import moments


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("shape", "exact_side"), [((300, 40), 2048), ((40, 300), 2048), ((200, 150), 10)]
)
def test_components_over_blocks_match_an_svd(monkeypatch, shape, exact_side, form):
    monkeypatch.setattr(moments, "_EXACT_SIDE", exact_side)
    random = np.random.default_rng(0)
    X = (random.normal(size=(shape[0], 30)) * 0.7 ** np.arange(30)) @ random.normal(
        size=(30, shape[1])
    ) + 5
    gains = random.uniform(0.5, 2, shape[1])
    blocks = [form(part) for part in np.split(X, [1, 17])]
    found = moments.principal_components(lambda: blocks, moments.moments(lambda: blocks), 5, gains)
    _, lengths, axes = np.linalg.svd((X - X.mean(axis=0)) * gains, full_matrices=False)
    assert_allclose(found.variances, lengths[:5] ** 2 / len(X), rtol=1e-8)
    assert_allclose(np.abs(axes[:5] @ found.axes), np.eye(5), atol=1e-6)


def test_moments_survive_a_large_offset_and_see_constants():
    X = np.random.default_rng(0).normal(size=(100, 3)) * [1, 1e-3, 0] + 1e9 / 3
    found = moments.moments(lambda: np.split(X, [30, 31]))
    assert_allclose(found.variance, (X - X[0]).var(axis=0), rtol=1e-4)
    assert found.variance[2] == 0
