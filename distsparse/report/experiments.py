"""An experiment's errors, as a table and as curves with error bars."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from distsparse.report.scatter import plot_points
from distsparse.report.style import INK, WIDTH, colours, new_figure, short, styled
from distsparse.report.tallies import CubeLike, as_cube

_MARKERS = "os^Dv<>ph*"
_PANELS_ACROSS = 3
_MOST_TICKS = 12


def experiment_table(cube: CubeLike) -> pd.DataFrame:
    """Sum an experiment up, with a row for each setting and method.

    Settings that were not run, and that the paper gives no figure for, are left out.

    Parameters
    ----------
    cube
        The result of `evaluate` or `reproduce`, or its path or URL.

    Returns
    -------
    pandas.DataFrame
        The mean `error` in percent, its `standard_error`, the number of `rounds`, the mean
        `seconds`, and the `paper`'s own figure if it prints one.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> cube = distsparse.evaluate(iris, "trial.zarr", methods="knn", rounds=2)
    >>> distsparse.experiment_table(cube)["rounds"].tolist()
    [2]
    """
    summary = _summary(as_cube(cube, "experiment"))
    order = [*(axis for axis in summary["error"].dims if axis != "method"), "method"]
    table = summary.to_dataframe(dim_order=order)[list(summary.data_vars)]
    return table.dropna(how="all", subset=table.columns.intersection(["error", "paper"]))


def _summary(cube: xr.Dataset) -> xr.Dataset:
    error = cube["error"].load()
    rounds = error.count("round")
    mean = error.sum("round") / rounds.where(rounds > 0)
    variance = ((error - mean) ** 2).sum("round") / (rounds - 1).where(rounds > 1)
    summary = xr.Dataset(
        {
            "error": mean,
            "standard_error": (variance / rounds) ** 0.5,
            "rounds": rounds,
            "seconds": cube["seconds"].sum("round") / rounds.where(rounds > 0),
        }
    )
    if "paper_error" in cube:
        summary["paper"] = cube["paper_error"].load().broadcast_like(mean)
    return summary


@styled
def plot_experiment(cube: CubeLike) -> Figure:
    """Mean error with its standard error along the cube's last axis, one line for each method.

    Parameters
    ----------
    cube
        An experiment, or its path or URL. Its further axes become panels.

    Returns
    -------
    matplotlib.figure.Figure
        The curves. The paper's own figures, where the cube has them, are hollow marks.

    Examples
    --------
    >>> from distsparse import evaluate, plot_experiment
    >>> from sklearn.datasets import load_wine
    >>> trial = evaluate(load_wine(as_frame=True).frame, "wine.zarr", methods="knn", rounds=2)
    >>> plot_experiment(trial).savefig("errors.png")
    """
    cube = as_cube(cube, "experiment")
    if "embedding" in cube:
        return plot_points(cube)
    summary = _summary(cube)
    axes_names = [str(name) for name in cube["error"].dims if name not in ("method", "round")]
    varying = [name for name in axes_names if cube.sizes[name] > 1]
    summary = summary.squeeze([name for name in axes_names if name not in varying])
    along, across = (varying[-1], varying[:-1]) if varying else (None, [])
    panels = list(itertools.product(*(range(cube.sizes[name]) for name in across)))
    n_columns = 2 if len(panels) == 4 else min(len(panels), _PANELS_ACROSS)
    n_rows = math.ceil(len(panels) / n_columns)

    figure = new_figure(4.4 if len(panels) == 1 else 0.6 + 2.9 * n_rows, WIDTH)
    for number, place in enumerate(panels, 1):
        axes = figure.add_subplot(n_rows, n_columns, number)
        panel = summary.isel(dict(zip(across, place, strict=True)))
        names = [f"{_axis_title(cube, name)}: {short(panel[name].item())}" for name in across]
        axes.set_title(", ".join(names), size=10)
        _draw_panel(axes, panel, along)
        if along:
            axes.set_xlabel(_axis_title(cube, along))
        if (number - 1) % n_columns == 0:
            axes.set_ylabel("Error (%)")
    methods = list(map(short, cube["method"].to_numpy().tolist()))
    keys = [Line2D([], [], **look) for look in _looks(len(methods))]
    if "paper" in summary and summary["paper"].notnull().any():
        keys.append(Line2D([], [], color=INK, marker="o", fillstyle="none", linestyle=":"))
        methods.append("in the paper")
    figure.legend(keys, methods, loc="outside lower center", ncols=min(len(keys), 6))
    figure.suptitle(short(cube.attrs.get("title", "Error by method"), 90))
    return figure


def _axis_title(cube: xr.Dataset, name: str) -> str:
    return short(cube[name].attrs.get("long_name", name.replace("_", " ").capitalize()), 50)


def _looks(n_methods: int) -> list[dict[str, Any]]:
    pairs = zip(colours(n_methods), itertools.cycle(_MARKERS), strict=False)
    return [{"color": colour, "marker": marker, "markersize": 5} for colour, marker in pairs]


def _draw_panel(axes: Any, panel: xr.Dataset, along: str | None) -> None:
    n_methods = panel.sizes["method"]
    settings = panel[along].to_numpy() if along else np.array([""])
    is_curve = settings.dtype.kind in "iuf"
    if is_curve:
        panel = panel.sortby(str(along))
        settings = np.sort(settings)
        if settings[0] > 0 and len(settings) > 2 and settings[-1] / np.median(settings) > 3:
            axes.set_xscale("log")
        if len(settings) <= _MOST_TICKS:
            axes.set_xticks(settings, [f"{value:g}" for value in settings])
            axes.minorticks_off()
    elif along:
        axes.set_xticks(range(len(settings)), map(short, settings.tolist()))
    # Settings with no order get the methods side by side, and no lines.
    offsets = (np.arange(n_methods) - (n_methods - 1) / 2) * 0.7 / n_methods
    if not along:
        axes.set_xticks(offsets, map(short, panel["method"].to_numpy().tolist()), size=9)
    for index, look in enumerate(_looks(n_methods)):
        row = {name: np.atleast_1d(values) for name, values in panel.isel(method=index).items()}
        places = settings if is_curve else np.arange(len(settings)) + offsets[index]
        ran = ~np.isnan(row["error"])
        bars = {"yerr": np.nan_to_num(row["standard_error"][ran]), "capsize": 3}
        axes.errorbar(places[ran], row["error"][ran], linestyle="-" * is_curve, **bars, **look)
        if "paper" in row:
            known, hollow = ~np.isnan(row["paper"]), look | {"fillstyle": "none", "markersize": 8}
            axes.plot(places[known], row["paper"][known], linestyle=":" * is_curve, **hollow)
    axes.set_ylim(bottom=0 if axes.get_ylim()[0] > 0 else None)
    axes.grid(axis="y")
