import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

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
