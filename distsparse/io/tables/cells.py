"""Cells as people type them, and the numbers that they spell."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from distsparse.io.names import FORMULA_ERRORS

# Text, or a number from a format that has types.
Cell = Any


class Row(NamedTuple):
    line: int
    cells: Sequence[Cell]

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if not is_blank(cell)]

    @property
    def is_empty(self) -> bool:
        return not self.cells or (is_blank(self.cells[0]) and not self.filled)

    def fitted(self, width: int) -> Sequence[Cell]:
        """The cells, cut or padded to `width`."""
        lack = width - len(self.cells)
        return [*self.cells[:width], *[""] * lack] if lack else self.cells


_WORDS = {
    **dict.fromkeys(
        ("", "na", "n/a", "#n/a", "<na>", "nat", "nan", "null", "none", "?", "-", "."), math.nan
    ),
    **dict.fromkeys(FORMULA_ERRORS, math.nan),
    "true": 1.0,
    "false": 0.0,
}
_SPACES = " \u00a0\u202f'’"
_GROUP_MARKS = {None: _SPACES, ".": f",{_SPACES}", ",": f".{_SPACES}"}
_GROUPED = {
    decimal: re.compile(
        rf"[+-]?[1-9]\d{{0,2}}([{marks}])\d{{3}}(\1\d{{3}})*([{decimal or '.'}]\d*)?"
    )
    for decimal, marks in _GROUP_MARKS.items()
}


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_gap(text: str) -> bool:
    """Whether a cell marks a missing value. Among words, "none" and "-" may mean something."""
    return (word := text.lower()) not in ("none", "-") and math.isnan(_WORDS.get(word, 0))


def joined(cells: Sequence[Cell]) -> str:
    """The cells that are text, one to a line."""
    try:
        return "\n".join(cells)  # Ten times as fast as asking each for its type.
    except TypeError:
        texts = cells if str in set(map(type, cells)) else ()
        return "\n".join([cell for cell in texts if isinstance(cell, str)])


def to_number(cell: Cell, decimal: str | None) -> float | None:
    """The cell's number: NaN if it is missing, and None if it is text.

    `decimal` is "." or ",". None reads a point, but takes no comma for a thousands mark.
    """
    if not isinstance(cell, str):
        return float(cell)
    text = cell.strip().replace("−", "-")
    if (word := _WORDS.get(text.lower())) is not None:
        return word
    if grouped := _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[1], "")
    # Python reads "1_2" as 12.
    if "_" in text or (decimal == "," and "." in text):
        return None
    try:
        return float(text.replace(",", ".") if decimal == "," else text)
    except ValueError:
        return None


def to_numbers(cells: Sequence[Cell], decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in some cells, NaN where there is none, and a mask of the cells that are text."""
    texts = joined(cells)
    if "_" not in texts and not (decimal == "," and "." in texts):
        with suppress(ValueError, AttributeError):
            plain = [cell.replace(",", ".") for cell in cells] if decimal == "," else cells
            return np.array(plain, float), np.zeros(len(cells), bool)
    known = {cell: to_number(cell, decimal) for cell in set(cells)}
    numbers = [known[cell] for cell in cells]
    return np.array(numbers, float), np.array([number is None for number in numbers], bool)


def is_number(cell: Cell) -> bool:
    """Whether the cell is a number under either decimal mark."""
    numbers = (to_number(cell, decimal) for decimal in ".,")
    return any(number is not None and not math.isnan(number) for number in numbers)
