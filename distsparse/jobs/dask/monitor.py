"""The scheduler's side of a job: its dashboard page, its metrics, and the watch for stalls."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin
from tornado.ioloop import PeriodicCallback

from distsparse.jobs.dask import dashboard
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS, patience
from distsparse.jobs.runtime.progress import Link, Progress, Snapshot, repeating

logger = logging.getLogger(__name__)

_TOPIC = "distsparse"
_JOBS_SHOWN = 20


def page_address(client: Client) -> str | None:
    """The address of the distsparse page, if the cluster has a dashboard."""
    with suppress(KeyError):
        return f"{client.dashboard_link.removesuffix('/status')}/distsparse"
    return None


@contextmanager
def monitored(client: Client, job: Job, progress: Progress, link: Link) -> Iterator[None]:
    """While the block runs, pass tasks' reports to `progress`, and `progress` to the scheduler."""

    def report(state: str = "running") -> None:
        if client.status != "running":
            return
        heading = {"output": job.output, "kind": job.kind, "state": state, "patience": patience()}
        with suppress(OSError, TimeoutError):
            message = heading | progress.snapshot(curves=True)
            client.sync(client.scheduler.log_event, topic=_TOPIC, msg=message, callback_timeout=5)

    def receive(event: tuple[float, dict[str, Any]]) -> None:
        _, content = event
        if "message" not in content:
            progress.update(content["count"], content["values"])
        elif content["message"] not in said:
            said.add(content["message"])
            logger.info(content["message"])

    said: set[str] = set()
    client.register_plugin(Monitor())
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


class Monitor(SchedulerPlugin):
    """Keeps the last report of each job. The first job on a cluster installs it."""

    name = "distsparse"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._reports: dict[str, Snapshot] = {}
        self._silent: set[str] = set()
        self._restarts: dict[str, asyncio.Task[Any]] = {}
        self._watch = PeriodicCallback(self._restart_stalled_workers, 2000 * RENEWAL_SECONDS)
        self._watch.start()
        self._withdraw = dashboard.serve(scheduler, self.jobs)

    async def close(self) -> None:
        self._watch.stop()
        self._withdraw()

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == _TOPIC:
            if self._reports.get(msg["output"], {}).get("state") != "running":
                self._reports.pop(msg["output"], None)
            self._reports[msg["output"]] = {**msg, "received": time.time()}
            ended = [job["output"] for job in self.jobs() if job["state"] != "running"]
            for output in ended[_JOBS_SHOWN:]:
                del self._reports[output]

    def jobs(self) -> list[Snapshot]:
        """The last report of each job, the newest job first."""
        return [
            {**job, "state": "dead"}
            if job["state"] == "running" and time.time() > job["received"] + job["patience"]
            else job
            for job in reversed(self._reports.values())
        ]

    def _restart_stalled_workers(self) -> None:
        """Do what Dask does after five minutes, sooner, since a stalled task holds up its job."""
        # A detached job falls silent with the worker that coordinates it, so it counts for longer.
        now = time.time()
        limits = [
            job["patience"]
            for job in self._reports.values()
            if job["state"] == "running" and now < job["received"] + 3 * job["patience"]
        ]
        silent = {
            address
            for address, worker in self._scheduler.workers.items()
            if limits and now > worker.last_seen + max(limits)
        }
        # Two looks, since every worker seems silent just after the scheduler itself was paused.
        for address in (silent & self._silent) - self._restarts.keys():
            logger.warning("Worker %s is silent. Its tasks will run elsewhere.", address)
            self._restarts[address] = asyncio.create_task(self._restart(address))
        self._silent = silent

    async def _restart(self, address: str) -> None:
        stimulus = f"distsparse-stall-{time.time()}"
        try:
            with suppress(OSError, TimeoutError):
                restart = self._scheduler.restart_workers(
                    [address], wait_for_workers=False, on_error="return", stimulus_id=stimulus
                )
                await asyncio.wait_for(restart, 10)
            await self._scheduler.remove_worker(address, stimulus_id=stimulus)
        finally:
            del self._restarts[address]
