import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from distsparse import Status, make_classifier
from distsparse.samples import blocks

DIGITS = load_digits()


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("auto", {"shifts": "all", "n_components": 20, "deskew": True}),
        ("auto", {"shifts": 0, "n_components": None}),
        ("tsrc-2d", {"n_components": 15}),
        ("tsrc-1d", {}),
    ],
)
def test_regenerated_atoms_give_the_answers_of_held_ones(monkeypatch, method, params):
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 5000)
    model = make_classifier(method, **params).fit(DIGITS.images[:150], DIGITS.target[:150])
    held = model.explain(DIGITS.images[150:160])
    model.atoms_.use(model.atoms_.shifted)
    regenerated = model.explain(DIGITS.images[150:160])
    assert Status.NOT_CONVERGED not in regenerated.status
    assert_array_equal(regenerated.class_index, held.class_index)
    assert_allclose(
        abs(regenerated.codes.coef).sum(axis=1), abs(held.codes.coef).sum(axis=1), rtol=1e-6
    )
    assert_allclose(regenerated.residual, held.residual, atol=1e-4)


def test_a_spread_has_the_gram_matrix_of_the_centred_atoms(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 5000)
    shifted = (
        make_classifier("tsrc-1d").fit(DIGITS.images[:150], DIGITS.target[:150]).atoms_.shifted
    )
    atoms, (counts, means, factor) = shifted.held().atoms.reshape(150, 3, 64), shifted.spread()
    centred = (atoms - atoms.mean(axis=0)).reshape(-1, 64)
    assert counts.tolist() == [150] * 3
    assert_allclose(means, atoms.mean(axis=0), atol=1e-12)
    assert_allclose(factor.T @ factor, centred.T @ centred, atol=1e-10)
    assert np.isfinite(factor).all()
