"""Labels: which column holds them, their types, and which samples have none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.limits import MAX_CLASSES, MAX_TEXT_LENGTH
from distsparse.io.names import (
    FORMULA_ERRORS,
    find_name,
    folded,
    listed,
    may_name_labels,
    quoted,
    surely_names_labels,
)

_MARKS_OF_NO_LABEL = {
    *("?", "unknown", "unlabeled", "unlabelled", "unassigned", "unclassified", "missing", "tbd"),
    *("na", "n/a", "#n/a", "<na>", "nan", "none", "null"),
}
_NEARLY_ALL = 0.9
# "007" is a code, not the number 7.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")


class WrittenText(np.ndarray):
    """Marks labels from a format without types, where "1" and "1.0" mean the number 1."""


def written(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.asarray(texts, dtype=object).view(WrittenText)


def as_text(value: object) -> str:
    """A label or id as text, the same whichever format it came from."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_texts(values: np.ndarray | pd.Index) -> np.ndarray:
    return np.array([as_text(value) for value in values.tolist()], dtype=object)


def find_named(
    names: Sequence[str | None],
    wanted: str | None,
    option: str,
    request: Request,
    noun: str = "column",
) -> int | None:
    """The column that an option names. The queries share the options, and may lack it."""
    position, file = find_name(names, wanted), request.label_file
    if position is not None or wanted in (None, "none") or request.role == "queries":
        return position
    if file and find_name(file.columns, wanted) is not None:
        return None
    has = f"It has {listed(filter(None, names), 20)}" if any(names) else f"It names no {noun}s"
    raise InputError(f"{request.location} has no {noun} {quoted(wanted)} for `{option}`. {has}.")


def choose_label(
    names: Sequence[str | None],
    among: Collection[int],
    guess: Callable[[list[int]], list[int]],
    request: Request,
    noun: str = "column",
) -> int | None:
    """The column, row or array that holds the labels, in any format.

    It is the one that `label_column` names, else the training data's, else the one `among` those
    that are free whose name can only mean labels. Failing those, `guess` is given the ones whose
    names may mean labels, and returns the candidates. If there are several, the user is asked.
    """
    if (wanted := request.options.label_column) == "none":
        return None
    asked = find_named(names, wanted, "label_column", request, noun)
    if asked is not None and (asked in among or not (request.like or request.role == "queries")):
        return asked
    known = request.like.label_column if request.like else None
    if known and not known.isdecimal() and (position := find_name(names, known)) in among:
        return position
    likely = [position for position in among if may_name_labels(names[position] or "")]
    candidates = [p for p in likely if surely_names_labels(names[p])] or guess(likely)
    if len(candidates) > 1 and request.label_file is None:
        titles = [quoted(names[p]) if names[p] else str(p + 1) for p in sorted(set(candidates))]
        hint = " If each column is a sample, give `samples_in='columns'`." * (len(titles) > 5)
        raise InputError(
            f"{request.location} has several {noun}s that could be the labels: "
            f"{', '.join(titles[:12])}. Name one, or none, with `label_column`.{hint}"
        )
    return candidates[0] if candidates else None


def settle_labels(contents: Contents, request: Request) -> None:
    """Mark the unlabelled samples, and refuse classes that may be none."""
    place, is_written = _place_of_labels(request), isinstance(contents.labels, WrittenText)
    if contents.labels is not None:
        mark_unlabeled(contents, request.options.unlabeled, place)
    if contents.labels is None or not contents.class_sizes:
        contents.labels = contents.labeled = None
        return
    if request.role in ("train", "cluster") or (request.role == "data" and request.like):
        refuse_marks_of_no_label(contents.class_sizes, len(contents.labels), request, place)
    if is_written and request.options.unlabeled != "none":
        _refuse_respellings(list(contents.class_sizes), place)


def require_classes(contents: Contents, request: Request) -> None:
    """Refuse labels from which a job could learn nothing."""
    place, classes = _place_of_labels(request), list(contents.class_sizes)
    if request.role not in ("train", "cluster") or len(classes) > 1:
        return
    if classes:
        raise InputError(
            f"{place} has labels from one class only, {quoted(classes[0])}. At least two "
            "classes are needed."
        )
    raise InputError(
        f"{place} has no labels. Name their column with `label_column`, or a file of "
        "ids and labels with `labels`."
    )


def _place_of_labels(request: Request) -> str:
    return request.label_file.location if request.label_file else request.location


def stands_for_none(texts: np.ndarray, mark: str | None) -> np.ndarray:
    """A mask of the labels that are empty, or are the `mark` of no label."""
    # The word "none" is the option's own, so a class "None" is marked by that spelling.
    marks = {""} if mark in (None, "none") else {"", plain_spelling(as_text(mark))}
    return np.array([plain_spelling(text) in marks for text in texts], bool)


def mark_unlabeled(contents: Contents, mark: str | None, place: str) -> None:
    """Give the labels one type, mask the samples that have none, and count the classes."""
    assert contents.labels is not None
    given = contents.labels
    if given.dtype.kind not in "biufOSUT":
        raise InputError(f"{place} has labels of type {given.dtype}; use numbers or text.")
    # Each distinct value is looked at once. Missing ones get the code -1, the last entry.
    codes, values = pd.factorize(np.asarray(given, object if given.dtype.kind in "ST" else None))
    if contents.labeled is not None:
        codes[~contents.labeled] = -1
    _refuse_too_many(np.asarray(values), len(codes), place)
    texts = np.array([*map(as_text, values), ""])
    is_class = ~stands_for_none(texts, mark)
    counts = np.bincount(codes % len(texts), minlength=len(texts))
    is_class &= counts > 0
    classes = _typed_classes(np.asarray(values)[is_class[:-1]], texts[is_class], given)
    contents.class_sizes = pd.Series(counts[is_class]).groupby(classes).sum().to_dict()
    table = np.zeros(len(texts), classes.dtype)
    table[is_class] = classes
    contents.labels, contents.labeled = table[codes], is_class[codes]


def plain_spelling(text: str) -> str:
    return as_text(float(text)) if _NUMBER.fullmatch(text) else folded(text)


def _typed_classes(values: np.ndarray, texts: np.ndarray, given: np.ndarray) -> np.ndarray:
    if isinstance(given, WrittenText):
        if not all(map(_NUMBER.fullmatch, texts)):
            return texts
        numbers = texts.astype(float)
        whole = (numbers % 1 == 0).all() and (abs(numbers) < 2**53).all()
        if whole:
            return numbers.astype(np.int64)
        # Sections 1.1 and 1.10 are two classes.
        return numbers if len(set(numbers)) == len(set(texts)) else texts
    if values.dtype == object:
        values = pd.Series(values).infer_objects().to_numpy()
    return values if values.dtype.kind in "biuf" else texts


def _refuse_too_many(values: np.ndarray, n_samples: int, place: str) -> None:
    advice = "If those are ids or measurements, name the right column with `label_column`."
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"{place} has {len(values):,} classes; the limit is {MAX_CLASSES:,}. {advice}"
        )
    texts = [as_text(value) for value in values]
    if (length := max(map(len, texts), default=0)) > MAX_TEXT_LENGTH:
        raise InputError(
            f"{place} has a label of {length:,} characters; the limit is {MAX_TEXT_LENGTH:,}."
        )
    fractions = [text for text in texts if _is_fraction(text)]
    if len(fractions) > max(20, n_samples // 2):
        raise InputError(f"{place} has labels that are no classes: {listed(fractions)}. {advice}")


def _is_fraction(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and not float(text).is_integer()


def refuse_marks_of_no_label(
    class_sizes: Mapping[Any, int], n_samples: int, request: Request, place: str
) -> None:
    """Ask before a job learns a class that may stand for the samples that have none."""
    sizes, mark = (
        {as_text(name): size for name, size in class_sizes.items()},
        request.options.unlabeled,
    )
    if mark != "none" and (errors := [name for name in sizes if folded(name) in FORMULA_ERRORS]):
        raise InputError(
            f"{place} has the label {quoted(errors[0])}, which is a formula's error. Mend those "
            f"cells, or give `unlabeled={quoted(errors[0])}`."
        )
    for name in _doubtful_classes(sizes, n_samples) if mark is None else ():
        raise InputError(
            f"{place} has the label {quoted(name)} on {sizes[name]:,} of {n_samples:,} samples. If "
            f"it marks those without a label, give `unlabeled={quoted(name)}`. If it is a class "
            "like the others, give `unlabeled='none'`."
        )


def _doubtful_classes(sizes: dict[str, int], n_samples: int) -> Iterator[str]:
    yield from (name for name in sizes if folded(name) in _MARKS_OF_NO_LABEL)
    if "-" in sizes and "+" not in sizes:
        yield "-"
    numbers = {float(name): name for name in sizes if _NUMBER.fullmatch(name)}
    if [number for number in numbers if number < 0] == [-1] and (len(sizes), 1 in numbers) != (
        2,
        True,
    ):
        yield numbers[-1]
    # Of two classes, either may be rare.
    for number, name in numbers.items() if len(sizes) > 2 else ():
        # Maps and forms are filled with 0, or with a number far from the classes', such as 255.
        is_filler = number <= 0 or not {number - 1, number + 1} & numbers.keys()
        if is_filler and sizes[name] >= _NEARLY_ALL * n_samples:
            yield name


def respelled(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The labels, each spelt as the class from which only its case or a full stop differs."""
    if labels.dtype.kind not in "OU" or classes.dtype.kind not in "OU":
        return labels
    names, keys = set(classes.tolist()), Counter(map(_loosely, classes.tolist()))
    known = {_loosely(name): name for name in names if keys[_loosely(name)] == 1}
    codes, values = pd.factorize(labels.astype(object))
    spelt = [name if name in names else known.get(_loosely(name), name) for name in values]
    return np.array(spelt, str)[codes]


def _loosely(name: str) -> str:
    """Short codes, such as the letters a and A or the genotypes Aa and aa, do differ by case."""
    name = name.rstrip(".")
    return folded(name) if len(name) > 2 else name


def _refuse_respellings(classes: list[object], place: str) -> None:
    first_spelling: dict[str, str] = {}
    # Short codes, such as the letters a and A or the genotypes Aa and aa, do differ by case.
    for name in (name for name in classes if isinstance(name, str) and len(name) > 2):
        if (first := first_spelling.setdefault(folded(name).rstrip("."), name)) != name:
            raise InputError(
                f"{place} has the labels {quoted(first)} and {quoted(name)}, which look like one "
                "class. Spell them alike or, if they are two, give `unlabeled='none'`."
            )
