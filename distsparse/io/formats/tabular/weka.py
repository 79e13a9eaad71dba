"""Weka's ARFF files, dense or sparse, whose attributes declare their types."""

import re
from collections.abc import Sequence

import arff
import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from distsparse.errors import InputError
from distsparse.io.contents import OPTIONS_FOR_ARRAYS, Contents, Request
from distsparse.io.files import open_file
from distsparse.io.formats.tabular.typed import read_held
from distsparse.io.labels import as_texts, choose_label, find_named, written
from distsparse.io.limits import lines_of
from distsparse.io.names import listed
from distsparse.io.tables.cells import is_number

# The library has no dates, and cuts the fractions off an "integer", which Weka does not.
_RETYPED = re.compile(r"""(?i)^(@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:(integer)|date)\b.*""")

_Attribute = tuple[str, str | list[str]]  # A name, and a type or the values of a nominal one.


def read_arff(request: Request) -> Contents:
    place = request.location
    with open_file(place) as file:
        pieces = (line.decode("utf-8-sig") for line in lines_of(file, place))
        lines = [
            _retyped(line.strip())
            for piece in pieces
            for line in piece.removesuffix("\n").removesuffix("\r").split("\r")
        ]
    is_sparse = all(line[:1] in ("", "@", "%", "{") for line in lines)
    try:
        loaded = arff.load(lines, return_type=arff.LOD if is_sparse else arff.DENSE)
    except arff.ArffException as error:
        raise InputError(
            f"{place}, line {error.line:,}, is cut short or does not fit the declared attributes "
            f"({type(error).__name__}). Relational attributes and weighted rows are not read."
        ) from error
    attributes, rows = loaded["attributes"], loaded["data"]
    if not rows:
        raise InputError(f"{place} holds no samples.")
    # By Weka's convention the class comes last.
    last = len(attributes) - 1 if isinstance(attributes[-1][1], list) else None
    if is_sparse:
        return _read_sparse(attributes, rows, last, request)
    columns = zip(attributes, zip(*rows, strict=True), strict=True)
    table = pa.table({attribute[0]: _column(attribute, cells) for attribute, cells in columns})
    contents = read_held(table, request, "ARFF", declared_label=last)
    if contents.label_column in table.column_names:
        cells = [row[table.column_names.index(contents.label_column)] for row in rows]
        contents.labels = written(as_texts(np.array(cells, object)))
    return contents


def _retyped(line: str) -> str:
    if line[:1] != "@":
        return line
    line = re.sub(r"^(@\w+)\s+", r"\1 ", line)
    return _RETYPED.sub(lambda found: found[1] + ("real" if found[2] else "string"), line)


def _is_numeric(attribute: _Attribute) -> bool:
    """A choice between two numbers, such as {0,1}, loses nothing as a number."""
    kind = attribute[1]
    return (
        len(kind) <= 2 and all(map(is_number, kind)) if isinstance(kind, list) else kind != "STRING"
    )


def _column(attribute: _Attribute, cells: Sequence[str | float | None]) -> pa.Array:
    if all(cell is None for cell in cells):
        return pa.nulls(len(cells))
    if _is_numeric(attribute):
        return pa.array(np.array(cells, float), from_pandas=True)
    texts = pa.array(cells, pa.string())
    return texts if attribute[1] == "STRING" else texts.dictionary_encode()


def _feature_values(attribute: _Attribute) -> Sequence[str | None]:
    """The values that get a column in a sparse matrix. None stands for any number."""
    if _is_numeric(attribute):
        return [None]
    return attribute[1][1:] if isinstance(attribute[1], list) else []


def _read_sparse(
    attributes: Sequence[_Attribute], rows: Sequence[dict], last: int | None, request: Request
) -> Contents:
    names = [name for name, _ in attributes]
    label = choose_label(
        names, range(len(names)), lambda _: [] if last is None else [last], request
    )
    id_column = find_named(names, request.options.id_column, "id_column", request)
    others = [c for c in range(len(names)) if c not in (label, id_column)]

    def omitted(column: int) -> str:
        """A row leaves out zeros, and the first of a nominal attribute's values."""
        return kind[0] if isinstance(kind := attributes[column][1], list) else "0"

    def cells(column: int) -> np.ndarray:
        return as_texts(np.array([row.get(column, omitted(column)) for row in rows], object))

    # A category has a column for each value but its first, so that a row gains no entry.
    columns = [(c, value) for c in others for value in _feature_values(attributes[c])]
    place = {column: index for index, column in enumerate(columns)}
    filled = {c: omitted(c) for c, value in columns if value is None and float(omitted(c))}
    entries = [
        (number, place[c, None], value) if (c, None) in place else (number, place[c, value], 1)
        for number, row in enumerate(rows)
        for c, value in (filled | row).items()
        if (c, None) in place or (c, value) in place
    ]
    *places, values = np.array(entries, float).reshape(-1, 3).T
    data = csr_array((values, np.array(places, np.int32)), shape=(len(rows), len(columns)))
    contents = Contents("ARFF", data, heeded=OPTIONS_FOR_ARRAYS - {"features"})
    contents.feature_names = np.array(
        [names[c] if value is None else f"{names[c]}={value}" for c, value in columns], object
    )
    if label is not None:
        contents.labels, contents.label_column = written(cells(label)), names[label]
    if id_column is not None:
        contents.ids, contents.id_column = cells(id_column), names[id_column]
    if left_out := [names[c] for c in others if not _feature_values(attributes[c])]:
        contents.notes.append(f"Columns left out, as they are no features: {listed(left_out)}")
    return contents
