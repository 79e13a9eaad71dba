"""The paper's models, a class against the rest, with ν given or cross-validated."""

from dataclasses import dataclass, replace

import numpy as np

from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.products import LANES
from distsparse.labelling.admm import PrimalDual
from distsparse.labelling.progress import Convergence, Watcher
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels, per_class

_CHOOSING_TOL = 2e-2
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
    solver = PrimalDual(graph, settings)
    indicators = labels.indicators()
    nu = settings.nu or 1.0
    if solver.model != "exact" and settings.nu is None:
        rough = PrimalDual(graph, replace(settings, tol=_CHOOSING_TOL, max_iter=None))
        nu = _cross_validated_nu(rough, labels, settings.seed, watcher.within("choose nu"))

    def solve(group: slice) -> tuple[np.ndarray, Convergence]:
        targets = indicators[:, group]
        weights = np.full(targets.shape, 1 / nu)
        name = f"columns {group.start}"
        block, convergence = solver.solve(labels.vertex, weights, targets, watcher.within(name))
        return graph.unpack(block, targets.shape[1]), convergence

    columns, solves = zip(
        *graph.partition.map(solve, column_groups(indicators.shape[1])), strict=True
    )
    return FrameletFit(np.hstack(columns), nu, Convergence.worst(list(solves)))


def _cross_validated_nu(solver: PrimalDual, labels: Labels, seed: int, watcher: Watcher) -> float:
    """The largest ν that best predicts held-out labels. It rises until it clearly does harm."""
    unit = 2 * solver.slope * (solver.graph.mean_degree or 1)
    candidates = np.array(_NU_FACTORS[solver.model]) / unit
    if not labels.checkable.any():
        return float(candidates[0])
    fold = labels.folds(_FOLDS, seed)
    n_at_once = max(1, 2 * LANES // (_FOLDS * len(labels.columns)))
    mistakes: list[int] = []
    for first in range(0, len(candidates), n_at_once):
        some = candidates[first : first + n_at_once]
        mistakes += _held_out_mistakes(solver, labels, fold, some, watcher.within(f"from {first}"))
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
