"""Independent solvers, and seeded problems of the kinds that trouble an active-set method."""

import clarabel
import numpy as np
from scipy import linalg, optimize, sparse

KINDS = ("plain", "duplicate", "tied", "deficient", "inside", "lengths", "sparse", "tall")


def problem(seed):
    """Atoms, queries, groups and sums. Seeds run through every kind with 0, 1 and 3 sums."""
    random = np.random.default_rng(seed)
    kind, n_groups = KINDS[seed % len(KINDS)], (0, 1, 3)[seed % 3]
    n_features = random.integers(2, 25)
    n_atoms = random.integers(n_features + 6, 400)
    atoms = random.standard_normal((n_atoms, n_features))
    queries = random.standard_normal((3, n_features))
    if kind == "duplicate":
        atoms = atoms[random.integers(0, max(n_atoms // 20, n_features + 4), n_atoms)]
        atoms[::7] *= -1
    elif kind == "tied":
        atoms = random.integers(-1, 2, atoms.shape).astype(float)
        queries = random.integers(-2, 3, queries.shape).astype(float)
    elif kind == "deficient":
        rank = max(1, n_features // 2)
        atoms = atoms[:, :rank] @ random.standard_normal((rank, n_features))
        queries[0] = 2 * atoms[0] - atoms[3]
    elif kind == "inside":
        queries = random.dirichlet(np.ones(n_atoms), 3) @ atoms
    elif kind == "lengths":
        atoms *= 10 ** random.uniform(-3, 3, (n_atoms, 1))
    elif kind == "sparse":
        queries = np.array([atoms[0], 1.5 * atoms[3] - 0.5 * atoms[6], np.zeros(n_features)])
    elif kind == "tall":
        atoms = atoms[: max(3, n_features // 2)]
    if not n_groups:
        return atoms, queries, None, None
    return atoms, queries, np.arange(len(atoms)) % n_groups, np.eye(n_groups)[0]


def sum_rows(n_atoms, groups, sums):
    if sums is None:
        return np.zeros((0, n_atoms)), np.zeros(0)
    return (groups == np.arange(len(sums))[:, None]).astype(float), np.asarray(sums, float)


def reachable(atoms, query, groups=None, sums=None):
    """The nearest point to `query` among the combinations that have the right sums."""
    rows, totals = sum_rows(len(atoms), groups, sums)
    start = np.linalg.lstsq(rows, totals)[0] @ atoms
    span = (linalg.null_space(rows) if len(rows) else np.eye(len(atoms))).T @ atoms
    _, lengths, axes = np.linalg.svd(span, full_matrices=False)
    axes = axes[lengths > 1e-11 * np.abs(atoms).max()]
    return start + (query - start) @ axes.T @ axes


def least_norm(atoms, query, groups=None, sums=None):
    """min ‖x‖₁ subject to x·atoms = query and the sums, by HiGHS."""
    rows, totals = sum_rows(len(atoms), groups, sums)
    matrix = np.vstack([atoms.T, rows])
    result = optimize.linprog(
        np.ones(2 * len(atoms)),
        A_eq=np.hstack([matrix, -matrix]),
        b_eq=np.concatenate([query, totals]),
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
    assert result.success
    return result.x[: len(atoms)] - result.x[len(atoms) :]


def least_penalised(atoms, query, penalty, groups=None, sums=None):
    """The minimum of ½‖query − x·atoms‖² + penalty·‖x‖₁ with the sums, by Clarabel."""
    n_atoms, n_features = atoms.shape
    rows, totals = sum_rows(n_atoms, groups, sums)
    signed = np.vstack([atoms.T, rows])
    equal = np.hstack([signed, -signed, np.eye(len(signed), n_features)])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    solution = clarabel.DefaultSolver(
        sparse.diags(np.repeat([0.0, 1.0], [2 * n_atoms, n_features])).tocsc(),
        np.repeat([penalty, 0.0], [2 * n_atoms, n_features]),
        sparse.vstack([equal, -sparse.eye(2 * n_atoms, equal.shape[1])]).tocsc(),
        np.concatenate([query, totals, np.zeros(2 * n_atoms)]),
        [clarabel.ZeroConeT(len(equal)), clarabel.NonnegativeConeT(2 * n_atoms)],
        settings,
    ).solve()
    return solution.obj_val


def penalised_objective(atoms, queries, penalty, coef):
    return ((queries - coef @ atoms) ** 2).sum(axis=-1) / 2 + penalty * abs(coef).sum(axis=-1)
