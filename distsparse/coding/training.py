"""What a classifier learns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from distsparse.coding.equal_rows import EqualRows
from distsparse.features.chain import Chain, FitData
from distsparse.features.reductions import parts_of
from distsparse.features.steps.signals import Slope, ZScore, default_filling
from distsparse.samples.types import Samples


@dataclass(frozen=True, kw_only=True)
class Training:
    """All that a classifier has learnt, and all that a model store keeps of it."""

    samples: Samples  # As they were given.
    classes: np.ndarray  # Each sample's place in `classes_`.
    n_classes: int
    conversion: Chain  # To numbers. It may be slow, so it is applied once, and it is often empty.
    numbers: Samples  # The converted samples.
    shape: tuple[int, ...]  # Of their axes that can shift.
    chain: Chain  # From numbers to features.
    settings: dict[str, Any]  # With none left at "auto".
    choices: dict[str, Any] = field(default_factory=dict)  # Those that were chosen automatically.
    threshold: float = 0.0  # A query of less concentration is rejected.
    # Further state, by name: arrays, plain values and chains, in any nesting of dicts and tuples.
    extras: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def equal_rows(self) -> EqualRows | None:
        state = self.extras.get("equal_rows")
        return EqualRows(**state) if state else None

    @property
    def is_default(self) -> bool:
        """Whether this is the self-tuning method, rather than one that a paper defines."""
        return bool(self.settings.get("robust"))

    @cached_property
    def reading(self) -> Chain:
        """From queries to numbers. Signals may have gaps although the training samples had none."""
        if self.conversion.steps:
            return self.conversion
        return default_filling(FitData(self.numbers, shape=self.shape))

    @property
    def measuring(self) -> Chain:
        """The steps after which numbers are held against the training samples' range.

        A signal's companion sees its level and its size, even where the code does not.
        """
        steps = parts_of(self.chain)[0].steps
        return Chain(tuple(step for step in steps if not isinstance(step, Slope | ZScore)))

    def features_of(self, samples: Samples) -> np.ndarray:
        return (self.reading + self.chain).transform(samples)
