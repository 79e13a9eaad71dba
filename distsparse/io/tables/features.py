"""Which of a table's columns are features and of what kind, and telling the user so."""

from collections.abc import Sequence

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Layout, Request
from distsparse.io.labels import find_named
from distsparse.io.names import counted, folded, listed, names_remarks, names_split, quoted
from distsparse.io.shaping import find_columns
from distsparse.io.tables.columns import OpenColumns
from distsparse.io.tables.kinds import MEASUREMENTS, filled_cells, with_date_order
from distsparse.io.tables.preview import Preview
from distsparse.samples.cells import CATEGORY, DATE, DATES, NUMBER, TEXT, UNUSED, are_numbers

LABEL = "label"  # Among the roles of a table's columns, which are otherwise kinds of cells.
COLUMNS_SHOWN = 30

_HEADINGS = {"Numbers": (NUMBER,), "Categories": (CATEGORY,), "Dates": DATES, "Free text": (TEXT,)}


def takes_only_numbers(request: Request) -> bool:
    """Whether the samples are flat images, or must match training data of numbers alone."""
    like = request.like
    return bool(request.options.image_shape or (like and are_numbers(like.column_kinds)))


def asked_kinds(table: Preview, request: Request) -> dict[int, str]:
    """The columns whose kind an option gives."""
    kinds: dict[int, str] = {}
    for option, kind in (("text_columns", TEXT), ("category_columns", CATEGORY)):
        for name in getattr(request.options, option):
            column = find_named(table.used_names, name, option, request)
            if column is not None and kinds.setdefault(column, kind) != kind:
                raise InputError(f"{quoted(name)} is in `text_columns` and in `category_columns`.")
    return {} if takes_only_numbers(request) else kinds


def training_columns(table: Preview, like: Layout) -> dict[int, str] | None:
    """The queries' columns that are the training data's features, if names or places tell."""
    kinds = like.column_kinds
    if like.feature_names and table.names:
        pairs = zip(like.feature_names, kinds or [NUMBER] * len(like.feature_names), strict=True)
        used = [(name, kind) for name, kind in pairs if kind != UNUSED]
        names = list(map(table.name, range(table.width)))
        found = find_columns(names, [name for name, _ in used], table.place)
        return {column: kind for column, (_, kind) in zip(found, used, strict=True)}
    if not kinds:
        return None
    whole = like.column_roles or kinds
    for roles in (whole, [role for role in whole if role != LABEL], kinds):
        if len(roles) == table.width:
            # Without names, an unused feature must keep its place.
            idle = (LABEL, UNUSED) if like.column_roles else ()
            return {column: role for column, role in enumerate(roles) if role not in idle}
    if are_numbers(kinds):
        return None
    raise InputError(
        f"{table.place} has {counted(table.width, 'column')}, and the training data "
        f"{len(whole):,}. Give both the same columns, or a header that names them."
    )


def own_columns(columns: OpenColumns) -> dict[int, str]:
    """The features among the columns that have no other role."""
    table, request = columns.table, columns.request
    kinds = {column: columns.kind(column) for column in columns.free}
    for column in (c for c, kind in kinds.items() if kind == MEASUREMENTS):
        example = table.columns[column][int(table.is_text[:, column].argmax())]
        raise InputError(
            f"{table.place}, column {table.title(column)}, holds values such as "
            f"{quoted(example)}, which are not plain numbers. Remove their units, give "
            "`decimal` if that is the cause, or leave the column out with `ignore_columns`. If "
            "they are codes, name it in `category_columns`."
        )
    if takes_only_numbers(request):
        return dict.fromkeys(sorted(columns.numeric_columns() + columns.empty_steps()), NUMBER)

    def tells_something(column: int) -> bool:
        texts = filled_cells(table, column)
        if names_remarks(table.name(column)) and 2 * len(texts) < table.height:
            return False
        is_constant = len(set(map(folded, texts))) == 1 and len(texts) == table.height > 1
        return not (names_split(table.name(column)) or (is_constant and table.is_whole_table))

    others = {c: kind for c, kind in kinds.items() if kind in (DATE, CATEGORY, TEXT)}
    others = {c: kind for c, kind in others.items() if tells_something(c)} | columns.asked
    numbers = [c for c, kind in kinds.items() if kind == NUMBER]
    # Among measurements alone, "split" or "fold" may well be one.
    numbers = [c for c in numbers if not (others and names_split(table.name(c)))]
    return dict(sorted((dict.fromkeys(numbers, NUMBER) | others).items()))


def with_date_orders(table: Preview, kinds: dict[int, str], request: Request) -> dict[int, str]:
    asked = request.options.date_order
    return {column: with_date_order(table, column, kind, asked) for column, kind in kinds.items()}


def describe_columns(names: Sequence[str], kinds: Sequence[str], gaps: np.ndarray) -> list[str]:
    """Lines for the summary: the features of each kind, and their missing cells."""
    lines = []
    for heading, group in _HEADINGS.items() if not are_numbers(kinds) else ():
        pairs = [pair for pair in zip(names, kinds, strict=True) if pair[1] in group]
        if pairs:
            lines.append(f"{heading}: {listed((name for name, _ in pairs), COLUMNS_SHOWN)}")
    for kind in DATES[1:]:
        if ordered := [name for name, own in zip(names, kinds, strict=True) if own == kind]:
            lines.append(f"Dates read with the {kind.removeprefix('date, ')}: {listed(ordered)}")
    if len(holed := np.flatnonzero(gaps)):
        shown = [f"{quoted(names[c])} ({gaps[c]:,})" for c in holed[:COLUMNS_SHOWN]]
        more = f" and {len(holed) - len(shown):,} more columns" * (len(holed) > len(shown))
        lines.append(f"Missing cells, which are filled in: {', '.join(shown)}{more}")
    return lines
