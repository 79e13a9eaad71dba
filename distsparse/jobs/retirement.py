"""A Dask preload with which SIGTERM lets a worker finish its tasks before it leaves.

    dask worker --no-nanny --preload distsparse.jobs.retirement

Dask's own handler drops the running tasks and the results that only this worker holds, and counts
the loss against those tasks: the fourth such loss fails the job.
"""

import asyncio
import signal
from contextlib import suppress
from types import FrameType

from distributed import Worker

from distsparse.jobs.dask import internals

_POLL_SECONDS = 0.05


def dask_setup(worker: Worker) -> None:
    """Dask calls this as the worker starts, after it has installed its own handler."""

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        if not internals.is_leaving(worker):
            worker.loop.add_callback(_retire, worker)
        elif callable(stop_at_once):
            stop_at_once(number, frame)

    stop_at_once = signal.signal(signal.SIGTERM, on_sigterm)


async def _retire(worker: Worker) -> None:
    internals.start_no_more_tasks(worker)
    # Partitions and coordinators, which may run for hours, have left the thread pool and are not
    # counted. They resume elsewhere.
    while internals.is_busy(worker):
        await asyncio.sleep(_POLL_SECONDS)
    with suppress(OSError):  # The scheduler may be stopping too.
        await worker.scheduler.retire_workers(workers=[worker.address])
    await worker.close(reason="sigterm")
