"""Smooth signals that pass near given values, by conjugate gradients on a block at a time."""

from dataclasses import dataclass, replace

import numpy as np

from distsparse.graph.laplacian import Operator
from distsparse.graph.products import LANES
from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import load, splat, store
from distsparse.labelling.progress import Convergence, Watcher

HELD = 1e8  # A stiffness at which float32 cannot tell a value from its target.
_RUN = 64 * LANES  # Products are summed in float32 over this many entries, then in float64.


@dataclass(frozen=True)
class Smoother:
    """Minimises xᵀ(M + shift·I)ᵖx + Σ stiffnessᵢ(xᵢ − targetᵢ)² − 2·forceᵀx; p is 1 or 2."""

    operator: Operator
    shift: float
    power: int
    tol: float
    max_iter: int

    def solve(
        self,
        vertices: np.ndarray,
        stiffness: np.ndarray,
        targets: np.ndarray,
        watcher: Watcher,
        force: np.ndarray | float = 0.0,
    ) -> tuple[np.ndarray, Convergence]:
        """The block of minimisers. `stiffness` and `targets` are (vertices, up to 16 columns)."""
        graph = self.operator.graph
        springs = graph.place(vertices, stiffness)
        diagonal = springs.copy()
        diagonal[: graph.n_rows] += self.operator.diagonal[: graph.n_rows, None] + self.shift
        inverse, image, between = graph.zeros(targets.shape[1], 3)
        np.divide(1, diagonal, out=inverse, where=diagonal > 0)
        size = graph.n_rows * springs.shape[1]

        def penalize(block: np.ndarray) -> None:
            if self.power == 2:
                self.operator.apply(block, between, shift=self.shift)
            self.operator.apply(between if self.power == 2 else block, image, shift=self.shift)

        def totals(lane_sums: np.ndarray) -> np.ndarray:
            return graph.partition.reduce(lane_sums.reshape(-1, springs.shape[1]).sum(axis=0))

        def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
            lanes = np.zeros(LANES, np.float32)
            lanes[:] = above / np.where(below > 0, below, np.inf)
            return lanes

        def initial_arrays() -> dict[str, np.ndarray]:
            solution, residual, direction = graph.zeros(targets.shape[1], 3)
            pulls = graph.place(vertices, stiffness * targets)
            rest = np.divide(pulls, springs, out=pulls, where=springs > 0)
            solution[:] = (
                rest if self.power == 1 else self._start(vertices, stiffness, targets, watcher)
            )
            penalize(solution)
            residual[:] = force - image + springs * (rest - solution)
            np.multiply(inverse, residual, out=direction)
            energy = graph.partition.reduce(np.einsum("ij,ij->j", residual, direction, dtype=float))
            blocks = {"solution": solution, "residual": residual, "direction": direction}
            return blocks | {"energy": energy, "first_energy": energy.copy()}

        state = watcher.begin(initial_arrays)
        solution, residual, direction, energy, first_energy = (
            state.arrays[name]
            for name in ("solution", "residual", "direction", "energy", "first_energy")
        )
        while not state.done:
            penalize(direction)
            curvature = totals(_add_springs(size, springs, direction, image))
            length = ratio(energy, curvature)
            new_energy = totals(_descend(size, length, image, inverse, residual))
            _turn(size, length, ratio(new_energy, energy), inverse, residual, direction, solution)
            # A column that has reached float32's limit stops, before it can underflow.
            energy[:] = new_energy * (new_energy > 1e-18 * first_energy)
            state.iteration += 1
            state.residuals = {"residual": float(ratio(energy, first_energy).max()) ** 0.5}
            state.done = state.residuals["residual"] <= self.tol or state.iteration >= self.max_iter
            watcher.on_step(state)
        return solution, Convergence.of(state, self.tol)

    def _start(
        self, vertices: np.ndarray, stiffness: np.ndarray, targets: np.ndarray, watcher: Watcher
    ) -> np.ndarray:
        """The first-order solution, which is about right however far from the given values.

        It must be, since the residual of a squared operator hardly shows errors there.
        """
        first_order = replace(self, power=1, shift=self.shift / 10, tol=self.shift)
        return first_order.solve(vertices, stiffness, targets, watcher.within("start"))[0]


@kernel
def _add_springs(
    size: int, springs: np.ndarray, direction: np.ndarray, image: np.ndarray
) -> np.ndarray:
    """image += springs·direction. Returns the lanes' sums of direction·image."""
    sums, run_sums = np.zeros(LANES), np.empty(LANES, np.float32)
    for start in range(0, size, _RUN):
        products = splat(np.float32(0), LANES)
        for at in range(start, min(start + _RUN, size), LANES):
            along = load(direction, at, LANES)
            value = load(image, at, LANES) + load(springs, at, LANES) * along
            store(image, at, value)
            products += along * value
        store(run_sums, 0, products)
        for lane in range(LANES):
            sums[lane] += run_sums[lane]
    return sums


@kernel
def _descend(
    size: int, length: np.ndarray, image: np.ndarray, inverse: np.ndarray, residual: np.ndarray
) -> np.ndarray:
    """residual −= length·image. Returns the lanes' sums of inverse·residual²."""
    sums, run_sums = np.zeros(LANES), np.empty(LANES, np.float32)
    for start in range(0, size, _RUN):
        products = splat(np.float32(0), LANES)
        for at in range(start, min(start + _RUN, size), LANES):
            value = load(residual, at, LANES) - load(length, 0, LANES) * load(image, at, LANES)
            store(residual, at, value)
            products += value * value * load(inverse, at, LANES)
        store(run_sums, 0, products)
        for lane in range(LANES):
            sums[lane] += run_sums[lane]
    return sums


@kernel
def _turn(
    size: int,
    length: np.ndarray,
    memory: np.ndarray,
    inverse: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    solution: np.ndarray,
) -> None:
    """solution += length·direction, then direction ← inverse·residual + memory·direction."""
    for at in range(0, size, LANES):
        along = load(direction, at, LANES)
        store(solution, at, load(solution, at, LANES) + load(length, 0, LANES) * along)
        descent = load(inverse, at, LANES) * load(residual, at, LANES)
        store(direction, at, descent + load(memory, 0, LANES) * along)
