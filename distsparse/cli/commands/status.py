"""`distsparse status`."""

from typing import Annotated, Any

from cyclopts import Parameter

from distsparse.cli.flags import with_flags

_EXIT_STATUS = {"done": 0, "refused": 2}


def status(
    output: str, /, *, watch: bool = False, as_json: Annotated[bool, Parameter("--json")] = False
) -> int:
    """Show a job's state, progress, rate and time left, or why it failed.

    Parameters
    ----------
    output
        The job's output.
    watch
        Follow the job to its end, and exit with its own status.
    as_json
        Print one JSON object.
    """
    import json
    import time

    from distsparse.cli.progress import showing
    from distsparse.jobs.runtime.control import job_status
    from distsparse.jobs.runtime.lease import RENEWAL_SECONDS

    current = job_status(output)
    with showing(lambda: current):
        while watch and current["state"] == "running":
            time.sleep(RENEWAL_SECONDS / 2)
            current = job_status(output)
    print(json.dumps(current) if as_json else _describe(current))
    return _EXIT_STATUS.get(current["state"], 1) if watch else 0


def _describe(current: dict[str, Any]) -> str:
    from distsparse.cli.progress import describe_progress

    lines = [f"{current['output']}: {current['state']}"]
    if "phase" in current and current["state"] != "done":
        lines.append(describe_progress(current).capitalize())
    if current.get("dashboard"):
        lines.append(f"Dashboard: {current['dashboard']}")
    if current["state"] == "dead":
        lines.append("Cause: its process was killed, or lost the store.")
    elif current["error"] and current["state"] != "cancelled":
        lines.append(f"Cause: {with_flags(current['error'])}")
    if current["state"] not in ("running", "done", "refused"):
        lines.append("Finished work is kept. Run the same command again to resume.")
    if current["state"] != "done" and current["has_result"]:
        lines.append("The output still holds a whole result.")
    return "\n".join(lines)
