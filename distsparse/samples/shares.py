"""A partition's share of the samples, which it passes over a few times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from distsparse.kernels.threads import map_in_threads, shared_property, spans
from distsparse.samples.blocks import width_of
from distsparse.samples.partition import Partition
from distsparse.samples.rows import IN_MEMORY_BYTES, Rows, stack
from distsparse.samples.types import Block

_TASK_VALUES = 1 << 18


@dataclass(frozen=True)
class Share:
    """The `rows` that `partition` owns. Unless they are few, each pass reads them again.

    `check` is called between pieces of work, and raises to stop them.
    """

    rows: Rows
    partition: Partition
    skips_invalid: bool = False
    check: Callable[[], None] = lambda: None

    def blocks(self) -> Iterator[tuple[slice, Block]]:
        """All the own rows, with their numbers in the share."""
        yield from self._held
        yield from self._read(self._held[-1][0].stop)

    def take(self, rows: np.ndarray) -> Block:
        """The own rows with these sorted numbers."""
        held = [_within(span, block, rows) for span, block in self._held]
        rest = rows[rows >= self._held[-1][0].stop] + self.partition.start
        return stack([*held, self.rows[rest]] if len(rest) else held)

    def transform(
        self, function: Callable[[Block], list[np.ndarray]], widths: list[int], rows: np.ndarray
    ) -> list[np.ndarray]:
        """Float32 points of these `widths` for the own rows with these sorted numbers."""
        points = [np.empty((len(rows), width), np.float32) for width in widths]
        step = max(_TASK_VALUES // width_of(self.rows), 128)

        def fill(chosen: Block, first: int, part: slice) -> None:
            for whole, found in zip(points, function(chosen[part]), strict=True):
                whole[first:][part] = found

        for span, block in self.blocks():
            chosen, first = _within(span, block, rows), np.searchsorted(rows, span.start)
            parts = spans(chosen.shape[0], step)
            map_in_threads(partial(fill, chosen, first), parts, self.partition.n_jobs)
        return points

    @shared_property
    def _held(self) -> list[tuple[slice, Block]]:
        held, n_bytes = [], 0
        for span, block in self._read(0):
            held.append((span, block))
            n_bytes += 2 * block.data.nbytes if self.rows.sparse else block.nbytes
            if n_bytes > IN_MEMORY_BYTES:
                break
        return held

    def _read(self, offset: int) -> Iterator[tuple[slice, Block]]:
        """Blocks that end where the source's do, so that none of its chunks is read twice."""
        first, step = self.partition.start, self.rows.block_rows
        start = first + offset
        while start < self.partition.stop:
            self.check()
            stop = min(start - start % step + step, self.partition.stop)
            yield slice(start - first, stop - first), self.rows[start:stop]
            start = stop


def _within(span: slice, block: Block, sorted_rows: np.ndarray) -> Block:
    start, stop = np.searchsorted(sorted_rows, [span.start, span.stop])
    return block if stop - start == block.shape[0] else block[sorted_rows[start:stop] - span.start]
