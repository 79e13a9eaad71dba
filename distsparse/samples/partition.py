"""The vertex partition: what graph code may ask about the vertices that it does not own.

Every partition runs the same program and makes the same calls here, in the same order. A whole
graph is the partition with no peers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from queue import SimpleQueue
from typing import Any, Literal, Protocol, Self

import numpy as np

from distsparse.kernels.threads import map_in_threads, thread_count

_REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


class Transport(Protocol):
    """Carries messages between partitions, in order for each pair of them."""

    def swap(self, outgoing: Mapping[int, Any], sources: Sequence[int]) -> dict[int, Any]:
        """Send `outgoing[rank]` to each rank, then wait for one message from each source."""


@dataclass(frozen=True)
class Partition:
    """Owns the vertices `bounds[rank]` up to `bounds[rank + 1]`."""

    bounds: np.ndarray
    rank: int = 0
    transport: Transport | None = None
    n_jobs: int | None = 1

    @classmethod
    def whole(cls, n_vertices: int, n_jobs: int | None = 1) -> Self:
        return cls(np.array([0, n_vertices]), n_jobs=n_jobs)

    @property
    def start(self) -> int:
        return int(self.bounds[self.rank])

    @property
    def stop(self) -> int:
        return int(self.bounds[self.rank + 1])

    @property
    def n_owned(self) -> int:
        return self.stop - self.start

    @property
    def n_vertices(self) -> int:
        return int(self.bounds[-1])

    @property
    def n_partitions(self) -> int:
        return len(self.bounds) - 1

    @property
    def n_concurrent(self) -> int:
        """How many solves may run at once. Between partitions their messages would mix."""
        return thread_count(self.n_jobs) if self.n_partitions == 1 else 1

    def resized(self, n_owned: int) -> Self:
        """The partition of another set, of which this one owns `n_owned`."""
        return replace(self, bounds=np.cumsum([0, *self.gather(np.array([n_owned]))]))

    def owns(self, ids: np.ndarray) -> np.ndarray:
        return (ids >= self.start) & (ids < self.stop)

    def others_among(self, ids: np.ndarray) -> np.ndarray:
        """The distinct `ids` that other partitions own, sorted."""
        if self.n_partitions == 1:
            return np.zeros(0, np.int64)
        return np.unique(ids[~self.owns(ids)])

    def map[Item, Result](
        self, solve: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Run independent solves, side by side where that is safe."""
        return map_in_threads(solve, items, self.n_concurrent)

    def row_blocks(self, size: int) -> Iterator[slice]:
        """Slices of the owned rows. Every partition gets as many, so some may be empty."""
        for start in range(0, int(np.diff(self.bounds).max()), size):
            yield slice(min(start, self.n_owned), min(start + size, self.n_owned))

    def all_to_all(self, messages: Sequence[Any]) -> list[Any]:
        """Send `messages[rank]` to each partition, and return what each sent to this one."""
        peers = [rank for rank in range(self.n_partitions) if rank != self.rank]
        received = {self.rank: messages[self.rank]}
        if self.transport and peers:
            received |= self.transport.swap({rank: messages[rank] for rank in peers}, peers)
        return [received[rank] for rank in range(self.n_partitions)]

    def from_all(self, message: Any) -> list[Any]:
        """Every partition's `message`. In each round all pass on what they have, which doubles."""
        held, n = [message], self.n_partitions  # Those of this rank and the next ones, in a ring.
        while self.transport and (count := len(held)) < n:
            source, outgoing = (self.rank + count) % n, {(self.rank - count) % n: held[: n - count]}
            held = [*held, *self.transport.swap(outgoing, [source])[source]]
        return held[n - self.rank :] + held[: n - self.rank]

    def broadcast(self, value: Any) -> Any:
        """The first partition's `value`."""
        return self.from_all(value if self.rank == 0 else None)[0]

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """Every partition's `rows`, joined in order of rank."""
        return np.concatenate(self.from_all(rows.copy()))

    def reduce(self, value: Any, how: Literal["sum", "min", "max"] = "sum") -> Any:
        """Combine a number or an array over all partitions. Each gets the very same bits."""
        if self.n_partitions == 1:
            return value
        return _REDUCTIONS[how].reduce(self.gather(np.asarray(value)[None]))

    def route(self, ids: np.ndarray, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        """Send row i of `ids` and of each array to the owner of `ids[i]`; return what arrives."""
        if self.n_partitions == 1:
            return (ids, *arrays)
        owner = np.searchsorted(self.bounds, ids, side="right") - 1
        shares = (np.flatnonzero(owner == rank) for rank in range(self.n_partitions))
        received = self.all_to_all([[array[rows] for array in (ids, *arrays)] for rows in shares])
        return tuple(np.concatenate(pieces) for pieces in zip(*received, strict=True))

    def look_up(self, owned_rows: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `table` and `positions` such that `table[positions]` are the rows of vertices `ids`."""
        if self.n_partitions == 1:
            return owned_rows, ids
        distinct, positions = _distinct(ids, self.n_vertices)
        wanted = self.all_to_all(self.split(distinct))
        table = self.all_to_all([owned_rows[asked - self.start] for asked in wanted])
        return np.concatenate(table), positions

    def fetch(self, owned_rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The rows of vertices `ids`, from an array of which each partition holds its own."""
        if self.n_partitions == 1:
            return owned_rows[ids]
        is_own = self.owns(ids)
        rows = np.empty((*ids.shape, *owned_rows.shape[1:]), owned_rows.dtype)
        if self.n_owned:
            np.take(owned_rows, ids - self.start, axis=0, out=rows, mode="clip")
        table, positions = self.look_up(owned_rows, ids[~is_own])
        rows[~is_own] = table[positions]
        return rows

    def split(self, sorted_ids: np.ndarray) -> list[np.ndarray]:
        """The ids that each partition owns."""
        return np.split(sorted_ids, np.searchsorted(sorted_ids, self.bounds[1:-1]))

    def draw(self, size: int, seed: int | np.random.Generator) -> np.ndarray:
        """Up to `size` distinct random vertices, the same on every partition."""
        size = min(size, self.n_vertices)
        return np.random.default_rng(seed).choice(self.n_vertices, size, replace=False)

    def random_rows(self, n_columns: int, seed: int) -> np.ndarray:
        """The owned rows of a uniform random array that does not depend on the partitioning."""
        stream = np.random.PCG64(seed).advance(self.start * n_columns)
        return np.random.Generator(stream).random((self.n_owned, n_columns))


def _distinct(ids: np.ndarray, n_vertices: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct `ids`, and the position of each among them."""
    if 16 * ids.size < n_vertices:
        distinct, positions = np.unique(ids, return_inverse=True)
        return distinct, positions.reshape(ids.shape).astype(ids.dtype)
    # Among so many, marking them is several times as fast as sorting.
    is_there, position = np.zeros(n_vertices, bool), np.empty(n_vertices, ids.dtype)
    is_there[ids] = True
    distinct = np.flatnonzero(is_there).astype(ids.dtype)
    position[distinct] = np.arange(len(distinct))
    return distinct, position.take(ids)


class Halo:
    """Copies of other partitions' vertices `ids`, which are sorted, at the end of each block.

    `row_of` gives the row of each owned vertex in a block.
    """

    def __init__(self, partition: Partition, ids: np.ndarray, row_of: np.ndarray) -> None:
        self._transport = partition.transport
        self._size = len(ids)
        needed = partition.split(ids)
        self._sources = [rank for rank, share in enumerate(needed) if len(share)]
        self._rows_to_send = {
            rank: row_of[asked - partition.start]
            for rank, asked in enumerate(partition.all_to_all(needed))
            if len(asked)
        }

    def exchange(self, block: np.ndarray) -> None:
        """Bring the block's halo rows up to date."""
        if self._transport is None:
            return
        outgoing = {
            rank: _trimmed(block.take(rows, 0)) for rank, rows in self._rows_to_send.items()
        }
        received, first = self._transport.swap(outgoing, self._sources), len(block) - self._size
        for rows in map(received.__getitem__, self._sources):
            height, width = rows.shape
            block[first : first + height, :width], block[first : first + height, width:] = rows, 0
            first += height


def _trimmed(rows: np.ndarray) -> np.ndarray:
    """Without the last columns if they are zero, as a block's spare ones are."""
    width = rows.shape[1]
    while width and not (rows[0, width - 1] or rows[:, width - 1].any()):
        width -= 1
    return np.ascontiguousarray(rows[:, :width])


@dataclass(frozen=True)
class _QueueTransport:
    rank: int
    queues: dict[tuple[int, int], SimpleQueue]

    def swap(self, outgoing: Mapping[int, Any], sources: Sequence[int]) -> dict[int, Any]:
        for rank, message in outgoing.items():
            self.queues[self.rank, rank].put(message)
        received = {rank: self.queues[rank, self.rank].get() for rank in sources}
        if any(message is CancelledError for message in received.values()):
            raise CancelledError
        return received


def run_partitioned[Result](
    bounds: Sequence[int], program: Callable[[Partition], Result]
) -> list[Result]:
    """Run `program` on every partition, each in a thread of this process."""
    ranks = range(len(bounds) - 1)
    queues: dict[tuple[int, int], SimpleQueue] = {
        pair: SimpleQueue() for pair in product(ranks, ranks)
    }

    def run(rank: int) -> Result:
        try:
            return program(Partition(np.asarray(bounds), rank, _QueueTransport(rank, queues)))
        finally:
            # Whoever still waits for this partition would wait for ever.
            for peer in ranks:
                queues[rank, peer].put(CancelledError)

    with ThreadPoolExecutor(len(ranks)) as pool:
        futures = [pool.submit(run, rank) for rank in ranks]
    for future in futures:
        if not isinstance(future.exception(), CancelledError):
            future.result()
    return [future.result() for future in futures]
