"""Running one program on all partitions at once, which Dask's scheduler cannot do by itself.

A *team* is one long task for each partition, pinned to its worker. If any member is lost, the
whole team is dropped and a new one starts, from whatever the program has saved.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np
from dask.utils import format_bytes
from distributed import Future, KilledWorker, get_worker, secede

from distsparse.errors import JobError
from distsparse.jobs.dask import internals
from distsparse.jobs.dask.executor import DaskExecutor, Opaque
from distsparse.jobs.dask.placement import crowding, place, wait_for_room
from distsparse.jobs.dask.transport import CommTransport, PartitionLost, post_office
from distsparse.jobs.runtime.executors import POLL_SECONDS, Worker, perform, task_key
from distsparse.jobs.runtime.progress import Link
from distsparse.jobs.runtime.run import Run
from distsparse.samples.partition import Partition
from distsparse.stores.outages import patience

logger = logging.getLogger(__name__)

_MOST_LOSSES = 5
_PRIORITY = 100
_GRACE_SECONDS = 2


class _Outgrown(Exception):
    """Workers have joined, so that a new team would be less crowded."""


def run_team[Result](
    run: Run,
    name: str,
    program: Callable[[Partition], Result],
    bounds: np.ndarray,
    n_bytes: float,
    saved: Callable[[], Any] | None = None,
) -> Result:
    """Run `program` on every partition, until one team finishes. Return the first one's result.

    `n_bytes` is the memory of all partitions. If the program makes checkpoints, `saved` returns
    something that changes with each.
    """
    executor = run.executor
    assert isinstance(executor, DaskExecutor)
    n_partitions = len(bounds) - 1
    n_losses, progress = 0, None
    if n_partitions > sum(worker.threads for worker in run.workers()):
        executor.request_threads(n_partitions)
    while True:
        team = _Team(run, executor, n_partitions, n_bytes / n_partitions, saved is not None)
        try:
            return team.perform(name, program, bounds)
        except _Outgrown:
            logger.info("Spreading the partitions over the workers that have joined.")
        except PartitionLost as loss:
            earlier, progress = progress, saved and saved()
            n_losses = n_losses + 1 if progress == earlier else 1
            if n_losses == _MOST_LOSSES:
                raise JobError(
                    f"The partitions were lost {n_losses} times in a row. {loss} If workers "
                    "run out of memory, give each more, or use more workers and `partitions`."
                ) from loss
            logger.info("%s Restarting all partitions from the last checkpoint.", loss)


class _Team:
    """The coordinator's side of one team."""

    def __init__(
        self,
        run: Run,
        executor: DaskExecutor,
        n_partitions: int,
        bytes_each: float,
        resumable: bool,
    ) -> None:
        self._run, self._executor = run, executor
        self._needs = (n_partitions, bytes_each)
        self._placement = self._wait_for_room()
        # Without checkpoints, moving to new workers is only worth what little has been done.
        self._movable_until = np.inf if resumable else time.monotonic() + patience()
        self._start_by = time.monotonic() + 2 * patience()

    def perform[Result](
        self, name: str, program: Callable[[Partition], Result], bounds: np.ndarray
    ) -> Result:
        addresses = [worker.address for worker in self._placement]
        self._gather("open-post-office", _open_post_office, sorted(set(addresses)))
        team, self._start_by = uuid.uuid4().hex, np.inf
        orders = Opaque((team, addresses, program, bounds, self._run.link))
        outcomes = self._gather(name, _serve, addresses, orders)
        self._executor.core_seconds += sum(seconds for _, seconds in outcomes)
        return outcomes[0][0]

    def _wait_for_room(self) -> list[Worker]:
        workers = wait_for_room(self._run, lambda workers: bool(place(*self._needs, workers)))
        if placement := place(*self._needs, workers):
            return placement
        raise JobError(
            f"The graph needs about {format_bytes(int(self._needs[1]))} for each of "
            f"{self._needs[0]} partitions, more than the {len(workers)} workers can hold. "
            "Add workers, or give them more memory."
        )

    def _gather(
        self, name: str, function: Callable[..., Any], addresses: Sequence[str], *arguments: Any
    ) -> list[Any]:
        """The results of `function(index, *arguments)` on the worker at each address."""
        group, changed = task_key(name), threading.Event()
        futures = [
            self._executor.client.submit(
                function, index, *arguments, key=(group, index), workers=address, priority=_PRIORITY
            )
            for index, address in enumerate(addresses)
        ]
        try:
            for future in futures:
                future.add_done_callback(lambda _: changed.set())
            while True:
                changed.wait(2 * POLL_SECONDS)
                changed.clear()
                self._run.link.check()
                if any(future.status == "error" for future in futures):
                    raise self._first_cause(futures)
                if all(future.status == "finished" for future in futures):
                    with suppress(TimeoutError):
                        return [future.result(_GRACE_SECONDS) for future in futures]
                self._check_workers()
        finally:
            # This is also what tells the members that are still running to stop.
            for future in futures:
                future.release()

    def _check_workers(self) -> None:
        workers = self._executor.workers()
        if lost := set(self._placement) - set(workers):
            raise PartitionLost(f"Worker {lost.pop().address} has left or is silent.")
        if time.monotonic() > self._start_by:
            self._refuse_paused_workers()
        if time.monotonic() < self._movable_until and crowding(self._placement) > 1:
            better = place(*self._needs, workers)
            if better and crowding(better) < crowding(self._placement):
                raise _Outgrown

    def _refuse_paused_workers(self) -> None:
        """A worker that Dask has paused starts no task, and one pinned to it cannot move."""
        paused = self._executor.paused_workers() & {worker.address for worker in self._placement}
        if paused:
            raise JobError(f"Worker {paused.pop()} is paused for lack of memory. Give it more.")

    def _first_cause(self, futures: Sequence[Future]) -> BaseException:
        """When one member fails, the others report that they have lost it, and may be quicker."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while True:
            errors = [future.exception() for future in futures if future.status == "error"]
            for error in errors:
                if not isinstance(error, PartitionLost | KilledWorker):
                    return error
            if all(future.done() for future in futures) or time.monotonic() > deadline:
                return PartitionLost(str(errors[0]) if errors else "A partition has stopped.")
            self._check_workers()
            time.sleep(POLL_SECONDS / 4)


def _open_post_office(index: int) -> None:
    post_office()


def _serve(rank: int, orders: Opaque) -> tuple[Any, float]:
    """The task of one member."""
    team, addresses, program, bounds, link = orders.open()
    check = _watchman(link)
    # Holding no thread of the pool, members never wait for one another's, however few there are.
    # Autoscaling also leaves alone a worker that has such a task.
    secede()
    n_threads = max(1, internals.threads_of(get_worker()) // addresses.count(addresses[rank]))
    with closing(CommTransport(team, rank, addresses, check)) as transport:
        with _turn(transport, rank, addresses, check):
            result, seconds = perform(program, Partition(bounds, rank, transport, n_threads))
        return result if rank == 0 else None, seconds


def _watchman(link: Link) -> Callable[[], None]:
    """A function that raises once this task should stop."""
    worker = get_worker()
    is_cancelled = internals.cancellation(worker)

    def check() -> None:
        link.check()
        if is_cancelled():
            raise PartitionLost("The team was dropped.")
        if internals.is_leaving(worker):
            raise PartitionLost(f"Worker {worker.address} is closing.")

    return check


@contextmanager
def _turn(
    transport: CommTransport, rank: int, addresses: Sequence[str], check: Callable[[], None]
) -> Iterator[None]:
    """Wait until no other team has this team's workers, since each counts on all their memory.

    Every team takes its workers in order of address, so no two can each hold what the other
    waits for. A team that ends, in whatever way, gives them up; there is no lease to wait out.
    """
    turn, is_first_here = post_office().turn, addresses.index(addresses[rank]) == rank
    transport.swap({}, [rank - 1] * (rank > 0))
    while is_first_here and not turn.acquire(timeout=POLL_SECONDS):
        check()
    try:
        last = len(addresses) - 1
        if rank < last:
            transport.swap({rank + 1: None}, [last])
        else:
            transport.swap(dict.fromkeys(range(last)), [])
        yield
    finally:
        if is_first_here:
            turn.release()
