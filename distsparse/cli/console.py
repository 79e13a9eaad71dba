"""Standard output on which a command may print users' labels, ids and URLs as they come."""

import io
import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import TextIO

from distsparse.errors import printable


def plain_output() -> AbstractContextManager[object]:
    """While the block runs, what is printed shows no secret, and cannot steer the terminal."""
    return redirect_stdout(_PlainText(sys.stdout))  # type: ignore[type-var]


class _PlainText(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        # What the console cannot spell is escaped, as Python does on standard error.
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(printable(text).encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        if not self._stream.closed:
            self._stream.flush()

    def isatty(self) -> bool:
        return not self._stream.closed and self._stream.isatty()
