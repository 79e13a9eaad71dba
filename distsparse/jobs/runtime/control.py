"""Asking after a job and stopping it, through its output store alone."""

import time
from typing import Any

from distsparse.errors import InputError
from distsparse.jobs.runtime.lease import RENEWAL_SECONDS, latest_attempt, request_cancel
from distsparse.stores import groups, locations


def job_status(output: locations.Location) -> dict[str, Any]:
    """The state and progress of the job that writes `output`.

    `state` is "running", "done", "failed", "refused" (bad input), "cancelled", "interrupted", or
    "dead": it stopped without a word. `error` gives the cause of a failure.
    """
    output = locations.absolute(output)
    groups.open_store(output, allow_incomplete=True)
    attempt, attributes = latest_attempt(output), groups.store_attributes(output) or {}
    if attempt is None and not attributes["complete"]:
        raise InputError(f"No job has started in {output}.")
    status = {"output": output, "kind": attributes[groups.KIND], "state": "done", "error": None}
    if attempt is not None:
        status |= {"attempt": attempt.number, "core_seconds": attempt.core_seconds}
        status |= attempt.progress
        # A job that died between its last write and saying so is done all the same.
        if not (attributes["complete"] and attributes.get("job_id") == attempt.job_id):
            status |= {"state": attempt.state, "error": attempt.error}
    if status["state"] == "running" and attempt is not None:
        return status | {"dashboard": attempt.dashboard}
    summary = attributes.get("summary") if status["state"] == "done" else None
    return status | {"seconds_left": None, "summary": summary}


def cancel_job(output: locations.Location) -> dict[str, Any]:
    """Stop the job that writes `output`, wait until it has, and return its status.

    Its finished work is kept, and running it again resumes it.
    """
    status = job_status(output)
    attempt = latest_attempt(status["output"])
    # A detached job that seems dead may yet be restarted by its scheduler.
    if attempt is not None and attempt.state in ("running", "dead"):
        request_cancel(status["output"], attempt)
    while status["state"] == "running":
        time.sleep(RENEWAL_SECONDS / 5)
        status, latest = job_status(output), latest_attempt(status["output"])
        if attempt and latest and latest.submission != attempt.submission:
            break
    return status
