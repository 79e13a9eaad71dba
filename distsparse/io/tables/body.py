"""Reading a table's body in blocks: by Arrow where the text is regular, else cell by cell."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distsparse.errors import InputError
from distsparse.io.files import reading
from distsparse.io.labels import as_text
from distsparse.io.names import counted, quoted
from distsparse.io.tables.cells import Row, is_blank, to_numbers
from distsparse.io.tables.kinds import count_gaps
from distsparse.io.tables.preview import Preview
from distsparse.io.tables.text import WHITESPACE, Sheet, TextSheet, count_lines
from distsparse.kernels.threads import map_ahead

_BATCH_CELLS = 500_000
_USUAL_GAPS = ["", "NA", "?"]


_Block = tuple[np.ndarray, dict[int, pa.Array]]


@dataclass
class Body:
    """Yields blocks of the `numeric` columns, and gathers the `text_columns` meanwhile."""

    sheet: Sheet
    table: Preview
    numeric: Sequence[int]
    text_columns: Sequence[int]
    empty: Sequence[int] = ()
    # Is shown each irregular row, and returns True to take it out of the table.
    set_aside: Callable[[Row], bool] = lambda row: False
    vectors: int | None = None  # The text column whose lists stand in for the numeric columns.
    # Makes the block of a table that has more than numbers, and takes the text that it uses.
    to_cells: Callable[[np.ndarray, dict[int, pa.Array]], np.ndarray] | None = None
    gaps: np.ndarray | int = 0  # How many cells of each feature have been missing so far.
    _texts: list[dict[int, pa.Array]] = field(default_factory=list)

    def blocks(self) -> Iterator[np.ndarray]:
        sheet = self.sheet
        by_text = self._text_blocks(sheet) if isinstance(sheet, TextSheet) else None
        for values, texts in by_text or self._by_cell(sheet.rows()):
            if self.vectors is not None:
                values = self._parse_vectors(texts.pop(self.vectors))
            elif self.to_cells:
                values = self.to_cells(values, texts)
            self.gaps = self.gaps + count_gaps(values)
            self._texts.append(texts)
            yield values

    def texts(self, column: int) -> pa.ChunkedArray:
        """A text column's cells, once every block has been read."""
        return pa.chunked_array([texts.pop(column) for texts in self._texts], pa.string())

    def _parse_vectors(self, cells: pa.Array) -> np.ndarray:
        def split(texts: pa.Array) -> pa.Array:
            spaced = pc.replace_substring(pc.utf8_trim(texts, "[] \r\n"), ",", " ")
            return pc.ascii_split_whitespace(spaced)

        assert self.vectors is not None
        width = len(split(pa.array(self.table.columns[self.vectors][:1]))[0])
        with reading(self.table.place, "a table with a column of vectors"):
            vectors = split(cells).cast(pa.list_(pa.float64()))
        return from_vectors(vectors, width, np.float64, self.table.place)

    def _text_blocks(self, sheet: TextSheet) -> Iterator[_Block]:
        def chunks() -> Iterator[bytes]:
            n_above = self.table.first_line - 1
            for chunk in sheet.chunks():
                if n_above:
                    lines = chunk.splitlines(keepends=True)
                    chunk, n_above = b"".join(lines[n_above:]), max(0, n_above - len(lines))
                if chunk:
                    yield chunk

        line = self.table.first_line
        for parsed in map_ahead(lambda chunk: self._by_arrow(chunk) or chunk, chunks()):
            if not isinstance(parsed, tuple):
                yield from self._by_cell(sheet.rows_in(parsed, line))
                line += count_lines(parsed)
            else:
                yield parsed
                line += len(parsed[0])

    def _by_arrow(self, chunk: bytes) -> _Block | None:
        """The chunk's block, or None if anything in it needs a closer look."""
        delimiter = self.sheet.delimiter
        if delimiter == WHITESPACE:
            if b'"' in chunk:
                return None
            chunk = b"\n".join([b" ".join(line.split()) for line in chunk.splitlines()]) + b"\n"
        types = {str(column): pa.float64() for column in self.numeric}
        types |= {str(column): pa.string() for column in (*self.text_columns, *self.empty)}
        names = list(map(str, range(self.table.width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(chunk),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(chunk) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=_USUAL_GAPS,
                    decimal_point=self.table.decimal or ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
        has_quotes = b'"' in chunk
        if has_quotes and (len(table) != len(chunk.splitlines()) or b' "' in chunk):
            return None
        if any(any(table[str(column)].unique().to_pylist()) for column in self.empty):
            return None
        # An empty row has no numbers. Where there are none anyway, it shows as empty text.
        if not self.numeric and pc.any(pc.equal(pc.utf8_trim_whitespace(table[0]), "")).as_py():
            return None
        texts = {column: table[str(column)].combine_chunks() for column in self.text_columns}
        values = to_matrix(table.select(range(len(self.numeric))), np.float64)
        may_be_empty = self.numeric and table[0].null_count
        return None if may_be_empty and np.isnan(values).all(axis=1).any() else (values, texts)

    def _by_cell(self, rows: Iterable[Row]) -> Iterator[_Block]:
        rows = dropwhile(lambda row: row.line < self.table.first_line, rows)
        rows = (row for row in map(self._fitted, rows) if not self.set_aside(row))
        while batch := list(islice(rows, max(1, _BATCH_CELLS // self.table.width))):
            columns = list(zip(*(row.cells for row in batch), strict=True))
            values = np.empty((len(batch), len(self.numeric)))
            for position, column in enumerate(self.numeric):
                values[:, position], is_text = to_numbers(columns[column], self.table.decimal)
                if is_text.any():
                    self._refuse_text(batch[int(is_text.argmax())], column)
            texts = {
                column: pa.array(map(as_text, columns[column]), pa.string())
                for column in self.text_columns
            }
            yield values, texts

    def _fitted(self, row: Row) -> Row:
        """The row at the table's width, which only empty cells may make up."""
        width, n_cells = self.table.width, len(row.cells)
        if n_cells != width:
            lacks_cells = any(column not in self.empty for column in range(n_cells, width))
            if lacks_cells or not all(map(is_blank, row.cells[width:])):
                cause = (
                    "The file may be cut short, or end in a note."
                    if lacks_cells
                    else "Text or a decimal comma that holds the delimiter must be in quotes."
                )
                raise InputError(
                    f"{self._place(row)}, has {counted(n_cells, 'cell')} where the table has "
                    f"{width:,}. {cause}"
                )
            row = Row(row.line, row.fitted(width))
        for column in self.empty:
            if not is_blank(row.cells[column]):
                raise InputError(
                    f"{self._place(row)}, has {quoted(row.cells[column])} in column "
                    f"{self.table.title(column)}, which is empty in the first rows. Name that "
                    "column with `label_column` or `ignore_columns`."
                )
        return row

    def _refuse_text(self, row: Row, column: int) -> None:
        cell = row.cells[column].strip()
        is_mark = any(mark in cell for mark in ".,") and not cell.strip("+-.,0123456789")
        advice = (
            "Write all numbers with the same decimal mark, or name it with `decimal`."
            if is_mark
            else "Correct it, or leave the column out with `ignore_columns`."
        )
        raise InputError(
            f"{self._place(row)}, column {self.table.title(column)}: {quoted(cell)} is not a "
            f"number. {advice}"
        )

    def _place(self, row: Row) -> str:
        return f"{self.table.place}, {self.sheet.where(row.line)}"


def to_matrix(table: pa.Table, dtype: np.typing.DTypeLike) -> np.ndarray:
    """A table of numbers as (rows, columns), with NaN for its nulls."""
    if not (table.num_columns and table.num_rows):
        return np.empty((table.num_rows, table.num_columns), dtype)
    if not all(pa.types.is_floating(k) or pa.types.is_integer(k) for k in table.schema.types):
        table = table.cast(pa.schema(dict.fromkeys(table.column_names, pa.float64())), safe=False)
    has_nulls = any(column.null_count for column in table.columns)
    batch = table.combine_chunks().to_batches()[0]
    return batch.to_tensor(null_to_nan=has_nulls).to_numpy().astype(dtype, copy=False)


def from_vectors(
    vectors: pa.Array, width: int, dtype: np.typing.DTypeLike, place: str
) -> np.ndarray:
    if (vectors.value_lengths().fill_null(0).to_numpy() != width).any():
        raise InputError(f"{place} has vectors of other lengths than the first, {width:,}.")
    return vectors.flatten().to_numpy(zero_copy_only=False).astype(dtype).reshape(-1, width)
