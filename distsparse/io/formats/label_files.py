"""The file that `labels` names: a table of ids and labels, or labels in the samples' order."""

from dataclasses import replace

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import LabelFile, Request
from distsparse.io.formats import numpy_files, sheets
from distsparse.io.labels import as_text
from distsparse.io.names import may_name_labels, names_ids, surely_names_labels
from distsparse.io.options import ReadOptions
from distsparse.io.tables.body import Body, Sheet
from distsparse.io.tables.preview import Preview
from distsparse.io.tables.reading import preview_sheet, to_labels
from distsparse.io.tables.text import TextSheet

_HEADERS = {"npy": numpy_files.npy_header, "IDX": numpy_files.idx_header}


def read_labels(request: Request, format_name: str) -> LabelFile:
    location = request.location
    if format_name in _HEADERS:
        labels = numpy_files.read_whole(location, _HEADERS[format_name])
        return LabelFile(location, np.atleast_1d(labels.squeeze()))
    if format_name == "Parquet":
        from distsparse.io.formats.parquet import preview_arrow, read_whole_table

        arrow = read_whole_table(location)
        table = preview_arrow(arrow, location, is_whole_table=True)
        id_column, label = _choose_columns(table, request.options)
        ids = None if id_column is None else _texts(arrow[id_column].to_pylist())
        return LabelFile(location, arrow[label].to_pandas().to_numpy(), ids, table.names or ())
    # The options that describe the samples' table say nothing about this one.
    plain = replace(request, options=ReadOptions(decimal=request.options.decimal or "point"))
    if format_name == "a workbook":
        sheet: Sheet = sheets.open_workbook(plain, ("labels", "label", "classes"))
    elif format_name == "a text table":
        sheet = TextSheet(location)
    else:
        raise InputError(f"{location} is {format_name}; `labels` takes a table, .npy or IDX.")
    table = preview_sheet(sheet, plain)
    id_column, label = _choose_columns(table, request.options)
    body = Body(sheet, table, (), [label] if id_column is None else [id_column, label])
    for _ in body.blocks():
        pass
    ids = None if id_column is None else _texts(body.texts(id_column).to_pylist())
    return LabelFile(location, to_labels(body.texts(label), None), ids, table.names or ())


def _texts(cells: list[object]) -> np.ndarray:
    return np.array([as_text(cell) for cell in cells], dtype=object)


def _choose_columns(table: Preview, options: ReadOptions) -> tuple[int | None, int]:
    """The columns of the ids, if there is one, and of the labels."""
    names = table.names or [""] * table.width
    used = [column for column in range(table.width) if names[column] or table.texts(column)]
    if len(used) == 1:
        if names_ids(names[used[0]]):
            raise InputError(f"{table.place} has ids, but no column of labels.")
        return None, used[0]

    def asked(name: str | None) -> list[int]:
        # A number or "last" refers to the samples' table unless this one needs it to decide.
        column = table.find(name)
        is_position = name is not None and (name.isdecimal() or name in ("first", "last"))
        return [] if column is None or (is_position and len(used) == 2) else [column]

    labels = (
        asked(options.label_column)
        or [column for column in used if surely_names_labels(names[column])]
        or [column for column in used if may_name_labels(names[column])]
    )
    others = [column for column in used if column not in labels]
    ids = asked(options.id_column) or [column for column in others if names_ids(names[column])]
    # Beside named columns, one with no name is the index that pandas or R wrote.
    if len(others) > 2 - len(labels) and table.names and not names[others[0]]:
        others = others[1:]
    ids = ids or sorted(others, key=lambda column: -len(set(table.texts(column))))
    labels = labels or [column for column in others if column != ids[0]]
    if len(labels) != 1 or not ids:
        raise InputError(
            f"{table.place} has several columns that could be the labels: "
            f"{', '.join(map(table.title, labels[:8]))}. Name one with `label_column`."
        )
    return ids[0], labels[0]
