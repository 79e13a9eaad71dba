"""How far a job has got, and the line by which its tasks report and learn that they must stop."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from distsparse.errors import Stopped
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS, Attempt, is_cancelled, latest_attempt

Snapshot = dict[str, Any]

_CURVE_POINTS = 100
_REPORT_SECONDS = 0.5
_RATE_SECONDS = (
    120  # The rate follows a cluster that grows, yet spans several of the longest tasks.
)


class Curve:
    """A series of any length, thinned evenly to a bounded number of points."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, float]] = []
        self._last = (0, 0.0)
        self._stride = 1

    def add(self, value: float) -> None:
        self._last = (self._last[0] + 1, value)
        if (self._last[0] - 1) % self._stride == 0:
            self._kept.append(self._last)
        if len(self._kept) > _CURVE_POINTS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    def points(self) -> list[tuple[int, float]]:
        return self._kept if self._kept[-1] == self._last else [*self._kept, self._last]


class Progress:
    """The counters of the current phase, and the job's curves. Any thread may update it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._curves: dict[str, Curve] = {}
        self._began = time.monotonic()
        self.begin("starting")

    def begin(self, phase: str, total: int | None = None, unit: str = "", done: int = 0) -> None:
        with self._lock:
            self._phase, self._total, self._unit = phase, total, unit
            self._done, self._advanced = done, time.monotonic()
            self._marks = deque([(self._advanced, done)])

    def update(self, count: int, values: Mapping[str, Sequence[float]]) -> None:
        with self._lock:
            if count:
                self._done += count
                self._advanced = now = time.monotonic()
                if now > self._marks[-1][0] + 1:
                    self._marks.append((now, self._done))
                while len(self._marks) > 2 and self._marks[1][0] < now - _RATE_SECONDS:
                    self._marks.popleft()
            for name, series in values.items():
                for value in filter(math.isfinite, series):
                    self._curves.setdefault(name, Curve()).add(value)

    def snapshot(self, *, curves: bool = False) -> Snapshot:
        with self._lock:
            since, done_then = self._marks[0]
            seconds = self._advanced - since
            rate = (self._done - done_then) / seconds if seconds else None
            left = max(0, self._total - self._done) / rate if rate and self._total else None
            snapshot: Snapshot = {
                "phase": self._phase,
                "done": self._done,
                "total": self._total,
                "unit": self._unit,
                "rate": rate,
                "seconds": time.monotonic() - self._began,
                "seconds_left": left,
            }
            if curves:
                snapshot["curves"] = {name: [*c.points()] for name, c in self._curves.items()}
            return snapshot


class Link:
    """A task's line to its job. Away from the coordinator, it reports through the scheduler."""

    def __init__(self, output: str, attempt: Attempt, progress: Progress | None = None) -> None:
        self.topic = f"distsparse-{attempt.submission}-{attempt.number}"
        self.stop_reason: str | None = None
        self._output, self._attempt, self._progress = output, attempt, progress
        self._count = 0
        self._values: dict[str, list[float]] = {}
        self._reported = 0.0
        self._checked = time.monotonic()
        self._silent_since = math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        return Link, (self._output, self._attempt)

    def advance(self, count: int = 1) -> None:
        """Count finished units of the current phase."""
        self._report(int(count), {})

    def record(self, name: str, value: float) -> None:
        """Add a point to one of the job's curves."""
        self._report(0, {name: [float(value)]})

    def flush(self) -> None:
        """Send what has been counted and recorded since the last report."""
        if self._progress is None:
            self._worker.log_event(self.topic, {"count": self._count, "values": self._values})
            self._count, self._values, self._reported = 0, {}, time.monotonic()

    def check(self) -> None:
        """Raise `Stopped` if the job is over. It is cheap enough to call at every step."""
        if self._progress is None and time.monotonic() > self._checked + RENEWAL_SECONDS:
            self._checked = time.monotonic()
            self.stop_reason = self.stop_reason or self._ask_store()
        if self.stop_reason:
            raise Stopped(self.stop_reason)

    def _ask_store(self) -> str | None:
        latest = latest_attempt(self._output)
        if latest is None or latest.number != self._attempt.number:
            return "Another job has taken over the output."
        if is_cancelled(self._output, latest):
            return "The job was cancelled."
        if latest.state == "running":
            self._silent_since = math.inf
            return None
        # After a machine wakes from sleep the lease has run out, but is about to be renewed.
        self._silent_since = min(self._silent_since, self._checked)
        if latest.state == "dead" and self._checked < self._silent_since + 3 * RENEWAL_SECONDS:
            return None
        return f"The job's state is {latest.state}."

    @cached_property
    def _worker(self) -> Any:
        # Remembered, since Dask does not know the threads that a task starts.
        from distributed import get_worker

        return get_worker()

    def _report(self, count: int, values: Mapping[str, list[float]]) -> None:
        if self._progress is not None:
            self._progress.update(count, values)
            return
        self._count += count
        for name, series in values.items():
            self._values.setdefault(name, []).extend(series)
        if time.monotonic() > self._reported + _REPORT_SECONDS:
            self.flush()


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `action` in a thread of its own, at intervals, while the block runs."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, name="distsparse-repeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join(10 * seconds)
