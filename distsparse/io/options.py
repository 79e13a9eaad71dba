"""The options that say how to read a user's files. Importing them loads nothing heavy."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal, Self

from cyclopts import Group, Parameter

from distsparse.errors import InputError

_CHOICES = {
    "samples_in": (None, "rows", "columns"),
    "decimal": (None, "point", "comma"),
    "date_order": (None, "day-first", "month-first"),
    "pixel_order": (None, "rows", "columns"),
    "numbered_from": (None, 0, 1),
    "on_invalid": ("refuse", "skip"),
}


@Parameter(name="*", group=Group("Reading"))
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read an input. Whatever is left out is worked out from the file, or asked for.

    Parameters
    ----------
    label_column
        The column of labels: its name, its number from 1, "first", "last" or "none".
    id_column
        The column that names the samples, given in the same way.
    ignore_columns
        Columns or named features to leave out, separated by commas.
    text_columns
        Columns to read as free text, whatever they look like, separated by commas.
    category_columns
        Columns to read as categories, such as those of numeric codes, separated by commas.
    date_order
        Whether the day or the month comes first in dates that could be read either way.
    samples_in
        Whether each row or each column of a table is a sample.
    header
        Whether a table's first row names its columns.
    decimal
        The decimal mark of a table in which 1,234 or 1.234 could be read either way.
    labels
        A file of ids and labels, which replaces the input's own labels. Further files, and a sheet
        from `review`, are laid over the labels so far, and their empty cells change nothing. A map
        of the input's height and width says that its pixels are the samples.
    unlabeled
        The label that means "no label", such as -1. "none" says that every label is a class.
    features
        The array, sheet, layer, split or column of vectors to read from an input with several.
    numbered_from
        Whether the row numbers in an edge list or a file of labels, and libsvm's indices, start
        at 0 or at 1.
    image_shape
        The shape of each sample, such as 28x28, where a file stores it as a flat row. A length
        alone says that the samples are signals.
    pixel_order
        Whether flat images run along rows, or down columns (the default for MATLAB files).
    resize
        The size to bring every image to, as HEIGHTxWIDTH.
    on_invalid
        What to do about samples with NaN or infinity. A table's missing numbers are filled in,
        unless it is "skip".

    Examples
    --------
    >>> import pandas as pd
    >>> from distsparse import ReadOptions, open_dataset
    >>> table = pd.DataFrame({"kg": [31.5, 4.2], "cage": [7, 7], "pet": ["dog", "cat"]})
    >>> options = ReadOptions(label_column="pet", ignore_columns="cage")
    >>> open_dataset(table, options)["feature"].values.tolist()
    ['kg']
    """

    label_column: str | None = None
    id_column: str | None = None
    ignore_columns: Annotated[tuple[str, ...], Parameter(negative=())] = ()
    text_columns: Annotated[tuple[str, ...], Parameter(negative=())] = ()
    category_columns: Annotated[tuple[str, ...], Parameter(negative=())] = ()
    date_order: Literal["day-first", "month-first"] | None = None
    samples_in: Literal["rows", "columns"] | None = None
    header: Annotated[bool | None, Parameter(negative=None, negative_bool="no-")] = None
    decimal: Literal["point", "comma"] | None = None
    labels: Annotated[tuple[str, ...], Parameter(negative=())] = ()
    unlabeled: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    features: str | None = None
    numbered_from: Literal[0, 1] | None = None
    image_shape: str | None = None
    pixel_order: Literal["rows", "columns"] | None = None
    resize: str | None = None
    on_invalid: Literal["refuse", "skip"] = "refuse"

    def __post_init__(self) -> None:
        # Python callers pass numbers, tuples and paths. One spelling keeps a job's identity stable.
        object.__setattr__(self, "labels", _spell_files(self.labels))
        for name, spell in _SPELLINGS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, spell(value))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                allowed = " or ".join(str(choice) for choice in choices if choice is not None)
                raise InputError(f"`{name}` must be {allowed}, not {value!r}.")
        if self.resize and len(parse_shape(self.resize)) != 2:
            raise InputError(f"`resize` takes a height and a width, as in 32x32: {self.resize}.")

    def located(self, locate: Callable[[str], str]) -> Self:
        """The same options, with `locate` applied to each file that they name."""
        labels = (locate(each) if isinstance(each, str) else each for each in self.labels)
        return replace(self, labels=tuple(labels))


def split_keywords(keywords: dict[str, Any]) -> tuple[ReadOptions, dict[str, Any]]:
    """The reading options among a job's keywords, and the rest, which are its estimator's."""
    names, rest = {option.name for option in fields(ReadOptions)}, dict(keywords)
    return ReadOptions(**{name: rest.pop(name) for name in names & rest.keys()}), rest


def parse_shape(shape: object) -> tuple[int, ...]:
    """The sizes in "28x28", (28, 28) or 150."""
    text = "x".join(map(str, shape)) if isinstance(shape, tuple | list) else str(shape)
    sizes = [size.strip() for size in re.split("[xX×,]", text)]
    if not all(size.isdecimal() and int(size) > 0 for size in sizes):
        raise InputError(f"{text!r} is not a shape. Write positive sizes, as in 28x28.")
    return tuple(map(int, sizes))


def _spell_shape(shape: object) -> str:
    return "x".join(map(str, parse_shape(shape)))


def _spell_columns(columns: object) -> tuple[str, ...]:
    lists = columns if isinstance(columns, tuple | list) else [columns]
    return tuple(name.strip() for names in lists for name in str(names).split(",") if name.strip())


def _spell_files(files: Any) -> tuple[Any, ...]:
    """Python callers may also give arrays, which stay as they are."""
    if files is None:
        return ()
    listed = files if isinstance(files, tuple | list) else [files]
    return tuple(each if hasattr(each, "shape") else os.fspath(each) for each in listed)


_SPELLINGS: dict[str, Callable[..., object]] = {
    "label_column": str,
    "id_column": str,
    "ignore_columns": _spell_columns,
    "text_columns": _spell_columns,
    "category_columns": _spell_columns,
    "unlabeled": str,
    "image_shape": _spell_shape,
    "resize": _spell_shape,
}

DEFAULT_OPTIONS = ReadOptions()
