"""Labels and ids: their types, which samples have no label, and joining a file of labels."""

import re
import unicodedata
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.io.contents import Contents, LabelFile, Request
from distsparse.io.limits import MAX_CLASSES, MAX_TEXT_LENGTH
from distsparse.io.names import counted, folded, listed, quoted

_MARKS_OF_NO_LABEL = {
    *("-1", "?", "-", "unknown", "unlabeled", "unlabelled", "unassigned", "missing"),
    *("na", "n/a", "#n/a", "nan", "none", "null"),
}
# "007" is a code, not the number 7.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")


class WrittenText(np.ndarray):
    """Marks labels from a format without types, where "1" and "1.0" mean the number 1."""


def written(texts: Any) -> np.ndarray:
    return np.asarray(texts, dtype=object).view(WrittenText)


def as_text(value: Any) -> str:
    """A label or id as text, the same whichever format it came from."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if pd.isna(value):
        return ""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def as_texts(values: np.ndarray | pd.Index) -> np.ndarray:
    return np.array([as_text(value) for value in values.tolist()], dtype=object)


def settle_labels(contents: Contents, request: Request) -> None:
    """Join any file of labels, mark the unlabelled samples, and refuse what no job can use."""
    if request.label_file:
        _join(contents, request.label_file, request.location)
    place = request.label_file.location if request.label_file else request.location
    is_written = isinstance(contents.labels, WrittenText)
    if contents.labels is not None:
        _mark_unlabeled(contents, request.options.unlabeled, place)
    if contents.labels is None or contents.labeled is None or not contents.labeled.any():
        if request.role in ("train", "cluster"):
            raise InputError(
                f"{place} has no labels. Name their column with `label_column`, or a file of "
                "ids and labels with `labels`."
            )
        contents.labels = contents.labeled = None
        return
    classes = list(contents.class_sizes)
    if request.role == "cluster" and request.options.unlabeled is None and contents.labeled.all():
        _refuse_marks_of_no_label(classes, place)
    if request.role in ("train", "cluster") and len(classes) == 1:
        raise InputError(
            f"{place} has labels from one class only, {quoted(classes[0])}. At least two "
            "classes are needed."
        )
    if is_written and request.options.unlabeled != "none":
        _refuse_respellings(classes, place)


def _mark_unlabeled(contents: Contents, mark: str | None, place: str) -> None:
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
    # The word "none" is the option's own, so a class "None" is marked by that spelling.
    marks = {""} if mark in (None, "none") else {"", _spelling(as_text(mark))}
    is_class = np.array([_spelling(text) not in marks for text in texts])
    counts = np.bincount(codes % len(texts), minlength=len(texts))
    is_class &= counts > 0
    classes = _typed_classes(np.asarray(values)[is_class[:-1]], texts[is_class], given)
    contents.class_sizes = pd.Series(counts[is_class]).groupby(classes).sum().to_dict()
    table = np.zeros(len(texts), classes.dtype)
    table[is_class] = classes
    contents.labels, contents.labeled = table[codes], is_class[codes]


def _spelling(text: str) -> str:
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


def _refuse_marks_of_no_label(classes: list[Any], place: str) -> None:
    for name in map(as_text, classes):
        if folded(name) in _MARKS_OF_NO_LABEL:
            raise InputError(
                f"{place} has no empty label, but has the class {quoted(name)}. If that marks "
                f"the unlabelled samples, give `unlabeled={quoted(name)}`. If it is a class like "
                "the others, give `unlabeled='none'`."
            )


def _refuse_respellings(classes: list[Any], place: str) -> None:
    first_spelling: dict[str, str] = {}
    # Short codes, such as the letters a and A or the genotypes Aa and aa, do differ by case.
    for name in (name for name in classes if isinstance(name, str) and len(name) > 2):
        if (first := first_spelling.setdefault(folded(name).rstrip("."), name)) != name:
            raise InputError(
                f"{place} has the labels {quoted(first)} and {quoted(name)}, which look like one "
                "class. Spell them alike or, if they are two, give `unlabeled='none'`."
            )


def _join(contents: Contents, file: LabelFile, source: str) -> None:
    n_samples = contents.data.shape[0]
    if file.ids is None:
        if len(file.labels) != n_samples:
            raise InputError(
                f"{file.location} has {counted(len(file.labels), 'label')} and no ids, but "
                f"{source} has {counted(n_samples, 'sample')}. Add a column of ids."
            )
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
    ids = _ids_to_match(contents, keys, file.location)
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


def _ids_to_match(contents: Contents, keys: pd.Index, place: str) -> list[str]:
    """The samples' ids, spelled as the file of labels spells them."""
    if contents.ids is None:
        return _row_numbers(contents, keys, place)
    ids = [as_text(value) for value in contents.ids.tolist()]
    if contents.format == "images" and not keys.isin(ids).any():
        for part in ("name", "stem"):
            short = [getattr(PurePosixPath(path), part) for path in ids]
            if keys.isin(short).any() and len(set(short)) == len(short):
                return short
    return ids


def _row_numbers(contents: Contents, keys: pd.Index, place: str) -> list[str]:
    n_samples = contents.data.shape[0]
    if ("0" in keys) != (str(n_samples) in keys):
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
