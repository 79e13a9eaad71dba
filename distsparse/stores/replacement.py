"""Putting a complete draft in the place of a store's contents, with no moment of neither.

An object store renames nothing, and writes only one file at a time. So the draft lies within the
store, and one write of the root's `zarr.json` makes it the result: readers follow the pointer in
that file. The old arrays then go, the draft's are copied up, and a second write ends the pointer.
Whoever finds a pointer can finish those steps.
"""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from distsparse.stores import locations

JOB_FOLDER = "job"  # Within a store: the state and working files of whoever writes it.
POINTER = "result_in"
ARRAYS = "arrays"  # The attribute that names the arrays which we wrote.

_ARRAY_FILE = re.compile(r".+/(zarr\.json|c(/\d+)*|[^/]+\.partial)")
_DRAFT = re.compile(rf"{JOB_FOLDER}/next[\w-]*")
_PARALLEL_REQUESTS = 16


def read_root(location: str) -> dict[str, Any]:
    """The `zarr.json` at `location`, whatever program wrote it, with `attributes` at least."""
    with suppress(ValueError):
        root = locations.read_json(f"{location}/zarr.json")
        if isinstance(root, dict) and isinstance(root.get("attributes"), dict):
            return root
    return {"attributes": {}}


def pending_draft(location: str, root: dict[str, Any]) -> str | None:
    """The draft that is the result of the store with this `root`, if one is being swapped in."""
    pointer = str(root["attributes"].get(POINTER))
    return f"{location}/{pointer}" if _DRAFT.fullmatch(pointer) else None


def listed_arrays(root: dict[str, Any]) -> list[str]:
    listed = (root.get("consolidated_metadata") or {}).get("metadata", ())
    return sorted({name.partition("/")[0] for name in listed})


def array_files(location: str, root: dict[str, Any]) -> list[str]:
    """The files of a store's own arrays, relative to it. Whatever a user has added is not."""
    files, path = locations.filesystem(location)
    arrays = _own_arrays(root)
    if arrays is None:
        names = locations.list_names(location)
        arrays = [name for name in names if name != JOB_FOLDER and not name.endswith(".zarr")]
    found = (name[len(path) + 1 :] for array in arrays for name in files.find(f"{path}/{array}"))
    return sorted(filter(_ARRAY_FILE.fullmatch, found))


def remove_files(location: str, names: list[str]) -> None:
    """Delete these files of a store, and the folders that they leave empty."""
    files, path = locations.filesystem(location)

    def remove(name: str) -> None:
        with suppress(FileNotFoundError):
            files.rm_file(f"{path}/{name}")

    _for_each(remove, names, location)
    if locations.is_local(location):
        folders = {folder for name in names for folder in PurePosixPath(name).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                Path(location, folder).rmdir()


def swap_in(location: str, draft: str, blank: dict[str, Any]) -> None:
    """Make `draft` the contents of `location`. `blank` is the root of an empty store."""
    settle(location)
    pointer = {
        POINTER: draft.removeprefix(f"{location}/"),
        ARRAYS: _own_arrays(read_root(location)),
    }
    # Other zarr readers then see no array, rather than some of each result.
    nothing = {"kind": "inline", "must_understand": False, "metadata": {}}
    root = blank | {"attributes": blank["attributes"] | pointer, "consolidated_metadata": nothing}
    locations.write_json(f"{location}/zarr.json", root)
    settle(location)


def is_swapping(location: str) -> bool:
    return pending_draft(location, read_root(location)) is not None


def settle(location: str) -> None:
    """Finish the swap that has begun at `location`, if any has."""
    root = read_root(location)
    if (draft := pending_draft(location, root)) is None:
        return
    new_root = read_root(draft)
    new, old = array_files(draft, new_root), array_files(location, root)
    if read_root(location) != root:  # Another process has finished it, and is removing the draft.
        return
    if not new_root["attributes"].get("complete"):
        raise FileNotFoundError(f"{locations.public(draft)}, the result, is missing.")
    remove_files(location, sorted(set(old).difference(new)))
    _for_each(lambda name: locations.copy_file(f"{draft}/{name}", f"{location}/{name}"), new, draft)
    locations.write_json(f"{location}/zarr.json", new_root)
    locations.remove(draft)


def _own_arrays(root: dict[str, Any]) -> list[str] | None:
    """The names of the arrays that we wrote, or None while any may be ours."""
    attributes = root["attributes"]
    arrays = attributes.get(ARRAYS, listed_arrays(root) if attributes.get("complete") else None)
    # The names come from a file, and must not lead out of the store.
    return arrays and [name for name in arrays if re.fullmatch(r"[^/.][^/]*", name)]


def _for_each(action: Callable[[str], None], names: Iterable[str], location: str) -> None:
    with ThreadPoolExecutor(1 if locations.is_local(location) else _PARALLEL_REQUESTS) as pool:
        try:
            list(pool.map(action, names))
        finally:
            pool.shutdown(cancel_futures=True)
