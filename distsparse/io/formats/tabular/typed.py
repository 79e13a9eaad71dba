"""Tables whose columns declare their types, read as parts in Arrow's form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import reading
from distsparse.io.labels import as_text
from distsparse.io.limits import check_shape
from distsparse.io.tables.body import to_matrix
from distsparse.io.tables.preview import PREVIEW_CELLS, PREVIEW_ROWS, Preview
from distsparse.io.tables.reading import described, read_sheet, samples_are_columns
from distsparse.io.tables.roles import choose_roles
from distsparse.io.tables.text import CellSheet
from distsparse.samples.rows import Rows, stack

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


class Part(Protocol):
    """Some rows of a table."""

    @property
    def n_rows(self) -> int: ...

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table: ...


@dataclass(frozen=True)
class _HeldPart:
    table: pa.Table
    n_rows: int

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table:
        return (self.table if columns is None else self.table.select(columns))[:n_rows]


class _PartRows(Rows):
    def __init__(self, parts: Sequence[Part], features: pa.Table, place: str) -> None:
        self.parts, self.columns, self.place = parts, features.column_names, place
        self.starts = np.cumsum([0, *(part.n_rows for part in parts)])
        kinds, width = features.schema.types, features.num_columns
        if kinds and _is_list(kinds[0]):
            kinds, width = [kinds[0].value_type], len(features[0][0].as_py() or ())
        is_narrow = all(pa.types.is_float32(kind) or pa.types.is_uint8(kind) for kind in kinds)
        super().__init__((self.starts[-1], width), np.float32 if is_narrow else np.float64)
        # A part is decoded whole, so the last one is kept for the next block.
        self._last: tuple[int, pa.Table] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_last": None}

    def read(self, start: int, stop: int) -> np.ndarray:
        first, last = np.searchsorted(self.starts, [start, stop - 1], side="right") - 1
        blocks = []
        for index in range(first, last + 1):
            if (held := self._last) is None or held[0] != index:
                self._last = held = (index, self.parts[index].read(self.columns))
            offset = int(self.starts[index])
            blocks.append(self._values(held[1][max(0, start - offset) : stop - offset]))
        return stack(blocks)

    def _values(self, table: pa.Table) -> np.ndarray:
        if table.num_columns != 1 or not _is_list(table[0].type):
            with reading(self.place, "a table of numbers"):
                return to_matrix(table, self.dtype)
        vectors, width = table[0].combine_chunks(), self.shape[1]
        if (vectors.value_lengths().fill_null(0).to_numpy() != width).any():
            raise InputError(
                f"{self.place} has vectors of other lengths than the first, {width:,}."
            )
        values = vectors.flatten().to_numpy(zero_copy_only=False)
        return values.astype(self.dtype).reshape(-1, width)


def read_frame(frame: pd.DataFrame, request: Request) -> Contents:
    if request.options.samples_in == "columns" and not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index()
    with reading(request.location, "a table"):
        arrow = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    contents = read_held(arrow, request, "DataFrame")
    if contents.ids is None:
        contents.ids = _ids(frame.index.to_flat_index())
    return contents


def read_held(arrow: pa.Table, request: Request, format_name: str) -> Contents:
    """Read a table that is in memory."""
    check_shape(request.location, arrow.shape)
    contents = read_parts([_HeldPart(arrow, len(arrow))], request, format_name)
    contents.data = contents.data[:]
    return contents


def read_parts(parts: Sequence[Part], request: Request, format_name: str) -> Contents:
    n_rows = max(PREVIEW_ROWS, PREVIEW_CELLS // max(1, parts[0].read(n_rows=1).num_columns))
    heads: list[pa.Table] = []
    for part in parts[:PREVIEW_ROWS]:
        if (n_lacking := n_rows - sum(map(len, heads))) > 0:
            heads.append(part.read(n_rows=n_lacking))
    head = pa.concat_tables(heads, promote_options="permissive")
    table = preview_arrow(head, request.location, len(head) == sum(p.n_rows for p in parts))
    if samples_are_columns(table, request):
        return _read_transposed(read_columns(parts), request, format_name)
    roles, names = choose_roles(table, request), head.column_names
    data = _PartRows(parts, head.select(roles.features), request.location)
    contents = described(table, roles, format_name, data)
    if wanted := {names[column] for column in (roles.label, roles.id) if column is not None}:
        columns = read_columns(parts, list(wanted))
    if roles.label is not None:
        contents.labels, contents.labeled = _labels(columns[names[roles.label]])
    if roles.id is not None:
        contents.ids = _ids(pd.Index(columns[names[roles.id]].to_pandas()))
    return contents


def read_columns(parts: Sequence[Part], columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables([part.read(columns) for part in parts], promote_options="permissive")


def preview_arrow(head: pa.Table, place: str, is_whole_table: bool) -> Preview:
    numbers = np.full(head.shape, np.nan, order="F")
    is_text = np.zeros(head.shape, bool)
    columns: list[Sequence[str] | np.ndarray] = []
    for index, column in enumerate(head.columns):
        if any(test(column.type) for test in _NUMERIC):
            numbers[:, index] = column.cast(pa.float64(), safe=False).to_numpy()
            columns.append(numbers[:, index])
        else:
            cells = [""] * len(head) if _is_list(column.type) else column.to_pylist()
            columns.append(["" if cell is None else str(cell) for cell in cells])
            is_text[:, index] = [bool(cell) for cell in columns[-1]]
    names = [name.strip() for name in head.column_names]
    vectors = [index for index, kind in enumerate(head.schema.types) if _is_list(kind)]
    return Preview(place, names, columns, numbers, is_text, is_whole_table, vectors=vectors)


def _is_list(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _LISTS)


def _labels(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    # NumPy would turn integers with gaps into floats.
    filled = column.fill_null(0) if pa.types.is_integer(column.type) else column
    return filled.to_numpy(), column.is_valid().to_numpy()


def _ids(index: pd.Index) -> np.ndarray | pd.Index:
    return index.to_numpy() if index.dtype.kind in "iu" else index.map(as_text).rename(None)


def _read_transposed(arrow: pa.Table, request: Request, format_name: str) -> Contents:
    cells = (["" if cell is None else cell for cell in c.to_pylist()] for c in arrow.columns)
    sheet = CellSheet([arrow.column_names, *zip(*cells, strict=True)])
    options = replace(request.options, header=True, samples_in="columns")
    return read_sheet(sheet, replace(request, options=options), format_name)
