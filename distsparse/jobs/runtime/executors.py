"""Where a job's tasks run: the interface, and its form for threads in this process."""

import itertools
import sys
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from distsparse.jobs.runtime.progress import Link
from distsparse.kernels.memory import memory_limit
from distsparse.kernels.threads import serial_blas, thread_count

if TYPE_CHECKING:
    from distributed import Client


POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Worker:
    """A process that runs tasks. `memory` is its limit in bytes."""

    address: str
    threads: int
    memory: int


class Shared:
    """A value that each process loads once, on first use. Only the recipe is ever sent."""

    def __init__(self, load: Callable[..., Any], *arguments: Any) -> None:
        self._load, self._arguments = load, arguments
        self._lock = threading.Lock()
        self._loaded: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self._load, *self._arguments)

    def get(self) -> Any:
        with self._lock:
            if not self._loaded:
                with timed("load"):
                    self._loaded.append(self._load(*self._arguments))
            return self._loaded[0]


def perform[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Run one task. Return its result and the seconds that it took."""
    began = time.perf_counter()
    result = function(*(a.get() if isinstance(a, Shared) else a for a in arguments))
    return result, time.perf_counter() - began


def task_key(name: str) -> str:
    """A unique key that the dashboard shows as `name`."""
    return f"{name}-{uuid.uuid4().hex}"


def timed(activity: str) -> AbstractContextManager[object]:
    """Show this part of a task on Dask's page of fine performance metrics."""
    metrics = sys.modules.get("distributed.metrics")
    return metrics.context_meter.meter(activity) if metrics else nullcontext()


class Executor(ABC):
    """Runs repeatable tasks. While it waits it calls `check`, which raises to stop the job."""

    client: Client | None = None

    def __init__(self, check: Callable[[], None]) -> None:
        self.check = check
        self.core_seconds = 0.0

    @abstractmethod
    def workers(self) -> list[Worker]:
        """The workers that there are now."""

    @abstractmethod
    def map[Result](
        self, name: str, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` as each finishes, taking `items` as they are due."""

    @abstractmethod
    def call[Result](self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run one task."""

    def share(self, name: str, load: Callable[..., Any], *arguments: Any) -> Any:
        """An argument for `map` and `call` that stands for `load(*arguments)`."""
        return Shared(load, *arguments)

    def span(self, name: str) -> AbstractContextManager[object]:
        """Group the tasks of a block under `name`."""
        return nullcontext()

    def _account[Result](self, outcome: tuple[Result, float]) -> Result:
        self.core_seconds += outcome[1]
        return outcome[0]


class ThreadExecutor(Executor):
    """One thread for each core of this machine."""

    def __init__(self, link: Link) -> None:
        super().__init__(link.check)
        self._link = link

    def workers(self) -> list[Worker]:
        return [Worker("threads", thread_count(None), memory_limit())]

    def call[Result](self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        self.check()
        return self._account(perform(function, *arguments))

    def map[Result](
        self, name: str, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        items, n_threads = iter(items), thread_count(None)
        running: set[Future[tuple[Result, float]]] = set()
        with serial_blas, ThreadPoolExecutor(n_threads, name) as pool:
            try:
                while True:
                    self.check()
                    for item in itertools.islice(items, n_threads - len(running)):
                        running.add(pool.submit(perform, function, item, *arguments))
                    if not running:
                        return
                    finished, running = wait(running, POLL_SECONDS, FIRST_COMPLETED)
                    for future in finished:
                        yield self._account(future.result())
            except KeyboardInterrupt:
                # Only the main thread hears Ctrl-C, and the pool waits for the others.
                self._link.stop_reason = "The job was interrupted."
                raise
