"""The quadratic model seen from its labels: a Gaussian process with an m×m kernel.

The kernel is D^-½ (L_sym + ε·I)⁻² D^-½. Everything that is chosen from the labels (the
tolerance λ, each view's evidence, the leave-one-out scores) follows from it in closed form.
"""

import math
from dataclasses import dataclass

import numpy as np

from distsparse.graph.chebyshev import FilterBank
from distsparse.graph.labels import Labels
from distsparse.graph.laplacian import Graph, column_groups
from distsparse.graph.progress import Monitor

_TOLERANCES = np.logspace(-3, 3, 25)  # Multiples of the kernel's median eigenvalue.


class LabelKernel:
    """Products with the kernel, in which a polynomial stands for (L_sym + ε·I)⁻¹.

    It is the Chebyshev iteration's, with a relative error of at most `tol` on the whole
    spectrum. Being one fixed polynomial, it keeps the kernel symmetric and positive definite.
    """

    def __init__(self, graph: Graph, shift: float, tol: float) -> None:
        self.graph = graph
        rate = math.acosh(1 + shift)
        self.degree = math.ceil(math.acosh(1 / tol) / rate)
        self.error = 1 / math.cosh(self.degree * rate)

        def inverse(eigenvalues: np.ndarray) -> np.ndarray:
            ripple = self.error * np.cos(self.degree * np.arccos(1 - eigenvalues))
            return (1 - ripple) / (eigenvalues + shift)

        self._inverse = FilterBank.fit(graph.normalized_laplacian, 2.0, [inverse], self.degree)

    def spread(self, vertices: np.ndarray, charges: np.ndarray) -> np.ndarray:
        """The block K[:, vertices] @ charges, for up to sixteen columns."""
        graph = self.graph
        block = graph.place(vertices, charges)
        block *= graph.inverse_root_block
        for _ in range(2):
            block = self._inverse.synthesize(block[None])
        block *= graph.inverse_root_block
        return block

    def between(self, vertices: np.ndarray, monitor: Monitor) -> np.ndarray:
        """K[vertices, vertices]."""
        partition, groups = self.graph.partition, column_groups(len(vertices))
        state = monitor.begin(lambda: {"kernel": np.zeros((len(vertices),) * 2, np.float32)})
        kernel = state.arrays["kernel"]

        def fill(group: slice) -> None:
            width = group.stop - group.start
            block = self.spread(vertices[group], np.eye(width))
            kernel[group] = self.graph.read(block, vertices).T[:width]

        while not state.done:
            batch = groups[state.iteration :][: partition.n_concurrent]
            partition.map(fill, batch)
            state.iteration += len(batch)
            state.done = state.iteration == len(groups)
            monitor.on_step(state)
        return (kernel.astype(np.float64) + kernel.T) / 2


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
    """Choose λ by leave-one-out, or take the least if the labels are `trusted`."""
    indicators = labels.indicators().astype(np.float64)
    targets = indicators - indicators.mean(axis=0)
    spectrum, basis = np.linalg.eigh(kernel)
    spectrum = np.maximum(spectrum, 1e-9 * spectrum[-1])
    projected, leverage = basis.T @ targets, basis**2

    def fit(tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        gain = 1 / (spectrum + tolerance)
        charges = basis @ (projected * gain[:, None])
        return charges, charges / (leverage @ gain)[:, None]

    candidates = np.median(spectrum) * _TOLERANCES[: 1 if trusted else None]
    tolerance = min(candidates, key=lambda candidate: (fit(candidate)[1] ** 2).sum())
    charges, misses = fit(tolerance)
    misfit = max((targets * charges).sum(), 1e-300)
    per_column = (len(labels) * np.log(misfit) + np.log(spectrum + tolerance).sum()) / 2
    n_free = max(np.count_nonzero(labels.counts) - 1, 1)
    surprise = per_column * math.sqrt(n_free / len(labels))
    return Regression(float(tolerance), charges, indicators - misses, float(surprise))
