"""A graph's arrays in a zarr group, where each partition reads and writes its own."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from scipy import sparse

from distsparse.errors import InputError
from distsparse.samples.types import Block
from distsparse.stores import groups, locations
from distsparse.stores.chains import EVERY_CHUNK

_CHUNK_VALUES = 1 << 20
_CSR = ("data", "indices", "indptr")


@dataclass(frozen=True)
class StoredShelf:
    """The group at `path` in the store at `location`. It pickles small.

    A sparse matrix, whose name begins with "adjacency", is three arrays.
    """

    location: str
    path: str

    def __getitem__(self, name: str) -> Block:
        if not name.startswith("adjacency"):
            return self.array(name)[:]
        stored = [self.array(f"{name}_{part}") for part in _CSR]
        shape = (stored[2].shape[0] - 1, stored[1].attrs["n_columns"])
        try:
            matrix = sparse.csr_array(tuple(array[:] for array in stored), shape)
            matrix.check_format(full_check=True)  # The kernels follow its indices unchecked.
        except ValueError as error:
            place = locations.public(self.location)
            raise InputError(f"{place} has a damaged graph: {error}. Copy it again.") from None
        return matrix

    def __setitem__(self, name: str, values: Block) -> None:
        if isinstance(values, np.ndarray):
            self._write(name, values)
            return
        for part in _CSR:
            self._write(f"{name}_{part}", getattr(values, part), n_columns=values.shape[1])

    def array(self, name: str) -> Any:
        """A dense array, of which nothing is read as yet."""
        return zarr.open_array(
            groups.zarr_store(self.location), path=f"{self.path}/{name}", mode="r"
        )

    def _write(self, name: str, values: np.ndarray, **attributes: Any) -> None:
        n_rows = min(len(values), _CHUNK_VALUES // math.prod(values.shape[1:]))
        zarr.create_array(
            groups.zarr_store(f"{self.location}/{self.path}/{name}"),
            data=values,
            chunks=(max(n_rows, 1), *values.shape[1:]),
            compressors=None,  # Points and weights hardly compress.
            attributes=attributes,
            overwrite=True,
            config=EVERY_CHUNK,
        )
