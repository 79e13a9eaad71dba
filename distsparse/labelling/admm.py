"""ADMM for min ‖ν·Wu‖₁ plus a fidelity to the labels, both weighted by degree.

Since WᵀW = I and the low-pass band is free, ADMM needs only the high-pass bands H. It is then
the primal-dual iteration y ← clip(y + Σ·Hu), u ← prox(u − T·Hᵀ(2y − y_before)), whose steps Σ and
T may vary by vertex. The objective is divided by ν, so that columns with different ν differ
only at the labels.

Each step is reflected and drawn towards an anchor that is renewed from time to time (Halpern's
iteration with restarts), which takes several times fewer steps on these linear programs. All but
the last steps use a rough H of fewer terms, and only the true one can end the iteration.
"""

from typing import Any

import numpy as np

from distsparse.graph.products import LANES
from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import load, maximum, minimum, repeat, splat, store
from distsparse.labelling.conjugate_gradients import HELD, Smoother
from distsparse.labelling.penalties import Penalty
from distsparse.labelling.progress import Convergence, Watcher

_BALANCE = 10.0  # Dual steps over primal ones, on a graph of unit degree.
_RESTART_GROWTH = 1.4  # Each anchor is kept until the count of steps has grown by this factor.
_FLOOR = 1e-3


class PrimalDual:
    """The iteration, for up to sixteen problems on one graph."""

    def __init__(self, penalty: Penalty, model: str, tol: float, max_iter: int) -> None:
        self.penalty, self.model, self.tol, self.max_iter = penalty, model, tol, max_iter
        self.graph = graph = penalty.graph
        # If H's gain is at most slope·λ, then ‖D^-½ H D^-½‖ ≤ 2·slope, which bounds the steps.
        step = 1 / (2 * penalty.slope * np.maximum(graph.degree, 0.01 * penalty.mean_degree))
        balance = _BALANCE * penalty.mean_degree
        self._per_vertex = [
            graph.per_row(each) for each in (step / balance, step * balance, penalty.degree)
        ]
        self._start = Smoother(graph.laplacian(), 0.0, 1, 1e-5, self.max_iter)

    def solve(
        self,
        vertices: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        watcher: Watcher,
        start: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Convergence]:
        """The block of solutions. `weights` is each label's 1/ν in each column, or 0 to omit it.

        It begins with the harmonic extension of the labels' values at the `start`, or the targets.
        """
        graph, penalty, width = self.graph, self.penalty, targets.shape[1]
        band_weights, n_bands = penalty.band_weights, len(penalty.band_weights)
        primal_step, dual_step, degree = self._per_vertex
        fidelity = self._fidelity(vertices, weights, targets)

        def initial_arrays() -> dict[str, np.ndarray]:
            stiffness = HELD * penalty.mean_degree * (weights > 0)
            values = targets if start is None else start
            harmonic, _ = self._start.solve(vertices, stiffness, values, watcher.within("start"))
            primal, dual = graph.zeros(width, 2), graph.zeros(width, 2 * n_bands)
            primal[:] = harmonic
            return {"primal": primal, "dual": dual, "rough_steps": np.zeros(1, np.int64)}

        state = watcher.begin(initial_arrays)
        primal, primal_anchor = state.arrays["primal"]
        dual, dual_anchor = np.split(state.arrays["dual"], 2)
        bands, scratch = graph.zeros(width, n_bands), graph.zeros(width, 2)
        rough_steps = state.arrays["rough_steps"]  # Zero until they are over.
        while not state.done:
            rough = None if rough_steps[0] else penalty.rough
            transform = rough or penalty.transform
            state.iteration += 1
            step = state.iteration - int(rough_steps[0])
            first, last = _epoch(step)
            restarts = step >= last or state.iteration >= self.max_iter
            trust = (step - first + 1) / (step - first + 2)
            # The shares of the step's result, of the iterate before it, and of the anchor.
            mix = np.array([1, 0, 0] if restarts else [2 * trust, -trust, 1 - trust], np.float32)
            transform.analyze(primal, bands, scratch)
            if restarts:
                objective = self._total(degree, band_weights[:, None, None] * bands)
                primal_anchor[:], dual_anchor[:] = primal, dual
            _ascend(dual_step, degree, band_weights, bands, mix, dual_anchor, dual)
            gradient = transform.synthesize(bands, scratch)
            _descend(primal_step, gradient, *fidelity, mix, primal_anchor, primal)
            if restarts:
                state.residuals = self._residuals(
                    primal - primal_anchor, dual - dual_anchor, objective
                )
                converged = max(state.residuals.values()) <= self.tol
                if converged and rough:
                    rough_steps[0] = state.iteration
                state.done = (converged and not rough) or state.iteration >= self.max_iter
                primal_anchor[:], dual_anchor[:] = primal, dual
            watcher.on_step(state)
        return primal, Convergence.of(state, self.tol)

    def _fidelity(
        self, vertices: np.ndarray, weights: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """The labelled entries of a block, their targets, and how hard one step pulls them."""
        primal_step, _, degree = self._per_vertex
        weight = self.graph.place(vertices, weights)
        labelled = np.flatnonzero(weight)
        rows, weight_of_each = labelled // weight.shape[1], weight.flat[labelled]
        target = self.graph.place(vertices, weights * targets).flat[labelled] / weight_of_each
        pull = weight_of_each * degree[rows] * primal_step[rows]
        if self.model == "exact":
            pull[:] = np.inf
        return labelled, target, pull, self.model == "least-squares"

    def _residuals(
        self, primal_move: np.ndarray, dual_move: np.ndarray, objective: np.ndarray
    ) -> dict[str, float]:
        """The worst column's violations of the conditions for an optimum.

        "primal" is that of d = Wu, relative to the objective. "dual" is that of stationarity in
        u, relative to the size of a subgradient's terms.
        """
        primal_step, dual_step, degree = self._per_vertex
        owned = slice(self.graph.partition.n_owned)
        infeasibility = self._total(degree[owned] / dual_step[owned], dual_move)
        gradient = self._total(1 / primal_step[owned], primal_move[None])
        # An optimum of zero, as between separate components, must not ask for exact arithmetic.
        unit = self.penalty.slope * self.penalty.mean_degree**2 * self.graph.partition.n_vertices
        return {
            "primal": float((infeasibility / (objective + _FLOOR * unit)).max()),
            "dual": float(gradient.max() / unit),
        }

    def _total(self, weights: np.ndarray, stack: np.ndarray) -> np.ndarray:
        """Each column's ℓ1 norm over all bands and partitions, with a weight per vertex."""
        owned = slice(self.graph.partition.n_owned)
        sums = np.einsum("i,bij->j", weights[owned], np.abs(stack[:, owned]), dtype=float)
        return self.graph.partition.reduce(sums)


def _epoch(iteration: int) -> tuple[int, int]:
    """The first and last of the steps that share this one's anchor."""
    first, last = 1, 10
    while last < iteration:
        first, last = last + 1, max(last + 10, round(last * _RESTART_GROWTH))
    return first, last


@kernel
def _ascend(
    step: np.ndarray,
    degree: np.ndarray,
    band_weights: np.ndarray,
    bands: np.ndarray,
    mix: np.ndarray,
    anchor: np.ndarray,
    dual: np.ndarray,
) -> None:
    """Move `dual` along `bands` within its box, and leave its extrapolation in `bands`."""
    _, n_rows, lanes = bands.shape
    for band, weight in enumerate(band_weights):
        for at in range(0, len(step) * lanes, LANES):
            there = band * n_rows * lanes + at
            before = load(dual, there, LANES)
            moved = before + _per_lane(step, at, lanes) * load(bands, there, LANES)
            limit = _per_lane(degree, at, lanes)
            moved = maximum(moved, splat(-weight, LANES) * limit)
            moved = minimum(moved, splat(weight, LANES) * limit)
            store(bands, there, moved + moved - before)
            store(dual, there, _blend(mix, moved, before, load(anchor, there, LANES)))


@kernel
def _descend(
    step: np.ndarray,
    gradient: np.ndarray,
    labelled: np.ndarray,
    target: np.ndarray,
    pull: np.ndarray,
    squared: bool,
    mix: np.ndarray,
    anchor: np.ndarray,
    primal: np.ndarray,
) -> None:
    """A gradient step, then the proximal map of the ℓ1 fidelity or the `squared` one in [0, 1]."""
    lanes, values = primal.shape[1], gradient.ravel()
    for at in range(0, len(step) * lanes, LANES):
        descent = _per_lane(step, at, lanes) * load(gradient, at, LANES)
        store(values, at, load(primal, at, LANES) - descent)
    for label, at in enumerate(labelled):
        miss = values[at] - target[label]
        if squared:
            values[at] = target[label] + miss / (1 + pull[label])
        else:
            values[at] = target[label] + np.copysign(max(abs(miss) - pull[label], 0), miss)
    least = splat(np.float32(0 if squared else -np.inf), LANES)
    most = splat(np.float32(1 if squared else np.inf), LANES)
    for at in range(0, len(step) * lanes, LANES):
        moved = minimum(maximum(load(values, at, LANES), least), most)
        store(primal, at, _blend(mix, moved, load(primal, at, LANES), load(anchor, at, LANES)))


@kernel
def _per_lane(per_row: np.ndarray, at: int, lanes: int) -> Any:
    """For each of sixteen entries of a block, the value that belongs to its row."""
    return load(per_row, at, LANES) if lanes == 1 else repeat(per_row, at // LANES, LANES)


@kernel
def _blend(mix: np.ndarray, first: Any, second: Any, third: Any) -> Any:
    return (
        splat(mix[0], LANES) * first + splat(mix[1], LANES) * second + splat(mix[2], LANES) * third
    )
