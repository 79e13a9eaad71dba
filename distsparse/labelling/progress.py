"""Where checkpoints, progress and cancelling attach to the solvers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from distsparse.samples.partition import Partition


@dataclass
class SolverState:
    """All that a solve needs in order to go on. `arrays` are this partition's live buffers."""

    name: str
    arrays: dict[str, np.ndarray]
    iteration: int = 0
    residuals: dict[str, float] = field(default_factory=dict)
    done: bool = False


@dataclass(frozen=True)
class Watcher:
    """Watches a fixed series of solves, each of which has its own name.

    `on_step` sees the same names and iterations on every partition. `saved` returns the state
    from which the solve of that name resumes, or None to start it afresh.
    """

    on_step: Callable[[SolverState], None] = lambda state: None
    saved: Callable[[str], SolverState | None] = lambda name: None
    name: str = ""

    def within(self, part: str) -> Self:
        return replace(self, name=f"{self.name}/{part}" if self.name else part)

    def on(self, solving: Partition, watching: Partition) -> Watcher:
        """Nobody watches a solve that one partition runs for all, as watching takes them all."""
        return self if solving.n_partitions == watching.n_partitions else Watcher()

    def begin(self, initial_arrays: Callable[[], dict[str, np.ndarray]]) -> SolverState:
        return self.saved(self.name) or SolverState(self.name, initial_arrays())


UNWATCHED = Watcher()


@dataclass(frozen=True)
class Convergence:
    """How a solve ended: its steps, and the relative residuals that its stopping rule tests."""

    n_iter: int
    residuals: dict[str, float]
    converged: bool

    @classmethod
    def of(cls, state: SolverState, tol: float) -> Self:
        return cls(state.iteration, state.residuals, max(state.residuals.values()) <= tol)

    @classmethod
    def worst(cls, solves: list[Convergence]) -> Self:
        names = dict.fromkeys(name for solve in solves for name in solve.residuals)
        return cls(
            max(solve.n_iter for solve in solves),
            {name: max(solve.residuals.get(name, 0.0) for solve in solves) for name in names},
            all(solve.converged for solve in solves),
        )
