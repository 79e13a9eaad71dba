"""Plots of a classification or clustering cube that need nothing but the cube."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from distsparse.errors import InputError
from distsparse.report.style import BLUE, GREY, INK, RED, new_figure, short, styled
from distsparse.report.tallies import CONFIDENCE_EDGES, CubeLike, Tally, as_tally

MOST_CLASSES = 40
_NO_LABEL = "(no label)"


@styled
def plot_class_counts(cube: CubeLike | Tally) -> Figure:
    """The number of samples that each class received; of many classes, the largest.

    Parameters
    ----------
    cube
        A classification or clustering, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that pyplot does not hold, to save or to show in a notebook.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.plot_class_counts(cube).savefig("plot.png")
    """
    tally = as_tally(cube)
    received = tally.by("label")
    counts = _foremost(received.reindex(tally.classes, fill_value=0))
    names, values, colours = list(counts.index), counts.tolist(), [BLUE] * len(counts)
    if n_undecided := received.get("", 0):
        names, values, colours = [*names, _NO_LABEL], [*values, n_undecided], [*colours, GREY]
    axes = _bars(names, values, [f"{value:,}" for value in values], colours)
    axes.set_xlabel(f"Samples{_part_shown(len(counts), len(tally.classes), 'largest')}")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return axes.figure


@styled
def plot_confidence(cube: CubeLike | Tally) -> Figure:
    """A histogram of confidence. Where the truth is known, wrong answers are set apart.

    Parameters
    ----------
    cube
        A classification or clustering, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that pyplot does not hold, to save or to show in a notebook.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.plot_confidence(cube).savefig("plot.png")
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
    """The share of right answers against their confidence, for samples with a true label.

    Parameters
    ----------
    cube
        A classification with true labels, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A point for each tenth of confidence, with its number of samples and a standard error.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.plot_reliability(cube).savefig("plot.png")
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
    """The error within each true class; of many classes, the worst.

    Parameters
    ----------
    cube
        A classification or clustering with true labels, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that pyplot does not hold, to save or to show in a notebook.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.plot_class_errors(cube).savefig("plot.png")
    """
    errors = _class_errors(as_tally(cube))
    shown = errors.loc[_foremost(errors["error"]).index]
    notes = [f"{row.error:.1f}% ({row.wrong:,} of {row.samples:,})" for row in shown.itertuples()]
    axes = _bars(list(shown.index), shown["error"].tolist(), notes, [RED])
    axes.set_xlabel(f"Error (%){_part_shown(len(shown), len(errors), 'worst')}")
    return axes.figure


@styled
def plot_confusion(cube: CubeLike | Tally) -> Figure:
    """The confusion matrix, shaded by share of the true class; of many classes, the worst.

    Parameters
    ----------
    cube
        A classification or clustering with true labels, or its path or URL.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that pyplot does not hold, to save or to show in a notebook.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.plot_confusion(cube).savefig("plot.png")
    """
    tally = as_tally(cube)
    errors, scored = _class_errors(tally), tally.scored
    truths = list(_foremost(errors["wrong"]).index)
    scored = scored[scored["true_label"].isin(truths)]
    others = scored[~scored["label"].isin(truths)].groupby("label")["count"].sum()
    answers = truths + list(others.nlargest(MOST_CLASSES // 4).index)
    cells = scored.groupby(["true_label", "label"])["count"].sum()
    pairs = pd.MultiIndex.from_product([truths, answers])
    counts = cells.reindex(pairs, fill_value=0).to_numpy().reshape(len(truths), -1)
    shares = counts / errors.loc[truths, "samples"].to_numpy()[:, None]

    side = min(9.0, 2.6 + 0.42 * len(answers))
    axes: Any = new_figure(side, side).add_subplot(xlabel="Answer")
    axes.set_ylabel(f"True label{_part_shown(len(truths), len(errors), 'most mistaken')}")
    # The square root keeps a rare mistake visible.
    axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none")
    size = 9 if len(answers) <= 20 else 6.5
    names = [short(name or _NO_LABEL, 18) for name in answers]
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(
        range(len(names)), names, size=size, **(slant if max(map(len, names)) > 3 else {})
    )
    axes.set_yticks(range(len(truths)), names[: len(truths)], size=size)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.4 else INK
        text = _compact(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return axes.figure


def _class_errors(tally: Tally) -> pd.DataFrame:
    if tally.scored.empty:
        raise InputError("The cube has no true labels to check its answers against.")
    return tally.class_errors()


def _foremost(values: pd.Series) -> pd.Series:
    return values.nlargest(MOST_CLASSES) if len(values) > MOST_CLASSES else values


def _part_shown(n_shown: int, n_classes: int, which: str) -> str:
    return f", in the {n_shown} {which} of {n_classes:,} classes" if n_shown < n_classes else ""


def _compact(count: int) -> str:
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.1f}M"


def _bars(names: list[str], values: list[float], notes: list[str], colours: list[str]) -> Any:
    axes = new_figure(0.8 + 0.24 * len(names)).add_subplot()
    axes.bar_label(axes.barh(range(len(names)), values, color=colours), notes, padding=4, size=9)
    axes.set_yticks(range(len(names)), map(short, names))
    axes.set(xlim=(0, 1.25 * max(values) or 1), ylim=(len(names) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.ticklabel_format(axis="x", style="plain")
    axes.grid(axis="x")
    return axes
