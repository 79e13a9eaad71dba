"""The quadratic model seen from its labels: a Gaussian process with an m×m kernel.

The kernel is D^-½ (L_sym + ε·I)⁻² D^-½. Everything that is chosen from the labels (the
tolerance λ, each view's evidence, the leave-one-out scores) follows from it in closed form.
"""

import math
from dataclasses import dataclass

import numpy as np

from distsparse.graph.chebyshev import FilterBank
from distsparse.graph.laplacian import Operator, column_groups
from distsparse.labelling.progress import Watcher
from distsparse.samples.labels import Labels

_HELD_VALUES = 2**25  # The most values of the kernel's square root to hold at once.
# Further steps, which damp the error at high frequencies. On a large graph of few hops, that error
# reaches every vertex and would drown what a single label says there.
_DAMPING = 6
_THREADS_FROM = 4000  # Vertices. On fewer, starting a thread takes longer than its products.
_MOST_JUDGES = 640  # Labels that are left out in turn to choose λ.
_TOLERANCES = np.logspace(-3, 3, 25)  # Multiples of the kernel's median eigenvalue.


class LabelKernel:
    """Products with the kernel, in which a polynomial stands for (L_sym + ε·I)⁻¹.

    It is the Chebyshev iteration's, with a relative error of at most `tol` on the whole
    spectrum. Being one fixed polynomial, it keeps the kernel symmetric and positive definite.
    """

    def __init__(self, laplacian: Operator, shift: float, tol: float) -> None:
        self.graph = laplacian.graph
        rate = math.acosh(1 + shift)
        n_steps = math.ceil(math.acosh(1 / tol) / rate)
        self.degree, self.error = n_steps + _DAMPING, 1 / math.cosh(n_steps * rate)

        def inverse(eigenvalues: np.ndarray) -> np.ndarray:
            ripple = self.error * np.cos(n_steps * np.arccos(1 - eigenvalues))
            ripple *= ((1 - eigenvalues) / (1 + shift)) ** _DAMPING
            return (1 - ripple) / (eigenvalues + shift)

        self._inverse = FilterBank.fit(laplacian, 2.0, [inverse], self.degree)

    def spread(self, vertices: np.ndarray, charges: np.ndarray) -> np.ndarray:
        """The block K[:, vertices] @ charges, for up to sixteen columns."""
        block = self._solve(self._half_spread(vertices, charges))
        block *= self.graph.inverse_root_block
        return block

    def can_hold_root(self, n_labels: int) -> bool:
        """K = ZᵀZ. Where Z is small enough to hold, that saves half of the products."""
        return self.graph.partition.n_vertices * n_labels <= _HELD_VALUES

    def between(self, vertices: np.ndarray, watcher: Watcher) -> np.ndarray:
        """K[vertices, vertices]."""
        graph, size = self.graph, len(vertices)
        groups = column_groups(size)
        holds_root = self.can_hold_root(size)
        n_rows = graph.n_rows if holds_root else size
        state = watcher.begin(lambda: {"columns": np.zeros((n_rows, size), np.float32)})
        columns = state.arrays["columns"]

        def fill(group: slice) -> None:
            units = np.eye(group.stop - group.start)
            if holds_root:
                block = self._half_spread(vertices[group], units)
            else:
                block = graph.read(self.spread(vertices[group], units), vertices)
            columns[:, group] = block[:n_rows, : len(units)]

        n_at_once = graph.partition.n_concurrent if graph.n_rows >= _THREADS_FROM else 1
        while not state.done:
            batch = groups[state.iteration :][:n_at_once]
            graph.partition.map(fill, batch)
            state.iteration += len(batch)
            state.done = state.iteration == len(groups)
            watcher.on_step(state)
        if not holds_root:
            return (columns.astype(np.float64) + columns.T) / 2
        kernel = np.zeros((size, size))
        for start in range(0, n_rows, 2048):
            rows = columns[start : start + 2048].astype(np.float64)
            kernel += rows.T @ rows
        return graph.partition.reduce(kernel)

    def _half_spread(self, vertices: np.ndarray, charges: np.ndarray) -> np.ndarray:
        block = self.graph.place(vertices, charges)
        block *= self.graph.inverse_root_block
        return self._solve(block)

    def _solve(self, block: np.ndarray) -> np.ndarray:
        return self._inverse.synthesize(block[None], self.graph.zeros(block.shape[1], 2))


@dataclass(frozen=True)
class Regression:
    """The fit to the labels at the tolerance λ that predicts left-out labels best.

    `charges` and `held_out` are (labels, columns). `surprise` is the labels' negative log
    marginal likelihood over √(labels × columns), the scale on which views are compared.
    """

    tolerance: float
    charges: np.ndarray
    held_out: np.ndarray
    surprise: float


def regress(kernel: np.ndarray, labels: Labels, trusted: bool) -> Regression:
    """Choose λ by leave-one-out, or take the least if the labels are `trusted` or too few."""
    indicators = labels.indicators().astype(np.float64)
    targets = indicators - indicators.mean(axis=0)
    spectrum, basis = np.linalg.eigh(kernel)
    spectrum = np.maximum(spectrum, 1e-9 * spectrum[-1])
    projected = basis.T @ targets

    def fit(tolerance: float, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The charges and leave-one-out misses of the labels that have these rows of the basis."""
        weighted = rows / (spectrum + tolerance)
        charges = weighted @ projected
        return charges, charges / np.vecdot(weighted, rows)[:, None]

    judges = basis[labels.checkable & (not trusted)]
    judges = judges[:: len(judges) // (_MOST_JUDGES + 1) + 1]
    candidates = np.median(spectrum) * _TOLERANCES[: None if len(judges) else 1]
    tolerance = candidates[np.argmin([(fit(each, judges)[1] ** 2).sum() for each in candidates])]
    charges, misses = fit(tolerance, basis)
    misfit = max((targets * charges).sum(), 1e-300)
    per_column = (len(labels) * np.log(misfit) + np.log(spectrum + tolerance).sum()) / 2
    n_free = max(int(np.count_nonzero(labels.counts)) - 1, 1)
    surprise = per_column * math.sqrt(n_free / len(labels))
    return Regression(float(tolerance), charges, indicators - misses, float(surprise))
