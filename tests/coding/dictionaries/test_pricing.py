import pickle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from distsparse.coding.dictionaries import pricing
from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.dictionaries.pricing import Question


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(0, 99),
    st.integers(1, 900),
    st.integers(1, 40),
    st.integers(1, 9),
    st.integers(1, 4),
)
def test_the_shortlist_matches_brute_force(seed, n_atoms, n_features, n_queries, n_groups):
    random = np.random.default_rng(seed)
    atoms, groups = random.normal(size=(n_atoms, n_features)), np.arange(n_atoms) % n_groups
    residuals, offsets = (
        random.normal(size=(n_queries, n_features)),
        random.normal(size=(n_queries, n_groups)),
    )
    scores = np.abs(residuals @ atoms.T + offsets[:, groups])
    # The best atom violates its bound by far less than 16 bits can tell.
    penalties = scores.max(axis=1) * (1 - 1e-8)
    question = Question(
        residuals, offsets, penalties, 0 * penalties, np.zeros((n_queries, 2), int), 16
    )

    found = ArrayDictionary(atoms, groups).price(question)
    assert_allclose(found.largest, scores.max(axis=1), rtol=1e-12)
    for listed, row in zip(found.atoms, scores, strict=True):
        listed = listed[listed >= 0]
        assert row.argmax() in listed
        assert len(set(listed)) == len(listed) >= min(13, n_atoms)
        assert np.delete(row, listed).max(initial=0) <= row[listed].min() + 0.05


def test_a_dictionary_from_a_processor_with_other_registers_prices_alike(monkeypatch):
    random = np.random.default_rng(0)
    atoms, residuals = random.normal(size=(300, 12)), random.normal(size=(5, 12))
    with monkeypatch.context() as there:
        # Only Python code sees this: no kernel that packing calls has the width compiled in.
        there.setattr(pricing, "PANEL", {16: 64, 64: 16}[pricing.PANEL])
        foreign = ArrayDictionary(atoms)
        assert foreign.panels.rows.shape[1] == pricing.PANEL
        sent = pickle.dumps(foreign)

    best = np.abs(residuals @ atoms.T).max(axis=1)
    question = Question(residuals, np.zeros((5, 1)), best, 0 * best, np.zeros((5, 2), int), 16)
    assert_allclose(pickle.loads(sent).price(question).largest, best, rtol=1e-12)
