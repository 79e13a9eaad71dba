"""Bringing samples to the shape that was asked for, and queries to the training data's form."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from distsparse.errors import InputError
from distsparse.features.shapes import signal_length
from distsparse.io.contents import Contents, Data, Request
from distsparse.io.labels import find_named
from distsparse.io.limits import check_image_size
from distsparse.io.names import counted, folded, listed
from distsparse.io.options import parse_shape
from distsparse.samples.gaps import at_length, is_padded
from distsparse.samples.rows import as_rows, map_rows
from distsparse.samples.types import Block

_ENOUGH_GENES = 200
_HEAD = 256


def shape_samples(contents: Contents, request: Request) -> None:
    options, like = request.options, request.like
    if options.ignore_columns and "ignore_columns" not in contents.heeded:
        _ignore_features(contents, request)
    if like and like.feature_names and contents.feature_names is not None:
        _match_columns(contents, like.feature_names, request.location)
    wanted = parse_shape(options.image_shape) if options.image_shape else None
    if length := asked_length(request):
        _shape_signals(contents, length, request)
    shape = contents.data.shape[1:]
    if len(shape) == 1:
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
        if like.kind == "signals":
            advice = " Signals need the same channels, and shorter ones are padded with NaN."
        raise InputError(
            f"The samples of {request.location} have {describe_shape(contents.data.shape[1:])}, "
            f"but the training samples have {describe_shape(like.shape)}.{advice}"
        )


def asked_length(request: Request) -> int | None:
    """The length of the signals, if the training data or an option says that samples are such."""
    like, shape = request.like, request.options.image_shape
    if like and like.kind == "signals":
        return like.shape[0]
    return signal_length(parse_shape(shape) if shape else None)


def steps_first(data: Any, length: int) -> Any:
    """Signals as (samples, steps, channels), if they are (samples, channels, `length`)."""
    if data.ndim != 3 or data.shape[1] == length or data.shape[2] != length:
        return data
    return map_rows(data, partial(np.swapaxes, axis1=1, axis2=2), data.shape[:0:-1])


def _shape_signals(contents: Contents, length: int, request: Request) -> None:
    """Bring signals to `length`, if their format or their padding shows that lengths vary."""
    data, like = steps_first(contents.data, length), request.like
    if data.shape[1] != length:
        has_same_channels = like and math.prod(like.shape[1:]) == math.prod(data.shape[2:])
        if contents.kind == "signals" or (has_same_channels and _begins_padded(data)):
            change = "Padded" if data.shape[1] < length else "Squeezed where they are longer"
            contents.notes.append(f"{change}, from {data.shape[1]:,} steps to {length:,}")
            shape = (length, *data.shape[2:])
            data = map_rows(data, partial(at_length, length), shape, dtype=np.float64)
    contents.data, contents.kind = data, "signals"


def _begins_padded(data: Data) -> bool:
    head = as_rows(data)[:_HEAD]
    return isinstance(head, np.ndarray) and head.dtype.kind == "f" and bool(is_padded(head).any())


def describe_shape(shape: Sequence[int]) -> str:
    if len(shape) == 1:
        return counted(shape[0], "feature")
    return f"{'x'.join(map(str, shape))} values"


def find_columns(names: Sequence[str], wanted: Sequence[str], place: str) -> list[int]:
    """The position of each of the training data's names."""
    found = positions(names, wanted)
    if missing := [name for name, position in zip(wanted, found, strict=True) if position < 0]:
        raise InputError(
            f"{place} lacks columns that the training data has: {listed(missing)}. Columns are "
            "matched by name; add them, or leave them out of both with `ignore_columns`."
        )
    return found


def genes_in_common(names: Sequence[str], wanted: Sequence[str], place: str) -> list[str]:
    """The training data's genes that `names` has too, if they are enough to fit a model on."""
    common = [name for name, at in zip(wanted, positions(names, wanted), strict=True) if at >= 0]
    if len(common) < min(_ENOUGH_GENES, len(wanted) / 2):
        raise _few_genes(len(common), names, wanted, place)
    return common


def _few_genes(count: int, names: Sequence[str], wanted: Sequence[str], place: str) -> InputError:
    return InputError(
        f"{place} has only {count:,} of the training data's {len(wanted):,} genes. Its names "
        f"begin with {listed(names[:3])}, and the training data's with {listed(wanted[:3])}. "
        "Name the genes alike, or train on those that both have."
    )


def positions(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted name, or -1. Repeated names pair up in their order."""
    found, unused = [-1] * len(wanted), set(range(len(names)))
    for spell in (str, folded):
        places = defaultdict(list)
        for position in sorted(unused, reverse=True) if -1 in found else ():
            places[spell(names[position])].append(position)
        for index, name in enumerate(wanted):
            if found[index] < 0 and (left := places[spell(name)]):
                found[index] = left.pop()
        unused.difference_update(found)
    return found


def choose_features(contents: Contents, columns: np.ndarray) -> None:
    """Keep the features at these positions. One at -1 is zero throughout."""
    choose, sparse = partial(_columns, columns), as_rows(contents.data).sparse
    contents.data = map_rows(contents.data, choose, columns.shape, sparse=sparse)
    if contents.feature_names is not None:
        contents.feature_names = contents.feature_names[columns]
    if contents.column_kinds:
        contents.column_kinds = [contents.column_kinds[column] for column in columns]
        contents.column_roles = None


def _columns(columns: np.ndarray, block: Block) -> Block:
    chosen = block[:, np.maximum(columns, 0)]
    if isinstance(chosen, np.ndarray):
        chosen[:, columns < 0] = 0
    else:
        chosen.data[columns[chosen.indices] < 0] = 0
        chosen.eliminate_zeros()
    return chosen


def _ignore_features(contents: Contents, request: Request) -> None:
    names = [] if contents.feature_names is None else contents.feature_names.tolist()
    wanted = request.options.ignore_columns
    if not names and request.role == "train":  # A name can only be meant for the queries.
        wanted = tuple(filter(str.isdecimal, wanted))
    found = (find_named(names, name, "ignore_columns", request, "feature") for name in wanted)
    if ignored := {names[position] for position in found if position is not None}:
        choose_features(contents, np.flatnonzero([name not in ignored for name in names]))


def _match_columns(contents: Contents, wanted: Sequence[str], place: str) -> None:
    assert contents.feature_names is not None
    names = contents.feature_names.tolist()
    if names == list(wanted):
        return
    # To counts, a gene that is not listed is much like one that was not seen.
    is_counts = contents.kind == "counts" or as_rows(contents.data).sparse
    found = np.array(positions(names, wanted) if is_counts else find_columns(names, wanted, place))
    if (n_common := int((found >= 0).sum())) < len(wanted) / 2:
        raise _few_genes(n_common, names, wanted, place)
    if n_common < len(wanted):
        contents.notes.append(
            f"Has {n_common:,} of the training data's {len(wanted):,} features; taken as zero: "
            f"{listed(np.array(wanted)[found < 0])}"
        )
    if extra := sorted(set(range(len(names))).difference(found)):
        contents.notes.append(
            f"Left out, as the other input lacks them: {listed(names[i] for i in extra)}"
        )
    choose_features(contents, found)
    contents.feature_names = np.array(wanted, dtype=object)


def _unflatten(contents: Contents, shape: tuple[int, ...], request: Request) -> None:
    n_values = contents.data.shape[1]
    n_channels, rest = divmod(n_values, math.prod(shape))
    if rest or not 1 <= n_channels <= (4 if len(shape) > 1 else n_values):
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
