"""Which columns of a table look like labels, where no option and no plain name says."""

import re
from itertools import takewhile

import numpy as np

from distsparse.errors import InputError
from distsparse.io.labels import as_text
from distsparse.io.names import folded, listed, stem_and_ending, surely_names_labels
from distsparse.io.shaping import asked_length
from distsparse.io.tables.columns import OpenColumns

_FEW = 10


def label_candidates(columns: OpenColumns, by_name: bool, named: list[int]) -> list[int]:
    """The columns that could be the labels. `by_name` says that the features are known."""
    if columns.table.label in columns.free:
        return [columns.table.label]
    if by_name:
        return named
    table, like, filled = columns.table, columns.like, columns.filled()
    texts, named = columns.categories(), columns.named_as_labels()
    if columns.request.label_file:
        return []
    if named:
        # A name such as "type" or "y" says less than a column of text at the table's end does.
        rivals = [c for c in texts if c == filled[-1]]
        # Nor does it say much of many different numbers, beside a column of few.
        if all(table.is_numeric[c] and len(set(table.texts(c))) > _FEW for c in named):
            rivals += [
                c for c in _numeric_label_candidates(columns) if len(set(table.texts(c))) <= _FEW
            ]
        return list(dict.fromkeys(named + rivals))
    words = [column for column in filled if not table.is_numeric[column]]
    if like and columns.n_spare_columns() != 1:
        if not texts and like.label_column and len(words) > bool(like.id_column):
            texts = words[-1:]
        return texts if len(texts) == 1 and not table.names else []
    if like and (known := like.label_column or "").isdecimal() and not table.names:
        return [columns.numeric_columns()[0 if int(known) <= 1 + bool(like.id_column) else -1]]
    numeric = _numeric_label_candidates(columns)
    if like:
        return numeric
    if numeric and table.is_whole_table:
        texts = [c for c in texts if len(set(table.columns[c])) > 1]
    if texts and texts[-1] == filled[-1]:
        # Labels come last by custom, unless someone has added a column after them.
        few = [c for c in numeric if len(set(table.texts(c))) <= _FEW and table.names]
        numeric = [c for c in few if c == columns.numeric_columns()[-1]]
    if texts:
        return texts + [c for c in numeric if _stands_out(columns, c)]
    if not numeric:  # With one sample in each class, the labels never repeat.
        return words[-1:] if columns.request.needs_own_labels else []
    if not asked_length(columns.request):  # Labels are often missing, but so are a signal's ends.
        numeric = [c for c in numeric if np.isnan(table.numbers[:, c]).mean() > 0.2] or numeric
    if len(numeric) == 1:
        _refuse_one_of_many_hot(columns, numeric[0])
    if len(numeric) > 1 or columns.request.needs_own_labels or _stands_out(columns, numeric[0]):
        return numeric
    raise InputError(
        f"{table.place}: column {table.title(numeric[0])} could be the labels or a "
        f"feature. Give `label_column={table.title(numeric[0])}` or `label_column='none'`."
    )


def one_hot_labels(columns: OpenColumns) -> list[int]:
    """Columns such as label_a and label_b, if nothing else could be the labels."""
    table = columns.table
    wanted = columns.request.options.label_column or (
        columns.like.label_column if columns.like else None
    )
    if not table.names or columns.request.label_file or table.find(wanted) is not None:
        return []

    def has_stem(name: str) -> bool:
        stem, ending = stem_and_ending(name)
        return bool(ending) and (
            folded(stem) == folded(wanted) if wanted else surely_names_labels(stem)
        )

    group = [c for c in columns.free if has_stem(table.name(c)) and columns.is_binary(c)]
    if len(group) < 2 or wanted:
        return group if len(group) > 1 else []
    rivals = [
        *columns.named_as_labels(),
        *columns.categories(),
        *_numeric_label_candidates(columns),
    ]
    return group if set(rivals) <= set(group) else []


def other_labels(columns: OpenColumns, label: int | None) -> list[int]:
    """The columns that hold the labels once more, as "species" may beside "target"."""
    table, file = columns.table, columns.request.label_file

    def repeats_labels(column: int) -> bool:
        cells = list(map(as_text, table.columns[column]))
        if file:
            return len(set(cells) - {""}) <= 1 + len(set(file.labels.tolist()))
        if label is None:
            return False
        pairs = set(zip(cells, map(as_text, table.columns[label]), strict=True))
        pairs = {pair for pair in pairs if all(pair)}
        return len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})

    return list(filter(repeats_labels, columns.named_as_labels()))


def _numeric_label_candidates(columns: OpenColumns) -> list[int]:
    numeric, numbers = columns.numeric_columns(), columns.table.numbers

    def may_vary(column: int, neighbour: int) -> bool:
        if len(set(map(as_text, columns.table.columns[column]))) > 1:
            return True
        # A sorted file shows one class at first. Zeros beside zeros are an image's border.
        return not columns.table.is_whole_table and bool(numbers[:, [column, neighbour]].any())

    def is_one_of_a_series(column: int, neighbour: int) -> bool:
        """Such as pixel783 after pixel782."""
        stems = {re.sub(r"\d", "", columns.table.name(c)) for c in (column, neighbour)}
        return len(stems) == 1 and stems != {""} and not _stands_out(columns, column)

    if len(numeric) < 2:
        return [c for c in numeric if columns.request.role == "cluster"]
    edges = {numeric[0]: numeric[1], numeric[-1]: numeric[-2]}
    return [
        column
        for column, neighbour in edges.items()
        if columns.holds_classes(column)
        and not is_one_of_a_series(column, neighbour)
        and may_vary(column, neighbour)
    ]


def _stands_out(columns: OpenColumns, column: int) -> bool:
    """Whether the other numeric columns are mostly unlike classes."""
    others = [c for c in columns.numeric_columns() if c != column]
    others = others[:: max(1, len(others) // 50)]
    return 2 * sum(map(columns.holds_classes, others)) < len(others)


def _refuse_one_of_many_hot(columns: OpenColumns, column: int) -> None:
    """As the labels, one of several one-hot columns would leave the answer in the others."""
    numeric = columns.numeric_columns()
    run = list(takewhile(columns.is_binary, numeric if column == numeric[0] else numeric[::-1]))
    sums = columns.table.numbers[:, run].cumsum(axis=1)
    if run and (is_whole := (sums == 1).all(axis=0))[1:].any() and not is_whole[0]:
        names = map(columns.table.name, sorted(run[: 1 + int(is_whole.argmax())]))
        raise InputError(
            f"{columns.table.place}: the columns {listed(names)} are one-hot. If they are the "
            "labels, name them label_a, label_b and so on. Otherwise name the labels with "
            "`label_column`."
        )
