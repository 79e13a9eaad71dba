"""Finding room on the workers: where partitions run, and growing a cluster that is too small."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from distsparse.jobs.runtime.executors import POLL_SECONDS, Worker
from distsparse.jobs.runtime.run import Run
from distsparse.stores.outages import patience

logger = logging.getLogger(__name__)

Fits = Callable[[Sequence[Worker]], bool]

_LIBRARY_BYTES = 350e6
_MOST_ADDED = 1024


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


def enlarged(workers: Sequence[Worker], fits: Fits) -> list[Worker] | None:
    """`workers` with the fewest more like their largest that make it fit, if any number does."""
    largest = max(workers, key=lambda worker: worker.memory)
    added = [replace(largest, address=f"added-{number}") for number in range(_MOST_ADDED)]
    count = bisect_left(range(_MOST_ADDED), True, key=lambda n: fits([*workers, *added[:n]]))
    return [*workers, *added[:count]] if count < _MOST_ADDED else None


def wait_for_room(run: Run, fits: Fits) -> list[Worker]:
    """Ask for the workers that `fits` needs. Return those that there are once it stops growing."""
    most_workers, deadline = 0, 0.0
    while not fits(workers := run.workers()):
        if len(workers) > most_workers:
            logger.info("The %d workers have too little memory. Waiting for more.", len(workers))
            if enough := enlarged(workers, fits):
                request_threads(run, sum(worker.threads for worker in enough))
            most_workers, deadline = len(workers), time.monotonic() + 2 * patience()
        if time.monotonic() > deadline:
            break
        time.sleep(POLL_SECONDS)
        run.link.check()
    return workers


def request_threads(run: Run, n_threads: int) -> None:
    """Have an adaptive cluster keep that many threads for the rest of the run."""
    from distsparse.jobs.dask.executor import DaskExecutor  # A job in threads never imports Dask.

    assert isinstance(run.executor, DaskExecutor)
    run.executor.request_threads(n_threads)


def may_grow(run: Run) -> bool:
    """Whether more workers could join. A job on threads or a fixed local cluster need not wait."""
    if run.client is None:
        return False
    from distsparse.jobs.dask.internals import fixed_size

    size = fixed_size(run.client)
    return size is None or len(run.workers()) < size
