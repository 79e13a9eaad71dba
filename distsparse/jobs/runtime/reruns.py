"""The rules for reruns: whether a job may resume, replace or not touch what its output holds."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from distsparse.errors import InputError
from distsparse.io.fingerprints import first_fingerprint
from distsparse.io.options import ReadOptions
from distsparse.jobs.runtime.job import Job, as_stored, given_options
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import groups, locations


def refuse_overlap(job: Job) -> None:
    locations.refuse_to_replace(job.output, job.files())
    for location in filter(None, job.locations().values()):
        if locations.is_within(job.output, location):
            raise InputError(
                f"The output {job.output} overlaps the input {location}. Choose a separate output."
            )


def is_finished(job: Job, identity: Mapping[str, Any], *, overwrite: bool) -> bool:
    """Whether the output holds this job's result. Raise if it belongs to something else."""
    groups.refuse_foreign(job.output)
    held = groups.store_attributes(job.output) or {}
    if "job_id" not in held:
        groups.check_output(job.output, overwrite=overwrite)
        return False
    if held["job_id"] == identity["job_id"]:
        return held["complete"]
    if overwrite or was_refused(job.output):
        return False
    if held["format_version"] == 1 and held[groups.KIND] == job.kind:
        if not (difference := _difference_from_version_1(job, held, identity)):
            return held["complete"]
    else:
        difference = _difference(held, identity) or "another kind of result"
    raise InputError(
        f"{job.output} holds another job, with {difference}. "
        "Choose another output, or replace it with `overwrite=True`."
    )


def was_refused(output: str) -> bool:
    """Whether the job in `output` met bad input, so that it can never finish."""
    held, attempt = groups.store_attributes(output) or {}, latest_attempt(output)
    if held.get("complete") or attempt is None:
        return False
    return attempt.state == "refused" and attempt.job_id == held.get("job_id")


def _difference(held: Mapping[str, Any], identity: Mapping[str, Any]) -> str | None:
    def changed(section: str) -> list[str]:
        old, new = held.get(section, {}), identity[section]
        return [name for name in {**old, **new} if old.get(name, ...) != new.get(name, ...)]

    if names := changed("parameters") + changed("read_options"):
        return f"a different {', '.join(names)}"
    roles = changed("fingerprints")
    return f"different or changed input ({', '.join(roles)})" if roles else None


def _difference_from_version_1(
    job: Job, held: Mapping[str, Any], identity: Mapping[str, Any]
) -> str | None:
    """Version 1 stored parameters as they were spelt, and took fingerprints in its own way."""
    then = {
        "parameters": _respelt(job, held["parameters"]),
        "read_options": as_stored(given_options(ReadOptions(**held["read_options"]))),
        "fingerprints": held["fingerprints"],
    }
    now = {role: first_fingerprint(source, job.options) for role, source in job.inputs().items()}
    return _difference(then, {**identity, "fingerprints": now})


def _respelt(job: Job, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """What `parameters()` says of a job like this one that is given these."""
    fields = {field.name for field in dataclasses.fields(job)}
    if "settings" not in fields:
        return parameters
    given = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in parameters.items()
    }
    own: dict[str, Any] = {name: given.pop(name) for name in fields & given.keys()}
    own["settings"] = given
    try:
        return as_stored(dataclasses.replace(job, **own).parameters())
    except InputError:
        return parameters
