"""Which columns of a table are the ids, the labels and the features."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Request
from distsparse.io.labels import as_text
from distsparse.io.names import (
    folded,
    listed,
    may_name_labels,
    names_class_numbers,
    names_ids,
    names_remarks,
    quoted,
    surely_names_labels,
)
from distsparse.io.shaping import find_columns, refuse_missing_columns
from distsparse.io.tables.preview import Preview

# Such as 12%, $5, 5.1 cm and <0.01.
_MEASUREMENT = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,' ]*\D{0,5}")


@dataclass
class Roles:
    features: list[int] = field(default_factory=list)
    label: int | None = None
    id: int | None = None
    empty: list[int] = field(default_factory=list)  # Left out, provided that they stay empty.
    notes: list[str] = field(default_factory=list)


def choose_roles(table: Preview, request: Request) -> Roles:
    """Give each column its role, or ask for the option that decides it."""
    return _Chooser(table, request).choose()


def ignored_columns(table: Preview, request: Request) -> set[int]:
    ignored = set()
    for name in request.options.ignore_columns:
        if (column := find_named(table, request, name, "`ignore_columns`")) is not None:
            ignored |= {c for c in range(table.width) if table.name(c) == table.name(column)}
    return ignored


def find_named(table: Preview, request: Request, name: str | None, option: str) -> int | None:
    """The column that an option names. The same options serve the queries, which may lack it."""
    column = table.find(name)
    if column is None and name not in (None, "none") and request.role != "queries":
        if request.label_file and folded(name) in map(folded, request.label_file.columns):
            return None
        has = f"Its columns are {listed(table.names, 12)}" if table.names else "It has no header"
        raise InputError(f"{table.place} has no column {quoted(name)} for {option}. {has}.")
    return column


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
        roles, table = self.roles, self.table
        by_name = self._take_training_columns()
        roles.label = self._take(self._asked(self.options.label_column, "`label_column`"))
        roles.id = self._take(self._asked(self.options.id_column, "`id_column`"))
        guess_label = roles.label is None and self.options.label_column != "none"
        guess_id = roles.id is None and self.options.id_column != "none"
        if guess_label:
            roles.label = self._take(self._label_by_name())
        self.left_out += [c for c in self._remarks() if self._take(c) is not None]
        if self.options.id_column != "none":
            self._take_named_ids()
        roles.empty = [c for c in self._text_columns() if not table.texts(c)]
        for column in roles.empty:
            self._take(column)
        if guess_id and roles.id is None:
            roles.id = self._take(self._id_by_values())
        if guess_label and roles.label is None and self.request.label_file is None:
            roles.label = self._take(self._label_by_values(by_name))
        if by_name:
            self.left_out += self.free
        else:
            roles.features = self._numeric_columns()
            self._refuse_measurements_in_text()
            if self.options.id_column != "none":
                self._refuse_ids_among_features()
            self.left_out += self._text_columns()
        if self.left_out:
            names = listed(dict.fromkeys(map(table.name, sorted(self.left_out))))
            roles.notes.append(f"Columns left out, as they are no features: {names}")
        return roles

    def _take(self, column: int | None) -> int | None:
        if column is not None:
            self.free.pop(column, None)
        return column

    def _numeric_columns(self) -> list[int]:
        return [column for column in self.free if self.table.is_numeric[column]]

    def _text_columns(self) -> list[int]:
        return [column for column in self.free if not self.table.is_numeric[column]]

    def _remarks(self) -> list[int]:
        return [column for column in self._text_columns() if names_remarks(self.table.name(column))]

    def _n_spare_columns(self) -> int | None:
        """How many more numeric columns the queries have than the training data has features."""
        return len(self._numeric_columns()) - math.prod(self.like.shape) if self.like else None

    def _take_training_columns(self) -> bool:
        if not (self.like and self.like.feature_names and self.table.names):
            return False
        found = find_columns(
            list(map(self.table.name, range(self.table.width))), self.like.feature_names
        )
        refuse_missing_columns(self.table.place, self.like.feature_names, found)
        self.roles.features = [c for c in map(self._take, found) if c is not None]
        return True

    def _asked(self, name: str | None, option: str) -> int | None:
        column = find_named(self.table, self.request, name, option)
        if column is None or self.like is None:
            return column
        # "last" names the training data's labels; in queries without any, it is a feature.
        is_needed = self.table.is_numeric[column] and self._n_spare_columns() == 0
        return None if column not in self.free or is_needed else column

    def _label_by_name(self) -> int | None:
        names = self.table.names
        if not names:
            return None
        if self.like and self.like.label_column and not self.like.label_column.isdecimal():
            column = self.table.find(self.like.label_column)
            if column in self.free:
                return column
        sure = [c for c in self.free if surely_names_labels(names[c])]
        likely = [
            c
            for c in self.free
            if (may_name_labels(names[c]) or names_class_numbers(names[c]))
            and (not self.table.is_numeric[c] or self._holds_classes(c))
        ]
        if self.request.label_file is not None:
            self.left_out += [c for c in sure + likely if self._take(c) is not None]
            return None
        # A name such as "type" or "y" says less than a column of text at the table's end does.
        if likely and not sure:
            likely += [c for c in self._categories() if c not in likely and c == max(self.free)]
        label = self._the_only(sure or likely)
        # "target_name" or "species" beside "target" would give the answer away.
        self.left_out += [c for c in likely if c != label and self._take(c) is not None]
        return label

    def _take_named_ids(self) -> None:
        table, names = self.table, self.table.names
        if not names:
            return
        known = table.find(self.like.id_column) if self.like else None
        columns = [
            c for c in self.free if c == known or (names_ids(names[c]) and self._may_be_id(c))
        ]
        if 0 in self.free and not names[0] and table.texts(0):
            columns.append(0)  # pandas and R leave the name of their index empty.
        if self.request.needs_own_labels and self.roles.label is None:
            # A repeated "subject" or "name" may still turn out to be the labels, if it is text.
            columns = [c for c in columns if self._is_unique(c) or table.is_numeric[c]]
        if self.roles.id is None and columns:
            best = max(columns, key=lambda c: (self._n_labeled_ids(c), self._is_unique(c)))
            self.roles.id = self._take(best)
        self.left_out += [c for c in columns if c in self.free and self._take(c) is not None]

    def _may_be_id(self, column: int) -> bool:
        """False for a measurement that is merely called "index"."""
        return not (self.table.numbers[:, column] % 1 > 0).any()

    def _is_unique(self, column: int) -> bool:
        return len(set(self.table.texts(column))) == self.table.height

    def _n_labeled_ids(self, column: int) -> int:
        file = self.request.label_file
        return 0 if file is None else len(file.id_set.intersection(self.table.texts(column)))

    def _id_by_values(self) -> int | None:
        table, first = self.table, next(iter(self.free), None)
        texts = [c for c in self._text_columns() if self._is_unique(c)]
        if first is not None and table.is_numeric[first] and self._n_spare_columns() != 0:
            is_joined = self._n_labeled_ids(first) and self._is_unique(first) and not texts
            # With one sample in each class, the labels count up too.
            is_count = is_counter(table.numbers[:, first]) and table.height >= 10
            is_known = self.like and self.like.id_column == table.name(first)
            if (is_joined and self._may_be_id(first)) or is_count or is_known:
                return first
        texts = [c for c in texts if not self._holds_measurements(c) or self._n_labeled_ids(c)]
        wants_label = self.request.needs_own_labels and self.roles.label is None
        if wants_label and not self._categories() and not self._numeric_label_candidates():
            texts = texts[:-1]
        if self.like and self.like.label_column and not self.like.id_column and not table.names:
            texts = texts[:-1] if self.roles.label is None and not self._categories() else texts
        return max(texts, key=self._n_labeled_ids, default=None)

    def _categories(self) -> list[int]:
        repeating = (c for c in self._text_columns() if not self._is_unique(c))
        return [c for c in repeating if self.table.texts(c) and c not in self._remarks()]

    def _holds_classes(self, column: int) -> bool:
        values = self.table.numbers[:, column]
        values = np.unique(values[~np.isnan(values)])
        return not (values % 1).any() and len(values) <= max(2, 0.6 * self.table.height)

    def _numeric_label_candidates(self) -> list[int]:
        numeric, numbers = self._numeric_columns(), self.table.numbers

        def varies(column: int) -> bool:
            return len(set(map(as_text, self.table.columns[column]))) > 1

        def may_vary_later(column: int, neighbour: int) -> bool:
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
            and (varies(column) or may_vary_later(column, neighbour))
        ]

    def _stands_out(self, column: int) -> bool:
        """Whether the other numeric columns are mostly unlike classes."""
        others = [c for c in self._numeric_columns() if c != column]
        others = others[:: max(1, len(others) // 50)]
        return 2 * sum(map(self._holds_classes, others)) < len(others)

    def _label_by_values(self, by_name: bool) -> int | None:
        if by_name:
            return None
        texts, numeric = self._categories() or self._text_columns(), self._numeric_columns()
        if self.like:
            if self._n_spare_columns() != 1:
                return texts[0] if len(texts) == 1 and not self.table.names else None
            known = self.like.label_column or ""
            if known.isdecimal() and not self.table.names:
                return numeric[0] if int(known) <= 1 + bool(self.like.id_column) else numeric[-1]
            return self._the_only(self._numeric_label_candidates())
        candidates = self._numeric_label_candidates()
        if candidates and self.table.is_whole_table:
            texts = [c for c in texts if len(set(self.table.columns[c])) > 1]
        if texts and texts[-1] == max(self.free):
            # Labels come last by custom, unless someone has added a column after them.
            few = [c for c in candidates if len(set(self.table.texts(c))) <= 10]
            candidates = [c for c in few if c == numeric[-1] and self.table.names]
        if texts:
            return self._the_only(texts + [c for c in candidates if self._stands_out(c)])
        # Only labels may be missing.
        gaps = [c for c in candidates if np.isnan(self.table.numbers[:, c]).mean() > 0.2]
        label = self._the_only(gaps or candidates)
        if label is None or self.request.needs_own_labels or self._stands_out(label):
            return label
        raise InputError(
            f"{self.table.place}: column {self.table.title(label)} could be the labels or a "
            f"feature. Give `label_column={self.table.title(label)}` or `label_column='none'`."
        )

    def _the_only(self, candidates: list[int]) -> int | None:
        if len(candidates) > 1:
            titles = list(dict.fromkeys(map(self.table.title, sorted(candidates))))[:5]
            raise InputError(
                f"{self.table.place} has several columns that could be the labels: "
                f"{', '.join(titles)}. Name one, or none, with `label_column`. If each column "
                "is a sample, give `samples_in='columns'`."
            )
        return candidates[0] if candidates else None

    def _holds_measurements(self, column: int) -> bool:
        texts = self.table.texts(column)
        return 2 * sum(bool(_MEASUREMENT.fullmatch(text)) for text in texts) > len(texts)

    def _refuse_measurements_in_text(self) -> None:
        for column in filter(self._holds_measurements, self._text_columns()):
            example = self.table.columns[column][int(self.table.is_text[:, column].argmax())]
            raise InputError(
                f"{self.table.place}, column {self.table.title(column)}, holds values such as "
                f"{quoted(example)}, which are not plain numbers. Remove their units, give "
                "`decimal` if that is the cause, or leave the column out with `ignore_columns`."
            )

    def _refuse_ids_among_features(self) -> None:
        features, height = self.roles.features, self.table.height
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
