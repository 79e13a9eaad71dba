"""The quadratic model for labels that are too many for their whole kernel, yet far apart.

On the vertices, conjugate gradients need more steps the larger the graph around each label. On the
labels they need about eight products with the kernel K at any size, because between distant labels
K is a few smooth modes plus a diagonal. The columns of a sample of the labels show both.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from distsparse.graph.laplacian import LANES, column_groups
from distsparse.labelling.progress import Convergence, Watcher
from distsparse.labelling.quadratic.label_kernel import LabelKernel, Regression, regress
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition

_SAMPLED_LABELS = 128
_LEAST_PROBES = 4
_TOL = 0.03  # The kernel's own polynomial is less exact than this.
_MAX_ITER = 200


def regress_by_gradients(
    kernel: LabelKernel, labels: Labels, settings: Settings, watcher: Watcher
) -> tuple[Regression, Convergence]:
    """What `regress` finds from the whole kernel, with λ and the surprise from a sample."""

    def product(charges: np.ndarray) -> np.ndarray:
        block = kernel.spread(labels.vertex, charges)
        return kernel.graph.read(block, labels.vertex)[:, : charges.shape[1]].astype(float)

    sample = labels.sample(_SAMPLED_LABELS, settings.seed)
    columns = _columns(product, len(labels), sample, watcher.within("sample"))
    fit = regress((columns[sample] + columns[sample].T) / 2, labels[sample], trusted=False)
    inverse = _RoughInverse(columns, sample, fit.tolerance)

    # Leaving a label out takes the diagonal of (K + λ·I)⁻¹. Random signs probe it, in spare lanes.
    indicators = labels.indicators().astype(float)
    n_probes = _LEAST_PROBES + -(indicators.shape[1] + _LEAST_PROBES) % LANES
    signs = np.random.default_rng(settings.seed).choice([-1.0, 1.0], (len(labels), n_probes))
    targets = np.hstack([indicators - indicators.mean(axis=0), signs])

    def solve(group: slice) -> tuple[np.ndarray, Convergence]:
        return _solve(
            lambda charges: product(charges) + fit.tolerance * charges,
            inverse,
            targets[:, group],
            kernel.graph.partition,
            settings,
            watcher.within(f"columns {group.start}"),
        )

    groups = column_groups(targets.shape[1])
    solutions, solves = zip(*kernel.graph.partition.map(solve, groups), strict=True)
    charges, probed = np.hsplit(np.hstack(solutions), [indicators.shape[1]])
    diagonal = inverse.diagonal + (signs * (probed - inverse(signs))).mean(axis=1)
    # The probed misses are noisy, and the rough model's overlook small clusters: take their mean.
    misses = charges / np.maximum(diagonal, inverse.diagonal / 4)[:, None]
    misses += inverse(targets[:, : indicators.shape[1]]) / inverse.diagonal[:, None]
    held_out = indicators - misses / 2
    return replace(fit, charges=charges, held_out=held_out), Convergence.worst(list(solves))


def _columns(
    product: Callable[[np.ndarray], np.ndarray], n_labels: int, sample: np.ndarray, watcher: Watcher
) -> np.ndarray:
    """K[:, sample]."""
    groups = column_groups(len(sample))
    state = watcher.begin(lambda: {"columns": np.zeros((n_labels, len(sample)))})
    while not state.done:
        group = groups[state.iteration]
        state.arrays["columns"][:, group] = product(np.arange(n_labels)[:, None] == sample[group])
        state.iteration += 1
        state.done = state.iteration == len(groups)
        watcher.on_step(state)
    return state.arrays["columns"]


class _RoughInverse:
    """The inverse of Nyström's approximation of K, plus the variance that it typically misses."""

    def __init__(self, columns: np.ndarray, sample: np.ndarray, tolerance: float) -> None:
        spectrum, basis = np.linalg.eigh(columns[sample])
        spectrum = np.maximum(spectrum, 1e-9 * spectrum[-1]) + tolerance
        self._noise = float(np.median(1 / (basis**2 @ (1 / spectrum))))
        modes, lengths, _ = np.linalg.svd(columns @ basis / spectrum**0.5, full_matrices=False)
        self._modes = modes * lengths / np.sqrt(lengths**2 + self._noise)
        self.diagonal = (1 - (self._modes**2).sum(axis=1)) / self._noise

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self._modes @ (self._modes.T @ values)) / self._noise


def _solve(
    product: Callable[[np.ndarray], np.ndarray],
    inverse: _RoughInverse,
    targets: np.ndarray,
    partition: Partition,
    settings: Settings,
    watcher: Watcher,
) -> tuple[np.ndarray, Convergence]:
    """Preconditioned conjugate gradients on each column. Every partition holds all the arrays."""
    tol, max_iter = settings.tol or _TOL, settings.max_iter or _MAX_ITER
    first = inverse(targets)
    first_energy = (targets * first).sum(axis=0)
    state = watcher.begin(
        lambda: {"solution": 0 * targets, "residual": targets.copy(), "direction": first}
    )
    solution, residual, direction = (state.arrays[n] for n in ("solution", "residual", "direction"))
    energy = (residual * inverse(residual)).sum(axis=0)
    while not state.done:
        image = product(direction)
        length = energy / (direction * image).sum(axis=0)
        solution += length * direction
        residual -= length * image
        descent = inverse(residual)
        before, energy = energy, (residual * descent).sum(axis=0)
        direction[:] = descent + energy / before * direction
        state.iteration += 1
        # All must stop at one step, even if their processors round differently.
        state.residuals = {
            "residual": partition.broadcast((energy / first_energy).max().item()) ** 0.5
        }
        state.done = state.residuals["residual"] <= tol or state.iteration >= max_iter
        watcher.on_step(state)
    return solution, Convergence.of(state, tol)
