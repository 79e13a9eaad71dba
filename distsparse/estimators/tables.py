"""Samples that an estimator is given as a table: a DataFrame, or plain strings."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from distsparse.errors import InputError
from distsparse.samples import cells
from distsparse.samples.blocks import dense, read_flat, width_of
from distsparse.samples.rows import Rows
from distsparse.samples.types import Samples

_TYPICAL_ROWS, _FEWEST_ROWS, _TYPICAL_VALUES = 1000, 25, 2**17


def table_cells(estimator: BaseEstimator, X: Any, *, reset: bool) -> Samples | None:
    """The cells of `X`, or None if it is plain numbers. It records or checks the columns."""
    kinds = None if reset else getattr(estimator, "column_kinds_", None)
    if reset:
        vars(estimator).pop("column_kinds_", None)
    if _are_read(X):
        block = X
        if reset:
            validate_data(estimator, np.broadcast_to(0, (1, X.shape[1])), skip_check_array=True)
    elif (frame := _as_frame(X, has_kinds=kinds is not None)) is None:
        return None
    elif reset:
        validate_data(estimator, frame, skip_check_array=True)
        is_texts = frame.shape[1] == 1 and not hasattr(X, "columns")
        block, estimator.column_kinds_ = _read(frame, [cells.TEXT] if is_texts else None)
    else:
        kinds = kinds or [cells.NUMBER] * estimator.n_features_in_
        block = _read(_in_order(estimator, frame, kinds), kinds)[0]
    _check_width(estimator, block.shape[1])
    return block


def usual_rows(samples: Samples) -> np.ndarray:
    """Some rows from all over, whose medians fill the gaps of queries if training had none."""
    size = np.clip(_TYPICAL_VALUES // width_of(samples), _FEWEST_ROWS, _TYPICAL_ROWS)
    count = samples.shape[0]
    return dense(read_flat(samples, np.arange(0, count, count // size + 1)))


def filled(block: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return np.where(cells.is_missing(block), np.median(usual, axis=0), block.astype(np.float64))


def _are_read(X: object) -> bool:
    """Whether these are cells that a reader has made, rather than a user's array of objects."""
    if not (isinstance(X, np.ndarray | Rows) and cells.holds_cells(X)):
        return False
    return isinstance(X, Rows) or {float} != set(map(type, X.flat)) <= cells.CELL_TYPES


def _as_frame(X: Any, has_kinds: bool) -> Any:
    """`X` as a pandas DataFrame, if it is a table with more than numbers, or must match one."""
    is_frame = hasattr(X, "columns") and hasattr(X, "dtypes")
    if is_frame and hasattr(X, "iloc") and not hasattr(X, "dask"):
        are_numbers = all(getattr(kind, "kind", "O") in "biufc" for kind in X.dtypes)
        return X if X.size and (has_kinds or not are_numbers or X.isna().any(axis=None)) else None
    if is_frame:  # Dask's, or one of another library.
        held = X.compute() if hasattr(X, "dask") else getattr(X, "to_pandas", lambda: None)()
        return _as_frame(held, has_kinds)
    may_hold_words = getattr(getattr(X, "dtype", None), "kind", "f") in "OUT"
    if not (may_hold_words or isinstance(X, list | tuple)):
        return None
    values = np.asarray(X, object)
    has_words = any(isinstance(cell, str) for cell in values.flat)
    if not (values.size and values.ndim in (1, 2) and (has_words or has_kinds)):
        return None
    import pandas as pd

    return pd.DataFrame(values).infer_objects()


def _read(frame: Any, kinds: list[str] | None) -> tuple[np.ndarray, list[str]]:
    if cells.are_numbers(kinds) and all(kind.kind in "biuf" for kind in frame.dtypes):
        numbers = frame.to_numpy(np.float64, na_value=np.nan)
        return cells.with_gaps(numbers), [cells.NUMBER] * frame.shape[1]
    from distsparse.io.formats.tabular.frames import frame_cells

    return frame_cells(frame, kinds)


def _in_order(estimator: BaseEstimator, frame: Any, kinds: list[str]) -> Any:
    """The training data's columns, by name if both have names. Unused ones may be absent."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or not all(isinstance(name, str) for name in frame.columns):
        _check_width(estimator, frame.shape[1])
        return frame
    from distsparse.io.shaping import find_columns

    used = [place for place, kind in enumerate(kinds) if kind != cells.UNUSED]
    places = np.zeros(len(kinds), int)
    places[used] = find_columns(list(frame.columns), names[used].tolist(), "X")
    return frame.iloc[:, places]


def _check_width(estimator: BaseEstimator, width: int) -> None:
    if width != estimator.n_features_in_:
        raise InputError(
            f"X has {width} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
