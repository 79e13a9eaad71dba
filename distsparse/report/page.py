"""A cube as one HTML page that needs no network and runs no script."""

import base64
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from distsparse.errors import InputError, without_secrets
from distsparse.features.shapes import is_image
from distsparse.io.names import counted
from distsparse.io.outputs import new_file
from distsparse.report import plots
from distsparse.report.experiments import experiment_table, plot_experiment
from distsparse.report.explanations import draw_explanations, telling_rows
from distsparse.report.inputs import Inputs
from distsparse.report.maps import plot_maps
from distsparse.report.outlook import outlook
from distsparse.report.review.cases import Case, Evidence
from distsparse.report.review.picks import described, suggested
from distsparse.report.review.previews import BRIEF, Preview
from distsparse.report.style import short, styled
from distsparse.report.tallies import CubeLike, Tally, as_cube, as_tally
from distsparse.report.templates import render
from distsparse.report.texts import ExplainedText, explained_texts, has_texts
from distsparse.status import Status
from distsparse.stores import cubes, grids, groups, locations

logger = logging.getLogger(__name__)

_MARK = "distsparse report"
_FIGURE_FORMATS = (".pdf", ".svg", ".png")
_MOST_ROWS = 2_000
_SUGGESTIONS, _CASES, _MISTAKES = 10, 8, 15
_LARGEST_SOLVED = 100_000  # Samples. Choosing suggestions among more would hold a report up.
_TELLING = "The least certain queries, the surest mistakes, and some sure answers."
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
    previews: dict[int, Preview] = field(default_factory=dict)  # Of the table's rows.
    cases: list[Case] = field(default_factory=list)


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
            file.write(_page(dataset))


def _page(cube: xr.Dataset) -> bytes:
    kind = cube.attrs[groups.KIND]
    if kind == "experiment":
        facts = {"methods": cube.sizes["method"], "rounds": cube.sizes["round"]}
        panels = [_experiment_panel(cube)]
    else:
        tally = as_tally(cube)
        facts, panels = _facts(tally), list(_sample_panels(cube, tally))
    return render(
        "page.html",
        data_url=_data_url,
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
    evidence = Evidence(inputs)
    yield Panel("classes", "Classes", figures=[plots.plot_class_counts(tally)])
    if not tally.scored.empty:
        figures = [plots.plot_class_errors(tally), plots.plot_confusion(tally)]
        note = "A sample that was given no label counts as wrong."
        yield Panel("errors", "Error by class", note, figures)
        if len(tally.classes) > plots.MOST_IN_MATRIX and len(mistakes := tally.mistakes()):
            yield Panel("mistakes", "The commonest mistakes", table=_titled(mistakes[:_MISTAKES]))
    if grids.is_raster(cube):
        yield Panel("maps", "Maps", figures=[plot_maps(cube)])
    else:
        with _unless_gone():
            yield from (_embedding_panel if is_clustering else _explanations_panel)(inputs, tally)
    if is_clustering:
        yield from _suggestions_panel(evidence)
        yield _suspects_panel(evidence, tally)
    note = f"{cube['confidence'].attrs.get('description', 'From 0 to 1')}."
    yield Panel("confidence", "Confidence", note, [plots.plot_confidence(tally)])
    if not tally.scored.empty:
        note = "Where confidence is a true probability, the points lie on the diagonal."
        yield Panel("reliability", "Reliability", note, [plots.plot_reliability(tally)])
    table = _listing(tally.least_certain, "runner_up", "true_label", "given_label", "confidence")
    if not is_clustering and len(table):
        with suppress(InputError):
            table["Explained by"] = _strongest_samples(inputs, table.index.to_numpy())
    panel = Panel("least-certain", "Least certain samples", "Check these first.", table=table)
    yield _with_samples(panel, evidence)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        logger.info("Left out what needs the job's inputs: %s", error)


def _explanations_panel(inputs: Inputs, tally: Tally) -> Iterator[Panel]:
    if has_texts(inputs.training.layout.column_kinds) and (rows := telling_rows(tally)):
        note = (
            f"{_TELLING} Below each are the training texts with the largest coefficients, and "
            "their classes, in red where that is not the answer."
        )
        yield Panel("explanations", "Why these answers", note, texts=explained_texts(inputs, rows))
    if inputs.training.layout.kind == "signals":
        note = (
            f"{_TELLING} Each lies over the training signals with the largest coefficients, "
            "shifted as its code uses them. The answer's class is blue, and the others are red."
        )
    elif is_image(inputs.training.layout.shape):
        note = (
            f"{_TELLING} Below each training image are its class, in red if that is not the "
            "answer, its coefficient, and any shift."
        )
    else:
        return
    figure = draw_explanations(inputs, telling_rows(tally))
    yield Panel("explanations", "Why these answers", note, [figure])


def _embedding_panel(inputs: Inputs, tally: Tally) -> Iterator[Panel]:
    from distsparse.report.embedding import draw_embedding

    note = "Neighbours on the map are alike; distances between groups mean little."
    yield Panel("embedding", "Map of the samples", note, [draw_embedding(inputs, tally)])


def _suggestions_panel(evidence: Evidence) -> Iterator[Panel]:
    cube = evidence.inputs.cube
    n = min(len(cube.attrs.get("suggestions", ())) or _SUGGESTIONS, _MOST_ROWS)
    if len(rows := suggested(cube, n, may_solve=cube.sizes["sample"] <= _LARGEST_SOLVED)):
        table = _titled(described(cube, rows).drop(columns="doubt"))
        note = (
            "The samples most worth labelling, best first. A review lists more, ready to fill in."
        )
        yield _with_samples(Panel("suggestions", "Label these next", note, table=table), evidence)


def _suspects_panel(evidence: Evidence, tally: Tally) -> Panel:
    note = f"{counted(tally.n_suspects, 'given label')} flagged as probably wrong."
    if tally.suspects.empty:
        return Panel("suspects", "Suspect labels", note)
    picked = described(evidence.inputs.cube, tally.suspects.index.to_numpy())
    table = _listing(tally.suspects, "given_label", "true_label", "suspicion")
    table["Likely class"] = picked["proposed"]
    table["Flagged"] = np.where(tally.suspects["suspect"], "yes", "no")
    note += " These are the most doubtful."
    if cases := evidence.cases(picked[tally.suspects["suspect"]].head(_CASES), 2):
        note += " The first are also shown beside the labelled samples most like them."
    return _with_samples(
        Panel("suspects", "Suspect labels", note, table=table, cases=cases), evidence
    )


def _listing(samples: pd.DataFrame, *columns: str) -> pd.DataFrame:
    table = samples[["sample", "label", *columns]].rename(columns={"label": "answer"})
    table = table.assign(status=samples["status"].map(_STATUS_WORDS).fillna(""))
    return _titled(table)


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are not empty, with headings for a reader."""
    filled = table.loc[:, (table != "").any()]
    return filled.rename(columns=lambda name: name.replace("_", " ").capitalize())


def _with_samples(panel: Panel, evidence: Evidence) -> Panel:
    """The panel, with the texts, photos or signals that its table lists."""
    assert panel.table is not None
    previews = evidence.previews(panel.table.index.to_numpy(), BRIEF)
    if any(texts := [previews[row].text for row in panel.table.index if previews]):
        panel.table.insert(1, "Text", texts)
    drawn = {row: each for row, each in previews.items() if each.picture or each.lines}
    return replace(panel, previews=drawn)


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
    table = _titled(table.head(_MOST_ROWS))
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


def _data_url(figure: Figure) -> str:
    # As an image, an SVG file can run no script and load nothing.
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        return f"data:image/svg+xml;base64,{base64.b64encode(_saved(figure, 'svg')).decode()}"


@styled
def _saved(figure: Figure, file_format: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=file_format, dpi=200, metadata={"Creator": _MARK})
    return content.getvalue()
