"""What samples are: anything that gives blocks of rows."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:  # SciPy is imported only once sparse data turns up.
    from scipy.sparse import csr_array

type Block = np.ndarray | csr_array  # Some samples in memory, along the first axis.


class Samples(Protocol):
    """Samples along the first axis of a NumPy, sparse, zarr or Dask array, or of `Rows`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice | np.ndarray, /) -> Any:
        """The rows in a slice, or with these sorted numbers. They may still be lazy."""
