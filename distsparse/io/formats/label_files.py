"""A file that `labels` names: a table of ids and labels, or labels in the samples' order."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.io import review_sheets
from distsparse.io.contents import Contents, IsRaster, LabelFile, Request
from distsparse.io.formats import numpy_files
from distsparse.io.formats.tabular import sheets
from distsparse.io.labels import as_text, as_texts, choose_label, written
from distsparse.io.names import counted, listed, may_name_labels, names_ids
from distsparse.io.numbering import refuse_labels_one_row_off
from distsparse.io.options import ReadOptions
from distsparse.io.tables.body import Body
from distsparse.io.tables.cells import Row
from distsparse.io.tables.preview import Preview, preview_table
from distsparse.io.tables.reading import to_labels
from distsparse.io.tables.text import Sheet, TextSheet

_HEADERS = {"npy": numpy_files.npy_header, "IDX": numpy_files.idx_header}


def read_labels(request: Request, format_name: str) -> LabelFile:
    location = request.location
    if format_name in _HEADERS:
        labels = numpy_files.read_whole(location, _HEADERS[format_name])
        if labels.squeeze().ndim > 1:
            raise IsRaster(location)
        return LabelFile(location, np.atleast_1d(labels.squeeze()))
    if format_name in ("Parquet", "JSON Lines"):
        from distsparse.io.formats.tabular import json_lines, parquet, typed

        whole = Request(location)
        is_parquet = format_name == "Parquet"
        arrow = (
            typed.read_columns(parquet.row_groups(whole))
            if is_parquet
            else json_lines.read_table(whole)
        )
        table = typed.preview_arrow(arrow, location, is_whole_table=True)
        id_column, label = _choose_columns(table, request)
        ids = None if id_column is None else as_texts(arrow[id_column].to_pandas())
        return LabelFile(location, arrow[label].to_pandas().to_numpy(), ids, table.names or ())
    # The options that describe the samples' table say nothing about this one.
    plain = replace(request, options=ReadOptions(decimal=request.options.decimal or "point"))
    if format_name == "a workbook":
        sheet: Sheet = sheets.open_workbook(plain, ("labels", "label", "classes"))
    elif format_name == "a text table":
        sheet = TextSheet(location)
    else:
        raise InputError(f"{location} is {format_name}; `labels` takes a table, .npy or IDX.")
    if filled_sheet := _from_review(sheet, location):
        return filled_sheet
    table = preview_table(sheet.rows(), sheet, plain)
    id_column, label = _choose_columns(table, request)
    body = Body(sheet, table, (), [label] if id_column is None else [id_column, label])
    for _ in body.blocks():
        pass
    ids = None if id_column is None else as_texts(body.texts(id_column).to_numpy())
    return LabelFile(location, to_labels(body.texts(label), None), ids, table.names or ())


def _from_review(sheet: Sheet, location: str) -> LabelFile | None:
    """The file, if it has the header of a sheet from `review`. Nothing about it is guessed."""
    if isinstance(sheet, TextSheet):
        with closing(sheet.chunks()) as chunks:
            header = next(chunks, b"").partition(b"\n")[0]
        if all(name.encode() in header for name in review_sheets.COLUMNS):
            # The texts below may hold any of the delimiters, and more often than the true one.
            sheet.delimiter = chr(max(b",;\t", key=header.count))
    rows: Iterator[Row] = sheet.rows()
    names = list(map(as_text, next(rows, Row(0, ())).cells))
    if not set(review_sheets.COLUMNS) <= set(names):
        return None
    grid = [row.fitted(len(names)) for row in rows]

    def column(name: str) -> np.ndarray:
        cells = (row[names.index(name)] for row in grid) if name in names else ()
        return np.array([review_sheets.restored(as_text(cell)) for cell in cells], object)

    places = [int(cell) if cell.isdecimal() else -1 for cell in column("row")]
    return LabelFile(
        location,
        written(column("label")),
        column("sample"),
        names,
        is_sheet=True,
        proposed=frozenset(filter(None, [*column("proposed"), *column("runner_up")])),
        source=next(filter(None, column("input")), None),
        rows=np.array(places) if places else None,
    )


def _choose_columns(table: Preview, request: Request) -> tuple[int | None, int]:
    """The columns of the ids, if there is one, and of the labels."""
    names = table.used_names
    used = [column for column, name in enumerate(names) if name is not None]
    if len(used) == 1:
        if names_ids(names[used[0]] or ""):
            raise InputError(f"{table.place} has ids, but no column of labels.")
        return None, used[0]

    def asked(name: str | None) -> str | None:
        # A number or "last" refers to the samples' table unless this one needs it to decide.
        is_position = name is not None and (name.isdecimal() or name in ("first", "last"))
        return None if table.find(name) is None or (is_position and len(used) == 2) else name

    # Beside named columns, one with no name is the index that pandas or R wrote.
    others = used[1:] if len(used) > 2 and table.names and not names[used[0]] else used

    def id_among(columns: list[int]) -> int:
        return max(
            columns,
            key=lambda c: (
                c == table.find(asked(request.options.id_column)),
                names_ids(names[c] or ""),
                not may_name_labels(names[c]),
                len(set(table.texts(c))),
            ),
        )

    options = ReadOptions(label_column=asked(request.options.label_column))
    unnamed = [column for column in others if column != id_among(others)]
    label = choose_label(names, used, lambda named: named or unnamed, Request(table.place, options))
    assert label is not None
    return id_among([column for column in others if column != label]), label


def join_labels(contents: Contents, file: LabelFile, request: Request) -> None:
    """Put the labels of `file` in the place of the input's own."""
    source, n_samples, contents.label_column = request.location, contents.data.shape[0], None
    if file.ids is None:
        refuse_other_length(file, n_samples, source)
        contents.labels, contents.labeled = file.labels, None
        contents.notes.append(f"Labels from {file.location}, in the samples' order")
        return

    pairs = pd.DataFrame({"id": file.ids, "label": np.asarray(file.labels)}).drop_duplicates()
    keys = pd.Index(pairs["id"])
    if not keys.is_unique:
        raise InputError(
            f"{file.location} gives different labels to the same id: "
            f"{listed(keys[keys.duplicated()].unique())}."
        )
    if contents.ids is None:
        _refuse_edges_as_samples(contents, keys, request)
        ids = _row_numbers(contents, keys, file.location, request.options.numbered_from)
        if request.options.numbered_from is None and not (contents.first_id or "0" in keys):
            refuse_labels_one_row_off(contents, file)
    else:
        ids = spelled_as(keys, as_texts(contents.ids).tolist(), contents.format == "images")
    positions = keys.get_indexer(pd.Index(ids))
    matched = positions >= 0
    if not matched.any():
        raise InputError(
            f"No id in {file.location} ({listed(keys, 3)}) is among those of {source} "
            f"({listed(ids, 3)}). Ids are compared as text; `id_column` and `samples_in` say "
            "where they are."
        )
    contents.labels, contents.labeled = file.labels[pairs.index[positions]], matched
    unmatched = keys[~keys.isin(ids)]
    examples = f" ({listed(unmatched, 3)})" if len(unmatched) else ""
    contents.notes.append(
        f"Labels from {file.location}, joined by id: {matched.sum():,} matched, "
        f"{counted((~matched).sum(), 'sample')} not in that file, "
        f"{len(unmatched):,} of its ids unmatched{examples}"
    )


def refuse_other_length(file: LabelFile, n_samples: int, source: str) -> None:
    if len(file.labels) != n_samples:
        raise InputError(
            f"{file.location} has {counted(len(file.labels), 'label')} and no ids, but "
            f"{source} has {counted(n_samples, 'sample')}. Add a column of ids."
        )


def _refuse_edges_as_samples(contents: Contents, keys: pd.Index, request: Request) -> None:
    data = contents.data
    may_be_edges = contents.format == "text table" and data.shape[1] in (2, 3)
    if may_be_edges and request.role == "cluster" and not request.options.samples_in:
        ends = np.unique(np.asarray(data)[:, :2])
        if not (ends % 1).any() and keys.isin(as_texts(ends)).all():
            raise InputError(
                f"{request.location} could be a graph's edges: the labelled ids are all among the "
                "numbers in its first two columns. If so, end its name in .edges, or give it the "
                "header source,target. If its rows are samples, give `samples_in='rows'`."
            )


def spelled_as(keys: pd.Index, ids: list[str], are_paths: bool) -> list[str]:
    """The samples' ids, spelled as the file of labels spells them."""
    if are_paths and not keys.isin(ids).any():
        for part in ("name", "stem"):
            short = [getattr(PurePosixPath(path), part) for path in ids]
            if keys.isin(short).any() and len(set(short)) == len(short):
                return short
    return ids


def _row_numbers(contents: Contents, keys: pd.Index, place: str, first: int | None) -> list[str]:
    n_samples = contents.data.shape[0]
    if first is not None:
        contents.first_id = first
    elif ("0" in keys) != (str(n_samples) in keys):
        contents.first_id = int("0" not in keys)
    ids = list(map(str, range(contents.first_id, contents.first_id + n_samples)))
    if len(strangers := keys[~keys.isin(ids)]):
        raise InputError(
            f"The samples have no ids, so the ids in {place} must be row numbers from {ids[0]} "
            f"to {ids[-1]}, but it has {listed(strangers)}. Name the samples' ids with "
            "`id_column`."
        )
    contents.notes.append(f"Ids are row numbers from {contents.first_id}")
    return ids
