import numpy as np
import pytest

from distsparse import SparseRepresentationClassifier, Status
from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.l1.occlusion import OcclusionCoder
from tests.coding import oracles


@pytest.mark.parametrize("n_atoms", [30, 200])
def test_the_gap_bounds_the_distance_from_highs(n_atoms):
    rows = np.random.default_rng(0).normal(size=(n_atoms + 3, 80)) + 1
    queries, atoms = np.split(rows / np.linalg.norm(rows, axis=1)[:, None], [3])
    excluded = np.array([[0, 0], [0, 0], [0, 10]])
    codes = OcclusionCoder(ArrayDictionary(atoms)).encode(queries, excluded=excluded)
    assert (codes.status == Status.DONE).all()
    for query, code, (_, first) in zip(queries, codes.coef.toarray(), excluded, strict=True):
        best = np.abs(oracles.least_norm(np.vstack([atoms[first:], np.eye(80)]), query)).sum()
        assert np.abs(code).sum() + np.abs(query - code @ atoms).sum() == pytest.approx(
            best, rel=0.02
        )
        assert not code[:first].any()


def test_a_covered_image_is_recognised_and_its_cover_recovered():
    random, labels = np.random.default_rng(0), np.arange(30) % 10
    images = 100 * random.random((10, 20, 20))[labels] + random.random((30, 20, 20))
    queries = images[:10].copy()
    queries[:, :6] = 255
    model = SparseRepresentationClassifier(occlusion=True).fit(images, labels)
    assert model.predict(queries).tolist() == list(range(10))
    assert np.abs(model.error_images(queries) - (queries - images[:10])).mean() < 2
    assert model.explain(np.zeros((1, 20, 20))).status[0] == Status.UNDECIDABLE
