"""Tables whose columns declare their types, read as parts in Arrow's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from distsparse.io.contents import Contents, Request
from distsparse.io.files import reading
from distsparse.io.labels import as_text
from distsparse.io.limits import check_shape
from distsparse.io.names import may_name_labels, names_ids
from distsparse.io.tables.body import from_vectors, to_matrix
from distsparse.io.tables.kinds import CellReader, count_gaps
from distsparse.io.tables.preview import PREVIEW_CELLS, PREVIEW_ROWS, Preview
from distsparse.io.tables.reading import cell_reader, described, read_sheet, samples_are_columns
from distsparse.io.tables.roles import choose_roles
from distsparse.io.tables.text import CellSheet
from distsparse.samples.cells import NUMBER, UNUSED
from distsparse.samples.rows import QUICK_BYTES, Rows, stack

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_STRINGS = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
_SPELT = (
    *_STRINGS,
    pa.types.is_dictionary,
    pa.types.is_date,
    pa.types.is_timestamp,
    pa.types.is_time,
)


class Part(Protocol):
    """Some rows of a table."""

    @property
    def n_rows(self) -> int: ...

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table: ...

    def null_counts(self) -> Mapping[str, int] | None:
        """Each column's missing cells, if that is known without reading them."""


@dataclass(frozen=True)
class _HeldPart:
    table: pa.Table
    n_rows: int

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table:
        return (self.table if columns is None else self.table.select(columns))[:n_rows]

    def null_counts(self) -> None:
        return None


class _PartRows(Rows):
    def __init__(
        self, parts: Sequence[Part], features: pa.Table, place: str, reader: CellReader | None
    ) -> None:
        self.reader = reader
        self.parts, self.columns, self.place = parts, features.column_names, place
        self.starts = np.cumsum([0, *(part.n_rows for part in parts)])
        kinds, width = features.schema.types, features.num_columns
        if kinds and _is_list(kinds[0]):
            kinds, width = [kinds[0].value_type], len(features[0][0].as_py() or ())
        is_narrow = all(pa.types.is_float32(kind) or pa.types.is_uint8(kind) for kind in kinds)
        dtype = object if reader else np.float32 if is_narrow else np.float64
        super().__init__((self.starts[-1], width), dtype)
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
        if self.reader:
            return to_cells(table, self.reader)
        if any(_is_spelt(kind) for kind in table.schema.types):  # Numbers that are stored as text.
            titles = list(map(repr, self.columns))
            return to_cells(table, CellReader(self.place, titles, [NUMBER] * len(titles))).astype(
                float
            )
        if table.num_columns != 1 or not _is_list(table[0].type):
            with reading(self.place, "a table of numbers"):
                return to_matrix(table, self.dtype)
        return from_vectors(table[0].combine_chunks(), self.shape[1], self.dtype, self.place)

    def gaps(self) -> np.ndarray:
        """Each column's missing cells. Of a large file, only those that it has counted itself."""
        if self.shared and self.dense_bytes > QUICK_BYTES:
            counts = [part.null_counts() for part in self.parts]
            if None not in counts:
                stated = [[(each or {}).get(name, 0) for name in self.columns] for each in counts]
                return np.maximum(np.sum(stated, axis=0), count_gaps(self[: self.block_rows]))
        return sum(map(count_gaps, self.blocks()), np.zeros(self.shape[1], int))


def to_cells(table: pa.Table, reader: CellReader) -> np.ndarray:
    def plain(column: pa.ChunkedArray, kind: str) -> np.ndarray | pa.Array:
        if kind == UNUSED:
            return pa.nulls(len(column))
        if kind == NUMBER and _is_numeric(column.type):
            return column.cast(pa.float64(), safe=False).to_numpy()
        return column.cast(pa.large_string()).combine_chunks()

    with reading(reader.place, "a table"):
        columns = list(map(plain, table.columns, reader.kinds, strict=True))
    return reader.read(columns)


def read_held(
    arrow: pa.Table, request: Request, format_name: str, declared_label: int | None = None
) -> Contents:
    """Read a table that is in memory."""
    check_shape(request.location, arrow.shape)
    return read_parts([_HeldPart(arrow, len(arrow))], request, format_name, declared_label)


def read_parts(
    parts: Sequence[Part],
    request: Request,
    format_name: str,
    declared_label: int | None = None,
    *,
    shared: bool = True,
) -> Contents:
    schema = parts[0].read(n_rows=1).schema
    n_rows = max(PREVIEW_ROWS, PREVIEW_CELLS // max(1, len(schema)))
    heads: list[pa.Table] = []
    for part in parts[:PREVIEW_ROWS]:
        if (n_lacking := n_rows - sum(map(len, heads))) > 0:
            heads.append(part.read(n_rows=n_lacking))
    levels = _index_levels(schema, request)
    index = [level for level in levels if isinstance(level, str)]
    head = pa.concat_tables(heads, promote_options="permissive").drop_columns(index)
    n_samples, names = sum(part.n_rows for part in parts), head.column_names
    table = preview_arrow(head, request.location, len(head) == n_samples)
    table.label = declared_label
    if samples_are_columns(table, request):
        return _read_transposed(read_columns(parts, [*index[:1], *names]), request, format_name)
    roles = choose_roles(table, request)
    reader = cell_reader(table, roles, request)
    rows = _PartRows(parts, head.select(list(roles.features)), request.location, reader)
    rows.shared = shared
    data = rows[:] if isinstance(parts[0], _HeldPart) else rows
    if set(roles.features) & set(table.vectors):
        gaps = np.zeros(0, int)
    else:
        gaps = count_gaps(data) if isinstance(data, np.ndarray) else rows.gaps()
    wanted = [*(names[column] for column in roles.described_by), *index[:1]]
    whole = read_columns(parts, wanted) if wanted else {}
    columns = {column: whole[names[column]] for column in roles.described_by}
    contents = described(table, roles, request, format_name, data, columns, gaps)
    if roles.label is not None:
        contents.labels, contents.labeled = _labels(columns[roles.label])
    # An index names the samples better than a column that merely never repeats, unless it is the
    # row numbers that are left after filtering.
    is_leftover = index and index[0].startswith("__") and pa.types.is_integer(whole[index[0]].type)
    is_named = roles.id is not None and (
        is_leftover or request.options.id_column or names_ids(names[roles.id])
    )
    if index and not is_named:
        contents.ids = _ids(pd.Index(whole[index[0]].to_pandas()))
        contents.id_column = None if index[0].startswith("__") else index[0]
    elif roles.id is not None:
        contents.ids = _ids(pd.Index(columns[roles.id].to_pandas()))
    elif levels and isinstance(span := levels[0], dict):
        ids = pd.RangeIndex(span["start"], span["stop"], span["step"])
        contents.ids = (
            ids if len(ids) == n_samples and not ids.equals(pd.RangeIndex(n_samples)) else None
        )
    return contents


def _index_levels(schema: pa.Schema, request: Request) -> list[str | dict[str, int]]:
    """Where pandas has put its index: in columns, or in a range that the metadata describes.

    A column that is the labels, or that an option names, stays a column like any other.
    """
    options = request.options
    named = [options.label_column, options.id_column, *options.ignore_columns]
    return [
        level
        for level in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(level, dict)
        or (level in schema.names and level not in named and not may_name_labels(level))
    ]


def read_columns(parts: Sequence[Part], columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables([part.read(columns) for part in parts], promote_options="permissive")


def preview_arrow(head: pa.Table, place: str, is_whole_table: bool) -> Preview:
    numbers = np.full(head.shape, np.nan, order="F")
    is_text = np.zeros(head.shape, bool)
    columns: list[Sequence[str] | np.ndarray] = []
    for index, column in enumerate(head.columns):
        if _is_numeric(column.type):
            numbers[:, index] = column.cast(pa.float64(), safe=False).to_numpy()
            columns.append(numbers[:, index])
        else:
            cells = [""] * len(head) if _is_list(column.type) else column.to_pylist()
            columns.append(["" if cell is None else str(cell) for cell in cells])
            is_text[:, index] = [bool(cell) for cell in columns[-1]]
    names = [name.strip() for name in head.column_names]
    table = Preview(place, names, columns, numbers, is_text, is_whole_table, is_typed=True)
    kinds = list(enumerate(head.schema.types))
    table.vectors = [c for c, kind in kinds if _is_list(kind) and _is_numeric(kind.value_type)]
    table.categories = [c for c, kind in kinds if pa.types.is_dictionary(kind)]
    table.unusable = [c for c, kind in kinds if not (_is_numeric(kind) or _is_spelt(kind))]
    if not is_whole_table:  # A column of numbers may begin with a long gap.
        table.is_numeric = np.array([_is_numeric(kind) for _, kind in kinds], bool)
    return table


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMERIC)


def _is_spelt(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _SPELT)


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
