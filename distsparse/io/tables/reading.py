"""A sheet of cells as samples, whether those are its rows or its columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distsparse.errors import InputError
from distsparse.io.contents import OPTIONS_FOR_TABLES, Contents, Data, Request
from distsparse.io.labels import as_text, as_texts, choose_label, written
from distsparse.io.names import (
    folded,
    letters_of,
    listed,
    may_name_labels,
    names_ids,
    quoted,
    stem_and_ending,
    surely_names_labels,
)
from distsparse.io.tables.body import Body
from distsparse.io.tables.cells import Row, is_number, to_number, to_numbers
from distsparse.io.tables.columns import ignored_columns
from distsparse.io.tables.features import describe_columns
from distsparse.io.tables.kinds import CellReader, count_gaps
from distsparse.io.tables.preview import Preview, preview_table
from distsparse.io.tables.roles import Roles, choose_roles
from distsparse.io.tables.text import Sheet
from distsparse.samples.cells import NUMBER, are_numbers
from distsparse.samples.rows import stack

_NAMES_OF_FEATURES = ("gene", "probe", "feature", "transcript", "idref", "wavelength")
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean", "summe", "gesamt"}


def read_sheet(sheet: Sheet, request: Request, format_name: str) -> Contents:
    table = preview_table(sheet.rows(), sheet, request)
    if samples_are_columns(table, request):
        return _read_columns(sheet, table, request, format_name)
    roles = choose_roles(table, request)
    vectors = next((column for column in roles.features if column in table.vectors), None)
    numeric = [c for c, kind in roles.features.items() if kind == NUMBER and c != vectors]
    others = sorted(set(roles.features).difference(numeric))
    body = Body(sheet, table, numeric, roles.described_by + others, roles.empty, vectors=vectors)
    if reader := cell_reader(table, roles, request):

        def to_cells(values: np.ndarray, texts: dict[int, pa.Array]) -> np.ndarray:
            numbers = dict(zip(numeric, values.T, strict=True))
            return reader.read(
                [numbers[c] if c in numbers else texts.pop(c) for c in roles.features]
            )

        body.to_cells = to_cells
    data = request.collect(body.blocks())
    texts = {column: body.texts(column) for column in roles.described_by}
    contents = described(table, roles, request, format_name, data, texts, np.asarray(body.gaps))
    for column, cells in texts.items():
        _refuse_totals(cells, table, column)
    if roles.label is not None:
        contents.labels = to_labels(texts[roles.label], table.decimal)
        if sheet.ends_mid_line and roles.label == table.width - 1:
            _refuse_cut_label(contents.labels, table.place)
    if roles.id is not None:
        contents.ids = to_ids(texts[roles.id])
    return contents


def cell_reader(table: Preview, roles: Roles, request: Request) -> CellReader | None:
    """What reads the features, unless all of them are numbers."""
    if are_numbers(kinds := list(roles.features.values())):
        return None
    titles, skips = list(map(table.title, roles.features)), request.options.on_invalid == "skip"
    return CellReader(table.place, titles, kinds, table.decimal, skips)


def _mark_cells(
    contents: Contents, names: Sequence[str], kinds: list[str], gaps: np.ndarray, request: Request
) -> None:
    """Say what the columns are, unless they are plain numbers, whose NaN is refused or skipped."""
    options, like = request.options, request.like
    is_shaped = options.image_shape or (like and len(like.shape) > 1)
    if not are_numbers(kinds) or (gaps.any() and options.on_invalid != "skip" and not is_shaped):
        contents.column_kinds = kinds
        contents.notes[:0] = describe_columns(names, kinds, gaps)


def described(
    table: Preview,
    roles: Roles,
    request: Request,
    format_name: str,
    data: Data,
    columns: Mapping[int, pa.ChunkedArray],
    gaps: np.ndarray,
) -> Contents:
    """Contents with all that any table has. Its reader adds the columns of labels and ids."""
    names = np.array([table.name(column) for column in roles.features], dtype=object)
    contents = Contents(
        format_name,
        data,
        feature_names=names if table.names and data.shape[1:] == names.shape else None,
        label_column=None if roles.label is None else table.name(roles.label),
        id_column=None if roles.id is None else table.name(roles.id),
        heeded=OPTIONS_FOR_TABLES,
        notes=table.notes + roles.notes,
    )
    if set(roles.features).isdisjoint(table.vectors):
        _mark_cells(contents, names.tolist(), list(roles.features.values()), gaps, request)
    if contents.column_kinds:
        contents.column_roles = roles.of_columns(table.width)
    if roles.one_hot:
        stems, classes = zip(*(stem_and_ending(table.name(c)) for c in roles.one_hot), strict=True)
        cells = (columns[c].cast(pa.string()).fill_null("").to_pylist() for c in roles.one_hot)
        marks = np.nan_to_num([to_numbers(column, table.decimal)[0] for column in cells]).T
        if len(
            bad := np.flatnonzero((marks.sum(axis=1) > 1) | ~np.isin(marks, (0, 1)).all(axis=1))
        ):
            raise InputError(
                f"{table.place}: sample {bad[0] + 1:,} is not in one class among the columns "
                f"{listed(map(table.name, roles.one_hot))}. Name one column with `label_column`."
            )
        contents.labels = written(
            np.where(marks.any(axis=1), np.array(classes)[marks.argmax(axis=1)], "")
        )
        contents.label_column = stems[0]
    return contents


def to_labels(cells: pa.ChunkedArray, decimal: str | None) -> np.ndarray:
    encoded = cells.combine_chunks().dictionary_encode()
    texts = [as_text(cell) for cell in encoded.dictionary.to_pylist()]
    if decimal == "," and all(is_number(text) for text in texts if text):
        texts = [text.replace(",", ".") for text in texts]
    return written(texts)[encoded.indices.to_numpy()]


def to_ids(cells: pa.ChunkedArray) -> np.ndarray | pd.Index:
    """Integers if every id is written as one, so that none changes; otherwise text."""
    cells = pc.utf8_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        if (numbers := cells.cast(pa.int64())).cast(pa.string()).equals(cells):
            return numbers.to_numpy()
    # Arrow's strings take a fifth of the memory of Python's.
    return pd.Index(pd.arrays.ArrowStringArray(cells.cast(pa.large_string())))


def _refuse_totals(cells: pa.ChunkedArray, table: Preview, column: int) -> None:
    last = cells[-1].as_py()
    if folded(last).rstrip(":") in _TOTALS and pc.sum(pc.equal(cells, last)).as_py() == 1:
        raise InputError(
            f"The last row of {table.place} has {quoted(last)} in column {table.title(column)}. "
            "Remove a row of totals; if it is a sample, rename it."
        )


def _refuse_cut_label(labels: np.ndarray, place: str) -> None:
    """A file that is cut within its last label has lost no cell, but has gained a class."""
    last, others = labels[-1], set(labels[:-1])
    if last and last not in others and any(other.startswith(last) for other in others):
        raise InputError(
            f"{place} seems cut short: it ends within the label {quoted(last)}, in sample "
            f"{len(labels):,}. If that label is whole, end the file with a line break."
        )


def samples_are_columns(table: Preview, request: Request) -> bool:
    if request.options.samples_in:
        return request.options.samples_in == "columns"
    if table.names is None:
        return False
    if request.like and request.like.feature_names:
        first_columns = {text for c in range(min(2, table.width)) for text in table.texts(c)}
        known = set(request.like.feature_names)
        return len(known & first_columns) > len(known.intersection(table.names))
    if request.label_file and (ids := request.label_file.id_set):
        across = len(ids.intersection(table.names))
        id_like = (
            c for c in range(min(2, table.width)) if len(set(table.texts(c))) == table.height
        )
        down = max((len(ids.intersection(table.texts(c))) for c in id_like), default=0)
        if across and not down and not table.is_numeric[0]:
            return True
        if down:
            return False
    if request.options.label_column or any(map(may_name_labels, table.names)):
        return False
    is_named_so = letters_of(table.names[0]).startswith(_NAMES_OF_FEATURES)
    has_label_row = sum(map(surely_names_labels, table.texts(0))) == 1
    if not table.is_numeric[0] and (is_named_so or has_label_row):
        raise InputError(
            f"{table.place}: the first column, {table.title(0)}, seems to name features rather "
            "than samples. Give `samples_in='columns'`, or `samples_in='rows'`."
        )
    return False


def _read_columns(sheet: Sheet, table: Preview, request: Request, format_name: str) -> Contents:
    """Read a table with a feature in each row. Its text columns are remarks on those."""
    name_column = _column_of_names(table, request)
    unused = ignored_columns(table, request) | {name_column}
    samples = [c for c in range(table.width) if table.is_numeric[c] and c not in unused]
    text_rows: dict[str, list[str]] = {}

    def is_text_row(row: Row) -> bool:
        cells = [row.cells[column] for column in samples]
        if any(map(is_number, cells)) or None not in (to_number(c, table.decimal) for c in cells):
            return False
        name = str(row.line) if name_column is None else as_text(row.cells[name_column])
        text_rows[name] = list(map(as_text, cells))
        return True

    named = [] if name_column is None else [name_column]
    body = Body(sheet, table, samples, named, set_aside=is_text_row)
    values = stack(list(body.blocks()))
    names = [as_text(name) for column in named for name in body.texts(column).to_pylist()]
    rows = [*text_rows, *names]
    position = choose_label(
        rows, range(len(rows)), lambda _: [*range(len(text_rows))], request, "row"
    )
    label, labels = None if position is None else rows[position], None
    if label in text_rows:
        labels = written(text_rows.pop(label))
    elif label is not None:
        labels = written(as_texts(values[names.index(label)]))
        values = np.delete(values, names.index(label), axis=0)
        names.remove(label)
    contents = Contents(format_name, np.ascontiguousarray(values.T), labels, label_column=label)
    contents.heeded = OPTIONS_FOR_TABLES
    contents.notes = [*table.notes, "One sample in each column"]
    contents.feature_names = np.array(names, dtype=object) if names else None
    titles = names or [str(row + 1) for row in range(len(values))]
    _mark_cells(contents, titles, [NUMBER] * len(values), count_gaps(values.T), request)
    if table.names:
        contents.ids = to_ids(pa.chunked_array([[table.name(c) for c in samples]], pa.string()))
    remarks = [c for c in range(table.width) if not table.is_numeric[c] and c not in unused]
    if left_out := dict.fromkeys([*(table.name(c) for c in remarks if table.texts(c)), *text_rows]):
        contents.notes.append(f"Left out, as they hold text: {listed(left_out)}")
    return contents


def _column_of_names(table: Preview, request: Request) -> int | None:
    if (asked := table.find(request.options.id_column)) is not None:
        return asked
    n_leading = int(table.is_numeric.argmax())
    if n_leading:
        # A description tends to come before the accession number, which is the steadier name.
        return max(range(n_leading), key=lambda column: (len(set(table.texts(column))), column))
    if table.names is None:
        return None
    name, steps = table.names[0], np.diff(table.numbers[:, 0])
    is_named_so = not name or names_ids(name) or letters_of(name).startswith(_NAMES_OF_FEATURES)
    is_axis = len(steps) >= 8 and (steps > 0).all() and not (np.diff(table.numbers[:, 1]) > 0).all()
    return 0 if is_named_so or is_axis else None
