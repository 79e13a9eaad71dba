"""Starting a job on threads or on a Dask client."""

import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from distsparse.jobs.runtime.coordinator import Venue, coordinate, prepare
from distsparse.jobs.runtime.job import Job

if TYPE_CHECKING:
    from distributed import Client


def run_job(job: Job, *, client: Client | None = None, overwrite: bool = False) -> None:
    """Run or resume `job` on `client`, else on the current Dask client, else in threads."""
    if submission := prepare(job, overwrite=overwrite):
        coordinate(submission, venue_of(client or current_client()))


def current_client() -> Client | None:
    # Importing Dask's scheduler takes longer than a small job; without it there is no client.
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.Client.current()
    return None


def venue_of(client: Client | None) -> Venue | None:
    if client is None:
        return None
    from distsparse.jobs.dask.joining import joined

    return partial(joined, client)
