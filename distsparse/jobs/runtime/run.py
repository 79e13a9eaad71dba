"""One attempt at a job: what it may use while it executes, and how it ends."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from distsparse.errors import InputChanged, InputError, JobError, Stopped, UnfitCluster, printable
from distsparse.jobs.runtime.executors import Executor, ThreadExecutor, Worker
from distsparse.jobs.runtime.lease import Lease, State, is_cancelled
from distsparse.jobs.runtime.progress import Link, Progress
from distsparse.jobs.runtime.versions import versions
from distsparse.jobs.runtime.watch import Watch
from distsparse.stores import cubes, groups, outages, replacement

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)


class Run:
    """One attempt at a job. `Job.execute` does all its work through this.

    It writes its result at `destination`, and whatever helps it to resume in the folder `work`.
    """

    work: str
    destination: str

    def __init__(
        self, kind: groups.Kind, identity: Mapping[str, Any], watch: Watch, lease: Lease
    ) -> None:
        self._kind, self._watch, self._lease = kind, watch, lease
        self._output = lease.output
        self._earlier_seconds = lease.attempt.core_seconds
        self.dashboard: str | None = None
        self.attributes = {**identity, "versions": versions()}
        self.progress = Progress()
        self.link = Link(self._output, lease.attempt, self.progress)
        self.marker = lease.location  # A file that only this very store has.
        self.cube: cubes.Cube | None = None
        self.executor: Executor = ThreadExecutor(self.link)

    @property
    def client(self) -> Client | None:
        return self.executor.client

    def workers(self) -> list[Worker]:
        """The workers that there are now. If all are lost, wait for another."""
        while not (workers := self.executor.workers()):
            self.call("wait-for-worker", time.time)
        return workers

    def map[Result](
        self, name: str, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` as each finishes. A task may run more than once."""
        return self.executor.map(name, function, items, *arguments)

    def call[Result](self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.executor.call(name, self._watch.witnesses.around, function, *arguments)

    def share(self, name: str, load: Callable[..., Any], *arguments: Any) -> Any:
        """An argument for tasks that stands for `load(*arguments)`, loaded once per process."""
        return self.executor.share(name, self._watch.witnesses.around, load, *arguments)

    @contextmanager
    def phase(
        self, name: str, total: int | None = None, unit: str = "", done: int = 0
    ) -> Iterator[None]:
        """A stage of the job: a Dask span, and what progress is counted in."""
        self.link.check()
        self.progress.begin(name, total, unit, done)
        with self.executor.span(name):
            yield
        self._watch.witnesses.check()

    def create_cube(
        self, *, attributes: Mapping[str, Any] | None = None, **layout: Any
    ) -> cubes.Cube:
        """Lay out the result as `cubes.create_cube` does, in place of any unfinished one."""
        self._hold()
        self._remove_work(self.work)
        attributes = {**self.attributes, **(attributes or {})}
        cube = cubes.create_cube(self.destination, self._kind, attributes=attributes, **layout)
        return self._adopt(cube)

    def settle(self) -> None:
        """Finish the swap in which an earlier attempt was stopped, if one was."""
        if replacement.is_swapping(self._output):
            self.progress.begin("replacing")
            replacement.settle(self._output)
            self._remove_work()

    def complete(self, execute: Callable[[Run], Mapping[str, Any]]) -> None:
        """Compute what is left with `execute`, and publish the result with its attributes."""
        self._resume()
        with self._on_one_version():
            attributes = {**self.attributes, **execute(self)}
        summary = {**attributes.get("summary", {}), "core_seconds": self._core_seconds()}
        ending = {"summary": summary, "attempt": self._lease.attempt.number, "complete": True}
        self._hold()
        groups.publish(self.destination, attributes | ending)
        if self.destination != self._output:
            self.progress.begin("replacing")
            groups.replace_contents(self._output, self.destination, self._kind)
        self._remove_work()

    def renew(self) -> None:
        # The next renewal is the retry. A store that stays out, or full, fails the next task.
        with suppress(OSError), outages.impatient():
            self._ask_store()
            self._lease.renew(**self._counters())

    def end(self, state: State, error: str | None = None) -> None:
        self._lease.end(state, error=error, **self._counters())

    def fail(self, error: BaseException) -> None:
        state = _ending_state(error)
        with suppress(OSError), outages.impatient():
            if isinstance(error, Stopped) and is_cancelled(self._output, self._lease.attempt):
                state = "cancelled"
            if self._left_nothing(error) and groups.remove_if_bare(self._output):
                return
            expected = isinstance(error, InputError | OSError | KeyboardInterrupt)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            self.end(state, printable(cause))
        if state != "refused":
            error.add_note("Finished work is kept. Run the same job again to resume.")

    def _resume(self) -> None:
        """Choose where to write, and take up what earlier attempts at this very result left."""
        held = groups.store_attributes(self._output) or {}
        folder = f"{self._output}/{groups.JOB_FOLDER}"
        # A finished result stays until the next is whole, and lends that none of its work.
        replaced = held.get("result_id", "") if held.get("complete") else None
        self.destination = self._output if replaced is None else f"{folder}/next"
        result_id = short_id(self._lease.attempt.job_id, self._watch.stamps, replaced)
        self.attributes["result_id"], self.work = result_id, f"{folder}/work-{result_id}"
        begun = groups.store_attributes(self.destination) or {}
        if begun.get("result_id") == result_id and self._kind in cubes.VARIABLES:
            self._adopt(cubes.Cube(self.destination))
        elif begun.get("job_id") == self._lease.attempt.job_id and not begun["complete"]:
            logger.info("An input was written to since the last attempt, so the job starts over.")

    def _adopt(self, cube: cubes.Cube) -> cubes.Cube:
        cube.guard, self.cube = self._watch.witnesses.check, cube
        return cube

    @contextmanager
    def _on_one_version(self) -> Iterator[None]:
        """Drop all that was computed if an input has changed, which may be why the block fails."""
        try:
            try:
                yield
            except InputChanged, JobError:
                raise
            except Exception:
                self._blame_changed_input()
                raise
            self._watch.check()
        except InputChanged:
            self._hold()
            if self.destination == self._output:
                groups.start_over(self._output, self._kind)
            groups.remove_from_job_folder(self._output, "next")
            self._remove_work()
            raise

    def _blame_changed_input(self) -> None:
        try:
            self._watch.check()
        except InputChanged as changed:
            raise changed from None
        except InputError, OSError:
            pass  # The error at hand says more.

    def _left_nothing(self, error: BaseException) -> bool:
        """Whether the store holds only this attempt's record, and nobody will ask for that."""
        if not isinstance(error, InputError) or isinstance(error, InputChanged):
            return False
        attempt = self._lease.attempt
        empty = groups.empty_store_metadata(self._kind)["attributes"]
        is_alone = attempt.number == 1 and not (attempt.detached or self._lease.is_superseded())
        return is_alone and groups.store_attributes(self._output) == empty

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

    def _remove_work(self, *keep: str) -> None:
        """Delete working folders, but not the one in which the finished result keeps its model."""
        model = (groups.store_attributes(self._output) or {}).get("model")
        kept = (*keep, f"{self._output}/{model}") if isinstance(model, str) else keep
        groups.remove_from_job_folder(self._output, "work-", keep=kept)


def short_id(*values: object) -> str:
    """A name that stands for these JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def _ending_state(error: BaseException) -> State:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    bad_input = isinstance(error, InputError) and not isinstance(error, UnfitCluster)
    return "refused" if bad_input else "failed"
