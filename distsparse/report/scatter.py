"""Data sets as points in three dimensions, for a cube that holds an `embedding`."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from distsparse.report.style import colours, new_figure, short, styled


@styled
def plot_points(cube: xr.Dataset) -> Figure:
    """A panel for each data set, and a colour for each of its classes."""
    points, labels = cube["embedding"].to_numpy(), cube["point_label"].to_numpy()
    owners, names = cube["point_data_set"].to_numpy(), cube["data_set"].to_numpy().tolist()
    figure = new_figure(4.8)
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(1, len(names), number, projection="3d")
        classes = np.unique(labels[owners == name])
        for label, colour in zip(classes, colours(len(classes)), strict=True):
            members = points[(owners == name) & (labels == label)]
            axes.scatter(*members.T, color=colour, label=f"class {label} ({len(members)})")
        axes.set_title(short(name))
        axes.legend()
    figure.suptitle(short(cube.attrs["title"], 90))
    return figure
