"""What a classifier learns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from distsparse.features.chain import Chain
from distsparse.samples.types import Samples


@dataclass(frozen=True, kw_only=True)
class Training:
    """All that a classifier has learnt, and all that a model store keeps of it."""

    samples: Samples  # As they were given.
    classes: np.ndarray  # Each sample's place in `classes_`.
    conversion: Chain  # To numbers. It may be slow, so it is applied once, and it is often empty.
    numbers: Samples  # The converted samples.
    shape: tuple[int, ...]  # Of their axes that can shift.
    chain: Chain  # From numbers to features.
    settings: dict[str, Any]  # With none left at "auto".
    choices: dict[str, Any] = field(default_factory=dict)  # Those that were chosen automatically.
    threshold: float = 0.0  # A query of less confidence is rejected.
    # Further state, by name: arrays, plain values and chains, in any nesting of dicts and tuples.
    extras: dict[str, Any] = field(default_factory=dict)

    def features_of(self, samples: Samples) -> np.ndarray:
        return (self.conversion + self.chain).transform(samples)
