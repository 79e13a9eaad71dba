"""Writing one file for the user, such as a table or a report, without losing another.

Each file gets a receipt, the digest of its contents, which later proves that it is ours and that
nobody has edited it. The receipt is an extended attribute or, failing that, a hidden file.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from distsparse.errors import InputError
from distsparse.io.files import digest_of
from distsparse.stores import locations
from distsparse.stores.locations import Location

_ATTRIBUTE = "user.distsparse.sha256"


def check_file(
    location: Location, *, overwrite: bool = False, inputs: Iterable[Location | None] = ()
) -> None:
    """Refuse an output that `new_file` would refuse. Call it before any long work."""
    location, sources = locations.absolute(location), list(filter(None, inputs))
    locations.refuse_to_replace(location, sources)
    files, path = locations.filesystem(location)
    if files.isdir(path):
        raise InputError(f"{location} is a folder. Name a file to write.")
    if not (files.exists(path) and files.size(path)):
        return
    folder = next((each for each in sources if locations.is_within(location, each)), None)
    if (overwrite and not folder) or _is_unedited(location):
        return
    if folder:
        raise InputError(f"{location} is part of the input {folder}. Choose another output.")
    raise InputError(
        f"{location} exists, and was edited or was not written by this command. Choose another "
        "output, or replace it with `overwrite=True`."
    )


@contextmanager
def new_file(
    location: Location, *, overwrite: bool = False, inputs: Iterable[Location | None] = ()
) -> Iterator[IO[bytes]]:
    """Yield a binary file that appears at `location` only if the block ends well.

    It replaces an unedited file of ours, any other with `overwrite`, and never one of `inputs`.
    """
    location = locations.absolute(location)
    check_file(location, overwrite=overwrite, inputs=inputs)
    is_local = locations.is_local(location)
    staging = location if is_local else f"{tempfile.gettempdir()}/distsparse"
    with locations.partial_file(staging) as draft:
        with draft.open("wb") as file:
            yield file
        with draft.open("rb") as written:
            digest = hashlib.file_digest(written, "sha256").hexdigest()
        if not (is_local and _attach(draft, digest)):
            # The last receipt is kept too, in case this file never takes that one's place.
            receipts = [*_receipts(location)[-1:], digest]
            locations.write_json(_receipt_file(location), receipts)
        if is_local:
            draft.replace(location)
        else:
            files, path = locations.filesystem(location)
            files.put_file(str(draft), path)


def _is_unedited(location: str) -> bool:
    receipts = _receipts(location)
    return bool(receipts) and digest_of(location) in receipts


def _attach(path: Path, digest: str) -> bool:
    with suppress(OSError, AttributeError):  # Only Linux has the function.
        os.setxattr(path, _ATTRIBUTE, digest.encode())
        return True
    return False


def _receipts(location: str) -> list[str]:
    if locations.is_local(location):
        with suppress(OSError, AttributeError):
            return [os.getxattr(location, _ATTRIBUTE).decode()]
    return locations.read_json(_receipt_file(location)) or []


def _receipt_file(location: str) -> str:
    folder, _, name = location.rpartition("/")
    return f"{folder}/.{name}.distsparse"
