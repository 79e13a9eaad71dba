"""Which short patterns a signal holds, at any scale and wherever they lie.

The features are in the manner of MiniROCKET (Dempster, Schmidt and Webb, 2021).
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from distsparse.features.chain import Chain, FitData
from distsparse.features.steps.guards import Fence
from distsparse.features.steps.signals import (
    SignalStep,
    are_z_scored,
    examples_of,
    inverse_spread,
    z_scored,
)
from distsparse.kernels.compiled import kernel
from distsparse.samples.types import Block

_TAPS, _LEVELS = 9, 4
# A regression takes the cube of its samples or its features, whichever are fewer. So many samples
# get fewer filters.
_MOST_FILTERS, _FEWEST_FILTERS, _FILTERED_SAMPLES = 2000, 500, 1_500_000
_MOST_MIXED = 6  # The channels that one filter reads.
_ABOVE_ROUNDING = 1e-4  # A level this much higher is not crossed by the noise on a flat stretch.
_FARTHEST = 1e12  # Sums must stay finite in float32.


@dataclass(frozen=True, eq=False)
class Convolutions(SignalStep):
    """Pass each signal through random filters, whose nine taps lie near together or far apart.

    A feature is the share of the time that a response spends above a level, which is drawn from a
    training signal's response. A filter reads a few channels in one form: their values or their
    slopes, as they are or, with `z_scores`, at the signal's own scale.
    """

    name = "convolutions"
    tuned = False
    n_filters: int | None = None
    z_scores: bool = False
    mean: np.ndarray = field(default_factory=lambda: np.zeros(0))  # Of each channel.
    # Of each trace, which is a channel in one form.
    gains: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # A row for each filter: its weight on each trace, its taps, their spacing, and its levels.
    mixtures: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    taps: np.ndarray = field(default_factory=lambda: np.zeros((0, _TAPS), np.float32))
    dilations: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    levels: np.ndarray = field(default_factory=lambda: np.zeros((0, _LEVELS), np.float32))

    def fit(self, data: FitData) -> Self:
        signals, random = examples_of(data), np.random.default_rng(data.seed)
        _, length, n_channels = signals.shape
        affordable = _FILTERED_SAMPLES // data.samples.shape[0]
        count = self.n_filters or min(max(affordable, _FEWEST_FILTERS), _MOST_FILTERS)
        mean, z_scores = signals.mean(axis=(0, 1)), not are_z_scored(signals)
        traces = _traces(signals - mean, z_scores)
        taps = random.standard_normal((count, _TAPS), np.float32)
        widest = max((length - 1) / (_TAPS - 1), 1)
        fitted = replace(
            self,
            length=length,
            n_filters=count,
            z_scores=z_scores,
            mean=mean,
            gains=inverse_spread(traces, (0, 2)).ravel(),
            mixtures=_draw_mixtures(count, traces.shape[1] // n_channels, n_channels, random),
            taps=taps - taps.mean(axis=1, keepdims=True),
            dilations=(widest ** random.random(count)).astype(np.int64),
        )
        examples, places = (
            random.integers(len(signals), size=count),
            random.random((count, _LEVELS)),
        )
        levels = _levels(fitted._scaled(traces), *fitted._filters, examples, places)
        return replace(fitted, levels=levels + np.float32(_ABOVE_ROUNDING))

    def transform(self, block: Block) -> np.ndarray:
        traces = self._scaled(_traces(self.signals_in(block) - self.mean, self.z_scores))
        shares = np.empty((len(traces), self.levels.size), np.float32)
        _shares_above(traces, *self._filters, self.levels.reshape(len(self.taps), _LEVELS), shares)
        return shares

    def _scaled(self, traces: np.ndarray) -> np.ndarray:
        scaled = traces * self.gains.reshape(traces.shape[1], 1)
        return np.ascontiguousarray(scaled.clip(-_FARTHEST, _FARTHEST), np.float32)

    @property
    def _filters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In their proper shapes and range: a store may be damaged, and kernels check no bounds."""
        count = len(self.taps)
        return (
            self.mixtures.reshape(count, self.gains.size),
            self.taps.reshape(count, _TAPS),
            self.dilations.reshape(count).clip(1, self.length),
        )


def signal_patterns(numbers: FitData, n_filters: int | None = None) -> Chain | None:
    """The fitted chain that gives the companions their features, if `numbers` are signals."""
    step = Convolutions(n_filters=n_filters)
    return Chain((Fence(robust=True), step)).fit(numbers) if step.suits(numbers) else None


def _traces(signals: np.ndarray, z_scores: bool) -> np.ndarray:
    """From (signals, length, channels) to (signals, traces, length)."""
    forms = [signals, z_scored(signals)] if z_scores else [signals]
    forms += [np.diff(form, axis=1, prepend=form[:, :1]) for form in forms]
    return np.concatenate(forms, axis=2).transpose(0, 2, 1)


def _draw_mixtures(
    count: int, n_forms: int, n_channels: int, random: np.random.Generator
) -> np.ndarray:
    """Each filter adds or subtracts a few channels, all in one form."""
    n_mixed = ((min(n_channels, _MOST_MIXED) + 1) ** random.random((count, 1))).astype(int)
    is_mixed = random.random((count, n_channels)).argsort(axis=1) < n_mixed
    mixtures = np.zeros((count, n_forms, n_channels), np.float32)
    forms = random.integers(n_forms, size=count)
    mixtures[np.arange(count), forms] = is_mixed * random.choice([-1, 1], is_mixed.shape)
    return mixtures.reshape(count, -1)


@kernel
def _levels(
    traces: np.ndarray,
    mixtures: np.ndarray,
    taps: np.ndarray,
    dilations: np.ndarray,
    examples: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """Each filter's response to its example, at `places` from 0 to 1."""
    levels, length = np.empty(places.shape, np.float32), traces.shape[2]
    padded, room = np.zeros(_TAPS * length, np.float32), np.empty(length, np.float32)
    for at in range(len(taps)):
        size = _respond(traces[examples[at]], mixtures, taps, dilations, at, padded, room)
        for level in range(_LEVELS):
            levels[at, level] = room[int(places[at, level] * size)]
    return levels


@kernel
def _shares_above(
    traces: np.ndarray,
    mixtures: np.ndarray,
    taps: np.ndarray,
    dilations: np.ndarray,
    levels: np.ndarray,
    shares: np.ndarray,
) -> None:
    length = traces.shape[2]
    padded, room = np.zeros(_TAPS * length, np.float32), np.empty(length, np.float32)
    for row, signal in enumerate(traces):
        for at in range(len(taps)):
            size = _respond(signal, mixtures, taps, dilations, at, padded, room)
            for level in range(_LEVELS):
                height, count = levels[at, level], np.float32(0)
                for time in range(size):
                    count += np.float32(room[time] > height)
                shares[row, at * _LEVELS + level] = count / size


@kernel
def _respond(
    traces: np.ndarray,
    mixtures: np.ndarray,
    taps: np.ndarray,
    dilations: np.ndarray,
    at: int,
    padded: np.ndarray,
    room: np.ndarray,
) -> int:
    """Put one filter's response in `room`, and return its length.

    Every second filter also reaches past the signal's ends, into the zeros of `padded`.
    """
    length, dilation = traces.shape[1], dilations[at]
    middle, reach = _TAPS // 2 * length, _TAPS // 2 * dilation
    mixed = padded[middle : middle + length]
    for time in range(length):
        mixed[time] = 0
    for trace in range(len(traces)):
        weight = mixtures[at, trace]
        if weight != 0:
            for time in range(length):
                mixed[time] += weight * traces[trace, time]
    margin = reach if at % 2 and 2 * reach < length else 0
    read = padded[middle - reach + margin :]
    step = np.uint64(dilation)  # Unsigned indices never wrap, which lets the loop be vectorised.
    for time in range(length - 2 * margin):
        total = np.float32(0)
        for tap in range(_TAPS):
            total += taps[at, tap] * read[np.uint64(time) + np.uint64(tap) * step]
        room[time] = total
    return length - 2 * margin
