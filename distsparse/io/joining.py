"""Several inputs as one data set, such as a labelled reference and new samples."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError, without_secrets
from distsparse.io import formats
from distsparse.io.contents import Contents, LabelFile, Layout, Request
from distsparse.io.datasets import Source, as_dataset, layout, open_dataset, shared_layout
from distsparse.io.formats.memory import read_object
from distsparse.io.labels import as_texts, written
from distsparse.io.names import counted, listed, may_name_labels, quoted
from distsparse.io.options import ReadOptions
from distsparse.io.samples import ids_of, is_sparse, labels_of, rows_source
from distsparse.samples.rows import JoinedRows
from distsparse.stores import locations


class _Part(NamedTuple):
    contents: Contents
    dataset: xr.Dataset


def open_together(
    sources: Sequence[Source], options: ReadOptions, *, quiet: bool = False
) -> xr.Dataset:
    """The samples to cluster. Of several inputs, `input(sample)` names the one that has each."""
    if len(sources) == 1:
        return open_dataset(sources[0], options, role="cluster", quiet=quiet)
    names, files = _names_of(sources), formats.read_label_files(options)
    # Every option but this one does its work on the parts.
    request = Request(" + ".join(names), ReadOptions(unlabeled=options.unlabeled), "cluster")
    file = request.with_files(files).label_file
    leader, parts = _read_alike(sources, options, file)
    sizes = [part.sizes["sample"] for part in parts]
    inputs = np.repeat(np.array(names, object), sizes)
    ids = own_ids = _joined([ids_of(part) for part in parts])
    notes = [note for pair in zip(names, parts, strict=True) for note in _notes_on(*pair)]
    if (is_clashing := _clashing(own_ids, inputs)).any():
        ids = inputs + ":" + as_texts(own_ids)
        notes.append(f"Inputs share ids, so each id begins with its input, as in {quoted(ids[0])}")
    files = [_for_all_samples(each, own_ids, ids, inputs, is_clashing) for each in files]
    labels, labeled = (None, None) if file else _own_labels(parts)
    # One table may have gaps in its numbers where the leader has none.
    kinds = next(filter(None, (part.attrs["column_kinds"] for part in parts)), None)
    if kinds and any(map(is_sparse, parts)):
        raise InputError(
            f"Of {listed(names)}, one is sparse and another has text or missing cells. Give "
            "numbers alone, with none missing."
        )
    contents = replace(
        leader,
        format=" and ".join(dict.fromkeys(part.attrs["format"] for part in parts)),
        data=JoinedRows([rows_source(part) for part in parts]),
        column_kinds=kinds,
        ids=ids,
        labels=labels,
        labeled=labeled,
        folders={
            name: folder
            for name, part in zip(names, parts, strict=True)
            for folder in part.attrs["folders"].values()
        },
        notes=notes,
    )
    dataset = as_dataset(contents, request.with_files(files), quiet=quiet)
    return dataset.assign(input=("sample", inputs))


def _names_of(sources: Sequence[Source]) -> list[str]:
    """Each input's file name, with as much of its path as tells it from the others."""
    paths = [
        without_secrets(_location_of(source) or f"input {number}")
        for number, source in enumerate(sources, 1)
    ]
    if twice := [path for place, path in enumerate(paths) if path in paths[:place]]:
        raise InputError(f"{twice[0]} is given twice. Give each input once.")
    names, depth = list(map(posixpath.basename, paths)), 1
    while len(set(names)) < len(names):
        depth += 1
        names = ["/".join(path.split("/")[-depth:]) for path in paths]
    return names


def _location_of(source: Source) -> str | None:
    return locations.absolute(source) if isinstance(source, str | os.PathLike) else None


def _read_alike(
    sources: Sequence[Source], options: ReadOptions, file: LabelFile | None
) -> tuple[Contents, list[xr.Dataset]]:
    """The contents of the input whose form the others take, and every input in that form."""
    place, leader = _find_leader(sources, options, file)
    # The layout knows these columns by now, and the other inputs need not have them.
    lenient = replace(options, label_column=None) if leader.contents.label_column else options
    if leader.contents.feature_names is not None:
        lenient = replace(lenient, ignore_columns=())
    like = shared_layout(leader.dataset, [*sources[:place], *sources[place + 1 :]], lenient)
    if like.shape != layout(leader.dataset).shape:
        leader = _read(sources[place], options, like, file)
    return leader.contents, [
        (leader if number == place else _read(source, lenient, like, file)).dataset
        for number, source in enumerate(sources)
    ]


def _find_leader(
    sources: Sequence[Source], options: ReadOptions, file: LabelFile | None
) -> tuple[int, _Part]:
    """The first input whose labels are named as such, or else the first that seems to have any."""
    guessed: list[tuple[int, _Part]] = []
    errors: list[InputError] = []
    for place, source in enumerate(sources):
        try:
            part = _read(source, options, None, file)
        except InputError as error:  # It may read well once another has shown the columns.
            errors.append(error)
            continue
        column, has_labels = part.contents.label_column, "label" in part.dataset
        is_named = options.label_column or column is None or may_name_labels(column)
        if file or (has_labels and is_named):
            return place, part
        guessed += [(place, part)] * has_labels
    if errors:
        raise errors[0]
    if not guessed and options.labels:  # Only sheets, which add to the inputs' own labels.
        return 0, _read(sources[0], options, None, file)
    if not guessed:
        raise InputError(
            "None of the inputs has labels. Name their column with `label_column`, or a file of "
            "ids and labels with `labels`."
        )
    return guessed[0]


def _read(
    source: Source, options: ReadOptions, like: Layout | None, file: LabelFile | None
) -> _Part:
    location = _location_of(source)
    request = Request(location or f"the given {type(source).__name__}", options, "data", like, file)
    contents = formats.read_location(request) if location else read_object(source, request)
    if file:  # Its labels are joined to the whole set, and replace the inputs' own.
        contents.labels = contents.labeled = None
        request = replace(
            request, options=replace(options, label_column=None, id_column=None), label_file=None
        )
    if options.on_invalid == "skip":  # In the role "data", missing numbers would be filled in.
        request = replace(request, role="queries")
    return _Part(contents, as_dataset(contents, request, quiet=True))


def _notes_on(name: str, part: xr.Dataset) -> list[str]:
    line = f"{name}: {counted(part.sizes['sample'], 'sample')}"
    if "label" in part:
        column = part.attrs["label_column"]
        line += f", {counted(labels_of(part)[1].sum(), 'label')}"
        line += f" in {quoted(column)}" if column else ""
    return [line, *(f"  {note}" for note in part.attrs["notes"])]


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Numbers if all are numbers, and otherwise text."""
    are_numbers = all(part.dtype.kind in "biuf" for part in parts)
    return np.concatenate(parts if are_numbers else list(map(as_texts, parts)))


def _own_labels(parts: Sequence[xr.Dataset]) -> tuple[np.ndarray | None, np.ndarray]:
    pairs = list(map(labels_of, parts))
    labeled = np.concatenate([labeled for _, labeled in pairs])
    if not labeled.any():
        return None, labeled
    given = _joined([labels[labeled] for labels, labeled in pairs if labels is not None])
    labels = np.zeros(len(labeled), given.dtype)
    labels[labeled] = given
    return written(labels) if labels.dtype == object else labels, labeled


def _clashing(ids: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """A mask of the samples whose id another input has too."""
    return pd.Series(inputs).groupby(ids).transform("nunique").to_numpy() > 1


def _for_all_samples(
    file: LabelFile,
    own_ids: np.ndarray,
    ids: np.ndarray,
    inputs: np.ndarray,
    is_clashing: np.ndarray,
) -> LabelFile:
    """The `file` with the set's ids, although it may have been written for one input alone."""
    if file.ids is None:
        sizes = pd.Series(inputs).value_counts()
        fitting = sizes.index[sizes == len(file.labels)]
        is_meant = inputs == fitting[0] if len(fitting) == 1 else None
        return file if is_meant is None else replace(file, ids=as_texts(ids[is_meant]))
    if (is_meant := inputs == file.source).any():
        rows = None if file.rows is None else file.rows + is_meant.argmax()
        prefix = f"{file.source}:" if is_clashing.any() else ""
        return replace(file, ids=prefix + file.ids, rows=rows)
    if not is_clashing.any():
        return file
    own = pd.Index(as_texts(own_ids))
    is_listed = own.isin(file.ids)
    if (is_unclear := is_listed & is_clashing).any():
        meant = set(inputs[is_listed & ~is_clashing])
        is_listed &= pd.Index(inputs).isin(meant)
        if len(meant) != 1 or not own[is_unclear].isin(own[is_listed]).all():
            raise InputError(
                f"{file.location} has ids that several inputs share: "
                f"{listed(own[is_unclear].unique())}. Begin each with its input's name, as in "
                f"{quoted(ids[is_unclear][0])}."
            )
    spelling = dict(zip(own[is_listed], ids[is_listed], strict=True))
    return replace(file, ids=np.array([spelling.get(each, each) for each in file.ids], object))
