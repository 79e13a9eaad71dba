"""The paper's models: min ‖ν·Wu‖₁ plus a fidelity to the labels, both weighted by degree.

Since WᵀW = I and the low-pass band is free, ADMM needs only the high-pass bands H. It is then
the primal-dual iteration y ← clip(y + Σ·Hu), u ← prox(u − T·Hᵀ(2y − y_before)), whose steps Σ and
T may vary by vertex. The objective is divided by ν, so that columns with different ν differ
only at the labels.
"""

from dataclasses import dataclass

import numpy as np

from distsparse.compiled import kernel
from distsparse.errors import InputError
from distsparse.graph.conjugate_gradients import HELD, Smoother
from distsparse.graph.framelets import Framelets
from distsparse.graph.labels import Labels, per_class
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.progress import Convergence, Monitor
from distsparse.graph.settings import Settings

_TOL = 1e-3
_MAX_ITER = 3000
_BALANCE = 10.0  # Dual steps over primal ones, on a graph of unit degree.
_CHECK_EVERY = 10
_FOLDS = 4
# Multiples of the ν at which the robust model starts to overrule a lone label.
_NU_FACTORS = {"robust": (0.7, 1.4, 2.0, 3.0), "least-squares": (0.1, 0.3, 0.6, 1.0)}


@dataclass(frozen=True)
class FrameletFit:
    """`solution` is (owned vertices, columns)."""

    solution: np.ndarray
    nu: float
    convergence: Convergence


def fit_framelet_model(
    graph: Graph, labels: Labels, settings: Settings, monitor: Monitor
) -> FrameletFit:
    """Solve the exact (3.3), robust (3.7) or least-squares (3.2) model, a column per class."""
    solver = PrimalDual(graph, settings)
    indicators = labels.indicators()
    nu = settings.nu or 1.0
    if solver.model != "exact" and settings.nu is None:
        nu = _cross_validated_nu(solver, labels, settings.seed, monitor.within("choose nu"))

    def solve(group: slice) -> tuple[np.ndarray, Convergence]:
        targets = indicators[:, group]
        weights = np.full(targets.shape, 1 / nu)
        name = f"columns {group.start}"
        block, convergence = solver.solve(labels.vertex, weights, targets, monitor.within(name))
        return graph.unpack(block, targets.shape[1]), convergence

    columns, solves = zip(
        *graph.partition.map(solve, column_groups(indicators.shape[1])), strict=True
    )
    return FrameletFit(np.hstack(columns), nu, Convergence.worst(list(solves)))


class PrimalDual:
    """The iteration, for up to sixteen problems on one graph."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph = graph
        self.model = "exact" if settings.trust_labels else settings.model
        self.tol, self.max_iter = settings.tol or _TOL, settings.max_iter or _MAX_ITER
        self.frame = Framelets(
            graph, settings.family, settings.levels, settings.n_terms, low_pass=False
        )
        if self.frame.high_pass_gain(np.zeros(1))[0] > 1e-6:
            raise InputError("For clustering, every high-pass mask must be zero at frequency 0.")
        # If H's gain is at most slope·λ, then ‖D^-½ H D^-½‖ ≤ 2·slope, which bounds the steps.
        eigenvalues = np.linspace(1e-3, 1, 1000) * graph.spectral_bound
        self.slope = float((self.frame.high_pass_gain(eigenvalues) / eigenvalues).max())
        self._mean_degree = graph.mean_degree or 1.0
        step = 1 / (2 * self.slope * np.maximum(graph.degree, 0.01 * self._mean_degree))
        balance = _BALANCE * self._mean_degree
        self._per_vertex = (step / balance, step * balance, graph.degree)
        self._band_weights = (0.25**self.frame.band_levels).astype(np.float32)
        # These are shared by solves that may run side by side, so they are made before those.
        self._start = Smoother(graph.laplacian, 0.0, 1, 1e-5, self.max_iter)

    def solve(
        self, vertices: np.ndarray, weights: np.ndarray, targets: np.ndarray, monitor: Monitor
    ) -> tuple[np.ndarray, Convergence]:
        """The block of solutions. `weights` is each label's 1/ν in each column, or 0 to omit it."""
        graph, width = self.graph, targets.shape[1]
        primal_step, dual_step, degree = (
            graph.pack(np.repeat(values[:, None], width, axis=1)) for values in self._per_vertex
        )
        pull = graph.place(vertices, weights)
        labelled = np.flatnonzero(pull)
        target = graph.place(vertices, weights * targets).flat[labelled] / pull.flat[labelled]
        pull = (pull * degree * primal_step).flat[labelled]
        if self.model == "exact":
            pull[:] = np.inf
        fidelity = (labelled, target, pull, self.model == "least-squares")
        size = graph.n_rows * degree.shape[1]

        def initial_arrays() -> dict[str, np.ndarray]:
            stiffness = HELD * self._mean_degree * (weights > 0)
            harmonic, _ = self._start.solve(vertices, stiffness, targets, monitor.within("start"))
            return {"primal": harmonic.copy(), "dual": graph.zeros(width, self.frame.n_bands)}

        state = monitor.begin(initial_arrays)
        primal, dual = state.arrays["primal"], state.arrays["dual"]
        bands = graph.zeros(width, self.frame.n_bands)
        while not state.done:
            state.iteration += 1
            checked = state.iteration % _CHECK_EVERY == 0 or state.iteration >= self.max_iter
            before = (primal.copy(), dual.copy()) if checked else None
            self.frame.analyze(primal, bands)
            _ascend(size, dual_step, degree, self._band_weights, bands, dual)
            _descend(size, primal_step, self.frame.synthesize(bands), *fidelity, primal)
            if before:
                state.residuals = self._residuals(primal - before[0], dual - before[1], degree)
                converged = max(state.residuals.values()) <= self.tol
                state.done = converged or state.iteration >= self.max_iter
            monitor.on_step(state)
        return primal, Convergence.of(state, self.tol)

    def _residuals(
        self, primal_move: np.ndarray, dual_move: np.ndarray, degree: np.ndarray
    ) -> dict[str, float]:
        """The root-mean-square moves of the worst column, in units of each variable's range."""
        owned = slice(self.graph.partition.n_owned)
        sums = [
            (primal_move[owned] ** 2).sum(axis=0, dtype=float) * _BALANCE**2,
            (dual_move[:, owned] ** 2).sum(axis=(0, 1), dtype=float) / self._mean_degree**2,
        ]
        means = self.graph.partition.reduce(np.array(sums)) / self.graph.partition.n_vertices
        return dict(zip(("primal", "dual"), np.sqrt(means.max(axis=1)).tolist(), strict=True))


def _cross_validated_nu(solver: PrimalDual, labels: Labels, seed: int, monitor: Monitor) -> float:
    """The ν that best predicts held-out labels. Folds, values and classes are all columns."""
    graph, indicators = solver.graph, labels.indicators()
    candidates = np.array(_NU_FACTORS[solver.model]) / (2 * solver.slope * (graph.mean_degree or 1))
    fold = labels.folds(_FOLDS, seed)
    shape = (len(candidates), _FOLDS, indicators.shape[1])
    held_out = np.zeros((len(candidates), *indicators.shape))

    def solve(group: slice) -> None:
        value, left_out, column = np.unravel_index(np.arange(group.start, group.stop), shape)
        absent = fold[:, None] == left_out
        name = monitor.within(f"columns {group.start}")
        block, _ = solver.solve(
            labels.vertex, ~absent / candidates[value], indicators[:, column], name
        )
        values = graph.read(block, labels.vertex)
        label, lane = np.nonzero(absent)
        held_out[value[lane], label, column[lane]] = values[label, lane]

    graph.partition.map(solve, column_groups(int(np.prod(shape))))
    mistakes = [
        np.sum(per_class(scores).argmax(axis=1) != labels.class_index) for scores in held_out
    ]
    return float(candidates[np.argmin(mistakes)])


@kernel
def _ascend(
    size: int,
    step: np.ndarray,
    degree: np.ndarray,
    band_weights: np.ndarray,
    bands: np.ndarray,
    dual: np.ndarray,
) -> None:
    """Move `dual` along `bands` within its box, and leave its extrapolation in `bands`."""
    steps, degrees = step.ravel(), degree.ravel()
    for band, weight in enumerate(band_weights):
        values, duals = bands[band].ravel(), dual[band].ravel()
        for at in range(size):
            limit = weight * degrees[at]
            moved = min(max(duals[at] + steps[at] * values[at], -limit), limit)
            values[at] = moved + moved - duals[at]
            duals[at] = moved


@kernel
def _descend(
    size: int,
    step: np.ndarray,
    gradient: np.ndarray,
    labelled: np.ndarray,
    target: np.ndarray,
    pull: np.ndarray,
    squared: bool,
    primal: np.ndarray,
) -> None:
    """A gradient step, then the proximal map of the ℓ1 or the `squared` fidelity."""
    steps, gradients, values = step.ravel(), gradient.ravel(), primal.ravel()
    for at in range(size):
        values[at] -= steps[at] * gradients[at]
    for label, at in enumerate(labelled):
        miss = values[at] - target[label]
        if squared:
            values[at] = target[label] + miss / (1 + pull[label])
        else:
            values[at] = target[label] + np.copysign(max(abs(miss) - pull[label], 0), miss)
    if squared:
        for at in range(size):
            values[at] = min(max(values[at], np.float32(0)), np.float32(1))
