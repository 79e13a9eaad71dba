"""The columns of a table that have no role yet, and what their first cells look like."""

import math
from collections.abc import Iterable

import numpy as np

from distsparse.io.contents import Request
from distsparse.io.labels import find_named
from distsparse.io.names import may_name_labels, names_remarks
from distsparse.io.shaping import asked_length
from distsparse.io.tables.kinds import filled_cells, kind_of
from distsparse.io.tables.preview import Preview
from distsparse.samples.cells import DATE, TEXT


def ignored_columns(table: Preview, request: Request) -> set[int]:
    ignored = set()
    for name in request.options.ignore_columns:
        if (column := find_named(table.used_names, name, "ignore_columns", request)) is not None:
            ignored |= {c for c in range(table.width) if table.name(c) == table.name(column)}
    return ignored


class OpenColumns:
    """Columns are taken out of `free` as their roles become clear."""

    def __init__(self, table: Preview, request: Request) -> None:
        self.table, self.request, self.like = table, request, request.like
        ignored = ignored_columns(table, request)
        self.free = dict.fromkeys(c for c in range(table.width) if c not in ignored)
        self.n_matched = 0  # How many were taken as the training data's features.
        self.asked: dict[int, str] = {}  # The features whose kind an option gives.
        self._kinds: dict[int, str] = {}

    def kind(self, column: int) -> str:
        if column not in self._kinds:
            self._kinds[column] = kind_of(self.table, column)
        return self._kinds[column]

    def take(self, column: int | None) -> int | None:
        if column is not None:
            self.free.pop(column, None)
        return column

    def take_all(self, columns: Iterable[int]) -> list[int]:
        return [c for c in columns if self.take(c if c in self.free else None) is not None]

    def numeric_columns(self) -> list[int]:
        return [column for column in self.free if self.table.is_numeric[column]]

    def text_columns(self) -> list[int]:
        return [column for column in self.free if not self.table.is_numeric[column]]

    def remarks(self) -> list[int]:
        """The columns of notes, free text and dates, which are not taken for labels or ids."""
        named = [c for c in self.text_columns() if names_remarks(self.table.name(c))]
        written = [c for c in self.text_columns() if self.kind(c) in (DATE, TEXT)]
        return [*named, *self.table.remarks, *written]

    def filled(self) -> list[int]:
        """The free columns, without remarks and empty ones."""
        idle = {*self.remarks(), *(c for c in self.text_columns() if not self.table.texts(c))}
        return [column for column in self.free if column not in idle]

    def categories(self) -> list[int]:
        return [c for c in self.filled() if not (self.table.is_numeric[c] or self.is_unique(c))]

    def n_spare_columns(self) -> int | None:
        """How many more numeric columns the queries have than the training data has features."""
        if not self.like:
            return None
        numeric = self.numeric_columns()
        may_have_labels = any(map(self.holds_classes, numeric[:1] + numeric[-1:]))
        n_numeric = len(numeric) + len(self.empty_steps(may_have_labels)) + self.n_matched
        return n_numeric - math.prod(self.like.shape)

    def empty_steps(self, has_labels: bool = False) -> list[int]:
        """The empty columns of signals, which are gaps or padding. A trailing comma's is none."""
        if not (length := asked_length(self.request)):
            return []
        empty = [c for c in self.text_columns() if not filled_cells(self.table, c)]
        n_steps = len(empty) + len(self.numeric_columns()) + self.n_matched - has_labels
        return empty[:-1] if self.table.width - 1 in empty and n_steps % length == 1 else empty

    def spare(self) -> list[int]:
        """The free columns, but for the numbers of queries that have none beyond the features."""
        return self.text_columns() if self.n_spare_columns() == 0 else list(self.free)

    def is_unique(self, column: int) -> bool:
        return len(set(self.table.texts(column))) == self.table.height

    def is_binary(self, column: int) -> bool:
        numbers = np.nan_to_num(self.table.numbers[:, column])
        return self.table.is_numeric[column] and bool(((numbers == 0) | (numbers == 1)).all())

    def holds_classes(self, column: int) -> bool:
        values = self.table.numbers[:, column]
        values = np.unique(values[~np.isnan(values)])
        return not (values % 1).any() and len(values) <= max(2, 0.6 * self.table.height)

    def named_as_labels(self) -> list[int]:
        named = (c for c in self.free if may_name_labels(self.table.name(c)))
        return [c for c in named if not self.table.is_numeric[c] or self.holds_classes(c)]
