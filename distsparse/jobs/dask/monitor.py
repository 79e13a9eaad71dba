"""The scheduler's side of a job: its dashboard page, its metrics, and who may see them."""

import math
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import psutil
from distributed import Client, Scheduler, SchedulerPlugin
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from tornado import web

from distsparse.jobs.dask import internals, stalls
from distsparse.jobs.runtime.progress import Snapshot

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
        link = stalls.ask(client, lambda: client.dashboard_link)
        return f"{link.removesuffix('/status')}/distsparse"
    return None


class JobBoard(SchedulerPlugin):
    """Keeps the last report of each job. The first job on a cluster installs it."""

    name = "distsparse"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._reports: dict[str, Snapshot] = {}
        self._withdraw = _serve(scheduler, self.jobs)

    async def close(self) -> None:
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


class OwnerOnly(SchedulerPlugin):
    """Closes a dashboard on loopback, which TLS does not cover, to this machine's other users."""

    async def start(self, scheduler: Scheduler) -> None:
        await internals.guard_pages(scheduler, _is_owners)


def _is_owners(port: int, dashboard_port: int) -> bool:
    """Whether this process's user made the connection from `port`. No secret is needed to tell."""
    if sys.platform == "linux":
        return _user_of(port, dashboard_port) in (os.geteuid(), 0)
    user = psutil.Process().username()
    for process in psutil.process_iter(["username", "net_connections"]):
        for each in (process.info["username"] == user and process.info["net_connections"]) or ():
            if each.raddr and (each.laddr.port, each.raddr.port) == (port, dashboard_port):
                return True
    return False


def _user_of(port: int, dashboard_port: int) -> int | None:
    """From Linux's table of sockets, which also has those of a tunnel that sshd keeps."""
    loopback = f"{int.from_bytes(socket.inet_aton('127.0.0.1'), sys.byteorder):08X}"
    ends = f"{loopback}:{port:04X}", f"{loopback}:{dashboard_port:04X}"
    for table in Path("/proc/self/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, user, _, inode, *_ = line.split()
            # A socket that has been closed has no inode, and reads as root's.
            if local.endswith(ends[0]) and remote.endswith(ends[1]) and inode != "0":
                return int(user)
    return None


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
