"""The tight wavelet frame transform on a graph. Equation numbers are those of the paper."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.polynomial import Chebyshev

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
        low, *self._high = masks_of(family)
        self.n_bands = levels * len(self._high) + low_pass
        self.band_levels = np.repeat(np.arange(levels), len(self._high))
        # The paper's N suits level 1 only. Each level doubles the masks' argument, and the last
        # must still stay within [0, π].
        self.bound, self._laplacian = graph.spectral_bound(), graph.laplacian()
        self.scale = 2.0 ** -(math.ceil(math.log2(self.bound / np.pi)) + levels - 1)
        self._responses = []
        for level in range(levels):
            masks = [*self._high, low] if low_pass or level < levels - 1 else self._high
            self._responses.append([_dilated(mask, self.scale * 2**level) for mask in masks])
        self._banks = self._fit_banks(n_terms)

    def shortened(self, n_terms: int) -> Self:
        """Nearly the same transform in few terms, whose error is small beside the frequency."""
        short = copy.copy(self)
        short._responses = [
            [_exact_at_zero(response, self.bound, n_terms) for response in level]
            for level in self._responses
        ]
        short._banks = short._fit_banks(n_terms)
        return short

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

    def high_pass_responses(self, eigenvalues: np.ndarray) -> np.ndarray:
        """(bands, eigenvalues)."""
        passed, bands = np.ones_like(eigenvalues), []
        for responses in self._responses:
            bands += [passed * response(eigenvalues) for response in responses[: len(self._high)]]
            passed = passed * responses[-1](eigenvalues)
        return np.array(bands)

    def _fit_banks(self, n_terms: int) -> list[FilterBank]:
        return [
            FilterBank.fit(self._laplacian, self.bound, level, n_terms) for level in self._responses
        ]

    def _stack_of(self, level: int, bands: np.ndarray) -> np.ndarray:
        return bands[level * len(self._high) :][: len(self._high) + 1]


def _exact_at_zero(response: Response, bound: float, n_terms: int) -> Response:
    """A polynomial of `n_terms` terms that interpolates the response's slope from frequency 0."""
    first = response(np.zeros(1))[0]
    slope = Chebyshev.interpolate(lambda at: (response(at) - first) / at, n_terms - 2, [0, bound])
    return lambda eigenvalues: first + eigenvalues * slope(eigenvalues)


def _dilated(mask: Response, factor: float) -> Response:
    return lambda eigenvalues: mask(factor * eigenvalues)
