"""The paper's models, a class against the rest, with ν given or cross-validated."""

from dataclasses import dataclass, replace

import numpy as np

from distsparse.graph.coarsening import Coarsening, coarsen
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.products import LANES
from distsparse.labelling.admm import PrimalDual
from distsparse.labelling.penalties import Penalty
from distsparse.labelling.progress import Convergence, Watcher
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels, per_class

_TOL = 5e-3  # The classes settle long before the objective does.
_COARSE_TOL = 2e-2
_MAX_ITER = 20_000
_FOLDS = 3
# Multiples of the ν at which the robust model starts to overrule a lone label. The first is for
# labels that are too few to judge by.
_NU_FACTORS = {"robust": (0.5, 2.0, 3.2, 5.0, 8.0), "least-squares": (0.05, 0.7, 1.3, 2.2, 4.0)}


@dataclass(frozen=True)
class FrameletFit:
    """`solution` is (owned vertices, columns)."""

    solution: np.ndarray
    nu: float
    convergence: Convergence


def fit_framelet_model(
    graph: Graph, labels: Labels, settings: Settings, watcher: Watcher
) -> FrameletFit:
    """Solve the exact (3.3), robust (3.7) or least-squares (3.2) model, a column per class."""
    model = "exact" if settings.trust_labels else settings.model
    tol, nu, start = settings.tol or _TOL, settings.nu or 1.0, None
    penalty = Penalty.of(graph, settings, error=tol / 2)
    if model != "exact":
        coarsening = coarsen(graph, labels.vertex)
        nu, start = _prepare(coarsening, penalty, labels, settings, watcher.within("coarse"))
        del coarsening
    solver = PrimalDual(penalty, model, tol, settings.max_iter or _MAX_ITER)
    solution, convergence = _solve_classes(solver, labels, nu, watcher, start)
    return FrameletFit(solution, nu, convergence)


def _prepare(
    coarsening: Coarsening, penalty: Penalty, labels: Labels, settings: Settings, watcher: Watcher
) -> tuple[float, np.ndarray | None]:
    """ν, and the labels' values to start from, by the linearised model on the coarse graph."""
    degree, labels = coarsening.mean_degrees(), replace(labels, vertex=coarsening.kept_groups)

    def solve(coarse: Graph) -> tuple[float, np.ndarray | None]:
        partition = coarse.partition
        linear = penalty.linearized(coarse, degree[partition.start : partition.stop])
        solver = PrimalDual(linear, settings.model, _COARSE_TOL, _MAX_ITER)
        watched = watcher.on(partition, penalty.graph.partition)
        unit = 2 * penalty.slope * penalty.mean_degree
        candidates = np.array(_NU_FACTORS[settings.model]) / unit
        nu = settings.nu or _cross_validated_nu(solver, labels, candidates, settings.seed, watched)
        if coarsening.coarse is coarsening.fine:
            return nu, None
        return nu, partition.fetch(_solve_classes(solver, labels, nu, watched)[0], labels.vertex)

    return coarsening.run(solve)


def _solve_classes(
    solver: PrimalDual, labels: Labels, nu: float, watcher: Watcher, start: np.ndarray | None = None
) -> tuple[np.ndarray, Convergence]:
    graph, indicators = solver.graph, labels.indicators()

    def solve(group: slice) -> tuple[np.ndarray, Convergence]:
        targets, name = indicators[:, group], watcher.within(f"columns {group.start}")
        weights, values = np.full(targets.shape, 1 / nu), None if start is None else start[:, group]
        block, convergence = solver.solve(labels.vertex, weights, targets, name, values)
        return graph.unpack(block, targets.shape[1]), convergence

    columns, solves = zip(
        *graph.partition.map(solve, column_groups(indicators.shape[1])), strict=True
    )
    return np.hstack(columns), Convergence.worst(list(solves))


def _cross_validated_nu(
    solver: PrimalDual, labels: Labels, candidates: np.ndarray, seed: int, watcher: Watcher
) -> float:
    """The largest ν that best predicts held-out labels. It rises until it clearly does harm."""
    if not labels.checkable.any():
        return float(candidates[0])
    fold = labels.folds(_FOLDS, seed)
    n_at_once = max(1, 2 * LANES // (_FOLDS * len(labels.columns)))
    mistakes: list[int] = []
    for first in range(0, len(candidates), n_at_once):
        some, name = candidates[first : first + n_at_once], watcher.within(f"nu from {first}")
        mistakes += _held_out_mistakes(solver, labels, fold, some, name)
        if mistakes[-1] > min(mistakes) + max(min(mistakes), 1) ** 0.5:
            break
    return float(candidates[np.flatnonzero(np.equal(mistakes, min(mistakes)))[-1]])


def _held_out_mistakes(
    solver: PrimalDual, labels: Labels, fold: np.ndarray, nus: np.ndarray, watcher: Watcher
) -> list[int]:
    """The count for each ν. Those, the folds and the classes are all columns."""
    graph, indicators = solver.graph, labels.indicators()
    shape = (len(nus), _FOLDS, indicators.shape[1])
    held_out = np.zeros((len(nus), *indicators.shape))

    def solve(group: slice) -> None:
        value, left_out, column = np.unravel_index(np.arange(group.start, group.stop), shape)
        absent = fold[:, None] == left_out
        name = watcher.within(f"columns {group.start}")
        block, _ = solver.solve(labels.vertex, ~absent / nus[value], indicators[:, column], name)
        values = graph.read(block, labels.vertex)
        label, lane = np.nonzero(absent)
        held_out[value[lane], label, column[lane]] = values[label, lane]

    graph.partition.map(solve, column_groups(int(np.prod(shape))))
    return [int(np.sum(per_class(each).argmax(axis=1) != labels.class_index)) for each in held_out]
