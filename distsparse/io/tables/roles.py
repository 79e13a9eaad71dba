"""Which columns of a table are the ids, the labels and the features."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Request
from distsparse.io.labels import choose_label, find_named
from distsparse.io.names import listed, may_name_labels, names_ids, split_named
from distsparse.io.tables import features, kinds
from distsparse.io.tables.columns import OpenColumns
from distsparse.io.tables.label_guesses import label_candidates, one_hot_labels, other_labels
from distsparse.io.tables.preview import Preview
from distsparse.samples.cells import NUMBER, TEXT, UNUSED


@dataclass
class Roles:
    features: dict[int, str] = field(default_factory=dict)  # Each one's kind, in their order.
    label: int | None = None
    id: int | None = None
    one_hot: list[int] = field(default_factory=list)  # In place of `label`: one for each class.
    empty: list[int] = field(default_factory=list)  # Left out, provided that they stay empty.
    notes: list[str] = field(default_factory=list)

    @property
    def described_by(self) -> list[int]:
        """The columns that hold the samples' labels and ids."""
        return [c for c in dict.fromkeys([self.label, self.id, *self.one_hot]) if c is not None]

    def of_columns(self, width: int) -> list[str]:
        """What each column is, so that queries without a header can be read alike."""
        labels = dict.fromkeys([self.label, *self.one_hot], features.LABEL)
        return [self.features.get(c) or labels.get(c, UNUSED) for c in range(width)]


def choose_roles(table: Preview, request: Request) -> Roles:
    """Give each column its role, or ask for the option that decides it."""
    return _Chooser(table, request).choose()


def is_counter(numbers: np.ndarray) -> bool:
    return len(numbers) >= 3 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


class _Chooser:
    """Finds the ids and the labels. Most of the rest are the features."""

    def __init__(self, table: Preview, request: Request) -> None:
        self.table, self.request, self.options = table, request, request.options
        self.like = request.like
        self.roles = Roles()
        self.columns = OpenColumns(table, request)
        self.left_out: list[int] = []

    def choose(self) -> Roles:
        roles, table, request, columns = self.roles, self.table, self.request, self.columns
        by_name = self._take_training_columns()
        if not by_name:
            asked = features.asked_kinds(table, request)
            columns.asked = {column: asked[column] for column in columns.take_all(asked)}
        vectors = columns.take_all(table.vectors)
        asked_id = find_named(table.used_names, self.options.id_column, "id_column", request)
        roles.id = columns.take(asked_id if asked_id in columns.spare() or not self.like else None)
        if guesses_ids := self.options.id_column != "none":
            self._take_named_ids()
            roles.id = columns.take(self._counting_column()) if roles.id is None else roles.id
        roles.one_hot = columns.take_all(one_hot_labels(columns))
        if not roles.one_hot:
            guess = partial(label_candidates, columns, by_name)
            roles.label = columns.take(
                choose_label(table.used_names, columns.spare(), guess, request)
            )
        for column in roles.described_by:
            columns.asked.pop(column, None)
        self._leave_out(other_labels(columns, roles.label))
        steps = set(columns.empty_steps())
        roles.empty = [c for c in columns.text_columns() if not (table.texts(c) or c in steps)]
        columns.take_all(roles.empty)
        if guesses_ids and roles.id is None:
            roles.id = columns.take(self._unique_text())
        self._leave_out(table.remarks)
        if not by_name:
            chosen = dict.fromkeys(self._chosen_vectors(vectors), NUMBER)
            roles.features = chosen or self._own_features(guesses_ids)
        roles.features = features.with_date_orders(table, roles.features, request)
        self.left_out += {*columns.free, *vectors}.difference(roles.features)
        self._note_left_out()
        return roles

    def _note_left_out(self) -> None:
        table, columns = self.table, self.columns
        codes = [c for c in columns.free if not self.like and columns.kind(c) == kinds.CODES]
        reasons = {
            "they are no features": set(self.left_out).difference(codes),
            "their values hardly repeat and are no prose": codes,
            "they are empty": [c for c in self.roles.empty if table.used_names[c]],
        }
        for reason, left_out in reasons.items():
            if names := dict.fromkeys(map(table.name, sorted(left_out))):
                shown = listed(names, features.COLUMNS_SHOWN)
                self.roles.notes.append(f"Columns left out, as {reason}: {shown}")

    def _leave_out(self, columns: Iterable[int]) -> None:
        self.left_out += self.columns.take_all(columns)

    def _take_training_columns(self) -> bool:
        if not self.like or (found := features.training_columns(self.table, self.like)) is None:
            return False
        self.roles.features = found
        roles = self.like.column_roles or ()
        if len(roles) == self.table.width and not (self.like.feature_names and self.table.names):
            self.table.label = roles.index(features.LABEL) if features.LABEL in roles else None
        self.columns.n_matched = len(self.columns.take_all(self.roles.features))
        return True

    def _take_named_ids(self) -> None:
        table, names = self.table, self.table.names or []
        known = table.find(self.like.id_column) if self.like else None
        asked = table.find(self.options.label_column)
        columns = [
            c
            for c in (self.columns.free if names else ())
            # pandas and R leave the name of their index empty.
            if c == known
            or (names_ids(names[c]) and self._may_be_id(c))
            or (c == 0 and table.used_names[0] == "")
        ]
        columns = [c for c in columns if c != asked]
        if self.request.needs_own_labels and asked is None and not self.columns.named_as_labels():
            # A repeated "subject" or "name" may still turn out to be the labels, if it is text.
            columns = [c for c in columns if self.columns.is_unique(c) or table.is_numeric[c]]
        if self.roles.id is None and columns:
            best = max(columns, key=lambda c: (self._n_labeled_ids(c), self.columns.is_unique(c)))
            self.roles.id = self.columns.take(best)
        self._leave_out(columns)

    def _may_be_id(self, column: int) -> bool:
        """False for a measurement that is merely called "index", or a letter's "subject"."""
        if self.columns.kind(column) == TEXT and not self._n_labeled_ids(column):
            return not kinds.are_sentences(self.table.texts(column))
        return not (self.table.numbers[:, column] % 1 > 0).any()

    def _n_labeled_ids(self, column: int) -> int:
        file = self.request.label_file
        return 0 if file is None else len(file.id_set.intersection(self.table.texts(column)))

    def _counting_column(self) -> int | None:
        """The first column, if its numbers count the rows or are the ids of the file of labels."""
        table, asked = self.table, self.table.find(self.options.label_column)
        used = (c for c in self.columns.free if table.used_names[c] is not None and c != asked)
        first = next((c for c in used if not may_name_labels(table.name(c))), None)
        if first is None or not table.is_numeric[first] or self.columns.n_spare_columns() == 0:
            return None
        is_joined = (
            self._n_labeled_ids(first) and self.columns.is_unique(first) and self._may_be_id(first)
        )
        # With one sample in each class, the labels count up too.
        is_count = is_counter(table.numbers[:, first]) and table.height >= 10
        is_known = self.like and self.like.id_column == table.name(first)
        return (
            first if (is_joined and self._unique_text() is None) or is_count or is_known else None
        )

    def _unique_text(self) -> int | None:
        texts = filter(self.columns.is_unique, self.columns.text_columns())
        remarks, kind = self.columns.remarks(), self.columns.kind
        ids = [
            c
            for c in texts
            if self._n_labeled_ids(c)
            or not (c in remarks or kind(c) == kinds.MEASUREMENTS or self._is_only_feature(c))
        ]
        return max(ids, key=self._n_labeled_ids, default=None)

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
        elif not table.is_typed and self.columns.numeric_columns():
            return []
        if len(vectors) > 1:
            raise InputError(
                f"{table.place} has several columns of vectors: "
                f"{listed(map(table.name, vectors))}. Choose one with `features`."
            )
        self.roles.notes += [f"Features from the vectors in {table.title(c)}" for c in vectors]
        return vectors

    def _own_features(self, guesses_ids: bool) -> dict[int, str]:
        found = features.own_columns(self.columns)
        if guesses_ids and self.request.asks:
            self._refuse_ids_among([c for c in self.columns.numeric_columns() if c in found])
        lone = (
            []
            if found
            else self.columns.take_all(filter(self._is_only_feature, [*self.columns.free]))
        )
        return found or dict.fromkeys(lone, TEXT)

    def _is_only_feature(self, column: int) -> bool:
        """Whether the column has short texts, and the table nothing else to tell rows apart by."""
        is_alone = list(self.columns.free) == [column] and not (self.like or self.columns.asked)
        return is_alone and kinds.words_per_cell(self.table.texts(column)) > 1.5

    def _refuse_ids_among(self, features: list[int]) -> None:
        height = self.table.height
        if self.columns.n_spare_columns() == 0 or height < 4 or not features:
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
