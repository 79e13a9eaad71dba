"""Finding the samples, labels, ids and feature names among a file's named arrays."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import OPTIONS_FOR_ARRAYS, Contents, Data, IsRaster, Request
from distsparse.io.labels import as_texts, choose_label, find_named
from distsparse.io.limits import check_shape, check_sparse_shape, check_unpacked
from distsparse.io.names import (
    counted,
    letters_of,
    listed,
    may_name_labels,
    names_ids,
    names_map,
    quoted,
)
from distsparse.samples.rows import Rows, check_indices, read_csr_rows, sparse_rows_per_block
from distsparse.samples.types import Block

if TYPE_CHECKING:
    from scipy.sparse import sparray

Group = Any  # Of h5py or zarr, which agree in what is used here but share no type.
Opener = Callable[[], AbstractContextManager[Group]]

_DATA_NAMES = {"data", "x", "images", "features", "fea"}
_FEATURE_NAMES = {"feature", "featurenames", "genes", "columns"}
_PART = re.compile("train|test", re.IGNORECASE)


@dataclass(frozen=True)
class Container:
    """Named arrays whose shapes are known before any is read."""

    format: str
    shapes: Mapping[str, tuple[int, ...]]
    load: Callable[[str], np.ndarray]
    # Opens an array as samples; the flag says that they lie along its last axis.
    open_samples: Callable[[str, bool], Data]


class SparseRows(Rows):
    """A CSR matrix whose values, indices and row pointers are the arrays `keys` of a store."""

    sparse = True

    def __init__(self, open_root: Opener, keys: Sequence[str], shape: Sequence[int]) -> None:
        self.open_root, self.keys = open_root, keys
        with open_root() as root:
            values = root[keys[0]]
            super().__init__(shape, values.dtype, sparse_rows_per_block(int(shape[0]), values.size))

    def read(self, start: int, stop: int) -> Block:
        with self.open_root() as root:
            return read_csr_rows([root[key] for key in self.keys], start, stop, self.shape[1])


def read_container(container: Container, request: Request) -> Contents:
    shapes = container.shapes
    if _holds_scene_and_map(container, request):
        raise IsRaster(request.location)
    key = _data_key(shapes, request)
    label_key = _label_key(shapes, key, request)
    samples_last = _samples_are_last(container, key, label_key, request)
    shape = shapes[key][-1:] + shapes[key][:-1] if samples_last else shapes[key]
    check_shape(f"{request.location}, array {quoted(key)},", shape)

    def vector(name: str) -> np.ndarray:
        check_unpacked(f"{request.location}, array {quoted(name)},", shapes[name], float)
        values = container.load(name)
        return values.ravel() if _length(values.shape) else _from_one_hot(values)

    contents = Contents(
        container.format, container.open_samples(key, samples_last), heeded=OPTIONS_FOR_ARRAYS
    )
    if len(shapes) > 2:
        contents.notes.append(f"Samples from the array {quoted(key)}")
    if label_key:
        contents.labels, contents.label_column = vector(label_key), label_key
        if shapes.get("labeled") == shape[:1]:
            contents.labeled = vector("labeled").astype(bool)
    if id_key := _id_key(shapes, shape[0], label_key, request):
        ids = vector(id_key)
        contents.ids, contents.id_column = ids if ids.dtype.kind in "iu" else as_texts(ids), id_key
    for name in shapes:
        if letters_of(name) in _FEATURE_NAMES and (_length(shapes[name]),) == shape[1:]:
            contents.feature_names = as_texts(vector(name))
    return contents


def _holds_scene_and_map(container: Container, request: Request) -> bool:
    """Whether an array of labels has a height and a width, and another array has the same."""
    shapes, wanted = container.shapes, request.options.label_column
    for name, shape in shapes.items():
        if len(shape) == 2 and not _length(shape) and (name == wanted or names_map(name)):
            others = (other for key, other in shapes.items() if key != name)
            if any(shape in (other[:2], other[-2:]) for other in others):
                check_unpacked(request.location, shape, float)
                return _from_one_hot(container.load(name)).ndim == 2
    return False


def _length(shape: tuple[int, ...]) -> int | None:
    """The length of a vector, which MATLAB stores as one row or column; None for other shapes."""
    return max(shape) if shape and max(shape) == math.prod(shape) else None


def _from_one_hot(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        return values.argmax(axis=1)
    return values


def _kind_and_part(name: str) -> tuple[str, str]:
    """("x", "train") for "x_train" and for "trainX"."""
    part = _PART.search(name)
    return letters_of(_PART.sub("", name.rpartition("/")[2])), part[0].lower() if part else ""


def _data_key(shapes: Mapping[str, tuple[int, ...]], request: Request) -> str:
    if key := _named_key(shapes, request.options.features, "features", request):
        return key
    tables = [name for name, shape in shapes.items() if len(shape) > 1]
    candidates = (
        [name for name in tables if _kind_and_part(name)[0] in _DATA_NAMES]
        or [name for name in tables if not _length(shapes[name])]
        or tables
    )
    part = {"train": "train", "queries": "test"}.get(request.role)
    candidates = [name for name in candidates if _kind_and_part(name)[1] == part] or candidates
    if not candidates:
        raise InputError(
            f"{request.location} has no array with a row for each sample. Its arrays are: "
            f"{listed(shapes, 20) or 'none'}."
        )
    if len(candidates) > 1:
        raise InputError(
            f"{request.location} holds several arrays that could be the samples: "
            f"{listed(candidates, 20)}. Choose one with `features`."
        )
    return candidates[0]


def _named_key(
    shapes: Mapping[str, tuple[int, ...]], wanted: str | None, option: str, request: Request
) -> str | None:
    position = find_named(list(shapes), wanted, option, request, "array")
    return None if position is None else list(shapes)[position]


def _label_key(shapes: Mapping[str, tuple[int, ...]], key: str, request: Request) -> str | None:
    names, part = list(shapes), _kind_and_part(key)[1]
    others = [p for p, name in enumerate(names) if name != key and _kind_and_part(name)[1] == part]
    fitting = [p for p in others if _length(shapes[names[p]]) in (shapes[key][0], shapes[key][-1])]
    named_so = [p for p in others if may_name_labels(_kind_and_part(names[p])[0])]
    likely = [p for p in named_so if p in fitting] or named_so
    if not likely and request.needs_own_labels:
        likely = [
            p
            for p in fitting
            if not names_ids(names[p]) and letters_of(names[p]) not in _FEATURE_NAMES
        ]
    label = choose_label(names, sorted({*fitting, *likely}), lambda _: likely, request, "array")
    return None if label is None else names[label]


def _id_key(
    shapes: Mapping[str, tuple[int, ...]], n_samples: int, label_key: str | None, request: Request
) -> str | None:
    if wanted := request.options.id_column:
        return _named_key(shapes, wanted, "id_column", request)
    fitting = (name for name, shape in shapes.items() if _length(shape) == n_samples)
    return next((name for name in fitting if name != label_key and names_ids(name)), None)


def _samples_are_last(
    container: Container, key: str, label_key: str | None, request: Request
) -> bool:
    if request.options.samples_in:
        return request.options.samples_in == "columns"
    shape = container.shapes[key]
    if label_key is None:
        like = tuple(request.like.shape) if request.like else None
        return like == shape[:-1] and like != shape[1:]
    label_shape = container.shapes[label_key]
    n_labels = _length(label_shape) or next(iter(label_shape), 1)
    if n_labels not in (shape[0], shape[-1]):
        raise InputError(
            f"{request.location} has {counted(n_labels, 'label')} in {quoted(label_key)}, but "
            f"{quoted(key)} has the shape {shape}."
        )
    return n_labels != shape[0]


def samples_first(array: Block, samples_last: bool) -> Block:
    """An array that is in memory, with its samples along the first axis."""
    if hasattr(array, "nnz"):
        from scipy.sparse import csr_array

        return csr_array(array.T if samples_last else array)
    array = np.moveaxis(array, -1, 0) if samples_last else array
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def checked_sparse(matrix: sparray, place: str) -> Block:
    """The matrix, once it is known to be safe to convert and to index."""
    check_sparse_shape(place, matrix.shape, matrix.nnz)
    try:
        check_indices(matrix)
    except ValueError as error:
        raise InputError(f"{place} is a damaged sparse matrix: {error}. Write it again.") from error
    return matrix
