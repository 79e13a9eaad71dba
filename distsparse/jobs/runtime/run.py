"""One attempt at a job: what it may use while it executes, and how it ends."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from distsparse.errors import InputError, Stopped, UnfitCluster
from distsparse.jobs.runtime.executors import Executor, Result, ThreadExecutor, Worker
from distsparse.jobs.runtime.lease import (
    Lease,
    State,
    is_cancelled,
)
from distsparse.jobs.runtime.progress import Link, Progress
from distsparse.jobs.runtime.versions import versions
from distsparse.stores import cubes, groups, locations

if TYPE_CHECKING:
    from distributed import Client


class Run:
    """One attempt at a job. `Job.execute` does all its work through this."""

    def __init__(self, kind: groups.Kind, identity: Mapping[str, Any], lease: Lease) -> None:
        self._kind, self._lease = kind, lease
        self._output = lease.output
        self._earlier_seconds = lease.attempt.core_seconds
        self.dashboard: str | None = None
        self.attributes = {**identity, "versions": versions()}
        self.progress = Progress()
        self.link = Link(self._output, lease.attempt, self.progress)
        self.work = f"{self._output}/{groups.JOB_FOLDER}/work-{lease.attempt.job_id}"
        self.marker = lease.location  # A file that only this very store has.
        self.destination = self._output  # Where the new result is written.
        self.cube: cubes.Cube | None = None
        self.executor: Executor = ThreadExecutor(self.link)

    @property
    def client(self) -> "Client | None":
        return self.executor.client

    def workers(self) -> list[Worker]:
        """The workers that there are now. If all are lost, wait for another."""
        while not (workers := self.executor.workers()):
            self.call("wait-for-worker", time.time)
        return workers

    def map(
        self, name: str, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` as each finishes. A task may run more than once."""
        return self.executor.map(name, function, items, *arguments)

    def call(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.executor.call(name, function, *arguments)

    def share(self, name: str, load: Callable[..., Any], *arguments: Any) -> Any:
        """An argument for tasks that stands for `load(*arguments)`, loaded once per process."""
        return self.executor.share(name, load, *arguments)

    @contextmanager
    def phase(
        self, name: str, total: int | None = None, unit: str = "", done: int = 0
    ) -> Iterator[None]:
        """A stage of the job: a Dask span, and what progress is counted in."""
        self.link.check()
        self.progress.begin(name, total, unit, done)
        with self.executor.span(name):
            yield

    def create_cube(
        self, *, attributes: Mapping[str, Any] | None = None, **layout: Any
    ) -> cubes.Cube:
        """Lay out the result as `cubes.create_cube` does, in place of any other job's."""
        self._hold()
        self._remove_work(keep=self.work)
        attributes = {**self.attributes, **(attributes or {})}
        self.cube = cubes.create_cube(self._output, self._kind, attributes=attributes, **layout)
        return self.cube

    def complete(self, execute: "Callable[[Run], Mapping[str, Any]]") -> None:
        """Compute what is left with `execute`, and publish the result with its attributes."""
        if (groups.store_attributes(self._output) or {}).get("job_id") == self._job_id:
            self.cube = cubes.Cube(self._output)
        attributes = dict(execute(self))
        summary = {**attributes.get("summary", {}), "core_seconds": self._core_seconds()}
        self._hold()
        groups.publish(self._output, {**attributes, "summary": summary, "complete": True})
        keeps_model = f"{self._output}/{attributes.get('model')}".startswith(f"{self.work}/")
        self._remove_work(keep=self.work if keeps_model else None)

    def renew(self) -> None:
        # A store that fails for a moment ends no job; one that stays full fails the next task.
        with suppress(OSError):
            self._ask_store()
            self._lease.renew(**self._counters())

    def end(self, state: State, error: str | None = None) -> None:
        self._lease.end(state, error=error, **self._counters())

    def fail(self, error: BaseException) -> None:
        state = _ending_state(error)
        with suppress(OSError):
            if isinstance(error, Stopped) and is_cancelled(self._output, self._lease.attempt):
                state = "cancelled"
            if isinstance(error, InputError) and self._left_nothing():
                locations.remove(self._output)
                return
            expected = isinstance(error, InputError | OSError | KeyboardInterrupt)
            self.end(state, str(error) if expected else f"{type(error).__name__}: {error}")
        if state != "refused":
            error.add_note("Finished work is kept. Run the same job again to resume.")

    def _left_nothing(self) -> bool:
        """Whether the store holds only this attempt's record, and nobody will ask for that."""
        attempt = self._lease.attempt
        empty = groups.empty_store_metadata(self._kind)["attributes"]
        is_alone = attempt.number == 1 and not (attempt.detached or self._lease.is_superseded())
        return is_alone and groups.store_attributes(self._output) == empty

    @property
    def _job_id(self) -> str:
        return self._lease.attempt.job_id

    def _ask_store(self) -> None:
        if self._lease.is_superseded():
            self.link.stop_reason = "Another job has taken over the output."
        elif is_cancelled(self._output, self._lease.attempt):
            self.link.stop_reason = "The job was cancelled."

    def _hold(self) -> None:
        """Make sure that the output is still ours, before a step that cannot be repeated."""
        self._ask_store()
        self.link.check()

    def _core_seconds(self) -> float:
        return round(self._earlier_seconds + self.executor.core_seconds, 3)

    def _counters(self) -> dict[str, Any]:
        return {
            "progress": self.progress.snapshot(),
            "core_seconds": self._core_seconds(),
            "dashboard": self.dashboard,
        }

    def _remove_work(self, keep: str | None) -> None:
        folder = f"{self._output}/{groups.JOB_FOLDER}"
        for name in locations.list_names(folder):
            if name.startswith("work-") and f"{folder}/{name}" != keep:
                locations.remove(f"{folder}/{name}")


def _ending_state(error: BaseException) -> State:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    bad_input = isinstance(error, InputError) and not isinstance(error, UnfitCluster)
    return "refused" if bad_input else "failed"
