"""The rules for reruns: whether a job may resume, replace or not touch what its output holds."""

from collections.abc import Iterable, Mapping
from typing import Any

from distsparse.errors import InputError
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import groups


def refuse_overlap(output: str, inputs: Iterable[str | None]) -> None:
    for location in filter(None, inputs):
        if f"{location}/".startswith(f"{output}/") or output.startswith(f"{location}/"):
            raise InputError(
                f"The output {output} overlaps the input {location}. Choose a separate output."
            )


def is_finished(output: str, identity: Mapping[str, Any], overwrite: bool) -> bool:
    """Whether `output` holds this job's result. Raise if it belongs to something else."""
    groups.refuse_foreign(output)
    held = groups.store_attributes(output) or {}
    if held.get("job_id") == identity["job_id"]:
        return held["complete"]
    if "job_id" not in held or overwrite:
        groups.check_output(output, overwrite=overwrite)
    elif not was_refused(output):
        raise InputError(
            f"{output} holds another job, with {_difference(held, identity)}. "
            "Choose another output, or replace it with `overwrite=True`."
        )
    return False


def was_refused(output: str) -> bool:
    """Whether the job in `output` met bad input, so that it can never finish."""
    held, attempt = groups.store_attributes(output) or {}, latest_attempt(output)
    if held.get("complete") or attempt is None:
        return False
    return attempt.state == "refused" and attempt.job_id == held.get("job_id")


def _difference(held: Mapping[str, Any], identity: Mapping[str, Any]) -> str:
    def changed(section: str) -> list[str]:
        old, new = held.get(section, {}), identity[section]
        return [name for name in {**old, **new} if old.get(name) != new.get(name)]

    if names := changed("parameters") + changed("read_options"):
        return f"a different {', '.join(names)}"
    return f"different or changed input ({', '.join(changed('fingerprints'))})"
