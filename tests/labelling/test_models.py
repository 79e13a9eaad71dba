"""Each model against a dense, independent solution of its objective."""

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import laplacian

from distsparse.graph import coarsening
from distsparse.graph.framelets import FAMILIES, Framelets
from distsparse.graph.laplacian import Graph
from distsparse.labelling.decisions import choose_mobility
from distsparse.labelling.framelet_models import fit_framelet_model
from distsparse.labelling.progress import UNWATCHED
from distsparse.labelling.quadratic import model as quadratic
from distsparse.labelling.quadratic.label_kernel import regress
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition


def whole(adjacency):
    return Graph(Partition.whole(adjacency.shape[0]), adjacency)


def weighted_high_pass(graph, family, levels):
    """The rows of ν·W times the degrees, for ν = 1, from an eigendecomposition."""
    spectrum, basis = np.linalg.eigh(laplacian(graph.adjacency.toarray().astype(float)))
    scale = Framelets(graph, family, levels, 8).scale
    low, *high = FAMILIES[family]
    passed, rows = 1, []
    for level in range(levels):
        xi = scale * 2**level * spectrum
        rows += [0.25**level * (basis * (passed * mask(xi))) @ basis.T for mask in high]
        passed = passed * low(xi)
    return np.vstack([graph.degree[:, None] * band for band in rows])


def least_l1(matrix, offset, bounds):
    """min ‖matrix·u − offset‖₁ by HiGHS."""
    slack = np.eye(len(matrix))
    costs = np.r_[np.zeros(matrix.shape[1]), np.ones(2 * len(matrix))]
    bounds = bounds + [(0, None)] * (2 * len(matrix))
    return linprog(costs, A_eq=np.hstack([matrix, slack, -slack]), b_eq=offset, bounds=bounds).fun


def least_squares_optimum(matrix, weights, targets):
    """min ‖matrix·u‖₁ + ½Σ weights·(u − targets)² over [0, 1], by Clarabel."""
    m, n = matrix.shape
    box, slack = np.eye(n, n + m), np.eye(m)
    constraints = np.vstack([np.c_[matrix, -slack], np.c_[-matrix, -slack], box, -box])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix(np.diag(np.r_[weights, np.zeros(m)])),
        np.r_[-weights * targets, np.ones(m)],
        sparse.csc_matrix(constraints),
        np.r_[np.zeros(2 * m), np.ones(n), np.zeros(n)],
        [clarabel.NonnegativeConeT(len(constraints))],
        settings,
    )
    return solver.solve().obj_val + weights @ targets**2 / 2


@pytest.mark.parametrize("model", ["exact", "robust", "least-squares"])
@pytest.mark.parametrize(
    ("family", "levels", "n_classes", "n_groups"),
    [("haar", 1, 2, 200), ("haar", 1, 2, 50), ("linear", 2, 3, 200)],
)
def test_admm_reaches_the_optimum(problem, monkeypatch, model, family, levels, n_classes, n_groups):
    monkeypatch.setattr(coarsening, "coarse_size", lambda _: n_groups)
    monkeypatch.setattr(coarsening, "_MOST_LOSS", 1)
    n = 200 if levels == 1 else 60
    _, _, adjacency, labels = problem(n, 20, n_classes, "gaussian")
    graph, nu = whole(adjacency), 1.5
    settings = Settings(model, family=family, levels=levels, nu=nu, tol=3e-4)
    fit = fit_framelet_model(graph, labels, settings, UNWATCHED)
    u, f = fit.solution[:, -1].astype(float), labels.indicators()[:, -1].astype(float)
    penalty = nu * weighted_high_pass(graph, family, levels)
    fidelity = (graph.degree[:, None] * np.eye(n))[labels.vertex]
    degree, miss = graph.degree[labels.vertex], u[labels.vertex] - f
    objective, bounds = np.abs(penalty @ u).sum(), [(None, None)] * n
    if model == "exact":
        assert not miss.any()
        for vertex, value in zip(labels.vertex, f, strict=True):
            bounds[vertex] = (value, value)
        optimum = least_l1(penalty, np.zeros(len(penalty)), bounds)
    elif model == "robust":
        objective += degree @ np.abs(miss)
        offset = np.r_[np.zeros(len(penalty)), degree * f]
        optimum = least_l1(np.vstack([penalty, fidelity]), offset, bounds)
    else:
        assert 0 <= u.min() <= u.max() <= 1
        objective += degree @ miss**2 / 2
        optimum = least_squares_optimum(penalty, fidelity.sum(axis=0), f @ (fidelity > 0))
    assert fit.convergence.converged
    assert objective == pytest.approx(optimum, rel=1e-3)


def dense_quadratic(graph, labels, tolerance):
    root = np.sqrt(graph.degree)
    shifted = laplacian(graph.adjacency.toarray().astype(float), normed=True)
    shifted += quadratic.shift_for(quadratic.farthest_hop(graph, labels)) * np.eye(len(root))
    penalty = root[:, None] * (shifted @ shifted) * root
    pick, indicators = np.eye(len(root))[labels.vertex], labels.indicators()
    mean = indicators.mean(axis=0)
    forces = pick.T @ (indicators - mean) / tolerance
    return mean + np.linalg.solve(penalty + pick.T @ pick / tolerance, forces)


@pytest.mark.parametrize("n_classes", [2, 18])
@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("n_labels", [60, 700])
def test_the_quadratic_model_solves_its_normal_equations(problem, n_labels, trusted, n_classes):
    _, _, adjacency, labels = problem(800, n_labels, n_classes)
    graph = whole(adjacency)
    fit = quadratic.fit_quadratic(
        graph, labels, Settings(trust_labels=trusted, tol=1e-6), UNWATCHED
    )
    np.testing.assert_allclose(
        fit.solution, dense_quadratic(graph, labels, fit.tolerance), atol=2e-3
    )


def test_folds_are_solved_without_their_own_labels(problem):
    _, _, adjacency, labels = problem(800, 700, 3)
    graph = whole(adjacency)
    fit = quadratic.fit_quadratic(graph, labels, Settings(tol=1e-6), UNWATCHED)
    absent = labels.folds(5, seed=0) == 2
    without = dense_quadratic(graph, labels[~absent], fit.tolerance)
    np.testing.assert_allclose(fit.held_out[absent], without[labels.vertex[absent]], atol=2e-3)


def test_leave_one_out_equals_refitting(problem):
    points, _, _, labels = problem(100, 30)
    kernel = np.exp(points[labels.vertex] @ points[labels.vertex].T / 20).astype(float)
    fit = regress(kernel, labels, trusted=False)
    mean = labels.indicators().mean()
    system = kernel[1:, 1:] + fit.tolerance * np.eye(29)
    refitted = mean + kernel[0, 1:] @ np.linalg.solve(system, labels.indicators()[1:] - mean)
    np.testing.assert_allclose(fit.held_out[0], refitted, atol=1e-5)


def test_one_label_is_heard_all_over_a_large_graph_of_few_hops():
    """There the signal is faint, and any error of the polynomial reaches every vertex."""
    random, heads = np.random.default_rng(0), np.repeat(np.arange(60_000), 8)
    strays = random.random(len(heads)) < 0.1
    tails = 2 * random.integers(30_000, size=len(heads)) + (heads + strays) % 2
    edges = sparse.csr_array((1.0 * (heads != tails), (heads, tails)))
    graph, labels = whole(edges + edges.T), Labels(np.arange(2), np.arange(2), 2)
    rough, exact = (
        quadratic.fit_quadratic(graph, labels, Settings(tol=tol), UNWATCHED).solution
        for tol in (None, 1e-5)
    )
    rough, exact = rough - rough.mean(), exact - exact.mean()
    assert np.median(abs(rough - exact)) < 0.1 * np.median(abs(exact))


def test_automatic_choices_do_not_jump_with_size():
    shifts = np.array([quadratic.shift_for(hops) for hops in range(1, 500)])
    assert shifts[23] == 1e-3
    assert (shifts[1:] / shifts[:-1]).min() > 0.75
    assert np.diff([choose_mobility(n) for n in range(5000)]).max() < 1e-3


def test_a_stopping_rule_chooses_no_solver(problem):
    _, _, adjacency, labels = problem(800, 700)
    free, ruled = (
        quadratic.fit_quadratic(whole(adjacency), labels, settings, UNWATCHED)
        for settings in (Settings(), Settings(max_iter=1))
    )
    assert free.solver == ruled.solver == "vertex gradients"
    assert free.convergence.n_iter > ruled.convergence.n_iter == 1
