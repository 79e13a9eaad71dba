"""A job's state, and its exclusive, expiring hold on its output store.

Each attempt owns one numbered file in the store. Creating the next number is exclusive, on a disk
and on an object store alike, and the highest number holds the lease. Its holder rewrites it every
second with its progress and a new expiry time, so the same file tells how the job is doing.
"""

import logging
import os
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal

import psutil

from distsparse.errors import InputError
from distsparse.stores import locations
from distsparse.stores.outages import patience

logger = logging.getLogger(__name__)

State = Literal["running", "done", "failed", "refused", "cancelled", "interrupted", "dead"]

RENEWAL_SECONDS = 1.0


@cache
def _machine() -> str:
    """Names the space in which process ids are valid. Containers may share a host name."""
    return f"{socket.gethostname()} {psutil.Process(psutil.pids()[0]).create_time()}"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One run of a job. `submission` is shared by the attempts that one command leads to."""

    job_id: str
    submission: str
    number: int = 0
    state: State = "running"
    error: str | None = None
    expires: float = 0.0
    detached: bool = False
    machine: str = field(default_factory=_machine)
    pid: int = field(default_factory=os.getpid)
    dashboard: str | None = None
    core_seconds: float = 0.0
    progress: dict[str, Any] = field(default_factory=dict)

    def is_alive(self) -> bool:
        if self.state != "running" or time.time() > self.expires:
            return False
        # Dask restarts a detached job whose process dies, so only its expiry tells.
        return self.detached or self.machine != _machine() or _is_running(self.pid)


def latest_attempt(output: str) -> Attempt | None:
    """The last attempt to write `output`. One that stopped without saying so is "dead"."""
    names = [name for name in locations.list_names(f"{output}/job") if name.startswith("attempt-")]
    numbers = [int(name[8:-5]) for name in names if name.endswith(".json")]
    attempt = (_read(output, max(numbers)) or _claim(output, max(numbers))) if numbers else None
    if attempt and attempt.state == "running" and not attempt.is_alive():
        return replace(attempt, state="dead")
    return attempt


def request_cancel(output: str, attempt: Attempt) -> None:
    locations.write_json(_cancel_file(output, attempt), time.time())


def is_cancelled(output: str, attempt: Attempt) -> bool:
    return locations.read_json(_cancel_file(output, attempt)) is not None


class Lease:
    """The right to write one output. Taking it waits for a dead holder and refuses a live one."""

    def __init__(self, output: str, attempt: Attempt) -> None:
        self.output = output
        self.attempt = attempt
        while True:
            earlier = self._wait_for_holder()
            resumed = earlier and earlier.job_id == attempt.job_id and earlier.state != "done"
            self.attempt = replace(
                attempt,
                number=earlier.number + 1 if earlier else 1,
                core_seconds=earlier.core_seconds if earlier and resumed else 0.0,
            )
            with suppress(FileExistsError):
                self._write(exclusive=True)
                break
        # Room for saying that the disk is full.
        locations.write_json(f"{output}/job/reserve", " " * 16_000)

    @property
    def location(self) -> str:
        return _attempt_file(self.output, self.attempt.number)

    def renew(self, **changes: Any) -> None:
        self.attempt = replace(self.attempt, **changes)
        self._write()

    def end(self, state: State, **changes: Any) -> None:
        locations.remove(f"{self.output}/job/reserve")
        self.renew(state=state, **changes)

    def is_superseded(self) -> bool:
        return _read(self.output, self.attempt.number + 1) is not None

    def _write(self, *, exclusive: bool = False) -> None:
        # A detached job gets the time to be given up on one worker and restarted on another.
        term = patience() * (3 if self.attempt.detached else 1)
        self.attempt = replace(self.attempt, expires=time.time() + term)
        locations.write_json(self.location, asdict(self.attempt), exclusive=exclusive)

    def _wait_for_holder(self) -> Attempt | None:
        first = holder = latest_attempt(self.output)
        if first and first.submission == self.attempt.submission:
            return first
        announce_at = time.monotonic() + 3 * RENEWAL_SECONDS
        while first and holder and holder.state == "running":
            if (holder.number, holder.expires) != (first.number, first.expires):
                raise InputError(
                    f"A running job is writing {self.output}. Follow it with `distsparse status`, "
                    "stop it with `distsparse cancel`, or choose another output."
                )
            if time.monotonic() > announce_at:
                seconds, announce_at = holder.expires - time.time(), float("inf")
                logger.info("The last job on this output is silent. Waiting %.0f s.", seconds)
            time.sleep(RENEWAL_SECONDS / 5)
            holder = latest_attempt(self.output)
        return holder


def _read(output: str, number: int) -> Attempt | None:
    record = locations.read_json(_attempt_file(output, number))
    return Attempt(**record) if record else None


def _claim(output: str, number: int) -> Attempt | None:
    """An attempt whose file is still empty, as it is at first on a volume without hard links."""
    files, path = locations.filesystem(_attempt_file(output, number))
    with suppress(FileNotFoundError):
        expires = files.modified(path).timestamp() + patience()
        return Attempt(job_id="", submission="", number=number, expires=expires, machine="")
    return None


def _attempt_file(output: str, number: int) -> str:
    return f"{output}/job/attempt-{number:04}.json"


def _cancel_file(output: str, attempt: Attempt) -> str:
    return f"{output}/job/cancel-{attempt.submission}.json"


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
