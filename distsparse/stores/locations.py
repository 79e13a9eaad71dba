"""Small files and folders, at a path or any fsspec URL."""

import errno
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec

from distsparse.errors import InputError, without_secrets
from distsparse.stores import urls
from distsparse.stores.patient import PatientFileSystem

Location = str | os.PathLike[str]

_NO_HARD_LINKS = (errno.EOPNOTSUPP, errno.EPERM, errno.ENOSYS, errno.EXDEV)


def absolute(location: Location) -> str:
    """A path or URL in the form that means the same in every process, and ends in its name."""
    text = os.fspath(location).removeprefix("file://")
    if "://" in text:
        return urls.move_query(text).rstrip("/")
    return str(Path(text).expanduser().resolve())


def public(location: Location) -> str:
    """The form of `location` that may be stored and shown: it has no secrets."""
    return without_secrets(absolute(location))


def is_local(location: Location) -> bool:
    return "://" not in os.fspath(location).removeprefix("file://")


def is_within(location: Location, folder: Location) -> bool:
    """Whether `location` is `folder`, or lies below it."""
    return f"{public(location)}/".startswith(f"{public(folder)}/")


def refuse_to_replace(output: Location, inputs: Iterable[Location | None]) -> None:
    """Refuse an output that is, or holds, something that the command reads."""
    for location in filter(None, inputs):
        if is_within(location, output):
            raise InputError(
                f"The output {output} overlaps the input {location}. Choose a separate output."
            )


def filesystem(location: Location) -> tuple[PatientFileSystem, str]:
    """The file system that holds `location`, and the path within it."""
    location = absolute(location)
    try:
        if is_local(location):
            files, path = fsspec.filesystem("file"), location
        elif urls.is_web(location):
            from distsparse.stores.web import WebFileSystem

            files, path = WebFileSystem(), location
        else:
            # Other processes write these stores, so a remembered listing would be stale.
            files, path = fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}") from None
    return PatientFileSystem(files, location), path


def read_json(location: Location) -> Any:
    """The contents of a small JSON file, or None if there is no such file, or none as yet."""
    files, path = filesystem(location)
    try:
        return json.loads(files.cat_file(path) or "null")
    except FileNotFoundError, NotADirectoryError:
        return None
    except PermissionError:
        if urls.is_web(path):  # A presigned link opens one file, and none below it.
            return None
        raise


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
            if exclusive and error.errno and files.exists(path):
                raise FileExistsError(public(location)) from error
            raise
        return
    with partial_file(path) as partial:
        with partial.open("wb") as file:
            yield file
        if not exclusive:
            partial.replace(path)
        elif not _link(partial, path):
            Path(path).touch(exist_ok=False)  # Until the next line, readers find it empty.
            partial.replace(path)


@contextmanager
def partial_file(path: str) -> Iterator[Path]:
    """A name beside a local `path`, for a file that is to be renamed to it or else removed."""
    partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def copy_file(source: str, target: str) -> None:
    """Make `target` a whole copy of `source` on the same store, by a hard link if possible."""
    files, path = filesystem(target)
    if not is_local(target):
        files.cp_file(filesystem(source)[1], path)
        return
    with partial_file(path) as partial:
        if not _link(source, partial):
            shutil.copyfile(source, partial)
        partial.replace(path)


def _link(source: Location, target: Location) -> bool:
    """Make a hard link, and return whether the volume has such things."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno in _NO_HARD_LINKS:
            return False
        raise
    return True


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
