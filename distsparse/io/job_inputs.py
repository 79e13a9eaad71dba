"""Finding the inputs of a finished job again."""

import xarray as xr

from distsparse.errors import InputError
from distsparse.io.fingerprints import has_fingerprint
from distsparse.io.options import ReadOptions
from distsparse.stores import outages


def data_roles(count: int) -> list[str]:
    """The roles of a clustering's inputs, in order."""
    return ["data", *(f"data_{number}" for number in range(2, count + 1))]


def answered_roles(cube: xr.Dataset) -> list[str]:
    """The roles of the inputs whose samples the cube has, in order."""
    roles = cube.attrs.get("inputs", {})
    if "queries" in roles:
        return ["queries"]
    return data_roles(sum(role.startswith("data") for role in roles))


def unchanged_input(cube: xr.Dataset, role: str) -> str:
    """Where an input is, provided that it still is what the job read."""
    location = cube.attrs.get("inputs", {}).get(role)
    if location is None:
        raise InputError(f"The input {role!r} was not a file.")
    options = ReadOptions(**cube.attrs.get("read_options", {}))
    try:
        with outages.impatient():
            is_same = has_fingerprint(location, options, cube.attrs["fingerprints"][role])
    except OSError as error:
        raise InputError(f"{location} cannot be reached: {error}") from error
    if not is_same:
        either = " or the file of labels" * bool(options.labels)
        raise InputError(f"{location}{either} has changed since the job read it.")
    return location
