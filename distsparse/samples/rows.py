"""Arrays of samples that are read a block of rows at a time."""

import copy
import math
import pickle
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from distsparse.samples.types import Block, Samples

if TYPE_CHECKING:
    from scipy.sparse import sparray

BLOCK_BYTES = 2**23
IN_MEMORY_BYTES = 2**28  # More samples than this are read as they are needed.
QUICK_BYTES = 2**25  # So many can be looked through before a job starts.
_CELL_BYTES = 64  # A table's cell is an object of its own.
_SPOOLED_CELLS = 2**14


def item_bytes(dtype: DTypeLike) -> int:
    return _CELL_BYTES if np.dtype(dtype).kind in "OT" else np.dtype(dtype).itemsize


def rows_per_block(shape: Sequence[int], dtype: DTypeLike) -> int:
    """How many dense samples fill one block."""
    return max(1, BLOCK_BYTES // max(1, math.prod(shape[1:]) * item_bytes(dtype)))


def stack(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")


class Rows(ABC):
    """Samples along the first axis. Indexing by a slice, mask or row numbers reads those rows.

    A `shared` one pickles as its location alone, so each worker reads its own blocks.
    """

    sparse = False
    shared = True

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike, block_rows: int | None = None
    ) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = kind if (kind := np.dtype(dtype)).isnative else kind.newbyteorder("=")
        self.block_rows = int(block_rows or rows_per_block(shape, dtype))

    @abstractmethod
    def read(self, start: int, stop: int) -> Block:
        """Rows `start` to `stop`, of which there is at least one."""

    def take(self, rows: np.ndarray) -> Block:
        """The rows with these sorted, distinct numbers."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows // self.block_rows)) + 1)
        return stack([self.read(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs])

    def blocks(self) -> Iterator[Block]:
        for start in range(0, len(self), self.block_rows):
            yield self[start : start + self.block_rows]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dense_bytes(self) -> int:
        return math.prod(self.shape) * item_bytes(self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> Block:
        if isinstance(rows, slice):
            span = range(len(self))[rows]
            if span and span.step == 1:
                return self.read(span.start, span.stop)
            rows = np.arange(span.start, span.stop, span.step)
        rows = np.asarray(rows)
        if rows.ndim == 0:
            return self[rows[None]][0]
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if not rows.size:
            return self.read(0, 1)[:0]
        if not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"There are only {len(self)} rows.")
        distinct, order = np.unique(rows % len(self), return_inverse=True)
        block = self.take(distinct)
        return block if np.array_equal(distinct, rows) else block[order]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        block = self[:]
        return np.asarray(block if isinstance(block, np.ndarray) else block.toarray(), dtype)


class ArrayRows(Rows):
    """An array that slices itself: NumPy, SciPy CSR, zarr, or a lazy xarray variable."""

    def __init__(
        self, array: Samples, *, shared: bool = False, block_rows: int | None = None
    ) -> None:
        if hasattr(array, "nnz"):
            self.sparse = True
            block_rows = sparse_rows_per_block(array.shape[0], array.nnz)
        super().__init__(array.shape, array.dtype, block_rows)
        self.array: Any = array
        self.shared = shared

    def read(self, start: int, stop: int) -> Block:
        if not self.sparse:
            return np.asarray(self.array[start:stop], self.dtype)
        return self.array if stop - start == len(self) else self.array[start:stop]


def sparse_rows_per_block(n_rows: int, n_values: int) -> int:
    return max(1, min(n_rows, BLOCK_BYTES // 8 * n_rows // max(1, n_values)))


def read_csr_rows(arrays: Sequence[Samples], start: int, stop: int, n_columns: int) -> Block:
    """Some rows of a CSR matrix whose values, indices and row pointers are arrays on disk."""
    from scipy.sparse import csr_array

    values, indices, pointers = arrays
    bounds = np.asarray(pointers[start : stop + 1], np.int64)
    if bounds[0] < 0:
        raise ValueError("a row pointer is negative")
    stored = slice(int(bounds[0]), int(bounds[-1]))
    # SciPy gives the indices the pointers' type, so narrow pointers save a third of the memory.
    bounds = (bounds - bounds[0]).astype(np.int32 if np.ptp(bounds) < 2**31 else np.int64)
    block = csr_array((values[stored], indices[stored], bounds), shape=(stop - start, n_columns))
    check_indices(block)
    return block


def check_indices(matrix: sparray) -> None:
    """Raise ValueError at a compressed sparse matrix whose use would corrupt memory."""
    if hasattr(matrix, "indptr"):
        # SciPy looks at the pointers' order only if the last one is positive.
        if matrix.indptr[-1] < 0 or (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("its pointers must not decrease")
        copy.copy(matrix).check_format(full_check=True)  # It rebinds the arrays that it checks.


def as_rows(array: Samples) -> Rows:
    return array if isinstance(array, Rows) else ArrayRows(array)


class MappedRows(Rows):
    """Other rows, with a picklable function applied to every block that is read."""

    def __init__(
        self,
        source: Rows,
        function: Callable[[Block], Block],
        sample_shape: Sequence[int],
        *,
        sparse: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__((len(source), *sample_shape), dtype or source.dtype, source.block_rows)
        self.source, self.function = source, function
        self.sparse, self.shared = sparse, source.shared

    def read(self, start: int, stop: int) -> Block:
        return self.function(self.source.read(start, stop))

    def take(self, rows: np.ndarray) -> Block:
        return self.function(self.source.take(rows))


def map_rows(
    data: Block | Rows,
    function: Callable[[Block], Block],
    shape: Sequence[int],
    *,
    sparse: bool = False,
    dtype: DTypeLike | None = None,
) -> Block | Rows:
    """Apply `function` to a NumPy array now, and to anything else as it is read."""
    if isinstance(data, np.ndarray):
        return function(data)
    return MappedRows(as_rows(data), function, shape, sparse=sparse, dtype=dtype)


class SelectedRows(Rows):
    def __init__(self, source: Rows, rows: np.ndarray) -> None:
        super().__init__((len(rows), *source.shape[1:]), source.dtype, source.block_rows)
        self.source, self.rows = source, rows
        self.sparse, self.shared = source.sparse, source.shared

    def read(self, start: int, stop: int) -> Block:
        return self.source[self.rows[start:stop]]


class JoinedRows(Rows):
    """The samples of several parts, one after another. They are sparse if any part is."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])
        self.sparse = any(part.sparse for part in parts)
        self.shared = all(part.shared for part in parts)
        dtype = np.result_type(*(part.dtype for part in parts))
        block_rows = min(part.block_rows for part in parts)
        super().__init__((self._starts[-1], *parts[0].shape[1:]), dtype, block_rows)

    def read(self, start: int, stop: int) -> Block:
        return self._joined(
            part[max(0, start - first) : stop - first]
            for part, first in zip(self._parts, self._starts, strict=False)
            if first < stop and start < first + len(part)
        )

    def take(self, rows: np.ndarray) -> Block:
        runs = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        return self._joined(
            part.take(run - first)
            for part, run, first in zip(self._parts, runs, self._starts, strict=False)
            if len(run)
        )

    def _joined(self, blocks: Iterable[Block]) -> Block:
        from scipy.sparse import csr_array

        typed = [block.astype(self.dtype, copy=False) for block in blocks]
        return stack(list(map(csr_array, typed)) if self.sparse else typed)


class SpooledRows(Rows):
    """Blocks that could be read only once and in order, kept in a temporary file."""

    shared = False

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as this object.
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        n_rows = 0
        for block in blocks:
            self._file.write(np.ascontiguousarray(block).data)
            n_rows += len(block)
        super().__init__((n_rows, *block.shape[1:]), block.dtype)

    def read(self, start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, *self.shape[1:]), self.dtype)
        with self._lock:
            self._file.seek(start * block[0].nbytes)
            self._file.readinto(block.data)
        return block


class SpooledCells(Rows):
    """The same for blocks of a table's cells, which are pickled one by one."""

    shared = False

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as this object.
        weakref.finalize(self, self._file.close)
        self._lock, self._starts, self._offsets = threading.Lock(), [0], []
        for block in blocks:
            for part in np.array_split(block, block.size // _SPOOLED_CELLS + 1):
                self._offsets.append(self._file.tell())
                self._starts.append(self._starts[-1] + len(part))
                pickle.dump(part, self._file)
        super().__init__((self._starts[-1], *block.shape[1:]), object)

    def read(self, start: int, stop: int) -> Block:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        with self._lock:
            self._file.seek(self._offsets[first])
            parts = [pickle.load(self._file) for _ in range(first, last + 1)]
        return stack(parts)[start - self._starts[first] : stop - self._starts[first]]


def collect(blocks: Iterable[np.ndarray]) -> np.ndarray | Rows:
    """Join a stream of blocks: in memory while they are small, else on disk."""
    blocks = iter(blocks)
    held, n_bytes = [], 0
    for block in blocks:
        held.append(block)
        if (n_bytes := n_bytes + block.size * item_bytes(block.dtype)) > IN_MEMORY_BYTES:
            return (SpooledCells if block.dtype == object else SpooledRows)(chain(held, blocks))
    return stack(held)


class LazyArray(np.lib.mixins.NDArrayOperatorsMixin):
    """`Rows` as an array that xarray can hold. Choosing samples stays lazy; all else reads them."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.shape, self.dtype, self.ndim = rows.shape, rows.dtype, rows.ndim

    def __repr__(self) -> str:
        return f"LazyArray(shape={self.shape}, dtype={self.dtype}, sparse={self.rows.sparse})"

    def __deepcopy__(self, memo: object) -> LazyArray:
        return self  # It cannot be written to.

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis or first is None:
            return np.asarray(self)[key]
        chosen = np.arange(len(self.rows))[first]
        whole = [part is ... or (isinstance(part, slice) and part == slice(None)) for part in rest]
        if chosen.ndim == 1 and all(whole):
            return LazyArray(SelectedRows(self.rows, chosen))
        block = np.asarray(SelectedRows(self.rows, chosen.ravel()))
        within = np.arange(chosen.size).reshape(chosen.shape)
        return block[(slice(None) if isinstance(first, slice) else within, *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.rows, dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return function(*_loaded(args), **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*_loaded(inputs), **kwargs)

    def astype(self, dtype: DTypeLike, **options: Any) -> np.ndarray:
        return np.asarray(self).astype(dtype, **options)

    def transpose(self, *axes: Any) -> np.ndarray:
        return np.asarray(self).transpose(*axes)


def for_xarray(values: Block | Rows) -> np.ndarray | LazyArray:
    """Samples as xarray can hold them. Of a plain array of cells, it would change the types."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    return LazyArray(as_rows(values))


def _loaded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_loaded, value))
    return np.asarray(value) if isinstance(value, LazyArray) else value
