"""Plots of a classification or clustering cube that need nothing but the cube.

Pyplot holds none of the figures. Save them, or show them in a notebook.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from distsparse.errors import InputError
from distsparse.kernels.threads import spans
from distsparse.report.style import BLUE, GREY, INK, RED, class_name, new_figure, styled
from distsparse.report.tallies import CONFIDENCE_EDGES, CubeLike, Tally, as_tally

MOST_IN_MATRIX = 20
_MOST_IN_COLUMN = 30
_MOST_BARS = 120
_NAME_LENGTH = 32


@styled
def plot_class_counts(cube: CubeLike | Tally) -> Figure:
    """The number of samples that each class received.

    Parameters
    ----------
    cube
        A classification or clustering, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A bar for each class, or for the 120 largest.

    Examples
    --------
    >>> from distsparse import cluster, plot_class_counts
    >>> import pandas as pd
    >>> pets = pd.DataFrame({"kg": [4, 5, 3, 30, 35], "label": ["cat", "", "", "dog", ""]})
    >>> plot_class_counts(cluster(pets, "pets.zarr")).savefig("counts.png")
    """
    tally = as_tally(cube)
    received = tally.by("label")
    counts = _foremost(received.reindex(tally.classes, fill_value=0), _MOST_IN_COLUMN, _MOST_BARS)
    names, values, colours = list(counts.index), counts.tolist(), [BLUE] * len(counts)
    if n_undecided := received.get("", 0):
        names, values, colours = [*names, ""], [*values, n_undecided], [*colours, GREY]
    title = f"Samples{_part_shown(len(counts), len(tally.classes), 'largest')}"
    return _bars(title, names, values, [f"{value:,}" for value in values], colours)


@styled
def plot_confidence(cube: CubeLike | Tally) -> Figure:
    """A histogram of the answers' confidence.

    Parameters
    ----------
    cube
        A classification or clustering, with true labels or without, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        Bars from 0 to 1. Where the truth is known, the wrong answers are red.

    Examples
    --------
    >>> from distsparse import classify, plot_confidence
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> plot_confidence(cube).savefig("confidence.png")
    """
    others, wrong = as_tally(cube).confidence
    axes: Any = new_figure(2.8).add_subplot(xlim=(0, 1), xlabel="Confidence", ylabel="Samples")
    bars: Any = {"x": CONFIDENCE_EDGES[:-1], "width": 0.92 * CONFIDENCE_EDGES[1], "align": "edge"}
    axes.bar(height=others, bottom=wrong, color=BLUE, label="Right or unchecked", **bars)
    if wrong.any():
        axes.bar(height=wrong, color=RED, label="Wrong", **bars)
        axes.legend()
    axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.grid(axis="y")
    return axes.figure


@styled
def plot_reliability(cube: CubeLike | Tally) -> Figure:
    """The share of right answers against their confidence.

    Parameters
    ----------
    cube
        A cube, or its path or URL. Only the answers that have a true label are drawn.

    Returns
    -------
    matplotlib.figure.Figure
        A point for each tenth of confidence, with its number of samples and a standard error.

    Examples
    --------
    >>> from distsparse import classify, plot_reliability
    >>> from sklearn.datasets import load_wine
    >>> wine = load_wine(as_frame=True).frame
    >>> cube = classify(wine[::2], wine[1::2], "wine.zarr", method="nn")
    >>> plot_reliability(cube).savefig("reliability.png")
    """
    _class_errors(tally := as_tally(cube))
    counts, *sums = tally.reliability[:, tally.reliability[0] > 0]
    confidence, right = (total / counts for total in sums)
    axes: Any = new_figure(4.4, 4.6).add_subplot(xlabel="Confidence", ylabel="Share that is right")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    spread = np.sqrt(confidence * (1 - confidence) / counts)
    axes.errorbar(confidence, right, spread, color=BLUE, marker="o", elinewidth=1, clip_on=True)
    for count, *point in zip(counts, confidence, right, strict=True):
        axes.annotate(_compact(int(count)), point, (5, -11), textcoords="offset points", size=8)
    axes.set(xlim=(0, 1.04), ylim=(0, 1.04), aspect=1)
    axes.grid()
    return axes.figure


@styled
def plot_class_errors(cube: CubeLike | Tally) -> Figure:
    """The error within each true class.

    Parameters
    ----------
    cube
        A cube with true labels, or its path or URL. A sample without an answer counts as wrong.

    Returns
    -------
    matplotlib.figure.Figure
        A bar for each class, or for the 120 worst, with its count of mistakes.

    Examples
    --------
    >>> from distsparse import classify, plot_class_errors
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> len(plot_class_errors(cube).axes[0].patches)
    3
    """
    errors = _class_errors(as_tally(cube))
    shown = errors.loc[_foremost(errors["error"], _MOST_IN_COLUMN, _MOST_BARS).index]
    notes = [f"{row.error:.1f}% ({row.wrong:,} of {row.samples:,})" for row in shown.itertuples()]
    title = f"Error (%){_part_shown(len(shown), len(errors), 'worst')}"
    return _bars(title, list(shown.index), shown["error"].tolist(), notes, [RED] * len(notes))


@styled
def plot_confusion(cube: CubeLike | Tally) -> Figure:
    """The confusion matrix, shaded by share of the true class.

    Parameters
    ----------
    cube
        A cube with true labels, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A row for each true class, and a column for each answer. Of more than 40 classes, the rows
        are the 20 most mistaken.

    Examples
    --------
    >>> from distsparse import classify, plot_confusion
    >>> from sklearn.datasets import load_wine
    >>> wine = load_wine(as_frame=True).frame
    >>> cube = classify(wine[::2], wine[1::2], "wine.zarr", method="nn")
    >>> plot_confusion(cube).savefig("confusion.png")
    """
    tally = as_tally(cube)
    errors, scored = _class_errors(tally), tally.scored
    truths = list(_foremost(errors["wrong"], 2 * MOST_IN_MATRIX, MOST_IN_MATRIX).index)
    scored = scored[scored["true_label"].isin(truths)]
    others = scored[~scored["label"].isin(truths)].groupby("label")["count"].sum()
    answers = truths + list(others.nlargest(MOST_IN_MATRIX // 2).index)
    cells = scored.groupby(["true_label", "label"])["count"].sum()
    pairs = pd.MultiIndex.from_product([truths, answers])
    counts = cells.reindex(pairs, fill_value=0).to_numpy().reshape(len(truths), -1)
    shares = counts / errors.loc[truths, "samples"].to_numpy()[:, None]

    side = min(9.0, 2.6 + 0.42 * len(answers))
    height = side * (len(truths) + 8) / (len(answers) + 8)
    axes: Any = new_figure(height, side).add_subplot(xlabel="Answer")
    axes.set_ylabel(f"True label{_part_shown(len(truths), len(errors), 'most mistaken')}")
    # The square root keeps a rare mistake visible.
    axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none")
    size = min(9, 250 / len(answers) + 0.5)
    names = [class_name(name, _NAME_LENGTH) for name in answers]
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(
        range(len(names)), names, size=size, **(slant if max(map(len, names)) > 3 else {})
    )
    axes.set_yticks(range(len(truths)), names[: len(truths)], size=size)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.4 else INK
        text = _compact(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    axes.vlines(np.arange(len(answers)) - 0.5, *axes.get_ylim(), color="white")
    axes.hlines(np.arange(len(truths)) - 0.5, *axes.get_xlim(), color="white")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return axes.figure


def _class_errors(tally: Tally) -> pd.DataFrame:
    if tally.scored.empty:
        raise InputError("The cube has no true labels to check its answers against.")
    return tally.class_errors()


def _foremost(values: pd.Series, few: int, most: int) -> pd.Series:
    """A `few` values stay in their order. Of more, the `most` largest come largest first."""
    return values.nlargest(most) if len(values) > few else values


def _part_shown(n_shown: int, n_classes: int, which: str) -> str:
    return f", in the {n_shown} {which} of {n_classes:,} classes" if n_shown < n_classes else ""


def _compact(count: int) -> str:
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.1f}M"


def _bars(
    title: str, names: list[str], values: list[float], notes: list[str], colours: list[str]
) -> Figure:
    """A bar for each name, in two columns on one scale if there are many."""
    n_columns = 1 + (len(names) > _MOST_IN_COLUMN)
    n_lines = -(-len(names) // n_columns)
    pitch, size, room = (0.24, 9.5, 0.02) if n_columns == 1 else (0.19, 8, 0.05)
    figure = new_figure(0.8 + pitch * n_lines)
    reach = max(values) * (1.1 + room * max(map(len, notes))) or 1
    for column, part in enumerate(spans(len(names), n_lines), 1):
        axes = figure.add_subplot(1, n_columns, column, xlim=(0, reach), ylim=(n_lines - 0.4, -0.6))
        lines = range(len(names[part]))
        bars = axes.barh(lines, values[part], color=colours[part])
        axes.bar_label(bars, notes[part], padding=4, size=size - 0.5)
        axes.set_yticks(lines, [class_name(name, _NAME_LENGTH) for name in names[part]], size=size)
        axes.tick_params(axis="y", length=0)
        axes.set_xticks([])  # Each bar has its number beside it.
        axes.spines["bottom"].set_visible(False)
    figure.supxlabel(title, size=10)
    return figure
