"""Signals as an estimator may be given them: in a list, of unequal lengths, or channels first."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from distsparse.errors import InputError
from distsparse.features.shapes import ImageShape, signal_length
from distsparse.io.shaping import steps_first
from distsparse.samples.gaps import at_length, is_padded
from distsparse.settings import checked


def length_of_signals(estimator: BaseEstimator) -> int | None:
    """The length that the estimator's `image_shape` gives, if its samples are signals."""
    shape = getattr(estimator, "image_shape", None)
    return signal_length(checked("image_shape", shape, ImageShape))


def signal_samples(estimator: BaseEstimator, X: Any, length: int, *, reset: bool) -> Any:
    """`X` with `length` steps on its second axis, if it is in another of the forms of signals."""
    is_list = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
    if reset:
        vars(estimator).pop("column_kinds_", None)
    if is_list and len(X):
        signals = _listed(X, length)
        first, *others = {len(signal) for signal in signals}
        is_array = not others and (reset or first % length == 0)
        return np.array(signals) if is_array else at_length(length, signals)
    if not (isinstance(X, np.ndarray) and X.ndim > 1 and X.size and X.dtype.kind in "biuf"):
        return X
    X = steps_first(X, length)
    has_same_channels = not reset and math.prod(X.shape[2:]) * length == estimator.n_features_in_
    is_resized = has_same_channels and X.shape[1] != length and is_padded(X).any()
    return at_length(length, X) if is_resized else X


def _listed(X: Any, length: int) -> list[np.ndarray]:
    try:
        signals = [np.asarray(signal, np.float64) for signal in X]
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold signals, each an array of numbers: {error}.") from None
    shapes = {signal.shape for signal in signals}
    if {len(shape) for shape in shapes} in ({1}, {2}) and all(map(math.prod, shapes)):
        has_one = [len({shape[axis:][:1] for shape in shapes}) == 1 for axis in (0, 1)]
        is_turned = has_one[0] and (not has_one[1] or signals[0].shape[1:] == (length,))
        if is_turned and len(signals[0]) != length:
            return [signal.T for signal in signals]
        if has_one[1]:
            return signals
    raise InputError(
        "The signals in X must each have the shape (steps,) or (steps, channels), with the same "
        f"channels. Their shapes include {', '.join(map(str, sorted(shapes)[:3]))}."
    )
