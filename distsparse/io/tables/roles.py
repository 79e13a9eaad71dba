"""Which columns of a table are the ids, the labels and the features."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Request
from distsparse.io.labels import as_text, choose_label, find_named
from distsparse.io.names import (
    folded,
    listed,
    may_name_labels,
    names_ids,
    names_remarks,
    quoted,
    split_named,
    stem_and_ending,
    surely_names_labels,
)
from distsparse.io.shaping import find_columns
from distsparse.io.tables.preview import Preview

# Such as 12%, $5, 5.1 cm and <0.01.
_MEASUREMENT = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,' ]*\D{0,5}")


@dataclass
class Roles:
    features: list[int] = field(default_factory=list)
    label: int | None = None
    id: int | None = None
    one_hot: list[int] = field(
        default_factory=list
    )  # In place of `label`: a column for each class.
    empty: list[int] = field(default_factory=list)  # Left out, provided that they stay empty.
    notes: list[str] = field(default_factory=list)

    @property
    def described_by(self) -> list[int]:
        """The columns that hold the samples' labels and ids."""
        return [c for c in dict.fromkeys([self.label, self.id, *self.one_hot]) if c is not None]


def choose_roles(table: Preview, request: Request) -> Roles:
    """Give each column its role, or ask for the option that decides it."""
    return _Chooser(table, request).choose()


def ignored_columns(table: Preview, request: Request) -> set[int]:
    ignored = set()
    for name in request.options.ignore_columns:
        if (column := find_named(table.used_names, name, "ignore_columns", request)) is not None:
            ignored |= {c for c in range(table.width) if table.name(c) == table.name(column)}
    return ignored


def is_counter(numbers: np.ndarray) -> bool:
    return len(numbers) >= 3 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


class _Chooser:
    """Takes columns out of `free` as their roles become clear. The numeric rest are features."""

    def __init__(self, table: Preview, request: Request) -> None:
        self.table, self.request, self.options = table, request, request.options
        self.like = request.like
        self.roles = Roles()
        ignored = ignored_columns(table, request)
        self.free = dict.fromkeys(c for c in range(table.width) if c not in ignored)
        self.left_out: list[int] = []

    def choose(self) -> Roles:
        roles, table, request = self.roles, self.table, self.request
        by_name = self._take_training_columns()
        vectors = self._take_all(table.vectors)
        asked_id = find_named(table.used_names, self.options.id_column, "id_column", request)
        roles.id = self._take(asked_id if asked_id in self._spare() or not self.like else None)
        if guesses_ids := self.options.id_column != "none":
            self._take_named_ids()
            roles.id = self._take(self._counting_column()) if roles.id is None else roles.id
        roles.one_hot = self._take_all(self._one_hot_labels())
        if not roles.one_hot:
            guess = partial(self._label_candidates, by_name)
            roles.label = self._take(choose_label(table.used_names, self._spare(), guess, request))
        self._leave_out([*self._other_labels(), *self._remarks()])
        roles.empty = [c for c in self._text_columns() if not table.texts(c)]
        self._take_all(roles.empty)
        if guesses_ids and roles.id is None:
            roles.id = self._take(self._unique_text())
        if not by_name:
            roles.features = self._chosen_vectors(vectors) or self._numeric_features(guesses_ids)
        self.left_out += {*self.free, *vectors}.difference(roles.features)
        if self.left_out:
            names = listed(dict.fromkeys(map(table.name, sorted(self.left_out))))
            roles.notes.append(f"Columns left out, as they are no features: {names}")
        return roles

    def _leave_out(self, columns: Iterable[int]) -> None:
        self.left_out += self._take_all(columns)

    def _take_all(self, columns: Iterable[int]) -> list[int]:
        return [c for c in columns if self._take(c if c in self.free else None) is not None]

    def _take(self, column: int | None) -> int | None:
        if column is not None:
            self.free.pop(column, None)
        return column

    def _numeric_columns(self) -> list[int]:
        return [column for column in self.free if self.table.is_numeric[column]]

    def _text_columns(self) -> list[int]:
        return [column for column in self.free if not self.table.is_numeric[column]]

    def _remarks(self) -> list[int]:
        named = [c for c in self._text_columns() if names_remarks(self.table.name(c))]
        return [*named, *self.table.remarks]

    def _n_spare_columns(self) -> int | None:
        """How many more numeric columns the queries have than the training data has features."""
        n_numeric = len(self._numeric_columns()) + len(self.roles.features)
        return n_numeric - math.prod(self.like.shape) if self.like else None

    def _take_training_columns(self) -> bool:
        if not (self.like and self.like.feature_names and self.table.names):
            return False
        names = list(map(self.table.name, range(self.table.width)))
        self.roles.features = find_columns(names, self.like.feature_names, self.table.place)
        self._take_all(self.roles.features)
        return True

    def _spare(self) -> list[int]:
        """The free columns, but for the numbers of queries that have none beyond the features."""
        return self._text_columns() if self._n_spare_columns() == 0 else list(self.free)

    def _named_as_labels(self) -> list[int]:
        named = (c for c in self.free if may_name_labels(self.table.name(c)))
        return [c for c in named if not self.table.is_numeric[c] or self._holds_classes(c)]

    def _other_labels(self) -> list[int]:
        """The columns that hold the labels once more, as "species" may beside "target"."""
        table, label, file = self.table, self.roles.label, self.request.label_file

        def repeats_labels(column: int) -> bool:
            cells = list(map(as_text, table.columns[column]))
            if file:
                return len(set(cells) - {""}) <= 1 + len(set(file.labels.tolist()))
            if label is None:
                return False
            pairs = set(zip(cells, map(as_text, table.columns[label]), strict=True))
            pairs = {pair for pair in pairs if all(pair)}
            return len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})

        return list(filter(repeats_labels, self._named_as_labels()))

    def _is_binary(self, column: int) -> bool:
        numbers = np.nan_to_num(self.table.numbers[:, column])
        return self.table.is_numeric[column] and bool(((numbers == 0) | (numbers == 1)).all())

    def _one_hot_labels(self) -> list[int]:
        """Columns such as label_a and label_b, if nothing else could be the labels."""
        table = self.table
        wanted = self.options.label_column or (self.like and self.like.label_column)
        if not table.names or self.request.label_file or table.find(wanted) is not None:
            return []

        def has_stem(name: str) -> bool:
            stem, ending = stem_and_ending(name)
            return bool(ending) and (
                folded(stem) == folded(wanted) if wanted else surely_names_labels(stem)
            )

        group = [c for c in self.free if has_stem(table.name(c)) and self._is_binary(c)]
        if len(group) < 2 or wanted:
            return group if len(group) > 1 else []
        rivals = [*self._named_as_labels(), *self._categories(), *self._numeric_label_candidates()]
        return group if set(rivals) <= set(group) else []

    def _refuse_one_of_many_hot(self, column: int) -> None:
        """As the labels, one of several one-hot columns would leave the answer in the others."""
        numeric = self._numeric_columns()
        run = list(takewhile(self._is_binary, numeric if column == numeric[0] else numeric[::-1]))
        sums = self.table.numbers[:, run].cumsum(axis=1)
        if run and (is_whole := (sums == 1).all(axis=0))[1:].any() and not is_whole[0]:
            names = map(self.table.name, sorted(run[: 1 + int(is_whole.argmax())]))
            raise InputError(
                f"{self.table.place}: the columns {listed(names)} are one-hot. If they are the "
                "labels, name them label_a, label_b and so on. Otherwise name the labels with "
                "`label_column`."
            )

    def _take_named_ids(self) -> None:
        table, names = self.table, self.table.names or []
        known = table.find(self.like.id_column) if self.like else None
        asked = table.find(self.options.label_column)
        columns = [
            c
            for c in (self.free if names else ())
            # pandas and R leave the name of their index empty.
            if c == known
            or (names_ids(names[c]) and self._may_be_id(c))
            or (c == 0 and table.used_names[0] == "")
        ]
        columns = [c for c in columns if c != asked]
        if self.request.needs_own_labels and asked is None and not self._named_as_labels():
            # A repeated "subject" or "name" may still turn out to be the labels, if it is text.
            columns = [c for c in columns if self._is_unique(c) or table.is_numeric[c]]
        if self.roles.id is None and columns:
            best = max(columns, key=lambda c: (self._n_labeled_ids(c), self._is_unique(c)))
            self.roles.id = self._take(best)
        self._leave_out(columns)

    def _may_be_id(self, column: int) -> bool:
        """False for a measurement that is merely called "index"."""
        return not (self.table.numbers[:, column] % 1 > 0).any()

    def _is_unique(self, column: int) -> bool:
        return len(set(self.table.texts(column))) == self.table.height

    def _n_labeled_ids(self, column: int) -> int:
        file = self.request.label_file
        return 0 if file is None else len(file.id_set.intersection(self.table.texts(column)))

    def _counting_column(self) -> int | None:
        """The first column, if its numbers count the rows or are the ids of the file of labels."""
        table, asked = self.table, self.table.find(self.options.label_column)
        used = (c for c in self.free if table.used_names[c] is not None and c != asked)
        first = next((c for c in used if not may_name_labels(table.name(c))), None)
        if first is None or not table.is_numeric[first] or self._n_spare_columns() == 0:
            return None
        is_joined = self._n_labeled_ids(first) and self._is_unique(first) and self._may_be_id(first)
        # With one sample in each class, the labels count up too.
        is_count = is_counter(table.numbers[:, first]) and table.height >= 10
        is_known = self.like and self.like.id_column == table.name(first)
        return (
            first if (is_joined and self._unique_text() is None) or is_count or is_known else None
        )

    def _unique_text(self) -> int | None:
        texts = filter(self._is_unique, self._text_columns())
        ids = [c for c in texts if not self._holds_measurements(c) or self._n_labeled_ids(c)]
        return max(ids, key=self._n_labeled_ids, default=None)

    def _filled(self) -> list[int]:
        """The free columns, without remarks and empty ones."""
        idle = {*self._remarks(), *(c for c in self._text_columns() if not self.table.texts(c))}
        return [column for column in self.free if column not in idle]

    def _categories(self) -> list[int]:
        return [c for c in self._filled() if not (self.table.is_numeric[c] or self._is_unique(c))]

    def _holds_classes(self, column: int) -> bool:
        values = self.table.numbers[:, column]
        values = np.unique(values[~np.isnan(values)])
        return not (values % 1).any() and len(values) <= max(2, 0.6 * self.table.height)

    def _numeric_label_candidates(self) -> list[int]:
        numeric, numbers = self._numeric_columns(), self.table.numbers

        def may_vary(column: int, neighbour: int) -> bool:
            if len(set(map(as_text, self.table.columns[column]))) > 1:
                return True
            # A sorted file shows one class at first. Zeros beside zeros are an image's border.
            return not self.table.is_whole_table and bool(numbers[:, [column, neighbour]].any())

        def is_one_of_a_series(column: int, neighbour: int) -> bool:
            """Such as pixel783 after pixel782."""
            stems = {re.sub(r"\d", "", self.table.name(c)) for c in (column, neighbour)}
            return len(stems) == 1 and stems != {""} and not self._stands_out(column)

        if len(numeric) < 2:
            return [c for c in numeric if self.request.role == "cluster"]
        edges = {numeric[0]: numeric[1], numeric[-1]: numeric[-2]}
        return [
            column
            for column, neighbour in edges.items()
            if self._holds_classes(column)
            and not is_one_of_a_series(column, neighbour)
            and may_vary(column, neighbour)
        ]

    def _stands_out(self, column: int) -> bool:
        """Whether the other numeric columns are mostly unlike classes."""
        others = [c for c in self._numeric_columns() if c != column]
        others = others[:: max(1, len(others) // 50)]
        return 2 * sum(map(self._holds_classes, others)) < len(others)

    def _label_candidates(self, by_name: bool, named: list[int]) -> list[int]:
        if self.table.label in self.free:
            return [self.table.label]
        if by_name:
            return named
        table, like, filled = self.table, self.like, self._filled()
        texts, named = self._categories(), self._named_as_labels()
        if self.request.label_file:
            return []
        if named:
            # A name such as "type" or "y" says less than a column of text at the table's end does.
            return [*named, *(c for c in texts if c == filled[-1] and c not in named)]
        words = [column for column in filled if not table.is_numeric[column]]
        if like and self._n_spare_columns() != 1:
            if not texts and like.label_column and len(words) > bool(like.id_column):
                texts = words[-1:]
            return texts if len(texts) == 1 and not table.names else []
        if like and (known := like.label_column or "").isdecimal() and not table.names:
            return [self._numeric_columns()[0 if int(known) <= 1 + bool(like.id_column) else -1]]
        numeric = self._numeric_label_candidates()
        if like:
            return numeric
        if numeric and table.is_whole_table:
            texts = [c for c in texts if len(set(table.columns[c])) > 1]
        if texts and texts[-1] == filled[-1]:
            # Labels come last by custom, unless someone has added a column after them.
            few = [c for c in numeric if len(set(table.texts(c))) <= 10 and table.names]
            numeric = [c for c in few if c == self._numeric_columns()[-1]]
        if texts:
            return texts + [c for c in numeric if self._stands_out(c)]
        if not numeric:  # With one sample in each class, the labels never repeat.
            return words[-1:] if self.request.needs_own_labels else []
        # Only labels may be missing.
        numeric = [c for c in numeric if np.isnan(table.numbers[:, c]).mean() > 0.2] or numeric
        if len(numeric) == 1:
            self._refuse_one_of_many_hot(numeric[0])
        if len(numeric) > 1 or self.request.needs_own_labels or self._stands_out(numeric[0]):
            return numeric
        raise InputError(
            f"{table.place}: column {table.title(numeric[0])} could be the labels or a "
            f"feature. Give `label_column={table.title(numeric[0])}` or `label_column='none'`."
        )

    def _chosen_vectors(self, vectors: list[int]) -> list[int]:
        table, wanted = self.table, self.options.features
        # A split's name has been used to choose among a folder's files.
        if wanted and not split_named(wanted):
            asked = find_named(table.used_names, wanted, "features", self.request)
            if asked in vectors:
                vectors = [asked]
            elif asked is not None:
                raise InputError(
                    f"{table.place}, column {table.title(asked)}, does not hold whole lists of "
                    "numbers such as [0.5, 1.5], so `features` cannot choose it."
                )
        elif not table.is_typed and self._numeric_columns():
            return []
        if len(vectors) > 1:
            raise InputError(
                f"{table.place} has several columns of vectors: "
                f"{listed(map(table.name, vectors))}. Choose one with `features`."
            )
        self.roles.notes += [f"Features from the vectors in {table.title(c)}" for c in vectors]
        return vectors

    def _numeric_features(self, guesses_ids: bool) -> list[int]:
        """The one place where columns of text, dates and categories fail to become features."""
        self._refuse_measurements_in_text()
        features = self._numeric_columns()
        if guesses_ids:
            self._refuse_ids_among(features)
        return features

    def _holds_measurements(self, column: int) -> bool:
        texts = [] if column in self.table.categories else self.table.texts(column)
        return 2 * sum(bool(_MEASUREMENT.fullmatch(text)) for text in texts) > len(texts)

    def _refuse_measurements_in_text(self) -> None:
        for column in filter(self._holds_measurements, self._text_columns()):
            example = self.table.columns[column][int(self.table.is_text[:, column].argmax())]
            raise InputError(
                f"{self.table.place}, column {self.table.title(column)}, holds values such as "
                f"{quoted(example)}, which are not plain numbers. Remove their units, give "
                "`decimal` if that is the cause, or leave the column out with `ignore_columns`."
            )

    def _refuse_ids_among(self, features: list[int]) -> None:
        height = self.table.height
        if self._n_spare_columns() == 0 or height < 4 or not features:
            return
        numbers = self.table.numbers[:, features]
        ordered = np.sort(numbers, axis=0)
        is_unique = (numbers % 1 == 0).all(axis=0) & (np.diff(ordered, axis=0) > 0).all(axis=0)
        # Among many columns of counts, one is in order by chance unless the table is long.
        in_order = (numbers == ordered).all(axis=0) | (ordered[-1] - ordered[0] < 1.2 * height)
        suspect = is_unique & in_order & (height >= 20)
        is_telling = height >= 10 or (numbers % 1 > 0).any() or is_counter(numbers[:, 0])
        is_unlike_others = is_telling and 2 * is_unique.sum() <= len(features)
        suspect[0] = is_unique[0] and (suspect[0] or is_unlike_others)
        if suspect.any():
            title = self.table.title(features[int(suspect.argmax())])
            option = "`id_column`" if self.roles.id is None else "`ignore_columns`"
            raise InputError(
                f"{self.table.place}: column {title} holds a different whole number in every "
                f"row, so it could be ids or a feature. If it is ids, give {option} {title}. "
                "If it is a feature, give `id_column='none'`."
            )
