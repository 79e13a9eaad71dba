"""What a table's first rows say about it: titles, header, decimal mark, and each column's kind."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Request
from distsparse.io.labels import as_text
from distsparse.io.names import counted, find_name, may_name_labels, names_ids, names_text, quoted
from distsparse.io.tables.cells import Cell, Row, is_blank, is_number, joined, to_numbers
from distsparse.io.tables.text import Sheet

PREVIEW_CELLS = 250_000
PREVIEW_ROWS = 24

_ORANGE_TYPES = {"c", "continuous", "d", "discrete", "s", "string", "t", "time"}
_ORANGE_FLAGS = {"c", "class", "m", "meta", "i", "ignore", "w", "weight"}
_VECTOR = re.compile(r"\[[-+.,\deE\s]{3,}\]")
_MARKS = {"point": ".", "comma": ","}
# One cell per line. 1,234 could be a whole number or a fraction; 0,234 and 1,23 could not.
_PAD = r"[^\S\n]*+"
_EITHER = r"[+-]?[1-9]\d?\d?[{0}]\d\d\d" + _PAD + "$"
_FRACTION = f"(?m)^{_PAD}(?!{_EITHER})" + r"[+-]?[\d{1} ]*[{0}]\d+(?:[eE][+-]?\d+)?" + f"{_PAD}$"


@dataclass
class Preview:
    """The first rows of a table's body, by column."""

    place: str
    names: list[str] | None
    columns: Sequence[Sequence[Cell] | np.ndarray]
    numbers: np.ndarray  # (rows, columns), NaN where a cell is missing or text.
    is_text: np.ndarray
    is_whole_table: bool
    decimal: str | None = None
    first_line: int = 1
    notes: list[str] = field(default_factory=list)
    vectors: Sequence[int] = ()  # The columns with a list of numbers in each cell.
    # What the file itself declares.
    is_typed: bool = False
    label: int | None = None
    categories: Sequence[int] = ()
    remarks: Sequence[int] = ()
    unusable: Sequence[int] = ()  # Of a type that makes no feature, such as bytes.

    def __post_init__(self) -> None:
        self.numbers = np.where(np.isinf(self.numbers), np.nan, self.numbers)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def height(self) -> int:
        return len(self.numbers)

    @cached_property
    def is_numeric(self) -> np.ndarray:
        """Which columns are mostly numbers. The odd typo in one is reported when it is read."""
        n_numbers = (~np.isnan(self.numbers)).sum(axis=0)
        return (n_numbers > 0) & (n_numbers >= self.is_text.sum(axis=0))

    def texts(self, column: int) -> list[str]:
        """The column's cells that are not blank."""
        return [text for text in map(as_text, self.columns[column]) if text]

    def name(self, column: int) -> str:
        """The column's name, or else its number from 1."""
        return (self.names and self.names[column]) or str(column + 1)

    def title(self, column: int) -> str:
        """How a message refers to the column."""
        named = self.names and self.names[column]
        return quoted(named) if named else str(column + 1)

    @cached_property
    def used_names(self) -> list[str | None]:
        """Each column's name, which may be "", or None if it has neither a name nor a cell."""
        names = enumerate(self.names or [""] * self.width)
        return [name if name or self.is_numeric[c] or self.texts(c) else None for c, name in names]

    def find(self, wanted: str | None) -> int | None:
        return find_name(self.used_names, wanted)


def preview_table(rows: Iterable[Row], sheet: Sheet, request: Request) -> Preview:
    """Look at the first `rows` of a sheet."""
    row_word = sheet.row_word
    head: list[Row] = []
    place, n_cells, is_whole_table = request.location, 0, True
    for row in rows:
        if n_cells > PREVIEW_CELLS and len(head) > PREVIEW_ROWS:
            is_whole_table = False
            break
        head.append(row)
        n_cells += len(row.cells)
    if not head:
        raise InputError(f"{place} is empty.")
    later = Counter(len(row.cells) for row in head[len(head) // 3 :])
    width = max(later, key=lambda width: (later[width], width))
    n_titles = _count_titles(head, width)
    first, *rest = head[n_titles:]
    if is_orange := _has_orange_types(head, width):
        (first, kinds), n_titles = head[:2], 0
        flags = head[2] if head[2].line == kinds.line + 1 else Row(0, ())
        rest = head[3 if flags.cells else 2 :]
    decimal = _decimal_mark([first, *rest], sheet, request)

    def look_at(body: Sequence[Row], names: list[str] | None) -> Preview:
        columns: list[Sequence[Cell]] = list(zip(*(row.fitted(width) for row in body), strict=True))
        numbers, is_text = zip(*(to_numbers(cells, decimal) for cells in columns), strict=True)
        table = np.array(numbers).T, np.array(is_text).T
        return Preview(place, names, columns, *table, is_whole_table, decimal, body[0].line)

    has_header = is_orange or request.options.header
    if not rest:
        if has_header or (has_header is None and not any(map(is_number, first.cells))):
            raise InputError(f"{place} has a header in {row_word} {first.line}, but no samples.")
        preview = look_at([first], None)
    else:
        preview = look_at(rest, None)
        if _is_header(first, preview, request, row_word) if has_header is None else has_header:
            if _starts_with_units(preview):
                preview = look_at(rest[1:], None)
                preview.notes.append(f"Passed over the units in {row_word} {rest[0].line:,}")
            preview.names = _names(first, preview, row_word)
        else:
            # Above a table with no header, a short row of numbers is a damaged sample.
            while n_titles and _starts_with_number(head[n_titles - 1]):
                n_titles -= 1
            preview = look_at(head[n_titles:], None)
    preview.vectors = [
        c for c in np.flatnonzero(preview.is_text[0]).tolist() if _is_vector(preview.columns[c][0])
    ]
    if is_orange:
        _declare_orange_roles(preview, kinds.fitted(width), flags.fitted(width))
    if n_titles:
        preview.notes.append(f"Passed over {counted(n_titles, row_word)} above the table")
    if preview.names is None:
        preview.notes.append("No header")
    if decimal == ",":
        preview.notes.append("Decimal commas")
    return preview


def _starts_with_units(body: Preview) -> bool:
    """Whether the first row has words or dashes above the numbers, and nothing else."""
    if not np.isnan(body.numbers[0]).all():
        return False
    filled = [c for c in range(body.width) if not is_blank(body.columns[c][0])]
    return all(
        body.is_numeric[c] and (body.is_text[0, c] or as_text(body.columns[c][0]) == "-")
        for c in filled
    )


def _is_vector(cell: Cell) -> bool:
    return bool(_VECTOR.fullmatch(cell.strip())) and "..." not in cell


def _has_orange_types(head: Sequence[Row], width: int) -> bool:
    """Whether the header is Orange's: names, then types, then flags such as "class"."""
    if len(head) < 4 or len(head[0].filled) < width - 1:
        return False
    n_types = sum(cell in _ORANGE_TYPES for cell in head[1].filled)
    are_flags = set(head[2].filled) <= _ORANGE_FLAGS or head[2].line > head[1].line + 1
    return are_flags and 2 * n_types > width and any(map(is_number, head[-1].cells))


def _declare_orange_roles(table: Preview, kinds: Sequence[Cell], flags: Sequence[Cell]) -> None:
    table.label = next((c for c, flag in enumerate(flags) if flag in ("c", "class")), None)
    table.remarks = [c for c, flag in enumerate(flags) if flag and c != table.label]
    table.categories = [c for c, kind in enumerate(kinds) if kind in ("d", "discrete")]


def _starts_with_number(row: Row) -> bool:
    return not is_comment(row) and any(map(is_number, row.filled[:2]))


def is_comment(row: Row) -> bool:
    return str(row.cells[0]).startswith(("#", "%"))


def _count_titles(rows: Sequence[Row], width: int) -> int:
    """How many rows come before the header, or before the first sample if there is none."""
    fullest = max(len(row.filled) for row in rows[len(rows) // 3 :][:PREVIEW_ROWS])

    def is_title(row: Row) -> bool:
        is_remark = is_comment(row) and len(row.cells) != width
        return is_remark or 2 * len(row.filled) <= fullest or len(row.cells) < width - 1

    count = next((index for index, row in enumerate(rows) if not is_title(row)), 0)
    # A title with commas in it is nearly as full as the header that follows it.
    has_numbers = any(map(is_number, rows[-1].cells))
    for row, following in zip(rows[count:], rows[count + 1 :], strict=False):
        is_fuller = len(set(following.filled)) > len(set(row.filled)) or len(row.cells) > width
        if not (has_numbers and is_fuller) or any(map(is_number, following.cells)):
            break
        count += 1
    return count


def _decimal_mark(rows: Sequence[Row], sheet: Sheet, request: Request) -> str | None:
    if request.options.decimal:
        return _MARKS[request.options.decimal]
    text = "\n".join([joined(row.cells) for row in rows])
    if "," not in text and re.search(_FRACTION.format(".", ","), text):
        return "."
    counts = {
        mark: len(re.findall(_FRACTION.format(mark, other), text)) if mark in text else 0
        for mark, other in (".,", ",.")
    }
    if any(counts.values()):
        return max(counts, key=counts.__getitem__)
    # A point groups thousands only where the comma is decimal, and there semicolons or tabs
    # delimit. Among tabs, three decimals throughout are far likelier than thousands throughout.
    mixed = sheet.delimiter == "\t" and _mixes_whole_numbers_with_points(rows[1:])
    either = re.compile(_EITHER.format(".," if sheet.delimiter == ";" or mixed else ","))
    for row in rows if re.search(f"(?m)^{_PAD}{either.pattern}", text) else ():
        for cell in row.cells:
            if isinstance(cell, str) and either.match(cell.strip()):
                raise InputError(
                    f"{request.location}, {sheet.row_word} {row.line:,}: {quoted(cell.strip())} "
                    "could be a fraction or a number of thousands. Say which mark is the decimal "
                    "one, with `decimal='point'` or `decimal='comma'`."
                )
    return None


def _mixes_whole_numbers_with_points(rows: Sequence[Row]) -> bool:
    return any(
        any(cell.strip().isdecimal() and int(cell) for cell in cells)
        and any("." in cell and is_number(cell) for cell in cells)
        for cells in zip(*(row.cells for row in rows), strict=False)
    )


def _is_header(row: Row, body: Preview, request: Request, row_word: str) -> bool:
    cells = [*[""] * (body.width - len(row.cells)), *row.cells][: body.width]
    numbers, is_text = to_numbers(cells, body.decimal)
    misfits = np.flatnonzero(is_text & body.is_numeric)
    if 2 * len(misfits) >= max(1, body.is_numeric.sum()):
        return True
    words = {int(column): as_text(cells[column]) for column in np.flatnonzero(is_text)}
    new = {column: word for column, word in words.items() if word not in body.texts(column)}
    options = request.options
    asked = {options.label_column, options.id_column}
    asked |= {*options.text_columns, *options.category_columns}
    asked |= {*((request.like and request.like.feature_names) or ())}
    if any(may_name_labels(word) or names_ids(word) or word in asked for word in new.values()):
        return True
    if len(new) < len(words) and not misfits.size:
        return False
    if len(new) == body.width and _are_names_above_words(new, body):
        return True

    # The rest are rows of numbers: a sample, or names such as wavelengths and patient numbers.
    values = numbers[body.is_numeric & np.isfinite(numbers)]
    whole, steps = bool((values % 1 == 0).all()), np.diff(values)
    is_distinct = len(values) >= 3 and len(set(values)) == len(values)
    rises = is_distinct and bool((steps > 0).all())
    counts_up = is_distinct and whole and values.min() in (0, 1) and np.ptp(values) < len(values)
    next_values = body.numbers[0, body.is_numeric]
    stands_out = len(values) >= 8 and rises and not (np.diff(next_values) > 0).all()
    fractions_follow = bool((np.nan_to_num(body.numbers) % 1 != 0).any())
    has_corner = bool(new) or is_blank(cells[0])
    if counts_up and (len(values) >= 8 or (rises and (fractions_follow or has_corner))):
        return True
    if (rises or (is_distinct and whole)) and (
        (stands_out and has_corner)
        or (has_corner and request.options.samples_in == "columns")
        or _names_labeled_samples(cells, request)
        or (request.like and [as_text(v) for v in values] == request.like.feature_names)
    ):
        return True
    new_category = any(2 * len(set(body.texts(c))) <= len(body.texts(c)) > 0 for c in new)
    whole_above_fractions = is_distinct and whole and fractions_follow and has_corner
    if misfits.size or stands_out or whole_above_fractions or (rises and new_category):
        example = cells[misfits[0]] if misfits.size else cells[0]
        raise InputError(
            f"{body.place}, {row_word} {row.line:,}, with {quoted(example)} and numbers, could be "
            "a header or a sample. Give `header=True` or `header=False`."
        )
    return False


def _are_names_above_words(words: dict[int, str], body: Preview) -> bool:
    """Whether short words that never recur stand above sentences, or above several categories."""
    columns = [body.texts(column) for column in words]
    n_categories = sum(2 * len(set(texts)) <= len(texts) > 0 for texts in columns)
    has_sentences = any(" ".join(texts).count(" ") >= 4 * len(texts) > 0 for texts in columns)
    are_short = all(word.count(" ") < 2 for word in words.values())
    return (
        n_categories >= 2 or (are_short and has_sentences) or any(map(names_text, words.values()))
    )


def _names_labeled_samples(cells: Sequence[Cell], request: Request) -> bool:
    """Whether the row's numbers are ids in the file of labels, and it has words beside them."""
    if request.label_file is None or request.label_file.ids is None:
        return False
    numbers = [as_text(cell) for cell in cells if is_number(cell)]
    return len(numbers) < len(cells) and set(numbers) <= set(request.label_file.ids)


def _names(header: Row, body: Preview, row_word: str) -> list[str]:
    names = [as_text(cell) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")
    n_missing = body.width - len(names)
    if not any(names[body.width :]) and not any(map(body.texts, range(len(names), body.width))):
        return [*names, *[""] * n_missing][: body.width]
    # R writes no name above its row names, and some of UCI's files none above their classes.
    if n_missing == 1 and (len(set(body.texts(0))) == body.height or not body.is_numeric[0]):
        return ["", *names]
    raise InputError(
        f"{body.place}, {row_word} {header.line:,}, names {counted(len(names), 'column')}, but "
        f"{row_word} {body.first_line:,} has {counted(body.width, 'cell')}."
    )
