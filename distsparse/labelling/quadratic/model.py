"""The default model: the squared norm of the linearised Haar high-pass band.

With c the mean label and v = D^½(u − c), it minimises ‖(L_sym + ε·I)v‖² + (1/λ)Σ(uᵢ − fᵢ)².
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import softmax

from distsparse.graph.coarsening import coarsen
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.labelling.conjugate_gradients import HELD, Smoother
from distsparse.labelling.progress import UNWATCHED, Convergence, Watcher
from distsparse.labelling.quadratic.label_kernel import LabelKernel, Regression, regress
from distsparse.labelling.settings import Settings, has_companions
from distsparse.samples.labels import Labels

_SHIFT = 1e-3
_FREE_HOPS = 17  # With these, ε starts to fall from 25 hops on.
_FEW_HOPS = 6  # On such a graph, conjugate gradients take fewer steps than the polynomial has.
_SCREENING_SHIFT = 1e-2  # A sample's graph is coarser, so each step on it reaches farther.
_KERNEL_TOL = 0.1
_GRADIENT_TOL = 1e-2
_MAX_ITER = 5000
_SAMPLED_LABELS = 256
_FOLDS = 5

Solver = Literal["label kernel", "vertex gradients"]


@dataclass(frozen=True)
class QuadraticFit:
    """`solution` is (owned vertices, columns); `held_out` is each label's, fitted without it.

    `n_solved` counts the vertices of the graph that the `solver` ran on.
    """

    solution: np.ndarray
    held_out: np.ndarray | None
    solver: Solver
    n_solved: int
    shift: float
    tolerance: float
    surprise: float
    convergence: Convergence


def fit_quadratic(
    graph: Graph, labels: Labels, settings: Settings, watcher: Watcher, compared: bool = False
) -> QuadraticFit:
    """Solve on a coarse graph, in which the labelled vertices stay as they are, and refine.

    A view that is `compared` with others needs its surprise even if the labels are trusted.
    """
    coarsening = coarsen(graph, labels.vertex)
    labels = replace(labels, vertex=coarsening.kept_groups)

    def solve(coarse: Graph) -> QuadraticFit:
        watched = watcher.on(coarse.partition, graph.partition)
        return _fit_on(coarse, labels, settings, watched, compared)

    fit = coarsening.run(solve)
    return replace(fit, solution=coarsening.on_fine(fit.solution))


def _fit_on(
    graph: Graph, labels: Labels, settings: Settings, watcher: Watcher, compared: bool
) -> QuadraticFit:
    """Solve from the labels' side when they are few, and from the vertices' when they are many."""
    hops = farthest_hop(graph, labels)
    shift, laplacian = shift_for(hops), graph.normalized_laplacian()
    kernel = LabelKernel(laplacian, shift, settings.tol or _KERNEL_TOL)
    trusted = settings.trust_labels
    holds_out = not trusted or has_companions(settings)

    def regression_on(some: Labels) -> Regression:
        return regress(kernel.between(some.vertex, watcher.within("kernel")), some, trusted)

    solver, size = choose_solver(labels, hops, trusted, compared), graph.partition.n_vertices
    if solver == "label kernel":
        fit = regression_on(labels)
        convergence = Convergence(kernel.degree, {"residual": kernel.error}, True)
        solution = labels.indicators().mean(axis=0) + _spread(kernel, labels, fit.charges)
        held_out = fit.held_out if holds_out else None
        return QuadraticFit(
            solution, held_out, solver, size, shift, fit.tolerance, fit.surprise, convergence
        )

    tolerance, surprise = 1 / (HELD * (graph.mean_degree or 1)), 0.0
    if compared or not trusted:
        # λ is a ratio of noise to signal, which a sample of the labels shows as well as all do.
        n_sampled = _SAMPLED_LABELS // (1 if kernel.can_hold_root(_SAMPLED_LABELS) else 2)
        fit = regression_on(labels[labels.sample(n_sampled, settings.seed)])
        tolerance, surprise = fit.tolerance, fit.surprise
    tol, max_iter = settings.tol or _GRADIENT_TOL, settings.max_iter or _MAX_ITER
    smoother = Smoother(laplacian, shift, 2, tol, max_iter)
    fold = labels.folds(_FOLDS, settings.seed) if holds_out else None
    solution, held_out, convergence = _solve_folds(smoother, labels, tolerance, fold, watcher)
    return QuadraticFit(solution, held_out, solver, size, shift, tolerance, surprise, convergence)


def surprise_of(graph: Graph, labels: Labels) -> float:
    """How unlikely the labels are under this graph's model; see `Regression`."""
    kernel = LabelKernel(graph.normalized_laplacian(), _SCREENING_SHIFT, _KERNEL_TOL)
    return regress(kernel.between(labels.vertex, UNWATCHED), labels, trusted=False).surprise


def view_weights(surprises: Sequence[float]) -> np.ndarray:
    """Each view's weight. Those that would count for nothing get none."""
    weights = softmax(-np.array(surprises))
    weights[weights < 0.01 * weights.max()] = 0
    return weights / weights.sum()


def shift_for(hops: int) -> float:
    """ε, lowered where needed so that the labels are felt so many hops away."""
    return min(_SHIFT, 0.05 / max(hops - _FREE_HOPS, 1) ** 2)


def farthest_hop(graph: Graph, labels: Labels) -> int:
    """The steps that it takes to spread from the labels until nothing more is reached."""
    reached, image = graph.place(labels.vertex, np.ones((len(labels), 1))), graph.zeros(1)
    owned, neighbor_sum = slice(graph.partition.n_owned), graph.neighbor_sum()
    hops = n_reached = 0
    while (count := graph.partition.reduce(np.count_nonzero(reached[owned]))) > n_reached:
        neighbor_sum.apply(reached, image, shift=1)
        np.sign(image, out=reached)
        hops, n_reached = hops + 1, count
    return hops


def choose_solver(labels: Labels, hops: int, trusted: bool, compared: bool) -> Solver:
    """The way with the fewest products with the graph. Both minimise the same objective.

    The kernel costs a column per label; gradients, a dearer one per class and fold.
    """
    if trusted and not compared:
        most = max(96, 6 * labels.n_classes) if hops > _FEW_HOPS else 0
    else:
        most = min(max(640, 32 * labels.n_classes), 4096)
    return "label kernel" if len(labels) <= most else "vertex gradients"


def _spread(kernel: LabelKernel, labels: Labels, charges: np.ndarray) -> np.ndarray:
    def columns(group: slice) -> np.ndarray:
        block = kernel.spread(labels.vertex, charges[:, group])
        return kernel.graph.unpack(block, group.stop - group.start)

    return np.hstack(kernel.graph.partition.map(columns, column_groups(charges.shape[1])))


def _solve_folds(
    smoother: Smoother, labels: Labels, tolerance: float, fold: np.ndarray | None, watcher: Watcher
) -> tuple[np.ndarray, np.ndarray | None, Convergence]:
    """The solution for all labels and, as further columns, that without each fold."""
    graph, indicators = smoother.operator.graph, labels.indicators()
    mean, n_columns = indicators.mean(axis=0), indicators.shape[1]
    root = graph.partition.fetch(graph.root_degree, labels.vertex)[:, None]
    solution = np.empty((graph.partition.n_owned, n_columns), np.float32)
    held_out = np.empty_like(indicators)

    def solve(group: slice) -> Convergence:
        left_out, column = np.divmod(np.arange(group.start, group.stop) - n_columns, n_columns)
        absent = (np.full(len(labels), _FOLDS) if fold is None else fold)[:, None] == left_out
        block, convergence = smoother.solve(
            labels.vertex,
            ~absent / (tolerance * root**2),
            (indicators[:, column] - mean[column]) * root,
            watcher.within(f"columns {group.start}"),
        )
        values = graph.unpack(block * graph.inverse_root_block, len(column)) + mean[column]
        solution[:, column[left_out < 0]] = values[:, left_out < 0]
        label, lane = np.nonzero(absent)
        at_labels = graph.read(block, labels.vertex) / root
        held_out[label, column[lane]] = at_labels[label, lane] + mean[column[lane]]
        return convergence

    groups = column_groups(n_columns * (1 if fold is None else 1 + _FOLDS))
    convergence = Convergence.worst(graph.partition.map(solve, groups))
    return solution, None if fold is None else held_out, convergence
