"""Tables that are not plain numbers, as arrays of objects whose types say what each cell is.

A cell is a float, a `Date`, a `Category` or `Prose`, or None if it is missing. NaN is not a missing
cell: as in any other array, it makes its row invalid.
"""

import json
from collections.abc import Callable, Sequence

import numpy as np

from distsparse.samples.types import Samples


class Date(float):
    """Whole seconds since 1970, in UTC."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(np.datetime64(int(self), "s"))


class Category(str):
    """One of a column's few values, in one spelling."""

    __slots__ = ()


class Prose(str):
    """Free text."""

    __slots__ = ()


NUMBER, DATE, CATEGORY, TEXT, UNUSED = "number", "date", "category", "text", "unused"
# Dates such as 01/02/2024 are read as the training data's were.
DAY_FIRST, MONTH_FIRST = "date, day first", "date, month first"
DATES = (DATE, DAY_FIRST, MONTH_FIRST)

_ROWS_SEEN = 1000
_KINDS = {float: NUMBER, Date: DATE, Category: CATEGORY, Prose: TEXT}
CELL_TYPES = frozenset({*_KINDS, type(None)})

_READERS: dict[str, Callable[[str], object]] = {
    NUMBER: float,
    CATEGORY: Category,
    TEXT: Prose,
    UNUSED: lambda text: None,
    **dict.fromkeys(DATES, lambda text: Date(np.datetime64(text, "s").astype(np.int64))),
}


def holds_cells(samples: Samples) -> bool:
    return np.dtype(samples.dtype).kind == "O" and len(samples.shape) == 2


def kinds_of(block: np.ndarray) -> list[str]:
    """Each column's kind. One with no cell at all is `UNUSED`."""
    firsts = (next((cell for cell in column if cell is not None), None) for column in block.T)
    return [UNUSED if cell is None else _KINDS.get(type(cell), TEXT) for cell in firsts]


def are_numbers(kinds: Sequence[str] | None) -> bool:
    return set(kinds or ()) <= {NUMBER}


def is_missing(block: np.ndarray) -> np.ndarray:
    return np.equal(block, np.array(None))


def is_invalid(block: np.ndarray) -> np.ndarray:
    """A mask of the cells that are NaN or infinite."""
    return (block != block) | (block == np.inf) | (block == -np.inf)


def with_gaps(numbers: np.ndarray) -> np.ndarray:
    """Numbers as cells, which are missing where they were NaN."""
    cells = numbers.astype(np.float64, copy=False).astype(object)
    cells[np.isnan(numbers)] = None
    return cells


def first_kinds(samples: Samples) -> set[str]:
    return set(kinds_of(np.asarray(samples[:_ROWS_SEEN])))


def has_text(samples: Samples) -> bool:
    """Whether these are cells, with free text in their first rows."""
    return holds_cells(samples) and TEXT in first_kinds(samples)


def texts_of(block: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
    """One column of plain strings: each row's free text, or that in `columns`, joined by lines."""
    if columns is None:
        columns = [column for column, kind in enumerate(kinds_of(block)) if kind == TEXT]
    rows = block[:, list(columns)].tolist()
    return np.array(["\n".join(map(str, filter(None, row))) for row in rows], object)[:, None]


def to_text(block: np.ndarray) -> np.ndarray:
    """The cells as a store keeps them. A missing one is empty, and a date is in ISO 8601."""
    texts = ["" if cell is None else str(cell) for cell in block.ravel().tolist()]
    return np.array(texts, "T").reshape(block.shape)


def from_text(kinds: Sequence[str], texts: np.ndarray) -> np.ndarray:
    """The reverse of `to_text`, for columns of these `kinds`."""
    cells = np.empty(texts.shape, object)
    for column, kind in enumerate(kinds):
        spelt, read = texts[:, column].tolist(), _READERS[kind]
        known = {text: read(text) for text in set(spelt) if text}
        cells[:, column] = objects([known.get(text) for text in spelt])
    return cells


def objects(cells: Sequence[object]) -> np.ndarray:
    """The cells as an array in which they keep their types."""
    return np.fromiter(cells, object, len(cells))


def to_bytes(block: np.ndarray) -> np.ndarray:
    """The cells as an array of bytes, which can be saved without a pickle."""
    content = json.dumps([kinds_of(block), to_text(block).tolist()])
    return np.frombuffer(content.encode(), np.uint8)


def from_bytes(content: np.ndarray) -> np.ndarray:
    kinds, texts = json.loads(content.tobytes())
    return from_text(kinds, np.array(texts, object).reshape(-1, len(kinds)))
