"""The one rule for a store that fails: a passing fault is retried, and a lasting one is named."""

import asyncio
import errno
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from distsparse.errors import JobError, StoreOutage, without_secrets

logger = logging.getLogger(__name__)


_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PASSING_ERRNOS = {errno.ESTALE, errno.EBUSY, errno.EHOSTUNREACH, errno.ENETUNREACH}
_PASSING_STATUSES = {408, 429, *range(500, 600)} - {501}  # 501 is "not implemented".
# The errors of botocore and aiohttp go by name, since neither need be installed.
_CLIENT_LIBRARIES = ("botocore", "aiohttp")
_PASSING_CLASSES = {
    *("ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError"),
    *("ClientConnectionError", "ClientPayloadError"),
}
_LASTING_CLASSES = {"SSLError", "ClientSSLError"}

_is_patient = ContextVar("is_patient", default=True)


def patience() -> float:
    """The seconds for which a process or a store may be silent before it is given up."""
    return float(os.environ.get("DISTSPARSE_TIMEOUT", 30))


def retrying[Result](location: str, request: Callable[[], Result]) -> Result:
    """The result of `request()`, which is repeated while the store at `location` is out."""
    outage = _Outage(location)
    while True:
        try:
            return request()
        except Exception as error:
            time.sleep(outage.pause_after(error))


async def retrying_async[Result](location: str, request: Callable[[], Awaitable[Result]]) -> Result:
    outage = _Outage(location)
    while True:
        try:
            return await request()
        except Exception as error:
            await asyncio.sleep(outage.pause_after(error))


@contextmanager
def impatient() -> Iterator[None]:
    """Try each request of this thread once, where a late success would be of no use."""
    token = _is_patient.set(False)
    try:
        yield
    finally:
        _is_patient.reset(token)


def is_passing(error: BaseException) -> bool:
    """Whether `error`, or what caused it, may well go away by itself."""
    classes = {base.__name__ for base in type(error).__mro__}
    if isinstance(error, JobError) or classes & _LASTING_CLASSES:
        return False
    return (
        bool(classes & _PASSING_CLASSES)
        or getattr(error, "errno", None) in _PASSING_ERRNOS
        or _http_status(error) in _PASSING_STATUSES
        or (error.__cause__ is not None and is_passing(error.__cause__))
    )


def describe(error: BaseException) -> str:
    """Another library's error, as part of one of our sentences."""
    return " ".join(without_secrets(str(error)).split())[:300].rstrip(".") or type(error).__name__


def _http_status(error: BaseException) -> object:
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(error, "status", None)


class _Outage:
    """The failures of one request."""

    def __init__(self, location: str) -> None:
        self._location, self._began, self._pause = location, time.monotonic(), _FIRST_PAUSE

    def pause_after(self, error: Exception) -> float:
        """The seconds to wait before the next try. Raise if there is to be none."""
        # The causes are dropped, since a traceback would show the URLs in them, secrets and all.
        if not is_passing(error):
            if type(error).__module__.startswith(_CLIENT_LIBRARIES):
                raise JobError(f"Cannot reach {self._location}: {describe(error)}.") from None
            try:
                raise error
            finally:
                del error  # The cycle with this frame would pin every caller's arrays in memory.
        seconds = time.monotonic() - self._began
        if seconds >= patience() or not _is_patient.get():
            raise StoreOutage(
                f"The store that holds {self._location} has failed for {seconds:.0f} s: "
                f"{describe(error)}. Try again when it is back."
            ) from None
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        if pause < self._pause == _LONGEST_PAUSE:
            logger.info("Waiting for the store that holds %s: %s", self._location, describe(error))
        return pause
