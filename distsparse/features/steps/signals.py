"""Steps that prepare each signal by itself. A flat signal has its channels side by side."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from distsparse.features.chain import Chain, FitData, Step
from distsparse.samples.blocks import dense, width_of
from distsparse.samples.gaps import has_gaps, interpolated, is_padded, span_of
from distsparse.samples.types import Block

_EXAMPLES, _FEWEST_EXAMPLES, _EXAMPLE_VALUES = 500, 30, 2**21
_SETTLING = 4.0  # Steps. One missing value at an end must not become a spike.
_SMOOTHING = 0.01  # Of the length. A bare slope would be mostly noise.
_ALIKE = 0.05  # Levels and sizes that vary by less than this share of the size are one.


@dataclass(frozen=True, eq=False)
class SignalStep(Step):
    """A step that suits signals, and learns their `length`."""

    length: int = 0

    def suits(self, data: FitData) -> bool:
        return len(data.shape) == 1 and data.shape[0] > 1

    def fit(self, data: FitData) -> Self:
        return replace(self, length=data.shape[0])

    def signals_in(self, block: Block) -> np.ndarray:
        """(signals, length, channels)."""
        values = dense(block).astype(np.float64, copy=False)
        return values.reshape(len(values), self.length, values.shape[1] // self.length)


def examples_of(data: FitData) -> np.ndarray:
    """Some signals from all over, as (signals, length, channels)."""
    count = data.samples.shape[0]
    size = np.clip(_EXAMPLE_VALUES // width_of(data.samples), _FEWEST_EXAMPLES, _EXAMPLES)
    rows = np.sort(np.random.default_rng(data.seed).permutation(count)[:size])
    return SignalStep(data.shape[0]).signals_in(data.among(rows).whole())


@dataclass(frozen=True, eq=False)
class Fill(SignalStep):
    """Bridge each gap with a straight line. Padding settles to the signal's own mean.

    With `stretch`, a padded signal is instead stretched to the full length. A channel that is
    missing throughout gets its usual level. Whole signals, and unusable ones, pass unchanged.
    """

    name = "fill"
    converts = keeps_shape = True
    stretch: bool = False
    levels: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def suits(self, data: FitData) -> bool:
        if len(data.shape) != 1 or np.dtype(data.samples.dtype).kind != "f":
            return False
        return any(map(has_gaps, data.blocks()))

    def views(self, data: FitData) -> list[Chain]:
        ways = [Chain((self,), "filled"), Chain((Fill(stretch=True),), "stretched")]
        return ways if is_padded(examples_of(data)).any() else ways[:1]

    def fit(self, data: FitData) -> Self:
        levels = np.ma.median(np.ma.masked_invalid(examples_of(data)), axis=(0, 1))
        return replace(self, length=data.shape[0], levels=np.ma.filled(levels, 0))

    def transform(self, block: Block) -> Block:
        if not has_gaps(block):
            return block
        signals = self.signals_in(block).copy()
        gaps, times = np.isnan(signals), np.arange(self.length, dtype=float)
        is_usable = ~gaps.all(axis=(1, 2)) & ~np.isinf(signals).any(axis=(1, 2))
        for row in np.flatnonzero(gaps.any(axis=(1, 2)) & is_usable):
            first, last = span_of(signals[row])
            at = np.linspace(first, last, self.length) if self.stretch else times
            found = interpolated(signals[row], at)
            if not self.stretch:
                settled = -np.expm1(-abs(times - times.clip(first, last)) / _SETTLING)
                found += settled[:, None] * (found[first : last + 1].mean(axis=0) - found)
            signals[row] = np.where(np.isnan(found), self.levels, found)
        return signals.reshape(block.shape)


def default_filling(data: FitData) -> Chain:
    """A fitted chain that fills the gaps of signals like these. For other data it is empty."""
    return Chain((Fill().fit(data),) if len(data.shape) == 1 else ())


@dataclass(frozen=True, eq=False)
class Balance(SignalStep):
    """Give every channel the same mean and spread over all signals, whatever its unit."""

    name = "balance"
    mean: np.ndarray = field(default_factory=lambda: np.zeros(0))
    gains: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def suits(self, data: FitData) -> bool:
        return super().suits(data) and width_of(data.samples) > data.shape[0]

    def fit(self, data: FitData) -> Self:
        signals = examples_of(data)
        mean, gains = signals.mean(axis=(0, 1)), inverse_spread(signals, (0, 1)).ravel()
        return replace(self, length=data.shape[0], mean=mean, gains=gains)

    def transform(self, block: Block) -> np.ndarray:
        return ((self.signals_in(block) - self.mean) * self.gains).reshape(block.shape)


@dataclass(frozen=True, eq=False)
class ZScore(SignalStep):
    """Give each channel of each signal a mean of 0 and a spread of 1."""

    name = "z_score"

    def suits(self, data: FitData) -> bool:
        return super().suits(data) and not are_z_scored(examples_of(data))

    def transform(self, block: Block) -> np.ndarray:
        return z_scored(self.signals_in(block)).reshape(block.shape)


@dataclass(frozen=True, eq=False)
class Slope(SignalStep):
    """The change from each value to the next, smoothed over a hundredth of the length."""

    name = "slope"

    def transform(self, block: Block) -> np.ndarray:
        slopes = np.gradient(self.signals_in(block), axis=1)
        return gaussian_filter1d(slopes, _SMOOTHING * self.length, axis=1).reshape(block.shape)


def inverse_spread(signals: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """1 over the standard deviation, or 0 where the values are all the same."""
    spread = signals.std(axis, keepdims=True)
    varies = (np.ptp(signals, axis, keepdims=True) > 0) & (spread > 0)
    return 1 / np.where(varies, spread, np.inf)


def z_scored(signals: np.ndarray) -> np.ndarray:
    return (signals - signals.mean(axis=1, keepdims=True)) * inverse_spread(signals, 1)


def are_z_scored(signals: np.ndarray) -> bool:
    """Whether all have one level and one size already, as most in the public archives do."""
    levels, sizes = signals.mean(axis=1), signals.std(axis=1)
    return bool((levels.std(axis=0) + sizes.std(axis=0) <= _ALIKE * sizes.mean(axis=0)).all())
