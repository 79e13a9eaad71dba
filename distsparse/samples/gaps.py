"""Signals with gaps: NaN marks a missing value, or pads a signal that is shorter than the rest."""

from collections.abc import Sequence

import numpy as np

from distsparse.samples.types import Block


def has_gaps(block: Block) -> bool:
    return bool(np.isnan(block if isinstance(block, np.ndarray) else block.data).any())


def is_unusable(signals: np.ndarray) -> np.ndarray:
    """A mask of the values that no filling mends: infinities, and all of an empty signal."""
    is_empty = np.isnan(signals).all(axis=tuple(range(1, signals.ndim)), keepdims=True)
    return np.isinf(signals) | is_empty


def is_padded(signals: np.ndarray) -> np.ndarray:
    """Whether each of (signals, length, ...) begins or ends with a step that has no value."""
    ends = np.isnan(signals[:, [0, -1]])
    return ends.all(axis=tuple(range(2, ends.ndim))).any(axis=1)


def span_of(signal: np.ndarray) -> tuple[int, int]:
    """The first and the last step at which (length, ...) has a value."""
    steps = np.flatnonzero(~np.isnan(signal).reshape(len(signal), -1).all(axis=1))
    return (steps[0], steps[-1]) if len(steps) else (0, 0)


def interpolated(signal: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(length, ...) at these `times`, along straight lines between its values, and level beyond."""
    channels = signal.reshape(len(signal), -1)
    values = np.full((len(times), channels.shape[1]), np.nan)
    for channel, found in zip(channels.T, values.T, strict=True):
        if len(known := np.flatnonzero(~np.isnan(channel))):
            found[:] = np.interp(times, known, channel[known])
    return values.reshape(len(times), *signal.shape[1:])


def at_length(length: int, signals: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Signals of any lengths in one array. Shorter ones are padded, and longer ones squeezed."""
    channels = signals.shape[2:] if isinstance(signals, np.ndarray) else signals[0].shape[1:]
    padded = np.full((len(signals), length, *channels), np.nan)
    for signal, row in zip(signals, padded, strict=True):
        first, last = span_of(signal) if len(signal) > length else (0, len(signal) - 1)
        if last - first < length:
            row[: last - first + 1] = signal[first : last + 1]
        else:
            row[:] = interpolated(signal, np.linspace(first, last, length))
    return padded
