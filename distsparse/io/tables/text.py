"""Sheets: a table as rows of cells and, for a faster parser, text as chunks of whole lines."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, tee
from typing import IO, TYPE_CHECKING, cast

import charset_normalizer
import pyarrow as pa

from distsparse.errors import InputError
from distsparse.io.files import open_file
from distsparse.io.labels import as_text
from distsparse.io.limits import MAX_SAMPLE_VALUES, check_shape, rest_of_line
from distsparse.io.names import listed
from distsparse.io.tables.cells import Cell, Row, is_number

if TYPE_CHECKING:
    from _csv import Reader

CHUNK_BYTES = 2**22
WHITESPACE = " "

_DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
_LINES_TO_SNIFF = 40


class TextSheet:
    """A delimited text file in UTF-8, UTF-16 or Windows-1252, or several `parts` of one.

    The first part's `header` is passed over where a later one repeats it.
    """

    row_word = "line"

    def __init__(
        self, location: str, parts: Sequence[str] = (), header: Sequence[str] | None = None
    ) -> None:
        self.location, self._parts, self._header = location, parts or [location], header
        self.ends_mid_line = False  # Known once the last chunk has been read.
        # The line of the whole at which a part begins: its name, and that line's number in it.
        self._starts: dict[int, tuple[str, int]] = {}
        with open_file(self._parts[0]) as file:
            head = file.read(CHUNK_BYTES) + file.readline(CHUNK_BYTES)
        # A whole line of UTF-16 ends one byte after its newline.
        matches = charset_normalizer.from_bytes(
            head + b"\n" * (len(head) % 2),
            cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"],
            threshold=1e9,
            preemptive_behaviour=False,
        )
        # Text in another encoding is hardly ever valid UTF-8, whatever it looks more like.
        match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
        if match is None or "\0" in str(match):
            raise InputError(
                f"{location} is in no format that distsparse reads. If it is a table, save it "
                "as UTF-8 CSV."
            )
        self.encoding = match.encoding
        if not {"ascii", "utf_8"}.isdisjoint(match.could_be_from_charset):
            self.encoding = "utf_8"
        with closing(self.chunks()) as chunks:
            lines = (line for line in self._lines(next(chunks, b""), 1) if line.strip())
            self.delimiter = _sniff_delimiter(list(islice(lines, _LINES_TO_SNIFF)))

    def chunks(self) -> Generator[bytes]:
        """The text as UTF-8, in pieces that end where a row ends."""
        if len(self._parts) == 1:
            yield from self._chunks_of(self._parts[0])
            return
        line = 1
        for index, part in enumerate(self._parts):
            for number, chunk in enumerate(self._chunks_of(part)):
                if not number:
                    self._starts[line] = (part, 1)
                    if n_above := self._n_header_lines(chunk, line, part) if index else 0:
                        self._starts[line] = (part, 1 + n_above)
                        chunk = b"".join(chunk.splitlines(keepends=True)[n_above:])
                if chunk:
                    yield chunk + b"\n" * self.ends_mid_line
                    line += count_lines(chunk) + self.ends_mid_line

    def where(self, line: int) -> str:
        """A line of the whole, as a message names it."""
        if not (starts := [start for start in self._starts if start <= line]):
            return f"line {line:,}"
        part, first = self._starts[max(starts)]
        return f"line {line - max(starts) + first:,} of {part.removeprefix(f'{self.location}/')}"

    def _n_header_lines(self, chunk: bytes, line: int, part: str) -> int:
        row = next(self.rows_in(chunk, line), None)
        if row is None or self._header is None:
            return 0
        if list(map(as_text, row.filled)) == list(filter(None, self._header)):
            return row.line - line + 1
        if not any(map(is_number, row.cells)):
            raise InputError(
                f"{part} has other columns than {self._parts[0]}: {listed(row.cells)}. Give one "
                "file, or a folder with the parts of one table."
            )
        return 0

    def _chunks_of(self, part: str) -> Iterator[bytes]:
        with open_file(part) as raw:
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
        n_read = cast(io.BufferedIOBase, file).readinto(memoryview(chunk)[:CHUNK_BYTES])
        n_in_line = n_read - chunk.rfind(b"\n", 0, n_read) - 1
        chunk[n_read:] = rest_of_line(file, self.location, n_in_line)
        if len(chunk) > MAX_SAMPLE_VALUES and chunk.count(b"\r") < 2:
            # Splitting a line takes many times its size, so its cells are counted first.
            n_gaps = chunk.count(b" ") - 2 * chunk.count(b"  ")
            n_cells = max(n_gaps, *(chunk.count(mark) for mark in b",;|\t"))
            check_shape(self.location, (1, n_cells))
        # A quoted cell may hold line breaks. A stray quote is given up on after a while.
        n_quotes = chunk.count(b'"') if b'"' in chunk else 0
        end = len(chunk) + csv.field_size_limit()
        while n_quotes % 2 and len(chunk) < end and (line := rest_of_line(file, self.location)):
            chunk += line
            n_quotes += line.count(b'"')
        return cast(bytes, chunk)

    def rows(self) -> Generator[Row]:
        """Every row that is not empty."""
        line = 1
        for chunk in self.chunks():
            yield from self.rows_in(chunk, line)
            line += count_lines(chunk)

    def rows_in(self, chunk: bytes, first_line: int) -> Iterator[Row]:
        lines, behind = tee(self._lines(chunk, first_line))
        reader = _split(lines, self.delimiter)
        line = first_line
        try:
            for cells in reader:
                end = first_line + reader.line_num
                # A stray quote swallows rows, up to one that does not end a cell as it should.
                if len(own := list(islice(behind, end - line))) > 1:
                    list(_split(own, self.delimiter, strict=True))
                if not (row := Row(line, cells)).is_empty:
                    yield row
                line = end
        except csv.Error as error:
            raise InputError(
                f"{self.location}, {self.where(line)}: a quote is never closed, or a cell is "
                f"longer than {csv.field_size_limit():,} characters."
            ) from error

    def _lines(self, chunk: bytes, first_line: int) -> Iterator[str]:
        lines = (part for line in io.BytesIO(chunk) for part in line.splitlines(keepends=True))
        for number, line in enumerate(lines, first_line):
            try:
                yield line.decode()
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{self.location}, {self.where(number)}, is not UTF-8 like the lines before "
                    "it. Save the file as UTF-8."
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

    def where(self, line: int) -> str:
        return f"row {line:,}"


Sheet = TextSheet | CellSheet


def count_lines(chunk: bytes) -> int:
    """How many line ends a chunk has, of any of the three kinds."""
    return chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Reader:
    if delimiter == WHITESPACE:
        lines = (line.strip().expandtabs(1) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sniff_delimiter(lines: list[str]) -> str:
    """The delimiter that splits most lines evenly, the header too, and then leaves most numbers."""
    lines = [line for line in lines if not line.startswith("#")] or lines
    shares: dict[str, tuple[int, float]] = {}
    for delimiter in _DELIMITERS:
        try:
            every_row = list(_split(lines, delimiter))
        except csv.Error:
            continue
        # The later rows, since titles come first.
        rows = every_row[len(every_row) // 3 :]
        width, count = max(
            Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0)
        )
        if width < 2 or 2 * count < len(rows):
            continue
        if delimiter == WHITESPACE and set(shares) - {","}:
            continue
        cells = [cell for row in rows for cell in row[:20] if cell.strip()]
        n_uneven = sum(len(row) != width for row in every_row)
        shares[delimiter] = (-n_uneven, sum(map(is_number, cells)) / max(1, len(cells)))
    return max(shares, key=shares.__getitem__, default=",")
