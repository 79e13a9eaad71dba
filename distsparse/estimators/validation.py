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
from distsparse.estimators.cells import cell_samples
from distsparse.estimators.signals import length_of_signals, signal_samples
from distsparse.estimators.tables import filled, table_cells, usual_rows
from distsparse.features.catalogue import is_numeric
from distsparse.samples import cells
from distsparse.samples.blocks import dense, flat_blocks, width_of
from distsparse.samples.gaps import is_unusable
from distsparse.samples.types import Samples
from distsparse.settings import Range, checked

_PLACES_NAMED = 5


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    checked(name, value, Annotated[int, Range(least, most + 1)])


def is_lazy(X: object) -> bool:
    """Whether `X` is read a block at a time, as a Dask or zarr array is."""
    return not hasattr(X, "columns") and (hasattr(X, "chunks") or hasattr(X, "block_rows"))


def as_samples(X: Any, name: str = "X", *, gaps: bool = False) -> Samples:
    """Numbers, a sample along the first axis, as an array, a CSR array or a lazy array.

    They are finite, but for any `gaps` of signals.
    """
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
    refuse_non_finite(X, name, gaps)
    return X


def validate_samples(estimator: BaseEstimator, X: Any, *, reset: bool) -> Samples:
    """`as_samples` or a table's cells. Record (if `reset`) or check the features and names."""
    if hasattr(X, "obs") and hasattr(X, "var_names") and not hasattr(X, "columns"):
        return as_samples(cell_samples(estimator, X, reset=reset))
    if length := length_of_signals(estimator):
        X = signal_samples(estimator, X, length, reset=reset)
    elif (block := table_cells(estimator, X, reset=reset)) is not None:
        refuse_non_finite(block)
        if reset:
            estimator._usual_rows = None
        usual = None if reset else _usual_rows(estimator)
        return block if usual is None else filled(np.asarray(block), usual)
    names = getattr(estimator, "feature_names_in_", None)
    if not reset and names is not None and set(getattr(X, "columns", ())) == set(names):
        X = X[names]
    samples = as_samples(X, gaps=bool(length))
    if not reset and not cells.are_numbers(getattr(estimator, "column_kinds_", None)):
        raise InputError("The training data was a table of more than numbers. Give X as one too.")
    flat = X if hasattr(X, "columns") else np.broadcast_to(0, (1, width_of(samples)))
    validate_data(estimator, flat, reset=reset, skip_check_array=True)
    if reset and not hasattr(estimator, "restore"):  # A classifier keeps all its samples.
        estimator._usual_rows = usual_rows(samples) if _may_be_table(samples) else None
    return samples


def _may_be_table(samples: Samples) -> bool:
    return isinstance(samples, np.ndarray) and samples.ndim == 2


def _usual_rows(estimator: BaseEstimator) -> np.ndarray | None:
    """Some of the training samples, if they were plain numbers, so that no step fills gaps."""
    if training := getattr(estimator, "training_", None):
        return usual_rows(training.samples) if is_numeric(training.samples) else None
    return getattr(estimator, "_usual_rows", None)


def refuse_non_finite(samples: Samples, name: str = "X", gaps: bool = False) -> None:
    """Refuse NaN, unless it marks `gaps`, and infinity. Name the first places that hold them."""
    if np.dtype(samples.dtype).kind not in "fO":
        return
    start = 0
    for block in flat_blocks(samples):
        if block.dtype == object:
            block = np.where(cells.is_invalid(block), np.nan, 0)
        elif gaps:
            block = np.where(is_unusable(dense(block)), np.nan, 0)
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
