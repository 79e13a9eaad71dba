import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from distsparse.coding.dictionaries import panels
from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.dictionaries.panels import Grid
from distsparse.coding.dictionaries.searching import Scan
from distsparse.kernels import simd
from tests.coding.dictionaries.questions import question


@pytest.mark.parametrize("in_bytes", [False, True])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(0, 99),
    st.integers(1, 900),
    st.integers(1, 40),
    st.integers(1, 9),
    st.integers(1, 4),
)
def test_the_shortlist_matches_brute_force(
    in_bytes, seed, n_atoms, n_features, n_queries, n_groups
):
    random = np.random.default_rng(seed)
    atoms, groups = random.normal(size=(n_atoms, n_features)), np.arange(n_atoms) % n_groups
    residuals, offsets = (
        random.normal(size=(n_queries, n_features)),
        random.normal(size=(n_queries, n_groups)),
    )
    scores = np.abs(residuals @ atoms.T + offsets[:, groups])
    # The best atom violates its bound by far less than 16 bits can tell.
    penalties = scores.max(axis=1) * (1 - 1e-8)
    grid = Grid(random.normal(size=n_features), random.uniform(1, 2, n_features), in_bytes)

    found = Scan(atoms, groups, grid).price(question(residuals, penalties, offsets))
    assert_allclose(found.largest, scores.max(axis=1), rtol=1e-12)
    for listed, row in zip(found.atoms, scores, strict=True):
        listed = listed[listed >= 0]
        assert row.argmax() in listed
        assert len(set(listed)) == len(listed) >= min(13, n_atoms)
        slack = 0.5 if in_bytes else 0.05
        assert np.delete(row, listed).max(initial=0) <= row[listed].min() + slack


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_a_violation_is_found_when_every_entry_is_rounded_against_it(scale):
    # The first column sets both scales to 1, and each other entry loses nearly half a step.
    atoms, residual = np.full((70, 40), 20.0), np.full(40, 50.499)
    atoms[:, 0], atoms[33, 1:], residual[0] = 127, 20.499, 127
    atoms, grid = scale * atoms, Grid(np.zeros(40), np.ones(40), True)
    best = atoms[[33]] @ residual
    found = Scan(atoms, np.zeros(70, int), grid).price(question(residual[None], best * (1 - 1e-8)))
    assert 33 in found.atoms
    assert_allclose(found.largest, best, rtol=1e-12)


def test_bytes_are_not_for_atoms_near_a_subspace(monkeypatch):
    monkeypatch.setattr(simd, "HAS_BYTE_PRODUCTS", True)
    random = np.random.default_rng(0)
    noise = random.normal(size=(1024, 60))
    assert Grid.quickest(100 + noise * np.geomspace(1, 0.05, 60)).in_bytes
    assert not Grid.quickest(noise[:, :5] @ noise[:5] + 1e-3 * noise).in_bytes
    assert not Grid.quickest(np.ones((1024, 60))).in_bytes


def test_a_dictionary_from_a_processor_with_other_registers_prices_alike(monkeypatch):
    random = np.random.default_rng(0)
    atoms, residuals = random.normal(size=(300, 12)), random.normal(size=(5, 12))
    with monkeypatch.context() as there:
        # Only Python code sees this: no kernel that packing calls has the width compiled in.
        there.setattr(panels, "PANEL", {16: 64, 64: 16}[panels.PANEL])
        foreign = ArrayDictionary(atoms)
        assert foreign._pricer._panels.rows.shape[1] == panels.PANEL
        sent = pickle.dumps(foreign)

    best = np.abs(residuals @ atoms.T).max(axis=1)
    assert_allclose(pickle.loads(sent).price(question(residuals, best)).largest, best, rtol=1e-12)
