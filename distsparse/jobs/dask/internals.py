"""Everything that we use of Dask beyond its documented interface.

tests/jobs/dask/test_internals.py holds Dask to it, so a release that changes any of this fails
there, by name, and is mended here.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from distributed import Scheduler, Worker
from distributed.comm import Comm, connect
from distributed.core import Status
from tornado import web

Held = TypeVar("Held")

# Workers


def threads_of(worker: Worker) -> int:
    return worker.state.nthreads


def is_leaving(worker: Worker) -> bool:
    return worker.status not in (Status.running, Status.paused)


def is_busy(worker: Worker) -> bool:
    """Whether a task is running in the thread pool. One that has seceded does not count."""
    return worker.state.executing_count > 0


def start_no_more_tasks(worker: Worker) -> None:
    worker.status = Status.closing_gracefully


def cancellation(worker: Worker) -> Callable[[], bool]:
    """A function that tells any thread whether the task that calls this is no longer wanted."""
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"


def event_loop(worker: Worker) -> asyncio.AbstractEventLoop:
    return worker.loop.asyncio_loop  # type: ignore[attr-defined]


def attach(worker: Worker, name: str, value: Held) -> Held:
    """The value that `worker` keeps under `name`, which is `value` unless it has one."""
    return worker.extensions.setdefault(name, value)


def accept_streams(
    worker: Worker, name: str, receive: Callable[..., Coroutine[Any, Any, None]]
) -> None:
    """Pass each stream that is opened under `name` to `receive(comm, **heading)`."""

    async def accept(comm: Comm, **heading: object) -> None:
        comm.allow_offload = False
        await receive(comm, **heading)

    worker.handlers[name] = accept


async def open_stream(worker: Worker, address: str, name: str, **heading: object) -> Comm:
    """A connection to another worker's own port, with the cluster's TLS."""
    comm = await connect(address, **worker.connection_args)
    comm.allow_offload = False  # Handing a large message to a thread costs more than it saves.
    await comm.write({"op": name, "reply": False, **heading})
    return comm


# The scheduler


def add_pages(scheduler: Scheduler, pages: web.Application) -> None:
    scheduler.http_application.add_application(pages)
