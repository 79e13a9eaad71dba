"""The ℓ1 penalty of the paper's models, and the cheaper forms of it that do most of the work."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from distsparse.errors import InputError
from distsparse.graph.framelets import Framelets
from distsparse.graph.laplacian import Graph, Operator
from distsparse.labelling.settings import Settings


class Transform(Protocol):
    """The high-pass bands H and their adjoint, as `Framelets` has them."""

    def analyze(self, block: np.ndarray, bands: np.ndarray, scratch: np.ndarray) -> None: ...

    def synthesize(self, bands: np.ndarray, scratch: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Penalty:
    """Σ band_weights·degree·|Hu| over the bands and vertices, with H the `transform`.

    H's gain is at most `slope` times the frequency, and on a spike it is about `spike_slope` times
    that. The `rough` transform is a cheaper one that is nearly the same.
    """

    graph: Graph
    transform: Transform
    rough: Transform | None
    band_weights: np.ndarray
    degree: np.ndarray
    mean_degree: float
    slope: float
    spike_slope: float

    @classmethod
    def of(cls, graph: Graph, settings: Settings, error: float) -> Self:
        """The paper's. The rough transform has the fewest terms with this relative `error`."""
        shape = (graph, settings.family, settings.levels)
        frame = Framelets(*shape, settings.n_terms, low_pass=False)
        if np.abs(frame.high_pass_responses(np.zeros(1))).max() > 1e-6:
            raise InputError("For clustering, every high-pass mask must be zero at frequency 0.")
        eigenvalues = np.linspace(1e-3, 1, 1000) * frame.bound
        slopes = frame.high_pass_responses(eigenvalues) / eigenvalues
        slope = float(np.linalg.norm(slopes, axis=0).max())

        def is_close(rough: Framelets) -> bool:
            misses = rough.high_pass_responses(eigenvalues) / eigenvalues - slopes
            return np.abs(misses).max() <= error * slope

        rough = next(filter(is_close, map(frame.shortened, range(2, settings.n_terms))), None)
        weights, mean = (0.25**frame.band_levels).astype(np.float32), graph.mean_degree or 1.0
        # A spike's frequencies lie about its vertex's degree.
        spike_slope = float(weights @ np.abs(slopes[:, np.abs(eigenvalues - mean).argmin()]))
        return cls(graph, frame, rough, weights, graph.degree, mean, slope, spike_slope)

    def linearized(self, graph: Graph, degree: np.ndarray) -> Self:
        """One band, a multiple of the Laplacian, on this graph or a coarse form of it."""
        return replace(
            self,
            graph=graph,
            transform=_Multiple(graph.laplacian(), self.spike_slope),
            rough=None,
            band_weights=np.ones(1, np.float32),
            degree=degree,
            slope=self.spike_slope,
        )


@dataclass(frozen=True)
class _Multiple:
    operator: Operator
    factor: float

    def analyze(self, block: np.ndarray, bands: np.ndarray, scratch: np.ndarray) -> None:
        self.operator.apply(block, bands[0], self.factor)

    def synthesize(self, bands: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        self.operator.apply(bands[0], scratch[0], self.factor)
        return scratch[0]
