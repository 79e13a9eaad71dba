"""Asking after a job and stopping it, through its output store alone."""

import time
from typing import Any

from distsparse.errors import InputError
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS, Attempt, latest_attempt, request_cancel
from distsparse.stores import groups, locations, replacement


def job_status(output: locations.Location) -> dict[str, Any]:
    """The state and progress of the job that writes `output`.

    Parameters
    ----------
    output
        The job's output: a path or URL. Nothing else is needed, wherever the job runs.

    Returns
    -------
    dict
        `state` is "running", "done", "failed", "refused" (bad input), "cancelled", "interrupted",
        or "dead": it stopped without a word. `error` gives the cause of a failure. A running job
        has its `phase`, `done`, `total`, `rate` and `seconds_left`, and a finished one its
        `summary`. `has_result` says whether a whole result can be read, if only an earlier one.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> _ = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> status = distsparse.job_status("iris.zarr")
    >>> status["state"], status["summary"]["samples"]
    ('done', 75)
    """
    output = locations.absolute(output)
    groups.open_store(output, allow_incomplete=True)
    attempt, attributes = latest_attempt(output), groups.store_attributes(output) or {}
    if attempt is None and not attributes["complete"]:
        raise InputError(f"No job has started in {output}.")
    status = {
        "output": locations.public(output),
        "kind": attributes[groups.KIND],
        "state": "done",
        "error": None,
        "has_result": attributes["complete"],
    }
    if attempt is not None:
        status |= {"attempt": attempt.number, "core_seconds": attempt.core_seconds}
        status |= attempt.progress
        if not _ended_unannounced(output, attempt, attributes):
            status |= {"state": attempt.state, "error": attempt.error}
    if status["state"] == "running" and attempt is not None:
        return status | {"dashboard": attempt.dashboard}
    summary = attributes.get("summary") if status["state"] == "done" else None
    return status | {"seconds_left": None, "summary": summary}


def _ended_unannounced(output: str, attempt: Attempt, attributes: dict[str, Any]) -> bool:
    """A job that died between its last write and saying so is done all the same."""
    wrote_it = attributes.get("job_id") == attempt.job_id and (
        attributes.get("attempt", attempt.number) == attempt.number
    )
    is_over = attempt.state != "running" and attributes["complete"]
    return wrote_it and is_over and not replacement.is_swapping(output)


def cancel_job(output: locations.Location) -> dict[str, Any]:
    """Stop the job that writes `output`, wait until it has, and return its status.

    Its finished work is kept, and running it again resumes it.

    Parameters
    ----------
    output
        The job's output: a path or URL. A job that has ended is left as it is.

    Returns
    -------
    dict
        What `job_status` says once the job has stopped.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> _ = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.cancel_job("iris.zarr")["state"]
    'done'
    """
    output = locations.absolute(output)
    status = job_status(output)
    attempt = latest_attempt(output)
    # A detached job that seems dead may yet be restarted by its scheduler.
    if attempt is not None and attempt.state in ("running", "dead"):
        request_cancel(output, attempt)
    while status["state"] == "running":
        time.sleep(RENEWAL_SECONDS / 5)
        status, latest = job_status(output), latest_attempt(output)
        if attempt and latest and latest.submission != attempt.submission:
            break
    return status
