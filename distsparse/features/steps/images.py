"""Steps that prepare each image by itself."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from distsparse.features.chain import Chain, FitData, Step
from distsparse.features.images import deskew, equalize
from distsparse.features.steps.lengths import Root
from distsparse.samples.blocks import dense, width_of
from distsparse.samples.types import Block

_LEAST_VIEWED_SIDE = 8


@dataclass(frozen=True, eq=False)
class Equalize(Step):
    """Equalise the histogram of each image or volume."""

    name = "equalize"

    def suits(self, data: FitData) -> bool:
        return len(data.shape) >= 2

    def views(self, data: FitData) -> list[Chain]:
        return []

    def transform(self, block: Block) -> np.ndarray:
        return equalize(dense(block))


@dataclass(frozen=True, eq=False)
class Deskew(Step):
    """Centre, straighten and size the ink of each image, which has one channel."""

    name = "deskew"
    shape: tuple[int, ...] = ()

    def suits(self, data: FitData) -> bool:
        return len(data.shape) == 2 and math.prod(data.shape) == width_of(data.samples)

    def views(self, data: FitData) -> list[Chain]:
        if min(data.shape) < _LEAST_VIEWED_SIDE:
            return []
        return [Chain((self, Root().fit(data)), "deskewed root")]

    def fit(self, data: FitData) -> Self:
        return replace(self, shape=data.shape)

    def transform(self, block: Block) -> np.ndarray:
        return deskew(dense(block).reshape(-1, *self.shape)).reshape(block.shape)
