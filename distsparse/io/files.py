"""Opening and listing users' files, at a path or any fsspec URL."""

import errno
import hashlib
import os
import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from fsspec.compression import compr

from distsparse.errors import InputError, JobError, StoreOutage
from distsparse.stores import locations, outages

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_FAULTS_OF_THE_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE)


def compression_of(location: str) -> str | None:
    return _COMPRESSIONS.get(PurePosixPath(location).suffix.lower())


def suffix_of(location: str) -> str:
    """The extension in lower case, past any compression: ".csv" for "A.CSV.gz"."""
    path = PurePosixPath(location.lower())
    return (path.with_suffix("") if compression_of(location) else path).suffix


def open_file(location: str) -> IO[bytes]:
    """Open a file for reading, decompressing it if its name says so."""
    file, compression = _open_as_stored(location), compression_of(location)
    if compression is None:
        return file
    unpacked = compr[compression](file, mode="rb")
    weakref.finalize(unpacked, file.close)  # A decompressor closes no file that it was given.
    return unpacked


def digest_of(location: str) -> str:
    """The SHA-256 of a file's bytes."""
    with _open_as_stored(location) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _open_as_stored(location: str) -> IO[bytes]:
    if "://" not in location:
        # pathlib would add a tenth to a small image.
        return outages.retrying(location, lambda: open(location, "rb"))  # noqa: PTH123
    files, path = locations.filesystem(location)
    return files.open(path)


def list_files(folder: str) -> list[str]:
    """The files below `folder`, relative to it, with "2" before "10". Hidden ones are left out."""
    if locations.is_local(folder):
        names, trees = [], [Path(folder).resolve()]
        for parent, children, file_names in os.walk(folder, followlinks=True):
            children[:] = [
                name
                for name in sorted(filter(_is_content, children))
                if _is_new(Path(parent, name), trees)
            ]
            prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
            names += [prefix + name for name in file_names]
    else:
        files, path = locations.filesystem(folder)
        names = [name[len(path) :].lstrip("/") for name in files.find(path)]
    return content_in_order(names)


def content_in_order(names: Iterable[str]) -> list[str]:
    """The relative paths that are not hidden, with "2" before "10"."""
    names = [name for name in names if name and all(map(_is_content, name.split("/")))]
    return sorted(names, key=lambda name: (_DIGITS.sub(_padded, name), name))


def _is_new(child: Path, trees: list[Path]) -> bool:
    """Whether a folder repeats no files of `trees`, as a link to or above one of them would."""
    if not child.is_symlink():
        return True
    target = child.resolve()
    if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
        return False
    trees.append(target)
    return True


_DIGITS = re.compile(r"\d+")


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)


def _is_content(name: str) -> bool:
    # A result written into the input's folder must not change that input.
    return not name.startswith((".", "__MACOSX")) and not name.endswith((".zarr", ".partial"))


@contextmanager
def reading(place: str, kind: str) -> Iterator[None]:
    """Blame the file for what a format's library raises while it reads it, or else its store."""
    try:
        yield
    except InputError, JobError:
        raise
    except Exception as error:
        # The libraries share no exception class: a cut file raises anything from EOFError to
        # IndexError.
        if getattr(error, "errno", None) in _FAULTS_OF_THE_MACHINE:
            raise
        # A traceback would show another library's message, and any secrets of a URL in it.
        raise _blame(error, place, kind) from (None if "://" in place else error)


def _blame(error: Exception, place: str, kind: str) -> Exception:
    earlier: BaseException | None = error
    while earlier and not isinstance(earlier, JobError):  # A library may have renamed it.
        earlier = earlier.__context__
    if earlier:
        return StoreOutage(str(earlier))
    if outages.is_passing(error):
        return StoreOutage(f"The store that holds {place} failed: {outages.describe(error)}.")
    if isinstance(error, FileNotFoundError):
        return InputError(f"{place} does not exist.")
    if isinstance(error, PermissionError):
        return InputError(f"There is no permission to read {place}.")
    if isinstance(error, MemoryError):
        return InputError(f"{place} declares more data than fits in memory.")
    return InputError(
        f"{place} cannot be read as {kind}: {outages.describe(error)}. If it was cut short, copy "
        "it again."
    )
