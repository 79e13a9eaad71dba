"""Laying further files of labels over those that the samples have. An empty cell does nothing."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.contents import Contents, LabelFile, Request
from distsparse.io.formats.label_files import refuse_other_length, spelled_as
from distsparse.io.labels import (
    as_text,
    as_texts,
    mark_unlabeled,
    plain_spelling,
    refuse_marks_of_no_label,
    stands_for_none,
    written,
)
from distsparse.io.names import counted, folded, listed, quoted
from distsparse.io.options import ReadOptions
from distsparse.io.review_sheets import restored


class Amended(NamedTuple):
    """`checked` are the rows whose earlier label a sheet from `review` confirms or corrects."""

    labels: np.ndarray
    labeled: np.ndarray
    checked: np.ndarray


def labels_after(
    ids: np.ndarray, labels: np.ndarray, labeled: np.ndarray, options: ReadOptions, place: str
) -> Amended:
    """The labels of the samples at `place`, once the files in `options` are laid over them."""
    files = formats.read_label_files(options)
    contents = Contents("cube", np.empty((len(ids), 0)), labels, labeled, ids)
    mark_unlabeled(contents, None, place)
    rows = amend_labels(contents, Request(place, options, "cluster", amendments=files))
    if files and not any(map(len, rows)):
        raise InputError(
            f"No label is filled in, in {' or '.join(file.location for file in files)}. Write each "
            "sample's class in the column of labels, and save the file."
        )
    assert contents.labels is not None
    assert contents.labeled is not None
    is_checked = np.zeros(len(ids), bool)
    for file, own in zip(files, rows, strict=True):
        is_checked[own] |= file.is_sheet
    return Amended(contents.labels, contents.labeled, np.flatnonzero(is_checked & labeled))


def amend_labels(contents: Contents, request: Request) -> list[np.ndarray]:
    """Lay `request.amendments` over settled labels, in order. Return the rows that each labels."""
    numbers = np.arange(contents.data.shape[0]) + contents.first_id
    ids = as_texts(numbers if contents.ids is None else contents.ids).tolist()
    touched = []
    for file in request.amendments:
        if contents.ids is None and not _numbers_these_rows(file, request):
            continue
        _refuse_foreign_sheet(file, contents, request)
        rows, names = _filled_in(file, ids, request)
        if len(rows):
            _overrule(contents, rows, _as_classes(names, file, contents, request), request)
        contents.notes.append(f"{counted(len(rows), 'label')} from {file.location}")
        touched.append(rows)
    return touched


def _numbers_these_rows(file: LabelFile, request: Request) -> bool:
    """Row numbers fit any input, so a sheet's must not be taken for those of another."""
    name = posixpath.basename(request.location)
    if request.role == "queries":
        return not file.is_sheet or file.source == name
    if file.source not in (None, name):
        raise InputError(
            f"{file.location} numbers the rows of {quoted(file.source)}, not those of "
            f"{request.location}. Give it to a job that learns from that input."
        )
    return True


def _refuse_foreign_sheet(file: LabelFile, contents: Contents, request: Request) -> None:
    classes = list(map(as_text, contents.class_sizes))
    if (
        classes
        and file.proposed
        and request.role != "queries"
        and file.proposed.isdisjoint(classes)
    ):
        column = contents.label_column
        advice = f" If the column {quoted(column)} holds no labels, give `label_column='none'`."
        raise InputError(
            f"{file.location} seems to be about other data: it proposes "
            f"{listed(sorted(file.proposed), 3)}, but the classes of {request.location} are "
            f"{listed(classes, 3)}.{advice if column else ''}"
        )


def _filled_in(file: LabelFile, ids: list[str], request: Request) -> tuple[np.ndarray, np.ndarray]:
    """The rows to which the file gives a label, and those labels as text."""
    labels = np.asarray(file.labels)
    names = as_texts(labels.astype(int) if labels.dtype == bool else labels)
    is_filled = ~stands_for_none(names, request.options.unlabeled)
    if file.ids is None:
        refuse_other_length(file, len(ids), request.location)
        return np.flatnonzero(is_filled), names[is_filled]
    given = pd.DataFrame({"id": file.ids, "name": names})
    given = given.assign(asked=-1 if file.rows is None else file.rows)[is_filled].drop_duplicates()
    if len(twice := given["id"][given.duplicated(["id", "asked"])]):
        raise InputError(
            f"{file.location} gives different labels to the same id: {listed(twice.unique())}."
        )
    spelt = spelled_as(pd.Index(given["id"]), ids, are_paths=not file.is_sheet)
    samples = pd.DataFrame({"id": spelt, "row": range(len(ids))})
    # A sheet that has lost its other columns, or an export, still has its apostrophes.
    given["id"] = given["id"].where(given["id"].isin(spelt), given["id"].map(restored))
    found = given.reset_index().merge(samples, on="id")
    found = found[(found["asked"] < 0) | (found["asked"] == found["row"])]
    unknown = given["id"][~given.index.isin(found["index"])]
    # The queries share the files with the training data.
    if len(unknown) and request.role != "queries":
        raise InputError(
            f"{file.location} has {counted(len(unknown), 'id')} that {request.location} lacks: "
            f"{listed(unknown)}. Ids are compared as text, and look like {listed(ids[:2])}. "
            "Correct those rows, or empty their labels."
        )
    return found["row"].to_numpy(), found["name"].to_numpy(object)


def _as_classes(
    names: np.ndarray, file: LabelFile, contents: Contents, request: Request
) -> np.ndarray:
    """The names, spelt as the classes are. One that is nearly a class is refused."""
    classes = dict.fromkeys(map(as_text, contents.class_sizes))
    are_numbers = not any(isinstance(name, str) for name in contents.class_sizes)
    spelt = {}
    for name in pd.unique(names):
        spellings = [name, restored(name), *[plain_spelling(name)] * are_numbers]
        spelt[name] = next((each for each in spellings if each in classes), name)
    names = pd.Series(names).map(spelt).to_numpy(object)
    new = {name: int(np.sum(names == name)) for name in spelt.values() if name not in classes}
    refuse_marks_of_no_label(new, contents.data.shape[0], request, file.location)
    if request.options.unlabeled != "none":
        _refuse_lookalikes(list(new), list(classes), file.location)
    return names


def _refuse_lookalikes(new: Sequence[str], classes: Sequence[str], place: str) -> None:
    known = {_gist(name): name for name in classes}
    for name in new:
        if (other := known.setdefault(_gist(name), name)) != name:
            raise InputError(
                f"{place} has the label {quoted(name)}, which looks like the class "
                f"{quoted(other)}. Spell them alike or, if they are two, give `unlabeled='none'`."
            )


def _gist(name: str) -> str | float:
    """What is left of a name whatever its case, and however a spreadsheet writes its number."""
    with suppress(ValueError):
        if abs(number := float(name)) < 2**53:
            return number
    return folded(name).rstrip(".")


def _overrule(contents: Contents, rows: np.ndarray, names: np.ndarray, request: Request) -> None:
    labels = np.full(contents.data.shape[0], "", object)
    if contents.labels is not None:
        labels[contents.labeled] = as_texts(contents.labels[contents.labeled])
    labels[rows] = names
    # Text stays text, and numbers stay numbers if the new labels are numbers too.
    is_text = any(isinstance(name, str) for name in contents.class_sizes)
    contents.labels, contents.labeled = labels if is_text else written(labels), None
    mark_unlabeled(contents, None, request.location)
