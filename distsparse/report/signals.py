"""Query signals over the shifted training signals that explain them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distsparse.report.style import BLUE, GREY, INK, RED, WIDTH, short
from distsparse.samples.gaps import interpolated, span_of

_MOST_CHANNELS = 3
_MOST_POINTS = 600
# In inches.
_LEFT, _RIGHT, _GAP = 2.0, 7.0, 0.12
_TOP, _HEIGHT, _PITCH, _BOTTOM = 0.35, 0.95, 1.15, 0.25


class Source(NamedTuple):
    """A training sample in a query's code."""

    sample: np.ndarray
    label: str
    coefficient: float
    shift: tuple[int, ...]


class Explained(NamedTuple):
    """A query, its `answer` in a word and in `facts` of some `colour`, and its main sources."""

    query: np.ndarray
    answer: str
    facts: str
    colour: str
    sources: list[Source]


def draw_signals(lines: Sequence[Explained], choices: Mapping[str, Any]) -> Figure:
    """A line of plots for each query. `choices` say how the model compared the signals."""
    queries = [_as_compared(line.query, choices) for line in lines]
    length, n_channels = queries[0].shape
    height = _TOP + _PITCH * len(lines) + _BOTTOM
    figure = Figure((WIDTH, height))

    def write(left: float, top: float, text: str, **look: Any) -> None:
        figure.text(left / WIDTH, 1 - top / height, text, va="top", **{"size": 9, **look})

    heading = "The query, in black, over the shifted training signals"
    if n_channels > _MOST_CHANNELS:
        heading += f" ({_MOST_CHANNELS} of {n_channels} channels)"
    write(_LEFT, 0.05, heading, weight="bold")
    write(_RIGHT, 0.05, "Class, coefficient, shift", weight="bold")
    width = (_RIGHT - _LEFT) / min(n_channels, _MOST_CHANNELS)
    for place, (line, query) in enumerate(zip(lines, queries, strict=True)):
        top = _TOP + _PITCH * place
        write(0.05, top, line.facts, color=line.colour, linespacing=1.4)
        colours = [BLUE if source.label == line.answer else RED for source in line.sources]
        for rank, (source, colour) in enumerate(zip(line.sources, colours, strict=True)):
            shift = f" at {source.shift[0]:+}" if any(source.shift) else ""
            note = f"{short(source.label, 13)}   {source.coefficient:+.2f}{shift}"
            write(_RIGHT, top + rank * _HEIGHT / 5, note, size=8, color=colour)
        shifted = [
            np.roll(_as_compared(source.sample, choices), sum(source.shift), axis=0)
            for source in line.sources
        ]
        for column, channel in enumerate(_liveliest(query)):
            left, bottom = _LEFT + column * width, height - top - _HEIGHT
            box = (left / WIDTH, bottom / height, (width - _GAP) / WIDTH, _HEIGHT / height)
            axes = figure.add_axes(box, xlim=(0, max(length - 1, 1)), yticks=[])
            axes.tick_params(labelsize=7, labelbottom=place == len(lines) - 1, color=GREY)
            for source, signal, colour in zip(line.sources, shifted, colours, strict=True):
                strength = abs(source.coefficient / line.sources[0].coefficient)
                look = {"color": colour, "alpha": 0.2 + 0.6 * strength, "lw": 0.7 + strength}
                _trace(axes, signal[:, channel], sum(source.shift) % length, **look)
            _trace(axes, query[:, channel], 0, color=INK, lw=1.1)
            if n_channels > 1:
                axes.text(0.02, 1, f"channel {channel + 1}", size=7, transform=axes.transAxes)
    return figure


def _as_compared(sample: np.ndarray, choices: Mapping[str, Any]) -> np.ndarray:
    """(steps, channels), without what the model disregards. Gaps stay open unless it stretches."""
    signal = np.where(np.isfinite(sample), sample, np.nan).reshape(len(sample), -1)
    if choices.get("conversion") == "stretched":
        signal = interpolated(signal, np.linspace(*span_of(signal), len(signal)))
    values = np.ma.masked_invalid(signal)
    if choices.get("z_score") or choices.get("slope"):
        values = values - values.mean(axis=0)
    if choices.get("z_score"):
        values = values / np.ma.filled(values.std(axis=0), 0).clip(min=1e-300)
    return np.ma.filled(values, np.nan)


def _liveliest(signal: np.ndarray) -> np.ndarray:
    """The channels that vary most, in their own order."""
    spreads = np.ma.filled(np.ma.masked_invalid(signal).std(axis=0), 0)
    return np.sort(np.argsort(-spreads, kind="stable")[:_MOST_CHANNELS])


def _trace(axes: Axes, values: np.ndarray, seam: int, **look: Any) -> None:
    """A line that breaks at the `seam`, where a shifted signal's end meets its start."""
    times = np.arange(len(values), dtype=float)
    if len(values) > _MOST_POINTS:  # Each stretch keeps its extremes, so that no spike is lost.
        starts = np.linspace(0, len(values), _MOST_POINTS // 2, endpoint=False).astype(int)
        extremes = [each.reduceat(values, starts) for each in (np.fmin, np.fmax)]
        times, values = times[starts].repeat(2), np.column_stack(extremes).ravel()
    at = np.searchsorted(times, seam)
    axes.plot(np.insert(times, at, np.nan), np.insert(values, at, np.nan), **look)
