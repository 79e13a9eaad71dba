"""A dictionary with its solver, made ready on first use."""

import threading
from typing import Any

import numpy as np

from distsparse.coding.dictionaries import Dictionary
from distsparse.coding.shifted import ShiftedDictionary
from distsparse.coding.solver import Coder
from distsparse.coding.verdicts import Explanation, explain_codes


class Engine:
    """Codes and classifies features against a shifted dictionary, however that is held.

    Building the atoms waits for the first query, so a fitted model is small until it is used, and
    small again when it is pickled.
    """

    def __init__(
        self,
        recipe: ShiftedDictionary,
        classes: np.ndarray,
        penalty: float,
        sums: np.ndarray | None,
        memory: float,
    ) -> None:
        self.recipe, self.classes, self.penalty, self.sums = recipe, classes, penalty, sums
        self.memory = memory
        self._lock = threading.Lock()
        self._ready: tuple[Dictionary, Coder] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.recipe, self.classes, self.penalty, self.sums, self.memory)

    @property
    def held_bytes(self) -> int:
        """The memory that the atoms take if held. Equality problems hold a whitened copy too."""
        return self.recipe.held_bytes * (1 if self.penalty else 2)

    def use(self, dictionary: Dictionary) -> None:
        """Solve against `dictionary`, which has the recipe's atoms."""
        self._ready = dictionary, Coder(dictionary, self.penalty, self.sums)

    def explain(
        self, features: np.ndarray, n_jobs: int | None, left_out: np.ndarray | None = None
    ) -> Explanation:
        """Classify `features`, each without the atoms of its training sample in `left_out`."""
        with self._lock:
            if self._ready is None:
                self.use(self.recipe.held() if self.held_bytes <= self.memory else self.recipe)
        assert self._ready is not None
        dictionary, coder = self._ready
        excluded = None
        if left_out is not None:
            excluded = np.column_stack([left_out, left_out + 1]) * len(self.recipe.shifts)
        codes = coder.encode(features, excluded=excluded, n_jobs=n_jobs)
        return explain_codes(dictionary, self.classes, features, codes)
