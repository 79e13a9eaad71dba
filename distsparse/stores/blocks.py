"""Arrays and blocks of samples in the files of a job's work folder. Each file appears whole."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from distsparse.samples import cells
from distsparse.samples.rows import Rows, stack
from distsparse.samples.types import Block
from distsparse.stores import locations


def save_arrays(location: str, arrays: Mapping[str, ArrayLike]) -> None:
    with locations.whole_file(location) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load_arrays(location: str) -> dict[str, np.ndarray]:
    files, path = locations.filesystem(location)
    with files.open(path) as file, np.load(file) as arrays:
        return dict(arrays)


def save_block(location: str, block: Block) -> None:
    if block.dtype == object:
        save_arrays(location, {"cells": cells.to_bytes(block)})
        return
    parts = ("data", "indices", "indptr", "shape")
    is_sparse = sparse.issparse(block)
    save_arrays(location, {p: getattr(block, p) for p in parts} if is_sparse else {"dense": block})


def load_block(location: str) -> Block:
    saved = load_arrays(location)
    if "cells" in saved:
        return cells.from_bytes(saved["cells"])
    if "dense" in saved:
        return saved["dense"]
    return sparse.csr_array((saved["data"], saved["indices"], saved["indptr"]), saved["shape"])


class BlockFiles(Rows):
    """Samples in a `folder` of numbered files, each with `block_rows` of them."""

    def __init__(
        self, folder: str, shape: Sequence[int], dtype: DTypeLike, block_rows: int
    ) -> None:
        super().__init__(shape, dtype, block_rows)
        self._folder = folder

    def read(self, start: int, stop: int) -> Block:
        first, offset = divmod(start, self.block_rows)
        numbers = range(first, (stop - 1) // self.block_rows + 1)
        blocks = stack([load_block(f"{self._folder}/{number}.npz") for number in numbers])
        return blocks[offset : offset + stop - start]
