import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from distsparse import Status, make_classifier
from distsparse.coding.dictionaries.harmonics import Harmonics, correlate
from distsparse.features.shifts import Shifts
from distsparse.samples import blocks
from tests.coding.dictionaries.questions import question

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


@pytest.mark.parametrize(
    ("radii", "shape", "channels"),
    [("all", (8, 7), 1), ("all", (64,), 2), (9, (31,), 1), ((2, "all", 0), (6, 5, 2), 3)],
)
def test_harmonics_give_every_shifts_products_within_their_bound(radii, shape, channels):
    random, shifts = np.random.default_rng(0), Shifts.within(radii, shape)
    rows, filters = np.split(random.normal(size=(6, math.prod(shape) * channels)), [1])
    expected = np.vstack([shifts.roll(rows, vector) for vector in shifts.vectors]) @ filters.T
    harmonics = Harmonics(shifts)
    series = harmonics.of_samples(rows)[0], harmonics.of_filters(filters)[0]
    found = correlate(*series, harmonics.tables, harmonics.room())[harmonics.tables.shifts, :5]
    bound = harmonics.error(rows.size) * np.linalg.norm(rows) * np.linalg.norm(filters, axis=1)
    assert (np.abs(found - expected) < bound / 10).all()


@pytest.mark.parametrize("constraint", ["affine", "per-shift"])
@pytest.mark.parametrize("spare_bytes", [0, 1e9])
def test_many_shifts_are_priced_as_by_brute_force(constraint, spare_bytes):
    images = np.kron(DIGITS.images[:60], np.ones((2, 2)))
    images[7] = 3  # All its shifts tie.
    settings = {"shifts": "all", "n_components": 20, "penalty": 0.1, "constraint": constraint}
    model = make_classifier(companions=None, **settings).fit(images[:40], DIGITS.target[:40])
    shifted = replace(model.atoms_.shifted, spare_bytes=spare_bytes)
    atoms, _, _ = taken = shifted.take(np.arange(shifted.n_atoms))
    residuals = model.training_.features_of(images[[7, *range(40, 60)] * 2])
    offsets = 0.01 * np.random.default_rng(0).normal(size=(len(residuals), shifted.n_groups))
    scores = np.abs(residuals @ atoms.T + offsets[:, taken.groups])
    scores[21:, 300:9000] = 0
    asked = question(residuals, scores.max(axis=1) * (1 - 1e-8), offsets)
    asked.excluded[21:] = 300, 9000
    asked.near[30:] = True

    found = pickle.loads(pickle.dumps(shifted)).price(asked)
    assert (shifted._correlator is not None) == bool(spare_bytes)
    assert_allclose(found.largest[1:30], scores.max(axis=1)[1:30], rtol=1e-12)
    assert_allclose(found.largest[0], scores[0].max(), rtol=1e-6)
    assert_allclose(
        found.scores, np.take_along_axis(scores, found.atoms, 1) * (found.atoms >= 0), atol=1e-3
    )
    if not shifted.group_by_shift:
        assert np.abs(shifted.shifts.vectors[found.atoms[30:].clip(0) % 256]).max() == 1


def test_codes_over_correlated_atoms_are_those_over_held_ones():
    images = np.kron(DIGITS.images[:70], np.ones((2, 2)))
    images[60:] = np.roll(images[60:], (5, -3), axis=(1, 2))
    model = make_classifier(shifts="all", n_components=20, penalty=0.1)
    held = model.fit(images[:50], DIGITS.target[:50]).explain(images[50:])
    model.atoms_.use(model.atoms_.shifted)
    correlated = model.explain(images[50:])
    assert correlated.gap.max() < 1e-8
    assert_allclose(correlated.codes.coef.toarray(), held.codes.coef.toarray(), atol=1e-4)
