"""Opening and listing users' files, at a path or any fsspec URL."""

import errno
import io
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from fsspec.spec import AbstractBufferedFile

from distsparse.errors import InputError
from distsparse.stores import locations

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_READ_AHEAD = 2**22
_MARK_WITHIN = 2**20
_FAULTS_OF_THE_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.EBUSY)


def compression_of(location: str) -> str | None:
    return _COMPRESSIONS.get(PurePosixPath(location).suffix.lower())


def suffix_of(location: str) -> str:
    """The extension in lower case, past any compression: ".csv" for "A.CSV.gz"."""
    path = PurePosixPath(location.lower())
    return (path.with_suffix("") if compression_of(location) else path).suffix


def open_file(location: str) -> IO[bytes]:
    """Open a file for reading, decompressing it if its name says so."""
    compression = compression_of(location)
    if "://" not in location and not compression:
        return open(location, "rb")  # noqa: PTH123 - pathlib adds a tenth to a small image.
    files, path = locations.filesystem(location)
    # The usual read-ahead of 50 MB would dwarf the blocks that workers ask for.
    file = files.open(path, "rb", block_size=_READ_AHEAD, compression=compression)
    # fsspec's own files cannot limit the length of a line.
    return io.BufferedReader(file) if isinstance(file, AbstractBufferedFile) else file


def list_files(folder: str) -> list[str]:
    """The files below `folder`, relative to it, with "2" before "10". Hidden ones are left out."""
    if locations.is_local(folder):
        names = []
        for parent, children, file_names in os.walk(folder, followlinks=True):
            children[:] = filter(_is_content, children)
            prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
            names += [prefix + name for name in file_names if _is_content(name)]
    else:
        files, path = locations.filesystem(folder)
        names = [name[len(path) :].lstrip("/") for name in files.find(path)]
        names = [name for name in names if name and all(map(_is_content, name.split("/")))]
    return sorted(names, key=lambda name: (_DIGITS.sub(_padded, name), name))


_DIGITS = re.compile(r"\d+")


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)


def _is_content(name: str) -> bool:
    # A result written into the input's folder must not change that input.
    return not name.startswith((".", "__MACOSX")) and not name.endswith((".zarr", ".partial"))


@contextmanager
def reading(place: str, kind: str) -> Iterator[None]:
    """Blame the file for whatever a format's library raises while it reads it."""
    try:
        yield
    except (InputError, ConnectionError, TimeoutError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{place} does not exist.") from error
    except PermissionError as error:
        raise InputError(f"There is no permission to read {place}.") from error
    except MemoryError as error:
        raise InputError(f"{place} declares more data than fits in memory.") from error
    except Exception as error:
        # The libraries share no exception class: a cut file raises anything from EOFError to
        # IndexError.
        if getattr(error, "errno", None) in _FAULTS_OF_THE_MACHINE:
            raise
        reason = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise InputError(
            f"{place} cannot be read as {kind}: {reason}. If it was cut short, copy it again."
        ) from error


@contextmanager
def new_file(
    location: locations.Location, mark: bytes, *, overwrite: bool = False
) -> Iterator[Any]:
    """Yield a binary file that appears at `location` only if the block ends well.

    It replaces an earlier output of its kind, which has `mark` near one end, but no other file.
    """
    location = locations.absolute(location)
    files, path = locations.filesystem(location)
    if files.isdir(path):
        raise InputError(f"{location} is a folder. Name a file to write.")
    if not overwrite and files.exists(path) and (size := files.size(path)):
        starts = (0, max(0, size - _MARK_WITHIN))
        ends = (files.cat_file(path, start=at, end=min(size, at + _MARK_WITHIN)) for at in starts)
        if not any(mark in end for end in ends):
            raise InputError(
                f"{location} exists and was not written by this command. Choose another output, "
                "or replace it with `overwrite=True`."
            )
    draft = f"{path}.{uuid.uuid4().hex[:8]}.partial"
    if locations.is_local(location):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with files.open(draft, "wb") as file:
            yield file
        # `mv` would read a name such as `out[1].csv` as a pattern.
        (os.replace if locations.is_local(location) else files.cp_file)(draft, path)
    finally:
        if files.exists(draft):
            files.rm_file(draft)
