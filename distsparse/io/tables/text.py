"""Sheets: a table as rows of cells and, for a faster parser, text as chunks of whole lines."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import IO, TYPE_CHECKING

import charset_normalizer
import pyarrow as pa

from distsparse.errors import InputError
from distsparse.io.files import open_file
from distsparse.io.limits import MAX_SAMPLE_VALUES, check_shape, rest_of_line
from distsparse.io.tables.cells import Cell, Row, is_number

if TYPE_CHECKING:
    from _csv import Reader

CHUNK_BYTES = 2**22
WHITESPACE = " "

_DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
_LINES_TO_SNIFF = 40
_LINES_IN_A_CELL = 100


class TextSheet:
    """A delimited text file in UTF-8, UTF-16 or Windows-1252."""

    row_word = "line"

    def __init__(self, location: str) -> None:
        self.location = location
        self.ends_mid_line = False  # Known once the last chunk has been read.
        with open_file(location) as file:
            head = file.read(CHUNK_BYTES) + file.readline(CHUNK_BYTES)
        # A whole line of UTF-16 ends one byte after its newline.
        match = charset_normalizer.from_bytes(
            head + b"\n" * (len(head) % 2),
            cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"],
            threshold=1e9,
            preemptive_behaviour=False,
        ).best()
        if match is None or "\0" in str(match):
            raise InputError(
                f"{location} is in no format that distsparse reads. If it is a table, save it "
                "as UTF-8 CSV."
            )
        self.encoding = "utf_8" if match.encoding == "ascii" else match.encoding
        with closing(self.chunks()) as chunks:
            lines = (line for line in self._lines(next(chunks, b""), 1) if line.strip())
            self.delimiter = _sniff_delimiter(list(islice(lines, _LINES_TO_SNIFF)))

    def chunks(self) -> Generator[bytes, None, None]:
        """The file as UTF-8, in pieces that end where a row ends."""
        with open_file(self.location) as raw:
            file = raw
            if self.encoding != "utf_8":
                file = io.BufferedReader(
                    pa.transcoding_input_stream(pa.input_stream(raw), self.encoding, "utf8")
                )
            chunk = self._next_chunk(file).removeprefix(codecs.BOM_UTF8)
            while chunk:
                self.ends_mid_line = not chunk.endswith((b"\n", b"\r"))
                yield chunk
                chunk = self._next_chunk(file)

    def _next_chunk(self, file: IO[bytes]) -> bytes:
        # Room for the rest of a line saves copying the chunk, which took a tenth of the time.
        chunk = bytearray(CHUNK_BYTES + CHUNK_BYTES // 16)
        n_read = file.readinto(memoryview(chunk)[:CHUNK_BYTES])
        n_in_line = n_read - chunk.rfind(b"\n", 0, n_read) - 1
        chunk[n_read:] = rest_of_line(file, self.location, n_in_line)
        if len(chunk) > MAX_SAMPLE_VALUES and chunk.count(b"\r") < 2:
            # Splitting a line takes many times its size, so its cells are counted first.
            n_gaps = chunk.count(b" ") - 2 * chunk.count(b"  ")
            n_cells = max(n_gaps, *(chunk.count(mark) for mark in b",;|\t"))
            check_shape(self.location, (1, n_cells))
        # A quoted cell may hold line breaks. A stray quote is given up on after a while.
        n_quotes = chunk.count(b'"') if b'"' in chunk else 0
        for _ in range(_LINES_IN_A_CELL):
            if n_quotes % 2:
                chunk += (line := rest_of_line(file, self.location))
                n_quotes += line.count(b'"')
        return chunk

    def rows(self) -> Generator[Row, None, None]:
        """Every row that is not empty."""
        line = 1
        for chunk in self.chunks():
            yield from self.rows_in(chunk, line)
            line += count_lines(chunk)

    def rows_in(self, chunk: bytes, first_line: int) -> Iterator[Row]:
        reader = _split(self._lines(chunk, first_line), self.delimiter)
        line = first_line
        try:
            for cells in reader:
                end = first_line + reader.line_num
                if end > line + 1 and self._swallowed_rows(cells):
                    raise csv.Error
                if not (row := Row(line, cells)).is_empty:
                    yield row
                line = end
        except csv.Error as error:
            raise InputError(
                f"{self.location}, line {line:,}: a quote is never closed, or a cell is longer "
                f"than {csv.field_size_limit():,} characters."
            ) from error

    def _swallowed_rows(self, cells: list[str]) -> bool:
        later_lines = (line for cell in cells for line in cell.splitlines()[1:])
        return any(line.count(self.delimiter) >= max(1, len(cells) - 1) for line in later_lines)

    def _lines(self, chunk: bytes, first_line: int) -> Iterator[str]:
        lines = (part for line in io.BytesIO(chunk) for part in line.splitlines(keepends=True))
        for number, line in enumerate(lines, first_line):
            try:
                yield line.decode()
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{self.location}, line {number:,}, is not UTF-8 like the lines before it. "
                    "Save the file as UTF-8."
                ) from error


@dataclass(frozen=True)
class CellSheet:
    """A table whose cells are all in memory."""

    grid: Sequence[Sequence[Cell]]
    row_word: str = "row"
    delimiter: None = None
    ends_mid_line: bool = False

    def rows(self) -> Iterator[Row]:
        rows = (Row(line, cells) for line, cells in enumerate(self.grid, 1))
        return (row for row in rows if not row.is_empty)


Sheet = TextSheet | CellSheet


def count_lines(chunk: bytes) -> int:
    """How many line ends a chunk has, of any of the three kinds."""
    return chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")


def _split(lines: Iterable[str], delimiter: str) -> "Reader":
    if delimiter == WHITESPACE:
        lines = (line.strip().expandtabs(1) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _sniff_delimiter(lines: list[str]) -> str:
    """The delimiter that splits the lines evenly and leaves the largest share of numbers."""
    lines = [line for line in lines if not line.startswith("#")] or lines
    shares: dict[str, float] = {}
    for delimiter in _DELIMITERS:
        try:
            rows = list(_split(lines, delimiter))
        except csv.Error:
            continue
        # The later rows, since titles come first.
        rows = rows[len(rows) // 3 :]
        width, count = max(
            Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0)
        )
        if width < 2 or 2 * count < len(rows):
            continue
        if delimiter == WHITESPACE and set(shares) - {","}:
            continue
        cells = [cell for row in rows for cell in row[:20] if cell.strip()]
        shares[delimiter] = sum(map(is_number, cells)) / max(1, len(cells))
    return max(shares, key=shares.__getitem__, default=",")
