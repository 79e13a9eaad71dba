"""Putting a run on a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from distributed import Client

from distsparse.errors import JobError, printable
from distsparse.jobs.dask import preflight, stalls
from distsparse.jobs.dask.executor import DaskExecutor
from distsparse.jobs.dask.monitor import TOPIC, page_address
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS
from distsparse.jobs.runtime.progress import Link, Progress, repeating
from distsparse.jobs.runtime.run import Run
from distsparse.stores.outages import patience

logger = logging.getLogger(__name__)


@contextmanager
def joined(client: Client, job: Job, run: Run) -> Iterator[None]:
    """While the block lasts, `run` sends its tasks to the cluster, and shows on its dashboard."""
    run.executor = executor = DaskExecutor(client, run.link.check, run.link.topic)
    preflight.prepare_scheduler(client)
    run.dashboard = page_address(client)
    name = f"{job.kind} {printable(job.output).rpartition('/')[2]}"
    with _reporting(client, job, run.progress, run.link), closing(executor), executor.span(name):
        with run.phase("preflight"):
            preflight.check_workers(executor, job, run.marker)
        yield


@contextmanager
def _reporting(client: Client, job: Job, progress: Progress, link: Link) -> Iterator[None]:
    """While the block runs, pass tasks' reports to `progress`, and `progress` to the scheduler."""

    def report(state: str, seconds: float | None = None) -> None:
        heading = {"output": output, "kind": job.kind, "state": state, "patience": patience()}
        message = heading | progress.snapshot(curves=True)
        stalls.ask(client, lambda: client.log_event(TOPIC, message), seconds)

    def keep_in_touch() -> None:
        try:
            if not link.stop_reason:
                report("running")
        except JobError as error:  # Every wait of the job asks the link whether to go on.
            link.stop_reason = link.stop_reason or str(error)

    def receive(event: tuple[float, dict[str, Any]]) -> None:
        _, content = event
        if "message" not in content:
            progress.update(content["count"], content["values"])
        elif content["message"] not in said:
            said.add(content["message"])
            logger.info(content["message"])

    output = printable(job.output)
    said: set[str] = set()
    client.subscribe_topic(link.topic, receive)
    state = "stopped"
    try:
        report("running")
        with repeating(keep_in_touch, RENEWAL_SECONDS):
            yield
        state = "done"
    finally:
        with suppress(JobError):
            report(state, 2 * RENEWAL_SECONDS)
        if client.status == "running":
            client.unsubscribe_topic(link.topic)
