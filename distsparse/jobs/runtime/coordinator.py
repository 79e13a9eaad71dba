"""Running a job: checking it, taking its lease, and recording how it ended."""

import logging
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from distsparse.io.fingerprints import Version, version_of
from distsparse.jobs.runtime.job import Job, identify
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS, Attempt, Lease
from distsparse.jobs.runtime.progress import Progress, repeating
from distsparse.jobs.runtime.reruns import is_finished, refuse_overlap, was_refused
from distsparse.jobs.runtime.run import Run
from distsparse.jobs.runtime.watch import Watch
from distsparse.stores import groups, locations, replacement

logger = logging.getLogger(__name__)

# Gives a run its executor while the block lasts. Without one, a run uses threads.
Venue = Callable[[Job, Run], AbstractContextManager[object]]
Watcher = Callable[[Progress], AbstractContextManager[object]]


@dataclass(frozen=True)
class Submission:
    """A job whose inputs are checked and whose output is free. Nothing is written yet."""

    job: Job
    identity: dict[str, Any]
    versions: dict[str, Version]
    overwrite: bool
    core_seconds: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


def prepare(job: Job, *, overwrite: bool = False) -> Submission | None:
    """Check `job` and its output. Return None if the output already holds its result."""
    refuse_overlap(job)
    versions = {role: version_of(source, job.options) for role, source in job.inputs().items()}
    identity = identify(job, versions)
    is_there = is_finished(job, identity, overwrite=overwrite)
    if is_there and not overwrite and not replacement.is_swapping(job.output):
        logger.info("%s already holds this job's result.", job.output)
        return None
    return Submission(job, identity, versions, overwrite, job.check())


def start_store(job: Job) -> None:
    """Make the output a store of ours, unless it is one."""
    if groups.store_attributes(job.output) is None:
        groups.refuse_foreign(job.output)
        with suppress(FileExistsError):
            metadata = groups.empty_store_metadata(job.kind)
            locations.write_json(f"{job.output}/zarr.json", metadata, exclusive=True)


def coordinate(
    submission: Submission,
    venue: Venue | None,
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
    watch = Watch(job.inputs(), job.options, submission.versions)
    run = Run(job.kind, submission.identity, watch, Lease(job.output, attempt))
    try:
        with repeating(run.renew, RENEWAL_SECONDS):
            # A result that an earlier attempt left half swapped in has just been recomputed.
            recompute = submission.overwrite and not replacement.is_swapping(job.output)
            run.settle()
            if not is_finished(job, submission.identity, overwrite=replaceable) or recompute:
                with watcher(run.progress), venue(job, run) if venue else nullcontext():
                    run.complete(job.execute)
    except BaseException as error:
        if not (is_moving and is_moving()):
            run.fail(error)
        raise
    run.end("done")
