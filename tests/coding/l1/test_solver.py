import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from distsparse import InputError, Status, sparse_code
from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.l1 import solver
from tests.coding import oracles


def gaussian(seed, n_atoms=300, n_features=12, n_queries=20):
    random = np.random.default_rng(seed)
    return random.normal(size=(n_atoms, n_features)), random.normal(size=(n_queries, n_features))


@pytest.mark.parametrize("seed", range(200))
def test_equality_agrees_with_highs(seed):
    atoms, queries, groups, sums = oracles.problem(seed)
    codes = sparse_code(atoms, queries, groups=groups, sums=sums)
    rows, totals = oracles.sum_rows(len(atoms), groups, sums)
    assert (codes.gap < 1e-6).all()
    for query, code, status in zip(queries, codes.coef.toarray(), codes.status, strict=True):
        target = oracles.reachable(atoms, query, groups, sums)
        feasible = np.allclose(target, query, atol=1e-8)
        assert status == (Status.DONE if feasible else Status.LEAST_SQUARES)
        assert_allclose(code @ atoms, target, rtol=0, atol=1e-8)
        assert_allclose(rows @ code, totals, rtol=0, atol=1e-8)
        best = np.abs(oracles.least_norm(atoms, target, groups, sums)).sum()
        assert np.abs(code).sum() == pytest.approx(best, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("seed", range(72))
def test_penalised_agrees_with_a_qp_solver(seed):
    atoms, queries, groups, sums = oracles.problem(seed)
    penalty = (1e-3, 0.05, 1.0, 30.0, 0.3)[seed % 5]
    codes = sparse_code(atoms, queries, penalty, groups, sums)
    rows, totals = oracles.sum_rows(len(atoms), groups, sums)
    assert (codes.status == Status.DONE).all()
    for query, code in zip(queries, codes.coef.toarray(), strict=True):
        assert_allclose(rows @ code, totals, rtol=0, atol=1e-12)
        best = oracles.least_penalised(atoms, query, penalty, groups, sums)
        found = oracles.penalised_objective(atoms, query, penalty, code)
        assert found == pytest.approx(best, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("penalty", [0.0, 0.1])
def test_many_groups_with_any_sums(penalty):
    atoms, queries = gaussian(0, n_queries=2)
    groups, sums = np.arange(300) % 40, np.random.default_rng(1).normal(size=40).round()
    coef = sparse_code(atoms, queries, penalty, groups, sums).coef.toarray()
    for query, code in zip(queries, coef, strict=True):
        assert_allclose(np.bincount(groups, code), sums, atol=1e-10)
        if penalty:
            best = oracles.least_penalised(atoms, query, penalty, groups, sums)
            assert oracles.penalised_objective(atoms, query, penalty, code) == pytest.approx(best)
        else:
            best = np.abs(oracles.least_norm(atoms, query, groups, sums)).sum()
            assert np.abs(code).sum() == pytest.approx(best)


@pytest.mark.parametrize("penalty", [0.0, 0.1])
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_do_not_change_the_code(scale, penalty):
    atoms, queries = gaussian(1, n_features=24)  # Outside the hull, where codes are unique.
    plain = sparse_code(atoms, queries, penalty, sums=[1])
    scaled = sparse_code(scale * atoms, scale * queries, penalty * scale**2, sums=[1])
    assert (scaled.status == Status.DONE).all()
    assert_allclose(scaled.coef.toarray(), plain.coef.toarray(), atol=1e-8)


@pytest.mark.parametrize("penalty", [0.0, 0.1])
def test_an_offset_does_not_change_an_affine_code(penalty):
    atoms, queries = gaussian(2, n_features=24)
    plain = sparse_code(atoms, queries, penalty, sums=[1])
    moved = sparse_code(atoms + 1e6, queries + 1e6, penalty, sums=[1])
    assert (moved.status == Status.DONE).all()
    assert_allclose(moved.coef.toarray(), plain.coef.toarray(), atol=1e-6)


@pytest.mark.parametrize("penalty", [0.0, 0.1])
def test_an_offset_without_sums_still_converges(penalty):
    atoms, queries = gaussian(2)
    assert (sparse_code(atoms + 1e6, queries + 1e6, penalty).status == Status.DONE).all()


@pytest.mark.parametrize("penalty", [0.0, 0.1])
def test_a_code_does_not_depend_on_its_batch_or_the_threads(penalty):
    atoms, queries = gaussian(3, n_queries=300)
    whole = sparse_code(atoms, queries, penalty, sums=[1], n_jobs=2).coef.toarray()
    parts = [
        sparse_code(atoms, part, penalty, sums=[1], n_jobs=1) for part in np.split(queries, [1, 8])
    ]
    assert_array_equal(np.vstack([part.coef.toarray() for part in parts]), whole)


@pytest.mark.parametrize("penalty", [0.0, 0.1])
@pytest.mark.parametrize("sums", [None, [1]])
def test_atoms_that_are_all_zero(penalty, sums):
    codes = sparse_code(np.zeros((5, 3)), [[0, 0, 0], [1, 2, 3]], penalty, sums=sums)
    assert_allclose(abs(codes.coef).sum(axis=1), 0 if sums is None else 1)
    assert codes.status.tolist() == [Status.DONE, Status.DONE if penalty else Status.LEAST_SQUARES]


def test_a_query_that_runs_out_of_rounds_says_so_and_spoils_no_other(monkeypatch):
    atoms, queries = gaussian(4, n_atoms=3000, n_features=60, n_queries=1)
    queries = np.vstack([queries, np.zeros(60), atoms[5]])
    monkeypatch.setattr(solver, "MAX_ROUNDS", 2)
    codes = sparse_code(atoms, queries)
    assert codes.status.tolist() == [Status.NOT_CONVERGED, Status.DONE, Status.DONE]
    assert codes.gap[0] > 1e-6
    assert_allclose(codes.coef[[2]].toarray()[0], np.eye(3000)[5], atol=1e-12)


def test_excluded_atoms_are_as_good_as_absent():
    atoms, _ = gaussian(5)
    coder = solver.Coder(ArrayDictionary(atoms), 0.1, np.ones(1))
    code = coder.encode(atoms[[11]], excluded=np.array([[10, 13]])).coef.toarray()
    without = sparse_code(np.delete(atoms, [10, 11, 12], 0), atoms[11], 0.1, sums=[1])
    assert_allclose(np.delete(code, [10, 11, 12], 1), without.coef.toarray(), atol=1e-9)


@pytest.mark.parametrize("sums", [None, [1]])
def test_a_wide_equality_problem_agrees_with_highs(sums):
    atoms, queries = gaussian(6, n_atoms=520, n_features=260, n_queries=2)
    atoms[:40] = atoms[40:80]
    queries[1] = 2 * atoms[1] - atoms[100]
    codes = sparse_code(atoms, queries, sums=sums)
    assert (codes.status == Status.DONE).all()
    best = oracles.least_norm(atoms, queries[0], np.zeros(520), sums)
    assert_allclose(abs(codes.coef).sum(axis=1), [np.abs(best).sum(), 3], rtol=1e-6)
    assert_allclose(codes.coef @ atoms, queries, atol=1e-8)


def test_memory_is_linear_in_the_atoms():
    atoms, queries = gaussian(7, n_atoms=50_000)
    sparse_code(atoms[:100], queries)
    tracemalloc.start()
    sparse_code(atoms, queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * atoms.nbytes


def test_groups_may_have_any_numbers():
    atoms, queries = gaussian(8)
    groups = np.where(np.arange(300) % 2, 7, -2)
    coef = sparse_code(atoms, queries, 0.1, groups, {7: 2, -2: -1}).coef
    assert_allclose(coef @ (groups == 7), 2)
    assert_allclose(coef @ (groups == -2), -1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"penalty": -1}, "penalty"),
        ({"queries": np.ones((1, 5))}, "12 features and the queries 5"),
        ({"queries": np.full((1, 12), np.nan)}, "row 0, column 0"),
        ({"groups": np.zeros(300, int)}, "without sums"),
        ({"groups": np.ones(300, int), "sums": [1]}, "no entry for group 1"),
        ({"sums": [1, 1]}, "Group 1 has no atoms"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    atoms, queries = gaussian(9)
    with pytest.raises(InputError, match=message):
        sparse_code(**{"atoms": atoms, "queries": queries, **change})
