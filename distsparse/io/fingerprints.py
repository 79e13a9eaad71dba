"""Telling one version of an input from another.

The *fingerprint* is part of a job's identity, and where that is cheap it follows the contents
alone. The *stamp* is stricter: it also changes if a file is changed and then put back.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from distsparse.errors import without_secrets
from distsparse.io import formats
from distsparse.io.files import digest_of, reading
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.io.values import backing_files, digest, value_bytes
from distsparse.stores import groups, locations, urls

_TAG_KEYS = ("ETag", "etag", "md5Hash")
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "Last-Modified", "created")
# Inputs are read for their fingerprint while that takes less than about a tenth of a second.
_READ_BYTES, _BYTES_PER_OPENING = 2**26, 2**16
_WITNESSES = 4


class FileState(NamedTuple):
    """What a file system says about a file without reading it."""

    location: str
    size: int | None
    mark: str  # Its ETag, or else its time of modification. Every machine sees the same.
    written: str | None  # A time that nobody can set back. None if only the contents can tell.


@dataclass(frozen=True)
class Version:
    """One version of an input. `witnesses` are a few of its files, to look at often."""

    fingerprint: str
    stamp: str
    witnesses: tuple[FileState, ...]


def fingerprint(source: Any, options: ReadOptions = DEFAULT_OPTIONS) -> str:
    """A digest of `source` and its label files, which changes whenever one of them does."""
    return version_of(source, options).fingerprint


def version_of(source: Any, options: ReadOptions) -> Version:
    fingerprints, stamps, witnesses = [], [], []
    for part in _parts(source, options):
        states, stamp, contents = _look_at(part)
        fingerprints.append(contents or _tagged_fingerprint(states))
        stamps.append(stamp)
        # A listing may word a file's state in another way than a look at that file does.
        witnesses += [
            file_state(each.location) for each in states[:: len(states) // _WITNESSES + 1]
        ]
    return Version(_joined(fingerprints), _joined(stamps), tuple(witnesses))


def stamp_of(source: Any, options: ReadOptions = DEFAULT_OPTIONS) -> str:
    return _joined(_look_at(part)[1] for part in _parts(source, options))


def has_fingerprint(source: Any, options: ReadOptions, recorded: str) -> bool:
    """Whether `source` is what a job read that stored `recorded`, in any format version."""
    return recorded == fingerprint(source, options) or recorded == first_fingerprint(
        source, options
    )


def first_fingerprint(source: Any, options: ReadOptions) -> str:
    """The fingerprint of format version 1, which went by size and time."""
    parts = (
        _first_listing(locations.absolute(part)) if _is_location(part) else value_bytes(part)
        for part in _parts(source, options)
    )
    return digest(chain.from_iterable(parts))[:32]


def _first_listing(location: str) -> Iterator[bytes]:
    keys = [key for key in (*_TAG_KEYS, *_TIME_KEYS) if key != "Last-Modified"]
    for name, details in _details(location, formats.files_read(location)):
        if isinstance(details, os.stat_result):
            yield repr((name, details.st_size, details.st_mtime_ns)).encode()
        else:
            yield repr((name, details["size"], str(_first(details, keys)))).encode()


def files_named(source: Any, options: ReadOptions) -> list[str]:
    """The files and folders from which `source` and its labels are read."""
    return [
        location
        for part in _parts(source, options)
        for location in ([locations.absolute(part)] if _is_location(part) else backing_files(part))
    ]


def file_state(location: str) -> FileState:
    with reading(location, "a file"):
        return _state(*next(_details(location, [location])))


def _parts(source: Any, options: ReadOptions) -> list[Any]:
    return [source, *options.labels]


def _is_location(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _look_at(part: Any) -> tuple[list[FileState], str, str | None]:
    """Its files, its stamp and, if that needed them, the digest of its contents."""
    contents: str | None
    if _is_location(part):
        states = _file_states(locations.absolute(part))
        contents = None if all(state.written for state in states) else digest(_contents(states))
    else:
        states = [state for each in backing_files(part) for state in _file_states(each)]
        contents = digest(value_bytes(part))
    return states, f"{digest(_described(states))} {contents}", contents


def _tagged_fingerprint(states: list[FileState]) -> str:
    """The fingerprint of files whose file system notes every write."""
    first = states[0].location if states else ""
    is_small = sum((state.size or 0) + _BYTES_PER_OPENING for state in states) <= _READ_BYTES
    # An object store's ETag is a digest already. A web server's may be just size and time.
    if is_small and (locations.is_local(first) or urls.is_web(first)):
        return digest(_contents(states))
    if not locations.is_local(first):
        states = [state._replace(written=None) for state in states]
    return digest(_described(states))


def _joined(digests: Iterable[str]) -> str:
    return digest(map(str.encode, digests))[:32]


def _file_states(location: str) -> list[FileState]:
    with reading(location, "a file"):
        files, path = locations.filesystem(location)
        is_ours = files.isdir(path) and groups.store_kind(location)
        members = groups.result_files(location) if is_ours else formats.files_read(location)
        return [_state(name, details) for name, details in _details(location, members)]


def _details(location: str, members: list[str]) -> Iterator[tuple[str, Any]]:
    if locations.is_local(location):
        return ((member, os.stat(member)) for member in members)  # noqa: PTH116 - Twice as fast.
    files, path = locations.filesystem(location)
    # One listing answers for all of a folder's files. A web server's has only their names.
    is_listed = len(members) > 2 and not urls.is_web(location)
    listing = files.find(path, detail=True) if is_listed else {}
    paths = (path + member.removeprefix(location) for member in members)
    return (
        (member, listing.get(listed) or files.info(member))
        for member, listed in zip(members, paths, strict=True)
    )


def _state(location: str, details: Any) -> FileState:
    if isinstance(details, os.stat_result):
        changed = str(details.st_ctime_ns)
        return FileState(location, details.st_size, str(details.st_mtime_ns), changed)
    tag, time = _first(details, _TAG_KEYS), _first(details, _TIME_KEYS)
    return FileState(location, details["size"], str(tag or time), str(time) if tag else None)


def _first(details: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((details[key] for key in keys if details.get(key) is not None), None)


def _described(states: list[FileState]) -> Iterator[bytes]:
    return (repr((without_secrets(state.location), *state[1:])).encode() for state in states)


def _contents(states: list[FileState]) -> Iterator[bytes]:
    for state in states:
        with reading(state.location, "a file"):
            yield repr((without_secrets(state.location), digest_of(state.location))).encode()
