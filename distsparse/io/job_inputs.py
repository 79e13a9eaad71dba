"""Finding the inputs of a finished job again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from distsparse.errors import InputError
from distsparse.io.fingerprints import has_fingerprint
from distsparse.io.options import ReadOptions
from distsparse.stores import outages


def data_roles(count: int) -> list[str]:
    """The roles of a clustering's inputs, in order."""
    return ["data", *(f"data_{number}" for number in range(2, count + 1))]


def origin_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """How a cube's samples were read. A later round of labelling has those of the first."""
    first = attributes.get("origin", attributes)
    return {name: first.get(name, {}) for name in ("inputs", "fingerprints", "read_options")}


def read_options_of(cube: xr.Dataset) -> ReadOptions:
    """The options with which the cube's samples were read."""
    return for_samples(ReadOptions(**origin_of(cube.attrs)["read_options"]))


def for_samples(options: ReadOptions) -> ReadOptions:
    """Without `features="none"`, which speaks to a clustering and not to a reader."""
    return replace(options, features=None) if options.features == "none" else options


def answered_roles(cube: xr.Dataset) -> list[str]:
    """The roles of the inputs whose samples the cube has, in order."""
    roles = origin_of(cube.attrs)["inputs"]
    if "queries" in roles:
        return ["queries"]
    return data_roles(sum(role.startswith("data") for role in roles))


def unchanged_input(cube: xr.Dataset, role: str) -> str:
    """Where an input is, provided that it still is what the job read."""
    location = (origin := origin_of(cube.attrs))["inputs"].get(role)
    if location is None:
        raise InputError(f"The input {role!r} was not a file.")
    options = read_options_of(cube)
    try:
        with outages.impatient():
            is_same = has_fingerprint(location, options, origin["fingerprints"][role])
    except OSError as error:
        raise InputError(f"{location} cannot be reached: {error}") from error
    if not is_same:
        either = " or the file of labels" * bool(options.labels)
        raise InputError(f"{location}{either} has changed since the job read it.")
    return location
