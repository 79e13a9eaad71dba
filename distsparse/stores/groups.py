"""Creating, recognising and replacing our zarr stores, at a path or any fsspec URL.

A store is a zarr group whose attributes name its `distsparse_kind` and `format_version`, and say
whether it is `complete`.
"""

import shutil
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import zarr
from zarr.abc.store import Store
from zarr.errors import ZarrUserWarning

from distsparse.errors import InputError, JobError, without_secrets
from distsparse.stores import outages, replacement
from distsparse.stores.chunks import chunk_store
from distsparse.stores.locations import Location, absolute, is_local, list_names, remove, write_json
from distsparse.stores.replacement import JOB_FOLDER

FORMAT_VERSION = 2
KIND = "distsparse_kind"

Kind = Literal["dataset", "model", "classification", "clustering", "experiment"]


def _result(location: Location) -> tuple[str, dict[str, Any]]:
    """Where a store's arrays are, and their root. During a swap that is not `location` itself."""
    location = absolute(location)
    root = replacement.read_root(location)
    if draft := replacement.pending_draft(location, root):
        if (draft_root := replacement.read_root(draft))["attributes"]:
            return draft, draft_root
        root = replacement.read_root(location)  # The swap has just ended.
    return location, root


def store_attributes(location: Location) -> dict[str, Any] | None:
    """The attributes of the store at `location`, or None if it is no store of ours."""
    attributes = _result(location)[1]["attributes"]
    return attributes if KIND in attributes else None


def result_files(location: Location) -> list[str]:
    """The files that make up a store of ours: not its job's state, nor what a user has added."""
    place, root = _result(location)
    return [f"{place}/{name}" for name in ("zarr.json", *replacement.array_files(place, root))]


def store_kind(location: Location) -> Kind | None:
    """The kind of the store at `location`, or None if it is no store of ours."""
    return (store_attributes(location) or {}).get(KIND)


def open_store(location: Location, *kinds: Kind, allow_incomplete: bool = False) -> zarr.Group:
    """Open a store of one of `kinds` (any, if none is given) for reading."""
    location = absolute(location)
    attributes = store_attributes(location)
    if attributes is None:
        problem = "is not a distsparse store" if list_names(location) else "does not exist"
        raise InputError(f"{location} {problem}.")
    if kinds and attributes[KIND] not in kinds:
        raise InputError(
            f"{location} is a {attributes[KIND]} store; a {' or '.join(kinds)} store is needed."
        )
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{location} has format version {attributes['format_version']}, and this distsparse "
            f"reads up to {FORMAT_VERSION}. Upgrade distsparse."
        )
    if not (attributes["complete"] or allow_incomplete):
        raise InputError(f"{location} is unfinished. Run the command that writes it again.")
    return zarr.open_group(zarr_store(location), mode="r")


def refuse_missing_chunks(group: zarr.Group, location: Location) -> None:
    """Refuse a data set store that was copied in part: zarr would read the gaps as zeros."""
    for name, array in group.arrays():
        if array.size and (n_missing := array.nchunks - array.nchunks_initialized):
            raise InputError(
                f"{location} lacks {n_missing:,} of the {array.nchunks:,} chunks of {name!r}. "
                "Copy it again."
            )


def zarr_store(location: Location) -> Store:
    """What zarr and xarray take as `store` for this location."""
    return chunk_store(_result(location)[0])


def refuse_foreign(location: Location) -> None:
    """Refuse an output that holds anything but a store of ours."""
    # A name that ends in .partial is another process's first write to the same new store.
    names = [name for name in list_names(location) if not name.endswith(".partial")]
    if names and store_kind(location) is None:
        raise InputError(
            f"{absolute(location)} exists and is not a distsparse store, so it is never "
            "replaced. Choose another output."
        )


def check_output(location: Location, *, overwrite: bool) -> None:
    """Refuse an output that `new_store` would refuse. Call it before any long work."""
    refuse_foreign(location)
    attributes = store_attributes(location)
    if attributes and not overwrite and (attributes["complete"] or "job_id" in attributes):
        raise InputError(
            f"{absolute(location)} already holds a {attributes[KIND]} store. "
            "Choose another output, or replace it with `overwrite=True`."
        )


def empty_store_metadata(kind: Kind) -> dict[str, Any]:
    """The `zarr.json` of a store that has just been started."""
    attributes = {KIND: kind, "format_version": FORMAT_VERSION, "complete": False}
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def start_over(location: Location, kind: Kind) -> zarr.Group:
    """Empty an unfinished store or a draft of its arrays."""
    location, blank = absolute(location), empty_store_metadata(kind)
    write_json(f"{location}/zarr.json", blank)
    replacement.remove_files(location, replacement.array_files(location, blank))
    return zarr.open_group(chunk_store(location), mode="r+")


def publish(location: Location, attributes: Mapping[str, Any]) -> None:
    """List the arrays in the root, so that one request opens the store, then add `attributes`."""
    with warnings.catch_warnings():
        # zarr warns that consolidated metadata is an extension; xarray warns when it is absent.
        warnings.simplefilter("ignore", ZarrUserWarning)
        group = zarr.consolidate_metadata(chunk_store(absolute(location)))
        added = {
            name: without_secrets(value) if isinstance(value, str) else value
            for name, value in attributes.items()
        }
        if added.get("complete"):
            added[replacement.ARRAYS] = sorted(group.keys())
        group.update_attributes(added)


def replace_contents(location: str, draft: str, kind: Kind) -> None:
    """Swap a complete draft, which lies in the store's job folder, for what the store holds."""
    replacement.swap_in(location, draft, empty_store_metadata(kind))


def remove_from_job_folder(location: str, *prefixes: str, keep: Sequence[str] = ()) -> None:
    """Delete what begins with one of `prefixes` there, unless it holds something to `keep`."""
    for name in list_names(folder := f"{location}/{JOB_FOLDER}"):
        is_kept = any(f"{kept}/".startswith(f"{folder}/{name}/") for kept in keep)
        if name.startswith(prefixes) and not is_kept:
            remove(f"{folder}/{name}")


def remove_if_bare(location: str) -> bool:
    """Delete a store that holds neither an array nor a file of the user's. Say whether it was."""
    is_bare = set(list_names(location)) <= {"zarr.json", JOB_FOLDER}
    if is_bare:
        remove(location)
    return is_bare


@contextmanager
def new_store(location: Location, kind: Kind, *, overwrite: bool = False) -> Iterator[zarr.Group]:
    """Yield an empty group to fill, which becomes a complete store if the block ends well.

    Until then, and after any failure, `location` keeps what it held. For xarray, write to
    `group.store` with `mode="a"` and `consolidated=False`.
    """
    location = absolute(location)
    check_output(location, overwrite=overwrite)
    replacement.settle(location)
    name = uuid.uuid4().hex[:8]
    inside, beside = f"{location}/{JOB_FOLDER}/next-{name}", f"{location}.{name}.partial"
    held = store_attributes(location)
    if held and (held["complete"] or JOB_FOLDER in list_names(location)):
        remove_from_job_folder(location, "next-")  # What killed writers have left.
        draft = inside
    else:  # With nothing to lose, an object store is written in place.
        draft = beside if is_local(location) and not held else location
    try:
        yield start_over(draft, kind)
        if store_kind(draft) is None:
            raise JobError(f"Another process is writing {location}.")
        publish(draft, {"complete": True})
    except BaseException:
        with suppress(OSError), outages.impatient():
            if draft == location:
                start_over(location, kind)
                remove_if_bare(location)
            else:
                remove(draft)
                _remove_if_empty(f"{location}/{JOB_FOLDER}")
        raise
    if draft == beside:
        _move_into_place(beside, location, overwrite)
    elif draft == inside:
        replace_contents(location, draft, kind)
        remove_from_job_folder(location, "next", "work-", "attempt-", "cancel-", "reserve")
        _remove_if_empty(f"{location}/{JOB_FOLDER}")


def _move_into_place(draft: str, location: str, overwrite: bool) -> None:
    try:
        Path(draft).rename(location)
    except OSError:  # Another process has written there meanwhile, or it is a mount point.
        try:
            check_output(location, overwrite=overwrite)
            kind, inside = store_kind(draft), f"{location}/{JOB_FOLDER}/next-{uuid.uuid4().hex}"
            assert kind is not None
            replace_contents(location, shutil.copytree(draft, inside), kind)
        finally:
            remove(draft)


def _remove_if_empty(folder: str) -> None:
    if is_local(folder):
        with suppress(OSError):
            Path(folder).rmdir()
