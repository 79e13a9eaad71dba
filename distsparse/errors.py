"""The errors that blame the input or the surroundings, and what a message may show.

A message names an option by its keyword, in backticks: `id_column`, or `on_invalid='skip'`. The
command line turns those into its flags. Errors and log records are made `printable` here, so code
that writes one need not think of that.
"""

import logging
import re

# A password may hold a bare "/", which a port never precedes. Azure names a container before "@".
_CREDENTIALS = re.compile(r"(?<=://)(?<!abfs://)(?<!abfss://)(?:[^/\s]*|[^/\s:]*:(?!\d+/)\S*)@")
_QUERY = re.compile(r"""(://[^\s?'"]*)\?[^\s"\\]*(?<![.,:;)'])""")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_secrets(text: str) -> str:
    """`text` without the user names, passwords and query strings of the URLs in it."""
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", text)) if "://" in text else text


def printable(text: str) -> str:
    """`text` without secrets, and with the characters that steer a terminal spelt out."""
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], without_secrets(text))


class InputError(ValueError):
    """Bad data or parameters. The message says what is wrong, where, and what to do.

    It is a `ValueError`. A command that meets one exits with 2.

    Examples
    --------
    >>> import distsparse
    >>> try:
    ...     distsparse.open_cube("typo.zarr")
    ... except distsparse.InputError as error:
    ...     print(error)
    /.../typo.zarr does not exist.
    """

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class InputChanged(InputError):
    """An input was changed while a job read it."""


class UnfitCluster(InputError):
    """The job is sound, but these workers cannot run it."""


class JobError(OSError):
    """A failure of the cluster or the store rather than of the input. The message names it."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Stopped(JobError):
    """The job was cancelled, or has lost its hold on the output."""


class StoreOutage(JobError):
    """A store that failed for longer than it was waited for."""


class _PrintableRecords(logging.Handler):
    """Cleans the package's records for all later handlers. A filter would miss child loggers."""

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = printable(record.getMessage()), None
        is_alone = _package_log.handlers == [self] and not logging.root.handlers
        if is_alone and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)


_package_log = logging.getLogger("distsparse")
_package_log.handlers.insert(0, _PrintableRecords())
