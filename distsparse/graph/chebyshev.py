"""Functions of a graph operator, as Chebyshev series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.fft import dct

from distsparse.graph.laplacian import Operator

Response = Callable[[np.ndarray], np.ndarray]

_QUADRATURE_POINTS = 256


@dataclass(frozen=True)
class FilterBank:
    """Polynomials of a symmetric operator whose spectrum lies in [0, bound].

    `coefficients` is (terms, filters). All filters share one recurrence, in either direction.
    It runs in `scratch`, a stack of two blocks that the caller keeps, since fresh memory is slow.
    """

    operator: Operator
    bound: float
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, operator: Operator, bound: float, responses: Sequence[Response], n_terms: int
    ) -> Self:
        """The first `n_terms` terms of each response's series."""
        n_points = max(_QUADRATURE_POINTS, n_terms)
        nodes = bound / 2 * (1 + np.cos(np.pi * (np.arange(n_points) + 0.5) / n_points))
        values = np.column_stack([response(nodes) for response in responses])
        coefficients = dct(values, axis=0)[:n_terms] / n_points
        coefficients[0] /= 2
        return cls(operator, bound, np.ascontiguousarray(coefficients, np.float32))

    def analyze(self, block: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
        """Write each filter's response to `block` into the stack `out`."""
        previous, current = scratch
        current[:] = block
        for weight, band in zip(self.coefficients[0], out, strict=True):
            np.multiply(current, weight, out=band)
        for term in range(1, len(self.coefficients)):
            factor, keep = (2, -1) if term > 1 else (1, 0)
            scale, bands = 2 * factor / self.bound, (self.coefficients[term], out)
            self.operator.apply(current, previous, scale, -factor, keep, add_to=bands)
            previous, current = current, previous

    def synthesize(self, stack: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        """The sum of each filter's response to its own block, by Clenshaw's recurrence.

        The result is one of the blocks of `scratch`.
        """
        previous, current = scratch
        last = len(self.coefficients) - 1
        np.multiply(stack[0], self.coefficients[last, 0], out=current)
        for weight, band in zip(self.coefficients[last, 1:], stack[1:], strict=True):
            current += np.multiply(band, weight, out=previous)
        for term in reversed(range(last)):
            factor, keep = 2 if term else 1, -1 if term < last - 1 else 0
            scale, bands = 2 * factor / self.bound, (self.coefficients[term], stack)
            self.operator.apply(current, previous, scale, -factor, keep, add=bands)
            previous, current = current, previous
        return current
