"""On which workers the partitions of a team run."""

from collections.abc import Sequence

from distsparse.jobs.runtime.executors import Worker

_LIBRARY_BYTES = 350e6


def room(worker: Worker) -> float:
    """The bytes that a worker has for partitions. Its nanny stops it at 95% of its limit."""
    return max(0.95 * worker.memory - _LIBRARY_BYTES, 0.1 * worker.memory)


def place(n_partitions: int, bytes_each: float, workers: Sequence[Worker]) -> list[Worker] | None:
    """Each partition's worker, in order of address, or None if they do not fit.

    Partitions with adjacent numbers have the longest borders, so those share a worker.
    """
    counts = dict.fromkeys(workers, 0)
    for _ in range(n_partitions):
        free = [
            worker for worker, count in counts.items() if (count + 1) * bytes_each <= room(worker)
        ]
        if not free:
            return None
        counts[min(free, key=lambda one: ((counts[one] + 1) / one.threads, counts[one]))] += 1
    in_order = sorted(counts, key=lambda worker: worker.address)
    return [worker for worker in in_order for _ in range(counts[worker])]


def crowding(placement: Sequence[Worker]) -> float:
    """The most partitions that share a thread, which sets the pace of all."""
    return max(1, *(placement.count(worker) / worker.threads for worker in set(placement)))
