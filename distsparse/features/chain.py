"""The way from samples to features: a chain of small steps, each fitted once and then stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from distsparse.kernels.threads import map_in_threads, spans
from distsparse.samples.blocks import flat_blocks, read_flat, row_slices, width_of
from distsparse.samples.rows import stack
from distsparse.samples.types import Block, Samples

_CACHED_VALUES, _FEWEST_ROWS = 2**17, 256  # A block of this size stays in the processor's cache.


@dataclass(frozen=True, eq=False)
class Step:
    """A map from a block of flat samples to another block, dense or sparse, row by row.

    A subclass is a frozen dataclass whose fields all have defaults. The fields are what a store
    keeps, so each is a NumPy array, of numbers or text, or a plain value.
    """

    name: ClassVar[str]  # In stores, in `choices_` and in the names of views.
    # It makes new columns, perhaps from cells that are no numbers. Such a step comes first.
    converts: ClassVar[bool] = False
    keeps_shape: ClassVar[bool] = False  # Whether what it converts can still be shifted.
    # A conversion of numbers that the defaults apply unless the labels speak clearly against it.
    presumed: ClassVar[bool] = False
    tuned: ClassVar[bool] = True  # Whether the default classifier chooses for or against it.

    def suits(self, data: FitData) -> bool:
        """Whether the step is worth trying on `data`. Read no more than a few rows."""
        return False

    def views(self, data: FitData) -> list[Chain]:
        """The beginnings of the graph views that the step offers where it suits."""
        return [Chain((self,), self.name)]

    def fit(self, data: FitData) -> Self | None:
        """A copy that has learnt from `data`, or None if the step has nothing to do there."""
        return self

    def transform(self, block: Block) -> Block:
        """The new rows. `block` is never changed."""
        raise NotImplementedError

    def for_fitting(self, block: Block) -> Block:
        """The rows to which the steps after this one are fitted."""
        return self.transform(block)


@dataclass(frozen=True, eq=False)
class FitData:
    """What a step is fitted to: the samples, as the steps before it leave them."""

    samples: Samples
    classes: np.ndarray | None = None  # Each sample's, from 0, or -1 if it is unknown.
    shape: tuple[int, ...] = ()  # Of the axes that can shift; empty for a table.
    seed: int = 0
    before: tuple[Step, ...] = ()

    def blocks(self) -> Iterator[Block]:
        """One pass over the samples, which are flat."""
        for block in flat_blocks(self.samples):
            for step in self.before:
                block = step.for_fitting(block)
            yield block

    def whole(self) -> Block:
        return stack(list(self.blocks()))

    def among(self, rows: np.ndarray) -> Self:
        """The samples with these sorted numbers, read into memory."""
        classes = None if self.classes is None else self.classes[rows]
        return replace(self, samples=read_flat(self.samples, rows), classes=classes)

    def after(self, *steps: Step) -> Self:
        is_flat = any(step.converts and not step.keeps_shape for step in steps)
        shape = () if is_flat else self.shape
        return replace(self, shape=shape, before=(*self.before, *steps))

    def held(self) -> Self:
        """The same data with the steps so far applied once, rather than in every pass."""
        return replace(self, samples=self.whole(), before=()) if self.before else self


@dataclass(frozen=True, eq=False)
class Chain:
    """Steps in the order in which they apply. One with a `name` is a view of the data."""

    steps: tuple[Step, ...] = ()
    name: str = ""

    def __add__(self, later: Chain) -> Chain:
        return Chain((*self.steps, *later.steps), f"{self.name} {later.name}".strip())

    @property
    def is_presumed(self) -> bool:
        return any(step.presumed for step in self.steps)

    def fit(self, data: FitData) -> Chain:
        """Fit each step to what the ones before it make of `data`."""
        fitted: list[Step] = []
        for step in self.steps:
            if learnt := step.fit(data.after(*fitted)):
                fitted.append(learnt)
        return Chain(tuple(fitted), self.name)

    def apply(self, block: Block) -> Block:
        """The features of one block of flat samples."""
        for step in self.steps:
            block = step.transform(block)
        return block

    def transform(self, samples: Samples, n_jobs: int | None = 1) -> np.ndarray:
        """The features of every sample, computed a block at a time."""
        return transform_together([self], samples, n_jobs)[0]


def presumed_first(conversions: Sequence[Chain]) -> list[Chain]:
    """The order in which the defaults prefer these."""
    return sorted(conversions, key=lambda conversion: not conversion.is_presumed)


def transform_together(
    chains: Sequence[Chain], samples: Samples, n_jobs: int | None = 1
) -> list[np.ndarray]:
    """Each chain's features. The samples are read once, and shared first steps run once."""
    width = width_of(samples)

    def features_of(block: Block) -> list[Block]:
        done: dict[tuple[int, ...], Block] = {(): block}
        paths = [tuple(map(id, chain.steps)) for chain in chains]
        for chain, path in zip(chains, paths, strict=True):
            for place, step in enumerate(chain.steps):
                if path[: place + 1] not in done:
                    done[path[: place + 1]] = step.transform(done[path[:place]])
        return [done[path] for path in paths]

    def read(rows: slice) -> list[list[Block]]:
        block, size = read_flat(samples, rows), max(_CACHED_VALUES // width, _FEWEST_ROWS)
        return [features_of(block[part]) for part in spans(block.shape[0], size) or [rows]]

    blocks = row_slices(samples.shape[0], width, _FEWEST_ROWS) or [slice(0, 0)]
    parts = [part for block in map_in_threads(read, blocks, n_jobs) for part in block]
    return [stack(each) for each in zip(*parts, strict=True)]
