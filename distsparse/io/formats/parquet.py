"""Tables with typed columns: a Parquet file, a folder of parts, or a DataFrame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file, reading
from distsparse.io.formats import parquet_parts
from distsparse.io.labels import as_text
from distsparse.io.limits import check_shape, check_unpacked
from distsparse.io.names import listed, quoted
from distsparse.io.tables.body import CellSheet, to_matrix
from distsparse.io.tables.preview import PREVIEW_CELLS, PREVIEW_ROWS, Preview
from distsparse.io.tables.reading import described, read_sheet, samples_are_columns
from distsparse.io.tables.roles import Roles, choose_roles
from distsparse.samples.rows import Rows, stack
from distsparse.stores import locations

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


@dataclass(frozen=True)
class RowGroup:
    location: str
    index: int
    n_rows: int
    # Columns that the path gives, as in label=cat/part-0.parquet.
    keys: tuple[tuple[str, str], ...] = ()

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table:
        keys = {key: value for key, value in self.keys if columns is None or key in columns}
        stored = None if columns is None else [name for name in columns if name not in keys]
        with reading(self.location, "Parquet"), open_file(self.location) as file:
            parquet = pq.ParquetFile(file)
            if n_rows is None:
                table = parquet.read_row_group(self.index, stored)
            else:
                table = pa.table(next(parquet.iter_batches(n_rows, [self.index], stored)))
        for key, value in keys.items():
            is_null = value == "__HIVE_DEFAULT_PARTITION__"
            cell = pa.scalar(None if is_null else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
        return table if columns is None else table.select(columns)


class ParquetRows(Rows):
    def __init__(self, groups: list[RowGroup], columns: list[str], width: int, dtype: Any) -> None:
        self.groups, self.columns = groups, columns
        self.starts = np.cumsum([0, *(group.n_rows for group in groups)])
        super().__init__((self.starts[-1], width), dtype)
        # A group is decoded whole, so the last one is kept for the next block.
        self._last: tuple[int, pa.Table] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last": None}

    def read(self, start: int, stop: int) -> np.ndarray:
        first, last = np.searchsorted(self.starts, [start, stop - 1], side="right") - 1
        blocks = []
        for index in range(first, last + 1):
            if (held := self._last) is None or held[0] != index:
                self._last = held = (index, self.groups[index].read(self.columns))
            offset = int(self.starts[index])
            part = held[1][max(0, start - offset) : stop - offset]
            blocks.append(_values(part, self.shape[1], self.dtype, self.groups[index].location))
        return stack(blocks)


def row_groups(location: str) -> list[RowGroup]:
    files, path = locations.filesystem(location)
    groups: list[RowGroup] = []
    names: list[str] = []
    for part in parquet_parts(location) if files.isdir(path) else [location]:
        with reading(part, "Parquet"), open_file(part) as file:
            metadata = pq.read_metadata(file)
        own = metadata.schema.to_arrow_schema().names
        names = names or own
        if different := set(names) ^ set(own):
            raise InputError(
                f"{part} and the parts before it differ in {listed(sorted(different))}."
            )
        folders = part.removeprefix(location).split("/")[:-1]
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        keys = tuple((key, unquote(value)) for key, value in pairs if key not in own)
        sizes = (metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
        groups += [RowGroup(part, index, size, keys) for index, size in enumerate(sizes) if size]
    check_shape(location, (sum(group.n_rows for group in groups),))
    check_unpacked(f"A row group of {location}", (max(g.n_rows for g in groups), len(names)), float)
    return groups


def read_whole_table(location: str) -> pa.Table:
    return _concatenate([group.read() for group in row_groups(location)])


def read_parquet(request: Request) -> Contents:
    groups = row_groups(request.location)
    n_rows = _preview_rows(groups[0].read(n_rows=1).num_columns)
    heads, n_held = [], 0
    for group in groups[:PREVIEW_ROWS]:
        if n_held < n_rows:
            heads.append(group.read(n_rows=n_rows - n_held))
            n_held += len(heads[-1])
    head = _concatenate(heads)
    table = preview_arrow(head, request.location, n_held == sum(g.n_rows for g in groups))
    if samples_are_columns(table, request):
        return _read_transposed(read_whole_table(request.location), request, "Parquet")
    roles, width, dtype = _plan(head, table, request)
    features = [head.column_names[column] for column in roles.features]
    contents = described(table, roles, "Parquet", ParquetRows(groups, features, width, dtype))
    wanted = {head.column_names[c] for c in (roles.label, roles.id) if c is not None}
    if wanted:
        columns = _concatenate([group.read(list(wanted)) for group in groups])
        _add_labels_and_ids(contents, columns, head.column_names, roles)
    return contents


def read_frame(frame: pd.DataFrame, request: Request) -> Contents:
    with reading(request.location, "a table"):
        arrow = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    check_shape(request.location, arrow.shape)
    n_rows = _preview_rows(arrow.num_columns)
    table = preview_arrow(arrow[:n_rows], request.location, len(arrow) <= n_rows)
    if samples_are_columns(table, request):
        indexed = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
        return _read_transposed(pa.table(indexed.rename(columns=str)), request, "DataFrame")
    roles, width, dtype = _plan(arrow, table, request)
    values = _values(arrow.select(roles.features), width, dtype, request.location)
    contents = described(table, roles, "DataFrame", values)
    _add_labels_and_ids(contents, arrow, arrow.column_names, roles)
    if contents.ids is None:
        contents.ids = _ids(frame.index.to_flat_index())
    return contents


def preview_arrow(head: pa.Table, place: str, is_whole_table: bool) -> Preview:
    numbers = np.full(head.shape, np.nan, order="F")
    is_text = np.zeros(head.shape, bool)
    columns: list[Any] = []
    for index, column in enumerate(head.columns):
        if any(test(column.type) for test in _NUMERIC):
            numbers[:, index] = column.cast(pa.float64(), safe=False).to_numpy()
            columns.append(numbers[:, index])
        else:
            cells = [""] * len(head) if _is_list(column.type) else column.to_pylist()
            columns.append(["" if cell is None else str(cell) for cell in cells])
            is_text[:, index] = [bool(cell) for cell in columns[-1]]
    names = [name.strip() for name in head.column_names]
    return Preview(place, names, columns, numbers, is_text, is_whole_table)


def _preview_rows(width: int) -> int:
    return max(PREVIEW_ROWS, PREVIEW_CELLS // max(1, width))


def _concatenate(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _is_list(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _LISTS)


def _plan(head: pa.Table, table: Preview, request: Request) -> tuple[Roles, int, np.dtype]:
    """The roles of the columns, and the width and type of a sample."""
    roles = choose_roles(table, request)
    vectors = [c for c, kind in enumerate(head.schema.types) if _is_list(kind)]
    vectors = [c for c in vectors if table.name(c) == request.options.features] or vectors
    if len(vectors) > 1:
        raise InputError(
            f"{table.place} has several columns of vectors: {listed(map(table.name, vectors))}. "
            "Choose one with `features`."
        )
    kinds, width = [head.schema.types[column] for column in roles.features], len(roles.features)
    if vectors:
        roles.features, kinds = vectors, [head.schema.types[vectors[0]].value_type]
        roles.notes.append(f"Features from the vectors in {quoted(table.name(vectors[0]))}")
        width = len(head[vectors[0]][0].as_py() or ())
    is_narrow = all(pa.types.is_float32(kind) or pa.types.is_uint8(kind) for kind in kinds)
    return roles, width, np.dtype(np.float32 if is_narrow else np.float64)


def _values(table: pa.Table, width: int, dtype: np.dtype, place: str) -> np.ndarray:
    if table.num_columns != 1 or not _is_list(table[0].type):
        with reading(place, "a table of numbers"):
            return to_matrix(table, dtype)
    vectors = table[0].combine_chunks()
    if (vectors.value_lengths().fill_null(0).to_numpy() != width).any():
        raise InputError(f"{place} has vectors of other lengths than the first, {width:,}.")
    return vectors.flatten().to_numpy(zero_copy_only=False).astype(dtype).reshape(-1, width)


def _add_labels_and_ids(
    contents: Contents, columns: pa.Table, names: list[str], roles: Roles
) -> None:
    if roles.label is not None:
        column = columns[names[roles.label]]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        contents.labeled = column.is_valid().to_numpy()
        # NumPy would turn integers with gaps into floats.
        if pa.types.is_integer(column.type):
            column = column.fill_null(0)
        contents.labels = column.to_numpy()
    if roles.id is not None:
        contents.ids = _ids(pd.Index(columns[names[roles.id]].to_pandas()))


def _ids(index: pd.Index) -> Any:
    return index.to_numpy() if index.dtype.kind in "iu" else index.map(as_text).rename(None)


def _read_transposed(arrow: pa.Table, request: Request, format_name: str) -> Contents:
    cells = (["" if cell is None else cell for cell in c.to_pylist()] for c in arrow.columns)
    sheet = CellSheet([arrow.column_names, *zip(*cells, strict=True)])
    options = replace(request.options, header=True, samples_in="columns")
    return read_sheet(sheet, replace(request, options=options), format_name)
