"""Bringing samples to the shape that was asked for, and queries to the training data's form."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Literal

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.limits import check_image_size
from distsparse.io.names import counted, folded, listed
from distsparse.io.options import parse_shape
from distsparse.samples.rows import as_rows, map_rows
from distsparse.samples.types import Block


def shape_samples(contents: Contents, request: Request) -> None:
    options, like = request.options, request.like
    if like and like.feature_names and contents.feature_names is not None:
        _match_columns(contents, like.feature_names, request.location)
    shape = contents.data.shape[1:]
    if len(shape) == 1:
        wanted = parse_shape(options.image_shape) if options.image_shape else None
        if like and not wanted and len(like.shape) > 1 and math.prod(like.shape) == shape[0]:
            wanted = tuple(like.shape)
        if wanted:
            _unflatten(contents, wanted, request)
    elif like and tuple(like.shape) == (math.prod(shape),):
        contents.data = map_rows(contents.data, partial(_reshaped, like.shape, "C"), like.shape)
    if size := options.resize or (like and like.resize):
        _resize(contents, parse_shape(size), request.location)
    if like and contents.data.shape[1:] != tuple(like.shape):
        advice = " `resize` brings images to one size." if len(like.shape) > 1 else ""
        raise InputError(
            f"The samples of {request.location} have {describe_shape(contents.data.shape[1:])}, "
            f"but the training samples have {describe_shape(like.shape)}.{advice}"
        )


def describe_shape(shape: Sequence[int]) -> str:
    if len(shape) == 1:
        return counted(shape[0], "feature")
    return f"{'x'.join(map(str, shape))} values"


def find_columns(names: Sequence[str], wanted: Sequence[str], place: str) -> list[int]:
    """The position of each of the training data's names. Repeated names pair up in their order."""
    spell = str if set(wanted) <= set(names) else folded
    positions = defaultdict(list)
    for position, name in reversed(list(enumerate(names))):
        positions[spell(name)].append(position)
    found = [left.pop() if (left := positions[spell(name)]) else -1 for name in wanted]
    if missing := [name for name, position in zip(wanted, found, strict=True) if position < 0]:
        raise InputError(
            f"{place} lacks columns that the training data has: {listed(missing)}. Columns are "
            "matched by name; add them, or leave them out of both with `ignore_columns`."
        )
    return found


def _match_columns(contents: Contents, wanted: Sequence[str], place: str) -> None:
    assert contents.feature_names is not None
    names = contents.feature_names.tolist()
    if names == list(wanted):
        return
    found = find_columns(names, wanted, place)
    if extra := sorted(set(range(len(names))).difference(found)):
        contents.notes.append(
            f"Left out, as the training data lacks them: {listed(names[i] for i in extra)}"
        )
    choose, sparse = itemgetter((slice(None), np.array(found))), as_rows(contents.data).sparse
    contents.data = map_rows(contents.data, choose, (len(found),), sparse=sparse)
    contents.feature_names = np.array(wanted, dtype=object)


def _unflatten(contents: Contents, shape: tuple[int, ...], request: Request) -> None:
    n_values = contents.data.shape[1]
    n_channels, rest = divmod(n_values, math.prod(shape))
    if rest or not 1 <= n_channels <= 4:
        raise InputError(
            f"`image_shape='{request.options.image_shape}'` needs {math.prod(shape):,} values per "
            f"sample, but {request.location} has {n_values:,}."
        )
    if n_channels > 1:
        shape = (*shape, n_channels)
    if len(shape) > 1:
        by_column = (request.options.pixel_order or contents.pixel_order) == "columns"
        reshape = partial(_reshaped, shape, "F" if by_column else "C")
        contents.data = map_rows(contents.data, reshape, shape)


def _reshaped(shape: Sequence[int], order: Literal["C", "F"], block: Block) -> np.ndarray:
    dense = block if isinstance(block, np.ndarray) else block.toarray()
    return np.ascontiguousarray(dense.reshape((len(dense), *shape), order=order))


def _resize(contents: Contents, size: tuple[int, ...], place: str) -> None:
    shape = contents.data.shape[1:]
    if len(shape) not in (2, 3):
        raise InputError(
            f"`resize` needs images, but the samples of {place} have {describe_shape(shape)}. "
            "If those are flat images, give their size with `image_shape`."
        )
    if shape[:2] != size:
        check_image_size(place, (*size, *shape[2:]))
        contents.data = map_rows(contents.data, partial(resize_arrays, size), (*size, *shape[2:]))


def resize_arrays(size: Sequence[int], images: np.ndarray) -> np.ndarray:
    """Resize (samples, height, width[, channels]), keeping the type."""
    resized = np.stack([_resized(image, size) for image in images])
    return (resized if images.dtype.kind == "f" else resized.round()).astype(images.dtype)


def _resized(pixels: np.ndarray, size: Sequence[int]) -> np.ndarray:
    from PIL import Image

    if pixels.ndim == 3:
        return np.dstack([_resized(plane, size) for plane in np.moveaxis(pixels, 2, 0)])
    image = Image.fromarray(pixels.astype(np.float32))
    return np.asarray(image.resize((size[1], size[0]), Image.Resampling.BILINEAR))
