"""A clustering's samples in two dimensions."""

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from distsparse.features.chain import FitData
from distsparse.features.steps.counts import LogCounts
from distsparse.io import graphs
from distsparse.io.samples import invalid_rows, rows_source
from distsparse.report.inputs import Inputs
from distsparse.report.style import GREY, INK, colours, new_figure, short, styled
from distsparse.report.tallies import CubeLike, Tally, as_cube, as_tally, read_samples
from distsparse.samples.blocks import dense
from distsparse.samples.cells import holds_cells
from distsparse.samples.types import Block

_POINTS = 1_500
_MOST_VALUES = 2**26
_RUNS = 100
_COMPONENTS = 30
_LARGEST_GRAPH = 20_000
_CLASSES_IN_LEGEND = 20


def plot_embedding(cube: CubeLike, *, seed: int = 0) -> Figure:
    """A t-SNE map of up to 1,500 samples, coloured by answer, with given and suspect labels marked.

    Parameters
    ----------
    cube
        A clustering's cube, or its location. The job's input must still be as it read it.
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

    figure = new_figure(6.2)
    axes = figure.add_subplot(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.set_xlabel(
        method + f", for {len(rows):,} of {n_samples:,} samples" * (len(rows) < n_samples)
    )
    size = 14 if len(rows) > 300 else 40
    x, y = points.T
    axes.scatter(x, y, s=size, c=answers, linewidths=0, alpha=0.75)
    shown = tally.classes[:_CLASSES_IN_LEGEND] + [""] * bool(tally.by("label").get("", 0))
    legend = [(_key("o", colour_of[name], "none"), short(name or "(no label)")) for name in shown]
    # Where nearly all are labelled, outlines would hide the map.
    if 0 < is_given.mean() < 0.5:
        axes.scatter(
            x[is_given], y[is_given], s=2 * size, c=given[is_given], edgecolors=INK, linewidths=0.8
        )
        legend.append((_key("o", "white", INK), "label given"))
    if is_suspect.any():
        axes.scatter(
            x[is_suspect], y[is_suspect], s=110, c=given[is_suspect], marker="X", edgecolors=INK
        )
        legend.append((_key("X", "white", INK), "suspect, in its given colour"))
    figure.legend(*zip(*legend, strict=True), loc="outside right upper")
    return figure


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
    n_samples, location = inputs.cube.sizes["sample"], inputs.location("data")
    is_graph = graphs.is_graph(location)
    # Cells and the pixels of encoded photos do not show what the clustering saw.
    is_encoded = "encoder" in inputs.cube.attrs.get("choices", {})
    if is_graph or is_encoded or not inputs.data["data"].size or _has_cells(inputs):
        rows = _choose_rows(n_samples, _POINTS, suspects, seed)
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
    if values.shape[1] == 2:
        return rows, dense(values), "The two features"
    return rows, _map(_principal_components(values, seed), seed), "t-SNE of the features"


def _has_cells(inputs: Inputs) -> bool:
    return holds_cells(rows_source(inputs.data))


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
