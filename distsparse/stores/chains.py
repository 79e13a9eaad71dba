"""Fitted state in a zarr group: arrays become variables, and all else becomes JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import zarr

from distsparse.features.catalogue import step_named
from distsparse.features.chain import Chain, Step

EVERY_CHUNK: Any = {"write_empty_chunks": True}  # So that a missing one is a sign of damage.

# For a step's name and one of its fields: the variable that holds it, and its dimensions.
type Variables = Mapping[tuple[str, ...], tuple[str, Sequence[str]]]


def write_chain(group: zarr.Group, name: str, chain: Chain) -> None:
    """Store a fitted chain as the attribute `name`, and variables whose names begin with it."""
    group.attrs[name] = pack(group, (name,), chain, {})


def read_chain(group: zarr.Group, name: str) -> Chain:
    return unpack(group, group.attrs[name])


def pack_layout(group: zarr.Group, layout: Mapping[str, Any]) -> dict[str, Any]:
    """The form of some samples as JSON. All of it is so already but a scene's context."""
    return {**layout, "context": pack(group, ("context",), layout.get("context"), {})}


def unpack_layout(group: zarr.Group, packed: Mapping[str, Any]) -> dict[str, Any]:
    return {**packed, "context": unpack(group, packed.get("context"))}


def pack(group: zarr.Group, path: tuple[str, ...], value: Any, variables: Variables) -> Any:
    """`value` as JSON, with its arrays written to `group` and named after their `path`.

    It may nest chains, steps, mappings, sequences, arrays and plain values.
    """

    def inner(key: object, part: object) -> Any:
        return pack(group, (*path, str(key)), part, variables)

    if isinstance(value, np.ndarray) or (path[-2:] in variables and value is not None):
        name = "_".join(path)
        axes = [f"{name}_{axis}" for axis in range(np.ndim(value))]
        name, dimensions = variables.get(path[-2:], (name, axes))
        write_array(group, name, np.asarray(value), dimensions)
        return {"$variable": name}
    if isinstance(value, Chain):
        return {"$chain": value.name, "steps": pack(group, path, value.steps, variables)}
    if isinstance(value, Step):
        state = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"$step": value.name, **inner(value.name, state)}
    if isinstance(value, Mapping):
        return {key: inner(key, part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [inner(place, part) for place, part in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack(group: zarr.Group, packed: Any) -> Any:
    """The value that `pack` was given, with every sequence as a tuple."""
    if isinstance(packed, list):
        return tuple(unpack(group, part) for part in packed)
    if not isinstance(packed, dict):
        return packed
    parts = {key: unpack(group, part) for key, part in packed.items()}
    if "$variable" in parts:
        return read_array(group, parts["$variable"])
    if "$chain" in parts:
        return Chain(parts["steps"], parts["$chain"])
    return step_named(parts.pop("$step"))(**parts) if "$step" in parts else parts


def write_array(
    group: zarr.Group, name: str, values: np.ndarray, dimensions: Sequence[str]
) -> None:
    if values.dtype.kind in "OU":
        values = np.array(values.tolist())
        values = values.astype("T") if values.dtype.kind == "U" else values
    group.create_array(name, data=values, dimension_names=dimensions, config=EVERY_CHUNK)


def read_array(group: Any, name: str) -> np.ndarray:
    values = np.asarray(group[name][...])
    return np.array(values.tolist(), str) if values.dtype.kind == "T" else values[()]
