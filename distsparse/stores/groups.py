"""Creating, recognising and replacing our zarr stores, at a path or any fsspec URL.

A store is a zarr group whose attributes name its `distsparse_kind` and `format_version`, and say
whether it is `complete`.
"""

import json
import shutil
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import zarr
from zarr.errors import ZarrUserWarning

from distsparse.errors import InputError
from distsparse.stores.locations import (
    Location,
    absolute,
    is_local,
    list_names,
    read_json,
    remove,
    write_json,
)

FORMAT_VERSION = 2
KIND = "distsparse_kind"
JOB_FOLDER = "job"  # Within a store: the state and working files of the job that writes it.

Kind = Literal["dataset", "model", "classification", "clustering", "experiment"]


def store_attributes(location: Location) -> dict[str, Any] | None:
    """The attributes of the store at `location`, or None if it is no store of ours."""
    try:
        attributes = read_json(f"{absolute(location)}/zarr.json")["attributes"]
        return attributes if KIND in attributes else None
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError):
        return None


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


def zarr_store(location: Location) -> Any:
    """What zarr and xarray take as `store` for this location."""
    location = absolute(location)
    if is_local(location):
        return zarr.storage.LocalStore(location)
    return zarr.storage.FsspecStore.from_url(location, {"use_listings_cache": False})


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
    """Empty a store that a job holds, except for the job's own folder."""
    location = absolute(location)
    write_json(f"{location}/zarr.json", empty_store_metadata(kind))
    for name in set(list_names(location)) - {"zarr.json", JOB_FOLDER}:
        remove(f"{location}/{name}")
    return zarr.open_group(zarr_store(location), mode="r+")


def publish(location: Location, attributes: Mapping[str, Any]) -> None:
    """List the arrays in the root, so that one request opens the store, then add `attributes`."""
    with warnings.catch_warnings():
        # zarr warns that consolidated metadata is an extension; xarray warns when it is absent.
        warnings.simplefilter("ignore", ZarrUserWarning)
        zarr.consolidate_metadata(zarr_store(location)).update_attributes(dict(attributes))


@contextmanager
def new_store(location: Location, kind: Kind, *, overwrite: bool = False) -> Iterator[zarr.Group]:
    """Yield an empty group to fill, which becomes a complete store if the block ends well.

    On a local disk it is built beside `location` and moved there, so a failure leaves what was
    there before. An object store cannot rename, so there it is built in place. For xarray, write
    to `group.store` with `mode="a"` and `consolidated=False`.
    """
    location = absolute(location)
    check_output(location, overwrite=overwrite)
    draft = f"{location}.{uuid.uuid4().hex[:8]}.partial" if is_local(location) else location
    metadata = empty_store_metadata(kind)
    remove(draft)
    try:
        write_json(f"{draft}/zarr.json", metadata)
        yield zarr.open_group(zarr_store(draft), mode="r+")
        publish(draft, {**metadata["attributes"], "complete": True})
    except BaseException:
        with suppress(OSError):
            remove(draft)
        raise
    if draft != location:
        _move_into_place(Path(draft), Path(location))


def _move_into_place(draft: Path, target: Path) -> None:
    replaced = draft.with_suffix(".replaced")
    if target.exists():
        target.rename(replaced)
    draft.rename(target)
    shutil.rmtree(replaced, ignore_errors=True)
