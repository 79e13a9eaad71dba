"""What a user may decide about a clustering. `FrameletClustering` documents each field."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from distsparse.graph.framelets import Family

MODELS = ("quadratic", "exact", "robust", "least-squares")


@dataclass(frozen=True)
class Settings:
    """None leaves a choice to the model. `class_shares` are in class order and sum to 1."""

    model: str = "quadratic"
    trust_labels: bool = False
    class_shares: np.ndarray | None = None
    family: Family = "haar"
    levels: int = 1
    n_terms: int = 8
    nu: float | None = None
    threshold: float | None = None
    tol: float | None = None
    max_iter: int | None = None
    seed: int = 0

    def for_quadratic(self) -> Self:
        """The stopping rule belongs to the model that decides, not to the audit before it."""
        return self if self.model == "quadratic" else replace(self, tol=None, max_iter=None)
