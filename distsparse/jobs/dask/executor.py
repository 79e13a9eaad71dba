"""Running a job's tasks on a Dask cluster."""

import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

import dask
from dask.sizeof import sizeof
from dask.typing import Key
from dask.utils import key_split
from distributed import Client, Future, KilledWorker, get_worker, span
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError

from distsparse.errors import JobError
from distsparse.jobs.dask import internals
from distsparse.jobs.dask.stalls import LOST, ask, movable, silent
from distsparse.jobs.runtime.executors import (
    POLL_SECONDS,
    Executor,
    Shared,
    Worker,
    perform,
    task_key,
)
from distsparse.stores.outages import patience

logger = logging.getLogger(__name__)

# The scheduler holds this many tasks of a job at once, or four for each thread if that is more:
# enough of a backlog for an adaptive cluster to grow by, and the same for a job of any size.
_BACKLOG = 128
_BACKLOG_BYTES = 200e6
# Dask takes a task that has never run to last 0.5 s, and wants a thread for every 5 s of backlog.
_DECOYS_PER_THREAD = 10


class DaskExecutor(Executor):
    """Submits tasks through `client`. Those of a worker that is lost or silent run elsewhere."""

    client: Client

    def __init__(self, client: Client, check: Callable[[], None], topic: str) -> None:
        super().__init__(check)
        self.client = client
        self._topic = topic
        self.guard: Future | None = None
        self._decoys: list[Future] = []

    def workers(self) -> list[Worker]:
        workers = self._worker_records()
        return [
            # A limit of 0 means none.
            Worker(address, worker["nthreads"], worker["memory_limit"] or 2**62)
            for address, worker in sorted(workers.items())
            if not worker["status"].startswith("closing")  # It starts no more tasks.
        ]

    def paused_workers(self) -> set[str]:
        """The addresses of those that start no task, for lack of memory."""
        workers = self._worker_records()
        return {address for address, worker in workers.items() if worker["status"] == "paused"}

    def request_threads(self, n_threads: int) -> None:
        """Have an adaptive cluster keep `n_threads` until `close`, by tasks that none can run."""
        numbers = range(len(self._decoys), _DECOYS_PER_THREAD * n_threads)
        key, unheard_of = task_key("request-workers"), {"distsparse-nothing": 1}
        self._decoys += self.client.map(int, numbers, key=key, resources=unheard_of)

    def close(self) -> None:
        self._release(self._decoys)

    def share(self, name: str, load: Callable[..., Any], *arguments: Any) -> Future:
        # As a task's result it is recomputed when lost, reaches late workers, and is freed with
        # the job even if the client is killed.
        shared = Opaque(Shared(load, *arguments))
        return self.client.submit(Opaque.open, shared, key=movable(task_key(name)))

    def span(self, name: str) -> AbstractContextManager[object]:
        return span(name)

    def call[Result](self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        future = self._submit(movable(task_key(name)), function, arguments)
        (finished,) = self.as_completed([future])
        return self._account(self.result(finished))

    def map[Result](
        self, name: str, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        group, numbered = task_key(name), enumerate(items)
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        sent: dict[Future, int] = {}
        n_threads = 1
        try:
            for n_results in itertools.count():
                if n_results % _BACKLOG == 0:
                    n_threads = sum(worker.threads for worker in self.workers())
                while len(sent) <= n_threads or (
                    len(sent) < max(_BACKLOG, 4 * n_threads) and sum(sent.values()) < _BACKLOG_BYTES
                ):
                    if (entry := next(numbered, None)) is None:
                        break
                    number, item = entry
                    future = self._submit(movable(group, number), function, (item, *arguments))
                    future.add_done_callback(finished.put)
                    sent[future] = getattr(item, "nbytes", None) or sizeof(item)
                if not sent:
                    return
                future = self._next(finished)
                result = self.result(future)
                del sent[future]
                future.release()
                yield self._account(result)
        finally:
            self._release(sent)

    def place(self, name: str, worker: Worker, load: Callable[..., Any], *arguments: Any) -> Future:
        """An argument for tasks, which draws them to it. It is on `worker` while that lives."""
        parts = [self._as_argument(argument) for argument in arguments]
        where = {"workers": [worker.address], "allow_other_workers": True}
        return self.client.submit(_load, Opaque(load), *parts, key=movable(task_key(name)), **where)

    def call_each[Result](
        self, name: str, function: Callable[..., Result], calls: Mapping[int, Iterable[Any]]
    ) -> Iterator[tuple[int, Result]]:
        """Run a task on each set of arguments, and yield its number and result as it finishes."""
        group = task_key(name)
        numbers = {
            self._submit(movable(group, n), function, given): n for n, given in calls.items()
        }
        for future in self.as_completed(numbers):
            yield numbers[future], self._account(self.result(future))
            future.release()

    def as_completed(self, futures: Iterable[Future]) -> Iterator[Future]:
        """Yield each future once it has a result or an error. Leaving early drops the others."""
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        waiting = set(futures)
        for future in waiting:
            future.add_done_callback(finished.put)
        try:
            while waiting:
                future = self._next(finished)
                waiting.remove(future)
                yield future
        finally:
            self._release(waiting)

    def result(self, future: Future) -> Any:
        """The result of a finished future. If its worker has just died, wait for the rerun."""
        seconds = 5 * POLL_SECONDS
        while True:
            self._check_scheduler()
            try:
                return future.result(timeout=seconds)
            except KilledWorker as error:
                raise JobError(
                    f"{error.allowed_failures + 1} workers died while running "
                    f"{key_split(error.task)}. They probably ran out of memory: give each "
                    "worker more."
                ) from error
            except (CommClosedError, FutureCancelledError) as error:
                if future.status == "error":
                    raise
                raise JobError(LOST) from error
            except TimeoutError:
                if future.status == "error":
                    raise
                self.check()
                seconds = min(2 * seconds, patience())  # A large result takes longer to arrive.

    def _submit(self, key: Key, function: Callable[..., Any], arguments: Iterable[Any]) -> Future:
        parts = [self._as_argument(argument) for argument in arguments]
        return self.client.submit(
            _perform, self.guard, self._topic, Opaque(function), *parts, key=key
        )

    def _as_argument(self, value: Any) -> Any:
        if isinstance(value, Future):
            return value
        return self.client.compute(value) if dask.is_dask_collection(value) else Opaque(value)

    def _next(self, finished: queue.SimpleQueue[Future]) -> Future:
        next_look, were_paused = time.monotonic() + patience(), False
        while True:
            self.check()
            self._check_scheduler()
            with suppress(queue.Empty):
                future = finished.get(timeout=POLL_SECONDS)
                self._check_scheduler()
                return future
            if time.monotonic() > next_look:
                next_look = time.monotonic() + patience()
                were_paused = self._check_workers(were_paused)

    def _check_workers(self, were_paused: bool) -> bool:
        """Explain a long wait. Return whether every worker is paused for lack of memory."""
        workers = self._worker_records()
        if not workers:
            logger.info("Waiting for a worker to join the cluster.")
        are_paused = {worker["status"] for worker in workers.values()} == {"paused"}
        if are_paused and were_paused:
            raise JobError("Every worker is paused for lack of memory. Give each worker more.")
        return are_paused

    def _worker_records(self) -> dict[str, Any]:
        """Those of the workers that answer."""
        workers = ask(self.client, lambda: internals.worker_records(self.client))
        stalled = silent(
            {address: one["last_seen"] for address, one in workers.items()}, patience()
        )
        return {address: one for address, one in workers.items() if address not in stalled}

    def _check_scheduler(self) -> None:
        if self.client.status != "running":
            raise JobError(LOST)

    def _release(self, futures: Iterable[Future]) -> None:
        # Unlike cancelling, releasing does not wait for a scheduler that may be gone.
        for future in futures:
            future.release()


class Opaque:
    """Hides a value from Dask, which would search lists and dataclasses for keys and futures."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _load(*parts: Any) -> Any:
    return perform(*map(_opened, parts))[0]


def _opened(part: Any) -> Any:
    return part.open() if isinstance(part, Opaque) else part


def _perform(guard: Shared | None, topic: str, *parts: Any) -> tuple[Any, float]:
    if guard is not None:
        guard.get()
    relay, package_log = _LogRelay(topic), logging.getLogger("distsparse")
    package_log.setLevel(logging.INFO)
    package_log.addHandler(relay)
    try:
        return perform(*map(_opened, parts))
    finally:
        package_log.removeHandler(relay)


class _LogRelay(logging.Handler):
    """Passes what a task logs, such as its automatic choices, to the job's coordinator."""

    def __init__(self, topic: str) -> None:
        super().__init__()
        self._topic, self._worker, self._thread = topic, get_worker(), threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        # Another thread may be running another job's task. Kernels are compiled for all.
        if record.thread == self._thread or record.name == "distsparse.kernels.compiled":
            self._worker.log_event(self._topic, {"message": record.getMessage()})
