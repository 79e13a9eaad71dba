"""The scheduler's side of a job: its dashboard page, its metrics, and the watch for stalls."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import jinja2
from distributed import Client, Scheduler, SchedulerPlugin
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from tornado import web
from tornado.ioloop import PeriodicCallback

from distsparse.jobs.dask import internals
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS
from distsparse.jobs.runtime.progress import Snapshot

logger = logging.getLogger(__name__)

Jobs = Callable[[], list[Snapshot]]

TOPIC = "distsparse"
_JOBS_SHOWN = 20
_WIDTH, _HEIGHT = 400, 110
_GAUGES = {
    "done": "Units finished in the current phase",
    "total": "Units in the current phase",
    "rate": "Units finished per second",
    "seconds": "Seconds since the attempt began",
    "seconds_left": "Estimated seconds to the end of the current phase",
}


def page_address(client: Client) -> str | None:
    """The address of the distsparse page, if the cluster has a dashboard."""
    with suppress(KeyError):
        return f"{client.dashboard_link.removesuffix('/status')}/distsparse"
    return None


class JobBoard(SchedulerPlugin):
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
        self._withdraw = _serve(scheduler, self.jobs)

    async def close(self) -> None:
        self._watch.stop()
        self._withdraw()

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == TOPIC:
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


def _serve(scheduler: Scheduler, jobs: Jobs) -> Callable[[], None]:
    """Add the page and the metrics to `scheduler`. Return the function that removes the metrics."""
    page = web.Application([(r".*/distsparse", _Page, {"jobs": jobs})])
    internals.add_pages(scheduler, page)
    metrics = _Metrics(jobs)
    REGISTRY.register(metrics)
    return partial(REGISTRY.unregister, metrics)


def render(jobs: Sequence[Snapshot]) -> str:
    return _TEMPLATES.get_template("dashboard.html").render(jobs=jobs)


@dataclass(frozen=True)
class _Chart:
    """A curve in the coordinates of its picture, on a logarithmic scale."""

    points: str
    top: str
    bottom: str


def _chart(curve: Sequence[tuple[int, float]]) -> _Chart:
    # Values below the precision of a float64, zero among them, lie on the floor.
    heights = [math.log10(max(value, 1e-16)) for _, value in curve]
    low = math.floor(min(heights))
    high = max(math.ceil(max(heights)), low + 1)
    first, steps = curve[0][0], max(1, curve[-1][0] - curve[0][0])
    points = " ".join(
        f"{_WIDTH * (step - first) / steps:.1f},{_HEIGHT * (high - height) / (high - low):.1f}"
        for (step, _), height in zip(curve, heights, strict=True)
    )
    return _Chart(points, f"1e{high}", f"1e{low}")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("distsparse.jobs.dask", "."), autoescape=True
)
_TEMPLATES.globals.update(width=_WIDTH, height=_HEIGHT)
_TEMPLATES.filters.update(chart=_chart, clock=lambda seconds: timedelta(seconds=round(seconds)))


class _Page(web.RequestHandler):
    def initialize(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def get(self) -> None:
        self.write(render(self._jobs()))


class _Metrics(Collector):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def describe(self) -> list[GaugeMetricFamily]:
        return []  # Reserves no names, so that one process can hold several schedulers.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = self._jobs()
        labels = ["output", "kind", "state", "phase", "unit"]
        for name, meaning in _GAUGES.items():
            gauge = GaugeMetricFamily(f"distsparse_job_{name}", meaning, labels=labels)
            for job in jobs:
                if job[name] is not None:
                    gauge.add_metric([job[label] for label in labels], job[name])
            yield gauge
        latest = GaugeMetricFamily(
            "distsparse_job_curve", "The last value of a curve", labels=["output", "name"]
        )
        for job in jobs:
            for name, curve in job["curves"].items():
                latest.add_metric([job["output"], name], curve[-1][1])
        yield latest
