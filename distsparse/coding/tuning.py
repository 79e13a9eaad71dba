"""Choosing the features and the penalty from the training data alone."""

from typing import Any

import numpy as np

from distsparse.features.blocks import Samples, width_of
from distsparse.features.mapping import Normalize, Recipe


def choose(
    samples: Samples,
    classes: np.ndarray,
    shape: tuple[int, ...],
    normalize: Normalize,
    given: dict[str, Any],
    seed: int,
    n_jobs: int | None,
) -> tuple[Recipe, float]:
    """The recipe and penalty, with whatever is `given` kept."""
    settings = {"penalty": 0.05, "n_components": 100 if width_of(samples) > 100 else None, **given}
    penalty = float(settings.pop("penalty"))
    return Recipe(normalize=normalize, **settings), penalty
