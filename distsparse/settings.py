"""Validating a method's settings, which are a dataclass whose annotations say what is allowed.

A field's kind is `bool`, `int`, `float`, a `Literal`, None, any other class, a `tuple[kind, ...]`,
a number `Annotated` with a `Range`, or a union of those.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

import numpy as np

from distsparse.errors import InputError

_REFUSED = object()
_ACCEPTED: dict[type, type | UnionType] = {bool: bool | np.bool_, int: Integral, float: Real}
_NOUNS = {bool: "True or False", int: "a whole number", float: "a number", NoneType: "None"}


@dataclass(frozen=True)
class Range:
    """From `least`, or from just above it if `strict`, to just below `below`."""

    least: float
    below: float = math.inf
    strict: bool = False

    def __contains__(self, value: float) -> bool:
        return self.least <= value < self.below and not (self.strict and value == self.least)

    def __str__(self) -> str:
        start = f"above {self.least:,}" if self.strict else f"of at least {self.least:,}"
        return start if self.below == math.inf else f"{start} and below {self.below:,}"


type Auto = Literal["auto"]
type Count = Annotated[int, Range(1)]
type Share = Annotated[float, Range(0, 1)]
type Seed = Annotated[int, Range(0)] | np.random.RandomState | np.random.Generator | None


def validated[Record](record: type[Record], values: Mapping[str, object]) -> Record:
    """The dataclass `record` of those `values` that are its fields, with its `Seed` as an int."""
    settled = {}
    for field in fields(record):  # type: ignore[arg-type]
        if field.name in values:
            value = checked(field.name, values[field.name], field.type)
            settled[field.name] = seed_of(value) if field.type == Seed else value
    return record(**settled)


def identity[Record](settings: Record, defaults: Record | None = None) -> dict[str, Any]:
    """The validated `settings` that differ from the defaults and can change a result."""
    plain = vars(defaults or type(settings)())
    return {
        name: value
        for name, value in vars(settings).items()
        if name != "n_jobs" and not np.array_equal(np.array(value, object), plain[name])
    }


def seed_of(random_state: Seed) -> int:
    """A seed as it is, 0 for None, or one drawn from a generator."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return checked("random_state", random_state, Seed) or 0


def checked(name: str, value: object, kind: object) -> Any:
    """`value` in the plain form of its `kind`, so that equal settings are spelt alike."""
    if (plain := _plain(value, kind)) is _REFUSED:
        raise InputError(f"`{name}` must be {_described(kind)}; got {value!r}.")
    return plain


def _meaning(kind: Any) -> Any:
    return _meaning(kind.__value__) if isinstance(kind, TypeAliasType) else kind


def _plain(value: Any, kind: Any) -> Any:
    kind = _meaning(kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        forms = (_plain(value, part) for part in parts)
        return next((form for form in forms if form is not _REFUSED), _REFUSED)
    if origin is Literal:
        return str(value) if isinstance(value, str) and value in parts else _REFUSED
    if origin is Annotated:
        number = _plain(value, parts[0])
        return number if number is not _REFUSED and number in parts[1] else _REFUSED
    if origin is tuple:
        is_list = np.iterable(value) and not isinstance(value, str | Mapping)
        items = tuple(_plain(item, parts[0]) for item in value) if is_list else (_REFUSED,)
        return _REFUSED if any(item is _REFUSED for item in items) else items
    if kind is not Any and not isinstance(value, _ACCEPTED.get(kind, origin or kind)):
        return _REFUSED
    return kind(value) if kind in _ACCEPTED else value


def _described(kind: Any) -> str:
    kind = _meaning(kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (UnionType, Literal):
        return ", or ".join(map(repr if origin is Literal else _described, parts))
    if origin is Annotated:
        return f"{_NOUNS[parts[0]]} {parts[1]}"
    if origin is tuple:
        return f"a sequence of which each is {_described(parts[0])}"
    return _NOUNS.get(kind) or f"a {kind.__name__}"
