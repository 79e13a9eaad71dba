"""Whether a column holds numbers, dates, categories or free text, and its cells as such."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from distsparse.errors import InputError
from distsparse.io.labels import as_text
from distsparse.io.names import folded, names_text, quoted
from distsparse.io.tables.cells import is_gap, to_number, to_numbers
from distsparse.io.tables.dates import date_order, is_date, to_seconds
from distsparse.io.tables.preview import Preview
from distsparse.samples import cells
from distsparse.samples.blocks import dense
from distsparse.samples.cells import CATEGORY, DATE, DATES, NUMBER, TEXT, UNUSED
from distsparse.samples.types import Block

# What else a column may hold: names or codes that hardly repeat, and numbers with units.
CODES, MEASUREMENTS = "codes", "measurements"

# Such as 12%, $5, 5.1 cm and <0.01.
_MEASUREMENT = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,' ]*\D{0,5}")
# Chinese, Japanese and Thai are written without spaces, so two of their signs count as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|(?<!\S)\W*[^\W\d]\S*")
_FEW = 20
_TYPOS = 0.05  # No more than this share of a column's cells are taken for mistakes.
_SEEN = 1000  # The cells that are searched for words and dates.
_SENTENCE, _PHRASE = 5, 2.5  # In words.
_ORDERS = {"day-first": cells.DAY_FIRST, "month-first": cells.MONTH_FIRST}


def kind_of(table: Preview, column: int) -> str:
    """What a column's first cells look like."""
    is_declared = column in table.categories
    if table.is_numeric[column] and not (is_declared or table.is_text[:, column].any()):
        return NUMBER
    texts = filled_cells(table, column)
    if not texts or column in table.unusable or column in table.vectors:
        return UNUSED
    n_distinct = len(set(map(folded, texts)))
    if is_declared:
        return NUMBER if table.is_numeric[column] and n_distinct <= 2 else CATEGORY
    repeats = 2 * n_distinct <= len(texts)
    are_few = repeats and n_distinct <= _FEW
    numbers, is_text = to_numbers(texts, table.decimal)
    words = [text for text, is_word in zip(texts, is_text, strict=True) if is_word]
    if 2 * len(words) <= len(texts):
        are_codes = len(set(words)) > _FEW / 2 and not (numbers % 1 > 0).any()
        are_codes = are_codes and not _are_measurements(words)
        if len(words) <= max(1, _TYPOS * len(texts)) or not (are_few or are_codes):
            return NUMBER
    seen = texts[:: len(texts) // _SEEN + 1]
    if sum(map(is_date, seen)) >= (1 - _TYPOS) * len(seen):
        return DATE
    if not are_few and _is_prose(seen, names_text(table.name(column))):
        return TEXT
    if not are_few and _are_measurements(words):
        return MEASUREMENTS
    return CATEGORY if repeats or n_distinct < min(len(texts), _FEW / 2) else CODES


def filled_cells(table: Preview, column: int) -> list[str]:
    return [text for text in table.texts(column) if not is_gap(text)]


def words_per_cell(texts: Sequence[str]) -> float:
    return sum(len(_WORD.findall(text)) for text in texts[:_SEEN]) / max(1, len(texts[:_SEEN]))


def are_sentences(texts: Sequence[str]) -> bool:
    return words_per_cell(texts) >= _SENTENCE


def _is_prose(texts: Sequence[str], is_named_so: bool) -> bool:
    """Sentences are, and so are phrases whose words recur, as those of people's names do not."""
    if is_named_so or are_sentences(texts):
        return True
    counts = Counter(word for text in texts for word in _WORD.findall(text.casefold()))
    n_single = sum(count == 1 for count in counts.values())
    return counts.total() >= _PHRASE * len(texts) and 5 * n_single < counts.total()


def _are_measurements(texts: Sequence[str]) -> bool:
    return 2 * sum(bool(_MEASUREMENT.fullmatch(text)) for text in texts) > len(texts)


def with_date_order(table: Preview, column: int, kind: str, asked: str | None) -> str:
    """The `kind`, with a date's order: the column's own, else the one asked for or known."""
    if kind not in DATES:
        return kind
    texts = filled_cells(table, column)
    own, known = date_order(texts), _ORDERS.get(asked or "", kind)
    if own is None and known == DATE:
        example = next(text for text in texts if date_order([text]) is None)
        raise InputError(
            f"{table.place}, column {table.title(column)}: {quoted(example)} could have the day or "
            "the month first. Give `date_order='day-first'` or `date_order='month-first'`, or "
            "write the dates as 2024-12-31."
        )
    return known if own in (None, DATE) else str(own)


@dataclass(frozen=True)
class CellReader:
    """Turns the features of some rows into cells. A missing number stays NaN if it `skips`."""

    place: str
    titles: Sequence[str]
    kinds: Sequence[str]
    decimal: str | None = None
    skips: bool = False

    def read(self, columns: Sequence[np.ndarray | pa.Array]) -> np.ndarray:
        """Each of the `columns` is an array of floats, or Arrow's strings."""
        block = np.empty((len(columns[0]), len(columns)), object)
        for place, (column, kind) in enumerate(zip(columns, self.kinds, strict=True)):
            if isinstance(column, np.ndarray):
                block[:, place] = self._numbers(column)
            elif kind != UNUSED:
                encoded = column.fill_null("").dictionary_encode()
                texts = [as_text(text) for text in encoded.dictionary.to_pylist()]
                block[:, place] = self._cells(texts, place)[encoded.indices.to_numpy()]
        return block

    def reread(self, block: Block) -> np.ndarray:
        """Cells or numbers that were read as other kinds."""
        texts = cells.to_text(dense(block))
        return self.read([pa.array(column.tolist(), pa.large_string()) for column in texts.T])

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        return values.astype(object) if self.skips else cells.with_gaps(values)

    def _cells(self, texts: list[str], place: int) -> np.ndarray:
        kind, gaps = self.kinds[place], np.array(list(map(is_gap, texts)), bool)
        if kind == NUMBER:
            numbers, is_text = to_numbers(texts, self.decimal)
            self._refuse(texts, is_text, place, "a number")
            return self._numbers(numbers)
        if kind in DATES:
            seconds = to_seconds(texts, kind)
            gaps |= np.array([text.lower() in ("none", "-") for text in texts], bool)
            self._refuse(texts, np.isnan(seconds) & ~gaps, place, "a date like the others")
            found = cells.objects(list(map(cells.Date, seconds)))
        else:
            spell = cells.Prose if kind == TEXT else self._category
            found = cells.objects(list(map(spell, texts)))
        found[gaps] = None
        return found

    def _category(self, text: str) -> cells.Category:
        """Letter case and spacing make no other category, nor does 1.0 for 1."""
        number = to_number(text, self.decimal) if len(text) <= 15 else None
        is_number = number is not None and np.isfinite(number)
        return cells.Category(as_text(number) if is_number else folded(text))

    def _refuse(self, texts: list[str], is_misfit: np.ndarray, place: int, noun: str) -> None:
        if is_misfit.any():
            raise InputError(
                f"{self.place}, column {self.titles[place]}: {quoted(texts[is_misfit.argmax()])} "
                f"is not {noun}. Correct it, or leave the column out with `ignore_columns`."
            )


def count_gaps(block: np.ndarray) -> np.ndarray:
    """How many cells are missing in each column of cells or numbers."""
    if block.dtype == object:
        return cells.is_missing(block).sum(axis=0)
    is_whole = not np.isnan(block.min(initial=0))
    return np.zeros(block.shape[1], int) if is_whole else np.isnan(block).sum(axis=0)
