"""How many partitions a graph gets."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from distsparse.jobs.dask.placement import room
from distsparse.jobs.runtime.executors import Worker

# A product with fewer entries than this takes little longer than the exchange of its halo.
_ENTRIES_PER_PARTITION = 3_000_000
_BYTES_PER_ENTRY = 22
_BYTES_PER_VERTEX = 200
_BYTES_PER_SCORE, _BYTES_PER_ADMM_SCORE = 20, 80
_WIDEST_POINT = 256  # Most views of wider samples have fewer components.


@dataclass(frozen=True)
class GraphSize:
    """`n_entries` estimates the non-zeros of the symmetric adjacency."""

    n_vertices: int
    n_entries: int
    n_classes: int
    n_features: int = 0
    uses_admm: bool = False

    def n_bytes(self, n_partitions: int) -> float:
        """The peak of memory, summed over the partitions."""
        # The size of a halo over that of its partition, as found in eight dimensions.
        halo = min(0.05 * (n_partitions - 1), 5)
        per_vertex = (_BYTES_PER_VERTEX + 4 * min(self.n_features, _WIDEST_POINT)) * (1 + halo)
        per_score = _BYTES_PER_ADMM_SCORE if self.uses_admm else _BYTES_PER_SCORE
        per_vertex += per_score * self.n_classes
        return self.n_vertices * per_vertex + self.n_entries * _BYTES_PER_ENTRY

    @property
    def useful_partitions(self) -> int:
        """The most partitions that make a solve faster."""
        return max(1, min(self.n_entries // _ENTRIES_PER_PARTITION, self.n_vertices // 1000))


def fewest_partitions(size: GraphSize, workers: Sequence[Worker]) -> int:
    """The fewest partitions of which one fits a typical worker."""
    typical = sorted(map(room, workers))[(len(workers) - 1) // 2]
    return next(count for count in itertools.count(1) if size.n_bytes(count) <= count * typical)


def choose_partitions(size: GraphSize, workers: Sequence[Worker]) -> int:
    """One for each thread, as far as that pays, and at least as many as memory requires."""
    n_threads = sum(worker.threads for worker in workers)
    return max(min(size.useful_partitions, n_threads), fewest_partitions(size, workers))
