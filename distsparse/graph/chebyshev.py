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

    def analyze(self, block: np.ndarray, out: np.ndarray) -> None:
        """Write each filter's response to `block` into the stack `out`."""
        np.multiply(self.coefficients[0, :, None, None], block, out=out)
        previous, current = self.operator.graph.zeros(block.shape[1], 2)
        current[:] = block
        for term in range(1, len(self.coefficients)):
            self._recur(current, previous, term > 1, add_to=(self.coefficients[term], out))
            previous, current = current, previous

    def synthesize(self, stack: np.ndarray) -> np.ndarray:
        """The sum of each filter's response to its own block, by Clenshaw's recurrence."""
        previous, current = self.operator.graph.zeros(stack.shape[2], 2)
        np.dot(self.coefficients[-1], stack.reshape(len(stack), -1), out=current.reshape(-1))
        for term in reversed(range(len(self.coefficients) - 1)):
            self._recur(current, previous, term > 0, add=(self.coefficients[term], stack))
            previous, current = current, previous
        return current

    def _recur(
        self,
        current: np.ndarray,
        previous: np.ndarray,
        doubled: bool,
        **terms: tuple[np.ndarray, np.ndarray],
    ) -> None:
        factor = 2 if doubled else 1
        self.operator.apply(current, previous, 2 * factor / self.bound, -factor, -1, **terms)
