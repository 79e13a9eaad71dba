"""Small files and folders, at a path or any fsspec URL."""

import io
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec

from distsparse.errors import InputError

Location = str | os.PathLike[str]


def absolute(location: Location) -> str:
    """A URL as it is, or a path in the form that means the same in every process."""
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve())


def is_local(location: Location) -> bool:
    return "://" not in absolute(location)


def filesystem(location: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `location`, and the path within it."""
    location = absolute(location)
    if is_local(location):
        return fsspec.filesystem("file"), location
    try:
        # Other processes write these stores, so a remembered listing would be stale.
        return fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}") from error


def read_json(location: Location) -> Any:
    """The contents of a small JSON file, or None if there is no such file."""
    files, path = filesystem(location)
    try:
        return json.loads(files.cat_file(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_json(location: Location, value: Any, *, exclusive: bool = False) -> None:
    with whole_file(location, exclusive=exclusive) as file:
        file.write(json.dumps(value).encode())


@contextmanager
def whole_file(location: Location, *, exclusive: bool = False) -> Iterator[IO[bytes]]:
    """Yield a file that appears whole. If `exclusive`, all writers but one get FileExistsError."""
    files, path = filesystem(location)
    if not is_local(location):
        yield (content := io.BytesIO())
        try:
            files.pipe_file(path, content.getvalue(), mode="create" if exclusive else "overwrite")
        except OSError as error:
            # s3fs reports a failed precondition as an invalid argument.
            if exclusive and files.exists(path):
                raise FileExistsError(location) from error
            raise
        return
    partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
        (os.link if exclusive else os.replace)(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def list_names(location: Location) -> list[str]:
    """The names in a folder; none if it does not exist."""
    files, path = filesystem(location)
    try:
        return sorted(name.rstrip("/").rpartition("/")[2] for name in files.ls(path, detail=False))
    except FileNotFoundError:
        return []


def remove(location: Location) -> None:
    """Delete a file or folder, if it exists."""
    files, path = filesystem(location)
    with suppress(FileNotFoundError):
        if is_local(location):
            files.rm(path, recursive=True)
        else:
            # `rm` would expand a name such as `run[1]` as a pattern, and match other stores.
            for name in files.find(path):
                files.rm_file(name)
