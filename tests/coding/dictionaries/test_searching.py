import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from distsparse import Status, sparse_code
from distsparse.coding.dictionaries import base, cells, pricing
from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.l1.solver import Coder
from distsparse.kernels import simd
from tests.coding import oracles
from tests.coding.dictionaries.questions import question


@pytest.fixture(params=[False, True], ids=["16 bits", "bytes"], autouse=True)
def _every_dictionary_is_large(request, monkeypatch):
    monkeypatch.setattr(simd, "HAS_BYTE_PRODUCTS", request.param)
    monkeypatch.setattr(base, "_MANY", 0)
    monkeypatch.setattr(base, "_LARGE", 0)
    monkeypatch.setattr(cells, "_CELL", 64)


def clustered(seed, n_atoms=6000, n_queries=40):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(30, 24))
    points = centres[random.integers(30, size=n_atoms + n_queries)]
    points += 0.5 * random.normal(size=points.shape)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[:n_atoms], points[n_atoms:]


@pytest.mark.parametrize("seed", range(12))
def test_codes_agree_with_the_lp_and_qp_solvers(seed):
    atoms, queries, groups, sums = oracles.problem(seed)
    penalty = (1e-3, 0.05, 1.0)[seed % 3]
    exact, penalised = (sparse_code(atoms, queries, each, groups, sums) for each in (0, penalty))
    assert max(exact.gap.max(), penalised.gap.max()) < 1e-6
    target = oracles.reachable(atoms, queries[0], groups, sums)
    best = np.abs(oracles.least_norm(atoms, target, groups, sums)).sum()
    assert abs(exact.coef[[0]]).sum() == pytest.approx(best, rel=1e-6, abs=1e-12)
    best = oracles.least_penalised(atoms, queries[0], penalty, groups, sums)
    found = oracles.penalised_objective(atoms, queries[0], penalty, penalised.coef.toarray()[0])
    assert found == pytest.approx(best, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("sums", [None, [1], [1, 0, 0]])
@pytest.mark.parametrize("copies", [1, 300])
def test_no_atom_violates_a_certified_code(sums, copies):
    atoms, queries = clustered(0)
    atoms = np.repeat(atoms[::copies], copies, axis=0)
    groups = np.arange(len(atoms)) % len(sums or [1])
    codes = sparse_code(atoms, queries, 0.05, sums and groups, sums)
    assert (codes.status == Status.DONE).all()
    for code, products in zip(
        codes.coef.toarray(), (queries - codes.coef @ atoms) @ atoms.T, strict=True
    ):
        for group in range(len(sums or [1])):
            own, scores = code[groups == group], products[groups == group]
            # Some multiplier must centre a summed group's scores, and make its active atoms tight.
            scores = scores - bool(sums) * (
                scores.max() - 0.05 if own.max() > 0 else scores.min() + 0.05
            )
            assert np.abs(scores).max() <= 0.05 + 1e-7
            assert_allclose(scores[own != 0], 0.05 * np.sign(own[own != 0]), atol=1e-7)


@pytest.mark.parametrize("move", [1e-3, 0.03, 1.0])
def test_a_recalled_ceiling_hides_no_violation(move):
    random, (atoms, residuals) = np.random.default_rng(1), clustered(1)
    atoms, groups = atoms + 3, np.arange(len(atoms)) % 2
    dictionary, offsets = ArrayDictionary(atoms, groups), np.zeros((len(residuals), 2))
    for _ in range(4):
        residuals = residuals + move * random.normal(size=residuals.shape)
        offsets = offsets + move * random.normal(size=offsets.shape)
        scores = np.abs(residuals @ atoms.T + offsets[:, groups])
        penalties = scores.max(axis=1) * (1 - 1e-8)
        found = dictionary.price(question(residuals, penalties, offsets))
        assert_allclose(found.largest, scores.max(axis=1), rtol=1e-12)


def test_atoms_on_a_curved_surface_are_priced_far_less_often(monkeypatch):
    random, scan, passes = np.random.default_rng(2), pricing._scan, []
    points = np.exp(1j * random.random((6040, 8)) @ random.normal(size=(8, 20))).view(float)
    atoms, queries = np.split(points / np.sqrt(20), [6000])

    def counting(block, asked, *rest):
        if len(block.atoms) == len(atoms):
            passes.append((block.ceilings >= asked.penalties[:, None]).mean(axis=1).sum())
        scan(block, asked, *rest)

    monkeypatch.setattr(pricing, "_scan", counting)
    sparse_code(atoms, queries, 0.1, sums=[1], n_jobs=1)
    searched = sum(passes)
    monkeypatch.setattr(base, "_LARGE", np.inf)
    sparse_code(atoms, queries, 0.1, sums=[1], n_jobs=1)
    assert len(queries) < searched < 0.75 * (sum(passes) - searched)


def test_a_code_does_not_depend_on_its_batch_or_on_earlier_ones():
    atoms, queries = clustered(3, n_queries=300)
    coder = Coder(ArrayDictionary(atoms), 0.05, np.ones(1))
    whole = coder.encode(queries, n_jobs=2).coef.toarray()
    parts = [coder.encode(part, n_jobs=1).coef.toarray() for part in np.split(queries, [1, 8])]
    assert_array_equal(np.vstack(parts), whole)


def test_a_query_whose_near_cells_are_excluded_finds_the_rest():
    atoms, _ = clustered(4)
    atoms = atoms[np.argsort(-atoms @ atoms[0])]
    coder = Coder(ArrayDictionary(atoms), 0.05, np.ones(1))
    code = coder.encode(atoms[:1], excluded=np.array([[0, 3000]])).coef.toarray()
    assert_allclose(
        code[:, 3000:],
        sparse_code(atoms[3000:], atoms[0], 0.05, sums=[1]).coef.toarray(),
        atol=1e-8,
    )
