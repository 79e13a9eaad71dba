"""A clustering's samples in two dimensions."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.typing import ColorType
from scipy.spatial.distance import cdist

from distsparse.features.chain import FitData
from distsparse.features.steps.counts import LogCounts
from distsparse.io import graphs
from distsparse.io.samples import holds_signals, invalid_rows, rows_source
from distsparse.report.inputs import Inputs
from distsparse.report.style import GREY, INK, class_name, colours, new_figure, styled
from distsparse.report.tallies import CubeLike, Tally, as_cube, as_tally, read_samples
from distsparse.samples.blocks import dense
from distsparse.samples.cells import holds_cells
from distsparse.samples.types import Block

_POINTS = 1_500
_MOST_VALUES = 2**26
_RUNS = 100
_COMPONENTS = 30
_LARGEST_GRAPH = 20_000
_CLASSES_IN_LEGEND = 12  # More colours cannot be told apart, so the classes are named on the map.
_MOST_NAMED = 100
_NAME_SIZE = 7.5  # Points.


def plot_embedding(cube: CubeLike, *, seed: int = 0) -> Figure:
    """A t-SNE map of up to 1,500 samples, coloured by answer, with given and suspect labels marked.

    Parameters
    ----------
    cube
        A clustering's cube, or its location. Unless it has kept its points, the job's input must
        still be as it read it.
    seed
        The seed of the samples that are shown, and of their places.

    Returns
    -------
    figure :
        A Matplotlib figure.

    Examples
    --------
    >>> import numpy as np
    >>> from distsparse import cluster, plot_embedding
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    >>> np.savez("points.npz", X=X, y=[0, -1, -1, 1, -1, -1])
    >>> figure = plot_embedding(cluster("points.npz", "mapped.zarr", unlabeled=-1))
    >>> figure.savefig("map.png")
    """
    cube = as_cube(cube, "clustering")
    return draw_embedding(Inputs(cube), as_tally(cube), seed)


@styled
def draw_embedding(inputs: Inputs, tally: Tally, seed: int = 0) -> Figure:
    n_samples = inputs.cube.sizes["sample"]
    rows, points, method = _embed(inputs, tally.suspects.index.to_numpy(), seed)
    samples = read_samples(inputs.cube, rows)
    colour_of = {"": GREY} | dict(zip(tally.classes, colours(len(tally.classes)), strict=True))
    answers, given = (
        np.array([to_rgba(colour_of.get(name, GREY)) for name in samples[column].tolist()])
        for column in ("label", "given_label")
    )
    is_given, is_suspect = (samples["given_label"] != "").to_numpy(), samples["suspect"].to_numpy()

    has_legend = len(tally.classes) <= _CLASSES_IN_LEGEND
    figure = new_figure(6.2 if has_legend else 9)
    axes = figure.add_subplot(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.set_xlabel(
        method + f", for {len(rows):,} of {n_samples:,} samples" * (len(rows) < n_samples)
    )
    size = 14 if len(rows) > 300 else 40
    x, y = points.T
    axes.scatter(x, y, s=size, c=answers, linewidths=0, alpha=0.75)
    shown = tally.classes * has_legend + [""] * bool(tally.by("label").get("", 0))
    legend = [(_key("o", colour_of[name], "none"), class_name(name)) for name in shown]
    # Where nearly all are labelled, outlines would hide the map.
    if 0 < is_given.mean() < 0.5:
        axes.scatter(
            x[is_given],
            y[is_given],
            s=(1 + has_legend) * size,
            c=given[is_given],
            edgecolors=INK,
            linewidths=0.8,
        )
        legend.append((_key("o", "white", INK), "label given"))
    if is_suspect.any():
        axes.scatter(
            x[is_suspect], y[is_suspect], s=110, c=given[is_suspect], marker="X", edgecolors=INK
        )
        legend.append((_key("X", "white", INK), "suspect, in its given colour"))
    if legend:
        place: Any = (
            {"loc": "outside right upper"}
            if has_legend
            else {"loc": "outside upper center", "ncols": 3}
        )
        figure.legend(*zip(*legend, strict=True), **place)
    if not has_legend:
        _name_classes(figure, points, samples["label"].to_numpy(str), colour_of)
    return figure


def _name_classes(
    figure: Figure, points: np.ndarray, answers: np.ndarray, colour_of: Mapping[str, ColorType]
) -> None:
    """Write the largest classes' names at their middles, or as near as other names allow."""
    (axes,) = figure.axes
    axes.margins(0.08)
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    figure.draw_without_rendering()  # This gives the axes their size.
    size, font = np.multiply(axes.bbox.size, 72 / figure.dpi), FontProperties(size=_NAME_SIZE)
    steps = np.mgrid[-14:15, -40:41].reshape(2, -1).T * [2 * _NAME_SIZE, _NAME_SIZE / 2]
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    centres, halves = np.zeros((2, 0, 2))
    for name, _ in Counter(answers[answers != ""].tolist()).most_common(_MOST_NAMED):
        members, text = points[answers == name], class_name(name)
        middle = members[cdist(members, members).sum(axis=1).argmin()]
        width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        half = np.array([0.52 * width + 2, 0.75 * _NAME_SIZE])
        offers = (middle - low) / (high - low) * size + steps
        is_free = (abs(offers[:, None] - centres) >= half + halves).any(axis=2).all(axis=1)
        is_free &= ((offers >= half) & (offers <= size - half)).all(axis=1)
        if is_free.any():
            best = is_free.argmax()
            centres, halves = np.vstack([centres, offers[best]]), np.vstack([halves, half])
            axes.annotate(
                text,
                middle,
                steps[best],
                textcoords="offset points",
                ha="center",
                va="center",
                size=_NAME_SIZE,
                bbox={"boxstyle": "round,pad=0.15", "fc": "#ffffffcc", "ec": colour_of[name]},
                arrowprops={"arrowstyle": "-", "color": GREY, "shrinkA": 0, "shrinkB": 0},
                in_layout=False,
            )


def _key(marker: str, fill: ColorType, edge: str) -> Line2D:
    return Line2D(
        [],
        [],
        marker=marker,
        linestyle="",
        markerfacecolor=fill,
        markeredgecolor=edge,
        markersize=8,
    )


def _embed(inputs: Inputs, suspects: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, str]:
    """The rows that are shown, their places, and the name of the method."""
    n_samples = inputs.cube.sizes["sample"]
    rows = _choose_rows(n_samples, _POINTS, suspects, seed)
    if inputs.kept and (points := inputs.kept.points(rows)) is not None:
        is_valid = ~invalid_rows(points)
        return _of_features(rows[is_valid], points[is_valid], seed)
    location = inputs.location("data")
    is_graph = graphs.is_graph(location)
    # Cells, signals and the pixels of encoded photos do not show what the clustering saw.
    is_encoded = "encoder" in inputs.cube.attrs.get("choices", {})
    if is_graph or is_encoded or not _has_plain_features(inputs):
        if is_graph and n_samples <= _LARGEST_GRAPH:
            return rows, _map(_hops(inputs, rows), seed, "precomputed"), "t-SNE of path lengths"
        scores = np.nan_to_num(inputs.cube["score"][rows].to_numpy())
        return rows, _map(scores, seed), "t-SNE of the classes' scores"
    source = rows_source(inputs.data)
    affordable = (
        _POINTS if source.sparse else max(50, _MOST_VALUES // int(np.prod(source.shape[1:])))
    )
    rows = _choose_rows(n_samples, min(_POINTS, affordable), suspects, seed)
    values = source[rows]
    values = values if source.sparse else values.reshape(len(rows), -1)
    is_valid = ~invalid_rows(values)
    rows, values = rows[is_valid], values[is_valid].astype(np.float64)
    if LogCounts().suits(FitData(values, shape=source.shape[1:] * (source.ndim > 2))):
        values = LogCounts().transform(values)  # Else the map would show the sequencing depth.
    return _of_features(rows, values, seed)


def _of_features(rows: np.ndarray, values: Block, seed: int) -> tuple[np.ndarray, np.ndarray, str]:
    if values.shape[1] == 2:
        return rows, dense(values), "The two features"
    return rows, _map(_principal_components(values, seed), seed), "t-SNE of the features"


def _has_plain_features(inputs: Inputs) -> bool:
    data = inputs.data
    return bool(data["data"].size) and not (holds_cells(rows_source(data)) or holds_signals(data))


def _choose_rows(n_samples: int, count: int, suspects: np.ndarray, seed: int) -> np.ndarray:
    if n_samples <= count:
        return np.arange(n_samples)
    # Runs of rows touch few chunks of a large input.
    run = 1 if n_samples <= 100 * count else max(1, count // _RUNS)
    n_runs = (count - len(suspects)) // run
    starts = run * np.random.default_rng(seed).choice(n_samples // run, n_runs, replace=False)
    return np.union1d(starts[:, None] + np.arange(run), suspects).astype(int)


def _hops(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    from scipy.sparse.csgraph import shortest_path

    _, graph = graphs.open_vertices(inputs.location("data"), inputs.options, quiet=True)
    hops = shortest_path(graph.adjacency(), unweighted=True, indices=rows)[:, rows]
    return np.nan_to_num(hops, posinf=hops[np.isfinite(hops)].max() + 1)


def _principal_components(values: Block, seed: int) -> np.ndarray:
    from sklearn.decomposition import PCA

    if min(values.shape) <= _COMPONENTS:
        return values if isinstance(values, np.ndarray) else values.toarray()
    return PCA(_COMPONENTS, random_state=seed).fit_transform(values)


def _map(values: np.ndarray, seed: int, metric: str = "euclidean") -> np.ndarray:
    from sklearn.manifold import TSNE

    # Starting from principal components keeps the large shapes, but needs two of them.
    has_axes = metric == "euclidean" and np.linalg.matrix_rank(values - values.mean(axis=0)) > 1
    return TSNE(
        perplexity=min(30, (len(values) - 1) / 3),
        max_iter=500,
        angle=0.8,
        metric=metric,
        init="pca" if has_axes else "random",
        random_state=seed,
    ).fit_transform(values / (values.std() or 1))
