"""The tight wavelet frame transform on a graph. Equation numbers are those of the paper."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from distsparse.errors import InputError
from distsparse.graph.chebyshev import FilterBank, Response
from distsparse.graph.laplacian import Graph

Family = str | Sequence[Response]

FAMILIES: dict[str, tuple[Response, ...]] = {
    "haar": (lambda xi: np.cos(xi / 2), lambda xi: np.sin(xi / 2)),
    "linear": (
        lambda xi: np.cos(xi / 2) ** 2,
        lambda xi: np.sin(xi) / math.sqrt(2),
        lambda xi: np.sin(xi / 2) ** 2,
    ),
}


def masks_of(family: Family) -> tuple[Response, ...]:
    """A family's masks, low-pass first. They must be real and satisfy equation 2.4."""
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family]
    given: list[Any] = list(family) if isinstance(family, Sequence) else []
    if len(given) < 2 or not all(map(callable, given)):
        raise InputError(
            f"family must be one of {list(FAMILIES)} or a list of two or more functions on "
            f"[0, π], the low-pass mask first; got {family!r}."
        )
    masks = tuple(np.vectorize(mask) for mask in given)
    frequencies = np.linspace(0, np.pi, 1001)
    values = np.array([mask(frequencies) for mask in masks])
    if np.iscomplexobj(values):
        raise InputError("The masks must be real. Divide each by its phase factor.")
    energy = (values**2).sum(axis=0)
    worst = np.argmax(np.abs(energy - 1))
    if not abs(energy[worst] - 1) <= 1e-6:
        raise InputError(
            "The masks make no tight frame: their squares must sum to 1 on [0, π], but at "
            f"{frequencies[worst]:.3f} they sum to {energy[worst]:.6g}."
        )
    return masks


class Framelets:
    """W and Wᵀ on blocks. Bands follow equation 2.1: level by level, the low-pass band last.

    With `low_pass=False` that last band, which the models do not penalise, is left out.
    `scratch` is as for `FilterBank`.
    """

    def __init__(
        self, graph: Graph, family: Family, levels: int, n_terms: int, low_pass: bool = True
    ) -> None:
        self.graph = graph
        self._low, *self._high = masks_of(family)
        self.n_bands = levels * len(self._high) + low_pass
        self.band_levels = np.repeat(np.arange(levels), len(self._high))
        # The paper's N suits level 1 only. Each level doubles the masks' argument, and the last
        # must still stay within [0, π].
        self.bound, laplacian = graph.spectral_bound(), graph.laplacian()
        self.scale = 2.0 ** -(math.ceil(math.log2(self.bound / np.pi)) + levels - 1)
        self._banks = []
        for level in range(levels):
            masks = [*self._high, self._low] if low_pass or level < levels - 1 else self._high
            responses = [_dilated(mask, self.scale * 2**level) for mask in masks]
            self._banks.append(FilterBank.fit(laplacian, self.bound, responses, n_terms))

    def analyze(self, block: np.ndarray, bands: np.ndarray, scratch: np.ndarray) -> None:
        """Write the transform of `block` into the stack `bands`."""
        for level, bank in enumerate(self._banks):
            # A level's low-pass band waits in the place of the next level's first band.
            stack = self._stack_of(level, bands)
            bank.analyze(stack[0] if level else block, stack, scratch)

    def synthesize(self, bands: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        """The adjoint of `analyze`. It overwrites `bands`."""
        for level in range(len(self._banks) - 1, 0, -1):
            stack = self._stack_of(level, bands)
            stack[0] = self._banks[level].synthesize(stack, scratch)
        return self._banks[0].synthesize(self._stack_of(0, bands), scratch)

    def high_pass_gain(self, eigenvalues: np.ndarray) -> np.ndarray:
        """The root of the summed squares of the high-pass bands' responses."""
        passed, energy = np.ones_like(eigenvalues), np.zeros_like(eigenvalues)
        for level in range(len(self._banks)):
            frequencies = self.scale * 2**level * eigenvalues
            energy += sum((passed * mask(frequencies)) ** 2 for mask in self._high)
            passed = passed * self._low(frequencies)
        return np.sqrt(energy)

    def _stack_of(self, level: int, bands: np.ndarray) -> np.ndarray:
        return bands[level * len(self._high) :][: len(self._high) + 1]


def _dilated(mask: Response, factor: float) -> Response:
    return lambda eigenvalues: mask(factor * eigenvalues)
