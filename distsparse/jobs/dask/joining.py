"""Putting a run on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client

from distsparse.jobs.dask import preflight
from distsparse.jobs.dask.executor import DaskExecutor
from distsparse.jobs.dask.monitor import monitored, page_address
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.run import Run


@contextmanager
def joined(client: Client, job: Job, run: Run) -> Iterator[None]:
    """While the block lasts, `run` sends its tasks to the cluster, and shows on its dashboard."""
    run.executor = executor = DaskExecutor(client, run.link.check, run.link.topic)
    preflight.check_scheduler(client)
    run.dashboard = page_address(client)
    name = f"{job.kind} {job.output.rpartition('/')[2]}"
    with monitored(client, job, run.progress, run.link), executor.span(name):
        with run.phase("preflight"):
            preflight.check_workers(executor, job, run.marker)
        yield
