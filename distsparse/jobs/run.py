"""Running a job: taking its lease, what it may use while it executes, and how it ends."""

import logging
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from distsparse.errors import InputError
from distsparse.io import cubes, stores
from distsparse.jobs.executors import Executor, Result, ThreadExecutor, Worker
from distsparse.jobs.job import Job, Stopped, identify
from distsparse.jobs.lease import (
    RENEWAL_SECONDS,
    Attempt,
    Lease,
    State,
    is_cancelled,
)
from distsparse.jobs.preflight import UnfitCluster, versions
from distsparse.jobs.progress import Link, Progress, repeating
from distsparse.jobs.reruns import is_finished, refuse_overlap, was_refused

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

Watcher = Callable[[Progress], AbstractContextManager[object]]


@dataclass(frozen=True)
class Submission:
    """A job whose inputs are checked and whose output is free. Nothing is written yet."""

    job: Job
    identity: dict[str, Any]
    overwrite: bool
    core_seconds: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


def run_job(job: Job, *, client: "Client | None" = None, overwrite: bool = False) -> None:
    """Run or resume `job` on `client`, else on the current Dask client, else in threads."""
    if submission := prepare(job, overwrite=overwrite):
        coordinate(submission, client or current_client())


def current_client() -> "Client | None":
    # Importing Dask's scheduler takes longer than a small job; without it there is no client.
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.Client.current()
    return None


def prepare(job: Job, *, overwrite: bool = False) -> Submission | None:
    """Check `job` and its output. Return None if the output already holds its result."""
    refuse_overlap(job.output, job.locations().values())
    identity = identify(job)
    if is_finished(job.output, identity, overwrite):
        logger.info("%s already holds this job's result.", job.output)
        return None
    return Submission(job, identity, overwrite, job.check())


def start_store(job: Job) -> None:
    """Make the output a store of ours, unless it is one."""
    if stores.store_attributes(job.output) is None:
        stores.refuse_foreign(job.output)
        with suppress(FileExistsError):
            metadata = stores.empty_store_metadata(job.kind)
            stores.write_json(f"{job.output}/zarr.json", metadata, exclusive=True)


def coordinate(
    submission: Submission,
    client: "Client | None",
    *,
    watcher: Watcher = nullcontext,
    is_moving: Callable[[], bool] | None = None,
) -> None:
    """Take the output's lease, execute the job, and record how it ended.

    A detached job passes `is_moving`, which says that Dask is about to restart it elsewhere.
    """
    job, job_id = submission.job, submission.identity["job_id"]
    start_store(job)
    # An earlier attempt may end while we wait for its lease, so the rules are applied again after.
    replaceable = submission.overwrite or was_refused(job.output)
    attempt = Attempt(job_id=job_id, submission=submission.token, detached=is_moving is not None)
    run = Run(submission, Lease(job.output, attempt))
    try:
        with repeating(run.renew, RENEWAL_SECONDS):
            if not is_finished(job.output, submission.identity, replaceable):
                with watcher(run.progress):
                    run.execute(client)
    except BaseException as error:
        if not (is_moving and is_moving()):
            run.fail(error)
        raise
    run.end("done")


class Run:
    """One attempt at a job. `Job.execute` does all its work through this."""

    def __init__(self, submission: Submission, lease: Lease) -> None:
        self._submission, self._lease = submission, lease
        self._output = submission.job.output
        self._earlier_seconds = lease.attempt.core_seconds
        self._dashboard: str | None = None
        self.attributes = {**submission.identity, "versions": versions()}
        self.progress = Progress()
        self.link = Link(self._output, lease.attempt, self.progress)
        self.work = f"{self._output}/{stores.JOB_FOLDER}/work-{lease.attempt.job_id}"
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
        kind = self._submission.job.kind
        self.cube = cubes.create_cube(self._output, kind, attributes=attributes, **layout)
        return self.cube

    def execute(self, client: "Client | None") -> None:
        job = self._submission.job
        if (stores.store_attributes(self._output) or {}).get("job_id") == self._job_id:
            self.cube = cubes.Cube(self._output)
        with ExitStack() as stack:
            if client is not None:
                self._join(client, stack)
            attributes = dict(job.execute(self))
            summary = {**attributes.get("summary", {}), "core_seconds": self._core_seconds()}
            self._hold()
            stores.publish(self._output, {**attributes, "summary": summary, "complete": True})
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
                stores.remove(self._output)
                return
            expected = isinstance(error, InputError | OSError | KeyboardInterrupt)
            self.end(state, str(error) if expected else f"{type(error).__name__}: {error}")
        if state != "refused":
            error.add_note("Finished work is kept. Run the same job again to resume.")

    def _left_nothing(self) -> bool:
        """Whether the store holds only this attempt's record, and nobody will ask for that."""
        attempt = self._lease.attempt
        empty = stores.empty_store_metadata(self._submission.job.kind)["attributes"]
        is_alone = attempt.number == 1 and not (attempt.detached or self._lease.is_superseded())
        return is_alone and stores.store_attributes(self._output) == empty

    @property
    def _job_id(self) -> str:
        return self._lease.attempt.job_id

    def _join(self, client: "Client", stack: ExitStack) -> None:
        from distsparse.jobs import preflight
        from distsparse.jobs.dask_executor import DaskExecutor
        from distsparse.jobs.monitor import monitored, page_address

        job = self._submission.job
        self.executor = executor = DaskExecutor(client, self.link.check, self.link.topic)
        preflight.check_scheduler(client)
        self._dashboard = page_address(client)
        stack.enter_context(monitored(client, job, self.progress, self.link))
        stack.enter_context(executor.span(f"{job.kind} {self._output.rpartition('/')[2]}"))
        with self.phase("preflight"):
            # The attempt's file shows that workers see this very store, not an old copy.
            preflight.check_workers(executor, job, self._lease.location)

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
            "dashboard": self._dashboard,
        }

    def _remove_work(self, keep: str | None) -> None:
        folder = f"{self._output}/{stores.JOB_FOLDER}"
        for name in stores.list_names(folder):
            if name.startswith("work-") and f"{folder}/{name}" != keep:
                stores.remove(f"{folder}/{name}")


def _ending_state(error: BaseException) -> State:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    bad_input = isinstance(error, InputError) and not isinstance(error, UnfitCluster)
    return "refused" if bad_input else "failed"
