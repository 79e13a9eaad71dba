"""Checking, before any work, that a cluster runs this code and sees this job's files."""

import asyncio
import importlib.metadata
import logging
import time
from collections.abc import Mapping
from functools import partial

from distributed import Client, get_worker

from distsparse.errors import UnfitCluster
from distsparse.jobs.dask import internals
from distsparse.jobs.dask.executor import DaskExecutor, Opaque
from distsparse.jobs.dask.monitor import JobBoard
from distsparse.jobs.dask.stalls import Rescuer, ask, movable
from distsparse.jobs.runtime.executors import task_key
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.versions import versions
from distsparse.stores import locations

logger = logging.getLogger(__name__)


def prepare_scheduler(client: Client) -> None:
    """Check that the scheduler, which unpickles tasks, has this package. Give it our plugins."""
    try:
        version = partial(client.run_on_scheduler, importlib.metadata.version, "distsparse")
        found = ask(client, version)
    except ModuleNotFoundError as error:
        raise UnfitCluster(_different("The scheduler", "distsparse", "no")) from error
    if found != versions()["distsparse"]:
        raise UnfitCluster(_different("The scheduler", "distsparse", found))
    for plugin in (JobBoard(), Rescuer()):
        ask(client, partial(client.register_plugin, plugin))


def check_workers(executor: DaskExecutor, job: Job, marker: str) -> None:
    """Check the workers that there are, and make each later one check itself before it works.

    `marker` is a file in the job's output.
    """
    # A worker logs the arguments of a task that fails, and a location may hold a password.
    needed = Opaque([*filter(None, job.locations().values()), marker])
    arguments = versions(), needed, type(job).__module__
    addresses: list[str | None] = [worker.address for worker in executor.workers()]
    if not addresses:
        logger.info("Waiting for a worker to join the cluster.")
    # These are tasks, so that an adaptive cluster starts a worker for them.
    checks = [
        executor.client.submit(
            check_this_worker,
            *arguments,
            key=movable(task_key("preflight")),
            workers=address,
            allow_other_workers=address is not None,
            priority=100,
        )
        for address in addresses or [None]
    ]
    try:
        # One answer is waited for. A worker that is busy with another job must not hold this up.
        finished = executor.as_completed(checks)
        executor.result(next(finished))
        deadline = time.monotonic() + 5
        while not all(check.done() for check in checks) and time.monotonic() < deadline:
            time.sleep(0.01)
        for check in checks:
            if check.done():
                executor.result(check)
    except ModuleNotFoundError as error:
        raise UnfitCluster(f"A worker cannot run the job: {error}. Install it there.") from error
    executor.guard = executor.share("preflight", check_this_worker, *arguments)


def check_this_worker(expected: Mapping[str, str], needed: Opaque, module: str) -> None:
    worker = f"Worker {get_worker().address}"
    for package, found in versions().items():
        # Releases that differ in the last number compute and store the same.
        parts = None if package == "distsparse" else 2
        if found.split(".")[:parts] != expected[package].split(".")[:parts]:
            raise UnfitCluster(_different(worker, package, found, expected[package]))
    for location in needed.open():
        files, path = locations.filesystem(location)
        if not files.exists(path):
            raise UnfitCluster(
                f"{worker} cannot see {location}. Keep the inputs and the output on a volume "
                "that every worker mounts at the same path, or in an object store."
            )
    # This takes a second, which all workers now spend at once.
    asyncio.run_coroutine_threadsafe(_load(module), internals.event_loop(get_worker())).result()


async def _load(module: str) -> None:
    """Import where Dask unpickles tasks: two threads that import can see modules half made."""
    importlib.import_module(module)


def _different(process: str, package: str, found: str, expected: str | None = None) -> str:
    theirs = f"no {package}" if found == "no" else f"{package} {found}"
    return (
        f"{process} has {theirs}, and the client has {expected or versions()[package]}. "
        "Install the same version everywhere."
    )
