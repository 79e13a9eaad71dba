"""Checking what users pass in, once, at the public edge."""

import copy
import math
from typing import Annotated, Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from distsparse.errors import InputError
from distsparse.features.catalogue import conversions, is_numeric
from distsparse.features.chain import FitData
from distsparse.samples.blocks import flat_blocks, width_of
from distsparse.samples.types import Samples
from distsparse.settings import Range, checked

_PLACES_NAMED = 5


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    checked(name, value, Annotated[int, Range(least, most + 1)])


def is_lazy(X: object) -> bool:
    """Whether `X` is read a block at a time, as a Dask or zarr array is."""
    return not hasattr(X, "columns") and (hasattr(X, "chunks") or hasattr(X, "block_rows"))


def as_samples(X: Any, name: str = "X") -> Samples:
    """Finite numbers, a sample along the first axis, as an array, a CSR array or a lazy array."""
    # scikit-learn's check takes as long as coding one query, and has nothing to say of these.
    is_plain = type(X) is np.ndarray and X.ndim > 1 and X.size and X.dtype.kind in "biuf"
    if not (is_plain or is_lazy(X)):
        X = check_array(
            X, accept_sparse="csr", allow_nd=True, ensure_all_finite=False, input_name=name
        )
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        try:
            copy.copy(X).check_format(full_check=True)  # A stray index would corrupt memory.
        except ValueError as error:
            raise InputError(f"{name} is a malformed sparse matrix: {error}.") from None
    if math.isnan(sum(X.shape)):  # A Dask array that was made from a data frame.
        X = X.copy().compute_chunk_sizes()
    if len(X.shape) < 2 or 0 in X.shape:
        raise InputError(f"{name} has shape {X.shape}. It needs samples in rows, with features.")
    refuse_non_finite(X, name)
    return X


def validate_samples(estimator: BaseEstimator, X: Any, *, reset: bool) -> Samples:
    """`as_samples`, and record (if `reset`) or check the features' number and names."""
    names = getattr(estimator, "feature_names_in_", None)
    if not reset and names is not None and set(getattr(X, "columns", ())) == set(names):
        X = X[names]
    has_cells = isinstance(X, np.ndarray) and X.ndim == 2 and not is_numeric(X)
    samples = X if has_cells and conversions(FitData(X)) else as_samples(X)
    flat = X if hasattr(X, "columns") else np.broadcast_to(0, (1, width_of(samples)))
    validate_data(estimator, flat, reset=reset, skip_check_array=True)
    return samples


def refuse_non_finite(samples: Samples, name: str = "X") -> None:
    """Refuse NaN and infinity, naming the first places that hold them."""
    if np.dtype(samples.dtype).kind != "f":
        return
    start = 0
    for block in flat_blocks(samples):
        if not np.isfinite(block.data if sparse.issparse(block) else block).all():
            entries = sparse.coo_array(block)
            bad = np.flatnonzero(~np.isfinite(entries.data))[:_PLACES_NAMED]
            places = "; ".join(
                f"row {start + entries.row[i]}, column {entries.col[i]}" for i in bad
            )
            raise InputError(
                f"{name} contains NaN or infinity, first at {places} (counted from 0). "
                "Remove or fill in those values."
            )
        start += block.shape[0]
