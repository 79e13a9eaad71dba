"""Everything that we use of Dask beyond its documented interface.

tests/jobs/dask/test_internals.py holds Dask to it, so a release that changes any of this fails
there, by name, and is mended here.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Iterator
from typing import Any

from dask.typing import Key
from distributed import Client, LocalCluster, Scheduler, Worker
from distributed.comm import Comm, connect
from distributed.core import Status
from distributed.scheduler import TaskState
from tornado import web
from tornado.iostream import IOStream


def event_loop(node: Client | Worker) -> asyncio.AbstractEventLoop:
    return node.loop.asyncio_loop  # type: ignore[union-attr]


# Clients


async def worker_records(client: Client) -> dict[str, dict[str, Any]]:
    """What `scheduler_info` says of each worker. In some releases that lists only five."""
    return (await client.scheduler.identity(n_workers=-1))["workers"]


def fixed_size(client: Client) -> int | None:
    """The number of workers of a local cluster that does not adapt. Any other may yet grow."""
    cluster = client.cluster
    if isinstance(cluster, LocalCluster) and cluster._adaptive is None:
        return len(cluster.worker_spec)
    return None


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


def attach[Held](worker: Worker, name: str, value: Held) -> Held:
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


def guard_pages(scheduler: Scheduler, admits: Callable[[int, int], bool]) -> Awaitable[None]:
    """Hang up on each visitor of the dashboard unless `admits(its port, the dashboard's)`."""
    server: Any = scheduler.http_server
    serve = server.handle_stream

    def check(stream: IOStream, address: tuple[str, int]) -> None:
        if admits(address[1], server.port):
            serve(stream, address)
        else:
            stream.close()

    server.handle_stream = check
    return server.close_all_connections()


def last_heard(scheduler: Scheduler) -> dict[str, float]:
    return {address: worker.last_seen for address, worker in scheduler.workers.items()}


def tasks_behind(scheduler: Scheduler, key: Key) -> Iterator[TaskState]:
    """The task `key`, its arguments, and what is being computed for those alone."""
    root = scheduler.tasks[key]
    yield root
    waiting, seen = list(root.dependencies), set(root.dependencies)
    while waiting:
        yield (task := waiting.pop())
        fresh = {each for each in task.dependencies - seen if not each.who_wants}
        waiting += fresh
        seen |= fresh


def homes(task: TaskState) -> set[str]:
    """The workers that `task` asks for, if any."""
    return task.worker_restrictions or set()


def is_on(task: TaskState, addresses: Collection[str]) -> bool:
    """Whether one of these workers is to run `task`, or holds its result."""
    workers = [task.processing_on] if task.processing_on else task.who_has or ()
    return any(worker.address in addresses for worker in workers)


def confine(scheduler: Scheduler, task: TaskState, addresses: Iterable[str] | None) -> None:
    """From now on, give `task` only to these workers, or with None to any."""
    scheduler.set_restrictions({task.key: set(addresses or ())})
    task.loose_restrictions = False  # Or an idle worker would steal it, whichever that is.
    if task.state in ("queued", "no-worker"):
        scheduler.transitions({task.key: "released"}, "distsparse-confine")


def withdraw(scheduler: Scheduler, task: TaskState, addresses: Collection[str]) -> None:
    """Take `task` or its result from these workers, without waiting for them to answer."""
    stimulus = "distsparse-withdraw"
    if task.processing_on and task.processing_on.address in addresses:
        scheduler.transitions({task.key: "released"}, stimulus)
    holders = [worker.address for worker in task.who_has or () if worker.address in addresses]
    if task.run_spec is None:  # Scattered data cannot be computed again.
        return
    for holder in holders:
        for peer in scheduler.workers.values():
            if task in peer.needs_what:
                # This only makes the peer hang up on a transfer that would never end.
                hang_up = {"op": "remove-worker", "worker": holder, "stimulus_id": stimulus}
                scheduler.worker_send(peer.address, hang_up)
        forget = {"op": "free-keys", "keys": [task.key], "stimulus_id": stimulus}
        scheduler.worker_send(holder, forget)
        scheduler.release_worker_data(task.key, holder, stimulus)
