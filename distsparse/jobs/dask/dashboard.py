"""The distsparse page of Dask's dashboard, and the same counters for Prometheus."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import jinja2
from distributed import Scheduler
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from tornado import web

from distsparse.jobs.runtime.progress import Snapshot

Jobs = Callable[[], list[Snapshot]]

_WIDTH, _HEIGHT = 400, 110
_GAUGES = {
    "done": "Units finished in the current phase",
    "total": "Units in the current phase",
    "rate": "Units finished per second",
    "seconds": "Seconds since the attempt began",
    "seconds_left": "Estimated seconds to the end of the current phase",
}


def serve(scheduler: Scheduler, jobs: Jobs) -> Callable[[], None]:
    """Add the page and the metrics to `scheduler`. Return the function that removes the metrics."""
    page = web.Application([(r".*/distsparse", _Page, {"jobs": jobs})])
    scheduler.http_application.add_application(page)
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
    loader=jinja2.PackageLoader("distsparse.jobs", "."), autoescape=True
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
