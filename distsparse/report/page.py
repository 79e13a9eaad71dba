"""A cube as one HTML page that needs no network and runs no script."""

import base64
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from distsparse.errors import InputError, without_secrets
from distsparse.features.shapes import is_image
from distsparse.io.datasets import layout
from distsparse.io.graphs import is_graph
from distsparse.io.names import counted
from distsparse.io.outputs import new_file
from distsparse.report import plots
from distsparse.report.experiments import experiment_table, plot_experiment
from distsparse.report.explanations import draw_explanations, telling_rows
from distsparse.report.inputs import Inputs
from distsparse.report.outlook import outlook
from distsparse.report.style import short, styled
from distsparse.report.tallies import CubeLike, Tally, as_cube, as_tally
from distsparse.report.texts import ExplainedText, explained_texts, has_texts, read_texts
from distsparse.status import Status
from distsparse.stores import cubes, groups, locations

logger = logging.getLogger(__name__)

_MARK = "distsparse report"
_FIGURE_FORMATS = (".pdf", ".svg", ".png")
_MOST_ROWS = 2_000
_STATUS_WORDS = {
    Status.LEAST_SQUARES: "solved by least squares",
    Status.NOT_CONVERGED: "not converged",
    Status.UNDECIDABLE: "undecidable",
    Status.REJECTED: "rejected",
    Status.INVALID_INPUT: "invalid input",
}


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    note: str = ""
    figures: list[Figure] = field(default_factory=list)
    table: pd.DataFrame | None = None
    texts: list[ExplainedText] = field(default_factory=list)


def write_report(cube: CubeLike, output: locations.Location, *, overwrite: bool = False) -> None:
    """Show a finished cube as one HTML page that needs no network and runs no script.

    Parameters
    ----------
    cube
        A job's result, or its path or URL.
    output
        The .html file to write. An experiment's figure can also be .pdf, .svg or .png.
    overwrite
        Whether to replace a file that is not an unedited earlier report.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> _ = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.write_report("iris.zarr", "report.html")
    """
    dataset = as_cube(cube)
    kind, suffix = (
        dataset.attrs[groups.KIND],
        PurePosixPath(locations.absolute(output)).suffix.lower(),
    )
    allowed = (".html", *_FIGURE_FORMATS) if kind == "experiment" else (".html",)
    if suffix not in (*allowed, ".htm"):
        raise InputError(
            f"Cannot write {output}: the report of this {kind} cube must end in "
            f"{' or '.join(allowed)}."
        )
    with (
        new_file(output, overwrite=overwrite, inputs=cubes.input_locations(dataset)) as file,
        cubes.held_still(dataset),
        warnings.catch_warnings(),
    ):
        # The browser sets a page's text in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if suffix in _FIGURE_FORMATS:
            file.write(_saved(plot_experiment(dataset), suffix[1:]))
        else:
            file.write(_page(dataset).encode(errors="replace"))


def _page(cube: xr.Dataset) -> str:
    kind = cube.attrs[groups.KIND]
    if kind == "experiment":
        facts = {"methods": cube.sizes["method"], "rounds": cube.sizes["round"]}
        panels = [_experiment_panel(cube)]
    else:
        tally = as_tally(cube)
        facts, panels = _facts(tally), list(_sample_panels(cube, tally))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("distsparse.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_url": _data_url, "cell": _cell}
    return environment.get_template("page.html").render(
        mark=_MARK,
        title=cube.attrs.get("title", kind.capitalize()),
        source=without_secrets(cube.encoding.get("source", "")),
        outlook=outlook(cube.attrs.get("summary", {})),
        facts=facts,
        panels=panels,
        details=_details(cube.attrs),
    )


def _facts(tally: Tally) -> dict[str, Any]:
    statuses, scored = tally.by("status"), tally.class_errors()
    facts: dict[str, Any] = {"samples": int(statuses.sum()), "classes": len(tally.classes)}
    if n_scored := scored["samples"].sum():
        facts[f"error on {n_scored:,} with a true label"] = (
            f"{scored['wrong'].sum() / n_scored:.2%}"
        )
    counts = {
        "with a true label that is no class": tally.by("true_label").drop("", errors="ignore").sum()
        - n_scored,
        "labels given": tally.by("given_label").drop("", errors="ignore").sum(),
        "suspect": tally.n_suspects,
        **{words: statuses.get(status, 0) for status, words in _STATUS_WORDS.items()},
    }
    return facts | {name: int(count) for name, count in counts.items() if count}


def _sample_panels(cube: xr.Dataset, tally: Tally) -> Iterator[Panel]:
    inputs, is_clustering = Inputs(cube), cube.attrs[groups.KIND] == "clustering"
    yield Panel("classes", "Classes", figures=[plots.plot_class_counts(tally)])
    if not tally.scored.empty:
        figures = [plots.plot_class_errors(tally), plots.plot_confusion(tally)]
        note = "A sample that was given no label counts as wrong."
        yield Panel("errors", "Error by class", note, figures)
    needs_inputs = _embedding_panel if is_clustering else _explanations_panel
    with _unless_gone():
        yield from needs_inputs(inputs, tally)
    if is_clustering:
        yield _suspects_panel(inputs, tally)
    note = f"{cube['confidence'].attrs.get('description', 'From 0 to 1')}."
    yield Panel("confidence", "Confidence", note, [plots.plot_confidence(tally)])
    if not tally.scored.empty:
        note = "Where confidence is a true probability, the points lie on the diagonal."
        yield Panel("reliability", "Reliability", note, [plots.plot_reliability(tally)])
    table = _listing(tally.least_certain, "runner_up", "true_label", "given_label", "confidence")
    _add_texts(table, inputs)
    if not is_clustering and len(table):
        with suppress(InputError):
            table["Explained by"] = _strongest_samples(inputs, table.index.to_numpy())
    yield Panel("least-certain", "Least certain samples", "Check these first.", table=table)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        logger.info("Left out what needs the job's inputs: %s", error)


def _explanations_panel(inputs: Inputs, tally: Tally) -> Iterator[Panel]:
    if has_texts(inputs.training.layout.column_kinds) and (rows := telling_rows(tally)):
        note = (
            "The least certain queries, the surest mistakes, and some sure answers. Below each are "
            "the training texts with the largest coefficients, and their classes, in red where "
            "that is not the answer."
        )
        yield Panel("explanations", "Why these answers", note, texts=explained_texts(inputs, rows))
    if not is_image(inputs.training.layout.shape):
        return
    note = (
        "The least certain queries, the surest mistakes, and some sure answers. Below each "
        "training image are its class, in red if that is not the answer, its coefficient, and "
        "any shift."
    )
    figure = draw_explanations(inputs, telling_rows(tally))
    yield Panel("explanations", "Why these answers", note, [figure])


def _embedding_panel(inputs: Inputs, tally: Tally) -> Iterator[Panel]:
    from distsparse.report.embedding import draw_embedding

    note = "Neighbours on the map are alike; distances between groups mean little."
    yield Panel("embedding", "Map of the samples", note, [draw_embedding(inputs, tally)])


def _suspects_panel(inputs: Inputs, tally: Tally) -> Panel:
    note = f"{counted(tally.n_suspects, 'given label')} flagged as probably wrong."
    if tally.suspects.empty:
        return Panel("suspects", "Suspect labels", note)
    table = _listing(tally.suspects, "given_label", "true_label", "suspicion")
    _add_texts(table, inputs)
    suspects = tally.suspects
    is_kept = (suspects["label"] == suspects["given_label"]) & (suspects["runner_up"] != "")
    table["Likely class"] = suspects["runner_up"].where(is_kept, suspects["label"])
    table["Flagged"] = np.where(tally.suspects["suspect"], "yes", "no")
    return Panel("suspects", "Suspect labels", f"{note} These are the most doubtful.", table=table)


def _listing(samples: pd.DataFrame, *columns: str) -> pd.DataFrame:
    table = samples[["sample", "label", *columns]].rename(columns={"label": "answer"})
    table = table.assign(status=samples["status"].map(_STATUS_WORDS).fillna(""))
    table = table.loc[:, (table != "").any()]
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())


def _add_texts(table: pd.DataFrame, inputs: Inputs) -> None:
    """Show what the listed samples say, if they are texts and their file is still there."""
    is_clustering = inputs.cube.attrs[groups.KIND] == "clustering"
    with suppress(InputError):
        if is_clustering and is_graph(inputs.location("data")):
            return
        known = layout(inputs.data) if is_clustering else inputs.training.layout
        if len(table) and has_texts(known.column_kinds):
            dataset = inputs.data if is_clustering else inputs.queries
            table.insert(1, "Text", read_texts(dataset, table.index.to_numpy()))


def _strongest_samples(inputs: Inputs, rows: np.ndarray) -> list[str]:
    sources = inputs.cube["atom_sample"][rows].to_numpy()
    used, training = np.unique(sources[sources >= 0]), inputs.training
    names = {
        row: f"{short(name, 40)} ({short(label)})"
        for row, name, label in zip(used, training.ids(used), training.labels(used), strict=True)
    }
    return [", ".join(list(dict.fromkeys(names[s] for s in row if s >= 0))[:3]) for row in sources]


def _experiment_panel(cube: xr.Dataset) -> Panel:
    table = experiment_table(cube).reset_index()
    note = "The mean error in percent over the rounds, with bars of one standard error."
    if len(table) > _MOST_ROWS:
        note += f" The table has the first {_MOST_ROWS:,} of {len(table):,} rows."
    table = table.head(_MOST_ROWS).rename(columns=lambda name: name.replace("_", " ").capitalize())
    return Panel("curves", "Results", note, [plot_experiment(cube)], table)


def _details(attributes: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    groups = {
        "Inputs": "inputs",
        "Reading": "read_options",
        "Parameters": "parameters",
        "Automatic choices": "choices",
        "Versions": "versions",
    }
    details = {
        title: {
            name: short(without_secrets(value) if isinstance(value, str) else value, 300)
            for name, value in (attributes.get(key) or {}).items()
            if value is not None and value != []
        }
        for title, key in groups.items()
    }
    return {title: values for title, values in details.items() if values}


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else short(value, 200)


def _data_url(figure: Figure) -> str:
    # As an image, an SVG file can run no script and load nothing.
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        return f"data:image/svg+xml;base64,{base64.b64encode(_saved(figure, 'svg')).decode()}"


@styled
def _saved(figure: Figure, file_format: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=file_format, dpi=200, metadata={"Creator": _MARK})
    return content.getvalue()
