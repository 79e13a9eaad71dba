"""The largest inputs that are read. They are checked before memory is set aside for them."""

import math
from collections.abc import Iterator
from typing import IO

import numpy as np

from distsparse.errors import InputError

MAX_SAMPLES = 1_000_000_000
MAX_SAMPLE_VALUES = 2**24
MAX_IMAGE_PIXELS = 120_000_000
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_SHEET_CELLS = 40_000_000
MAX_CLASSES = 25_000
MAX_TEXT_LENGTH = 1_000
MAX_LINE_BYTES = 2**28
MAX_EMPTY_ROWS = 2**24


def check_shape(place: str, shape: tuple[int, ...]) -> None:
    """Refuse an array, samples first, that is empty or larger than any job could use."""
    if 0 in shape[:1]:
        raise InputError(f"{place} holds no samples.")
    if shape[0] > MAX_SAMPLES:
        raise InputError(f"{place} declares {shape[0]:,} samples; the limit is {MAX_SAMPLES:,}.")
    if (n_values := math.prod(shape[1:])) > MAX_SAMPLE_VALUES:
        raise InputError(
            f"{place} declares {n_values:,} values per sample; the limit is {MAX_SAMPLE_VALUES:,}."
        )


def check_unpacked(place: str, shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> None:
    """Refuse an array that can only be read whole, and is too large for that."""
    if (n_bytes := math.prod(shape) * np.dtype(dtype).itemsize) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{place} declares {n_bytes / 2**30:,.0f} GiB; the limit for an array that must be "
            f"unpacked whole is {MAX_UNPACKED_BYTES // 2**30} GiB. Save it as .npy or zarr."
        )


def check_image_size(place: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_SAMPLE_VALUES:
        raise InputError(
            f"{place} would give samples of {'x'.join(map(str, shape))} values; the limit is "
            f"{MAX_SAMPLE_VALUES:,}. Make them smaller with `resize`, as in `resize='64x64'`."
        )


def check_sparse_shape(place: str, shape: tuple[int, ...], n_entries: int) -> None:
    """Every row or vertex takes memory, however little room it took in the file."""
    check_shape(place, (max(shape),))
    if max(shape) - 2 * n_entries > MAX_EMPTY_ROWS:
        raise InputError(
            f"{place} declares the shape {shape}, but has only {n_entries:,} entries; the limit "
            f"is {MAX_EMPTY_ROWS:,} rows or columns without any. Correct the declared shape."
        )


def rest_of_line(file: IO[bytes], place: str, n_read: int = 0) -> bytes:
    """What remains of a line of which `n_read` bytes have been read."""
    pieces = []
    while piece := file.readline(2**22):
        pieces.append(piece)
        if (n_read := n_read + len(piece)) > MAX_LINE_BYTES:
            raise InputError(
                f"{place} has a line over the limit of {MAX_LINE_BYTES // 2**20} MiB. Check "
                "that it has line breaks."
            )
        if piece.endswith(b"\n"):
            break
    return b"".join(pieces)


def lines_of(file: IO[bytes], place: str) -> Iterator[bytes]:
    while line := file.readline(2**22):
        yield line if line.endswith(b"\n") else line + rest_of_line(file, place, len(line))
