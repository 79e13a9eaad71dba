"""Putting a run on a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client

from distsparse.jobs.dask import preflight
from distsparse.jobs.dask.executor import DaskExecutor
from distsparse.jobs.dask.monitor import TOPIC, JobBoard, page_address
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS, patience
from distsparse.jobs.runtime.progress import Link, Progress, repeating
from distsparse.jobs.runtime.run import Run

logger = logging.getLogger(__name__)


@contextmanager
def joined(client: Client, job: Job, run: Run) -> Iterator[None]:
    """While the block lasts, `run` sends its tasks to the cluster, and shows on its dashboard."""
    run.executor = executor = DaskExecutor(client, run.link.check, run.link.topic)
    preflight.check_scheduler(client)
    run.dashboard = page_address(client)
    name = f"{job.kind} {job.output.rpartition('/')[2]}"
    with _reporting(client, job, run.progress, run.link), executor.span(name):
        with run.phase("preflight"):
            preflight.check_workers(executor, job, run.marker)
        yield


@contextmanager
def _reporting(client: Client, job: Job, progress: Progress, link: Link) -> Iterator[None]:
    """While the block runs, pass tasks' reports to `progress`, and `progress` to the scheduler."""

    def report(state: str = "running") -> None:
        if client.status != "running":
            return
        heading = {"output": job.output, "kind": job.kind, "state": state, "patience": patience()}
        with suppress(OSError, TimeoutError):
            message = heading | progress.snapshot(curves=True)
            client.sync(client.scheduler.log_event, topic=TOPIC, msg=message, callback_timeout=5)

    def receive(event: tuple[float, dict[str, Any]]) -> None:
        _, content = event
        if "message" not in content:
            progress.update(content["count"], content["values"])
        elif content["message"] not in said:
            said.add(content["message"])
            logger.info(content["message"])

    said: set[str] = set()
    client.register_plugin(JobBoard())
    client.subscribe_topic(link.topic, receive)
    state = "stopped"
    try:
        report()
        with repeating(report, RENEWAL_SECONDS):
            yield
        state = "done"
    finally:
        report(state)
        if client.status == "running":
            client.unsubscribe_topic(link.topic)
