"""Handing a job to the cluster, so that it outlives the client."""

import time
from functools import partial

from distributed import Client, fire_and_forget, get_worker, worker_client

from distsparse.jobs.dask import internals, preflight
from distsparse.jobs.dask.executor import DaskExecutor, Opaque
from distsparse.jobs.dask.joining import joined
from distsparse.jobs.dask.stalls import movable
from distsparse.jobs.runtime.coordinator import Submission, coordinate, start_store
from distsparse.jobs.runtime.executors import POLL_SECONDS, task_key
from distsparse.jobs.runtime.lease import latest_attempt


def detach(submission: Submission, client: Client) -> None:
    """Start the job in a task, and return once it holds its output.

    If the worker that runs the task is lost or stalls, it runs again elsewhere and the job resumes.
    """
    job = submission.job
    executor = DaskExecutor(client, check=lambda: None, topic="")
    preflight.prepare_scheduler(client)
    start_store(job)
    preflight.check_workers(executor, job, f"{job.output}/zarr.json")

    key = movable(task_key("coordinate"))
    coordinator = client.submit(_coordinate, Opaque(submission), key=key)
    fire_and_forget(coordinator)
    while not coordinator.done():
        attempt = latest_attempt(job.output)
        if attempt and attempt.submission == submission.token:
            return
        executor.workers()  # It raises if the scheduler has stalled.
        time.sleep(POLL_SECONDS / 2)
    executor.result(coordinator)


def _coordinate(submission: Opaque) -> None:
    is_moving = partial(internals.is_leaving, get_worker())
    # The task leaves the worker's thread pool, and Dask retires no worker that has such a task.
    with worker_client() as client:
        coordinate(submission.open(), partial(joined, client), is_moving=is_moving)
