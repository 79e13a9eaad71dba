"""The running lists of nearest candidates, as compiled code sees them.

An entry is one integer: the bits of a float32 squared distance, then an id. Entries therefore sort
by distance, and an insertion is a few vector instructions with no branch to mispredict. A row has
a guard in place 0, its k entries in order, and padding to whole vectors.
"""

import numpy as np

from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import load, maximum, minimum, splat, store

_LANES = 8
_SHORT = 4 * _LANES  # In a list this short, moving every entry costs less than seeking the place.
_EMPTY = 0x7F800000_FFFFFFFF  # An infinite distance, and the id -1.


def empty_lists(n_lists: int, k: int) -> np.ndarray:
    entries = np.full((n_lists, 1 + -(-k // _LANES) * _LANES), _EMPTY, np.int64)
    entries[:, 0] = -1
    return entries


def ids_of(entries: np.ndarray) -> np.ndarray:
    return entries.astype(np.int32)


def squared_of(entries: np.ndarray) -> np.ndarray:
    return (entries >> 32).astype(np.int32).view(np.float32)


@kernel
def farthest(entries: np.ndarray, row: int, k: int) -> np.float32:
    """The squared distance that a candidate must beat."""
    return np.int32(entries[np.uint64(row), np.uint64(k)] >> 32).view(np.float32)


@kernel
def insert(entries: np.ndarray, row: int, new_id: int, squared: float | np.floating) -> None:
    bits = int(np.float32(squared).view(np.int32))  # Rounding may have made the distance negative.
    _insert(entries, row, max(bits, 0) << 32 | int(new_id))


@kernel
def merge_lists(entries: np.ndarray, k: int, rows: np.ndarray, others: np.ndarray) -> None:
    """Insert each row of `others`, which has bare entries in order, into one of the `rows`."""
    for line, row in enumerate(rows):
        for place in range(others.shape[1]):
            if others[line, place] >= entries[row, k]:
                break
            _insert(entries, row, others[line, place])


@kernel
def _insert(entries: np.ndarray, row: int, entry: int) -> None:
    width, new = entries.shape[1], splat(entry, _LANES)
    for place in range(width - _LANES, 0, -_LANES):
        at = row * width + place
        shifted = maximum(load(entries, at - 1, _LANES), new)
        store(entries, at, minimum(load(entries, at, _LANES), shifted))
        if place > _SHORT and entries[row, place - 1] <= entry:
            break
