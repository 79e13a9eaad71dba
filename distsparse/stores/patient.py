"""An fsspec file system, and its files, that ride out an outage."""

import io
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from fsspec import AbstractFileSystem

from distsparse.stores.outages import retrying

# The usual read-ahead of 50 MB would dwarf the blocks that workers ask for.
_READ_AHEAD = 2**22


class PatientFileSystem:
    """Has the methods of `files`, and retries each call. Messages name `location`."""

    def __init__(self, files: AbstractFileSystem, location: str) -> None:
        self._files, self._location = files, location

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._files, name)
        return lambda *args, **kwargs: retrying(self._location, partial(method, *args, **kwargs))

    def open(self, path: str) -> IO[bytes]:
        """Open a file for reading."""
        opener = partial(self._files.open, path, "rb", block_size=_READ_AHEAD)
        return io.BufferedReader(_PatientFile(opener, self._location))


class _PatientFile(io.RawIOBase):
    """After a failed read, it opens the file again and goes on from the same place."""

    def __init__(self, opener: Callable[[], Any], location: str) -> None:
        self._open, self._location, self._position = opener, location, 0
        self._file: Any = None
        self._file = retrying(location, opener)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self._position = self._use(lambda file: file.seek(0, io.SEEK_END))
        position = offset + (0 if whence == io.SEEK_SET else self._position)
        if position < 0:
            raise OSError("Cannot seek to before the start of the file.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        content = self._use(lambda file: file.read(len(view)))
        view[: len(content)] = content
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _use(self, action: Callable[[Any], Any]) -> Any:
        def attempt() -> Any:
            file, self._file = self._file or self._open(), None
            file.seek(self._position)
            result = action(file)
            self._file = file
            return result

        return retrying(self._location, attempt)
