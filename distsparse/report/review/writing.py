"""Writing a review as a table, a workbook or a page."""

import io
import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError
from distsparse.estimators.validation import check_count
from distsparse.io import formats, review_sheets
from distsparse.io.labels import as_texts
from distsparse.io.names import counted
from distsparse.io.options import ReadOptions
from distsparse.io.outputs import check_file, new_file
from distsparse.report.inputs import Inputs
from distsparse.report.review.cases import Evidence
from distsparse.report.review.picks import worklist
from distsparse.report.review.previews import FULL, Preview
from distsparse.report.tallies import CubeLike, as_cube
from distsparse.report.templates import render
from distsparse.stores import cubes, locations

_CANDIDATES = 3
_RANKED = 12  # The classes that head a page's list of all of them.
_MOST_ILLUSTRATED = 500  # Classes.
_IN_A_CELL = replace(FULL, pixels=96, characters=1000)


def write_review(
    cube: CubeLike, output: locations.Location, n: int = 50, *, overwrite: bool = False
) -> pd.DataFrame:
    """Write the samples most worth labelling, and the labels most worth checking.

    Once its column `label` is filled in, the sheet is a file for `labels`. A page saves such a
    file. For a classification, the samples are its least certain answers.

    Parameters
    ----------
    cube
        A clustering or classification, or its path or URL.
    output
        A sheet ending in .csv or .xlsx, or a page ending in .html, which needs no network.
    n
        The most samples to list.
    overwrite
        Whether to replace a file that is not an unedited earlier review. One that holds labels is
        never replaced.

    Returns
    -------
    pandas.DataFrame
        The sheet, indexed by the samples' rows: `sample`, an empty `label`, `reason`, `proposed`,
        `runner_up` and `doubt`, and where they apply, the `given` label and the `text` or `path`.

    Examples
    --------
    >>> import numpy as np
    >>> from distsparse import cluster, write_review
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    >>> np.savez("points.npz", X=X, y=["low", "", "", "high", "", ""])
    >>> sheet = write_review(cluster("points.npz", "points.zarr"), "next.csv")
    >>> sheet.sort_index()["proposed"].tolist()
    ['low', 'low', 'high', 'high']
    """
    check_count("n", n)
    path = PurePosixPath(location := locations.absolute(output))
    if (suffix := path.suffix.lower()) not in (".csv", ".xlsx", ".html"):
        raise InputError(f"Cannot write {output}: the name must end in .csv, .xlsx or .html.")
    dataset = as_cube(cube, "clustering", "classification")
    sources = cubes.input_locations(dataset)
    _refuse_filled_sheet(location)
    check_file(location, overwrite=overwrite, inputs=sources)
    content = io.BytesIO()
    with cubes.held_still(dataset):
        if (picked := worklist(dataset, n)).empty:
            raise InputError("Nothing is left to review: no sample lacks a label, or has a doubt.")
        evidence = Evidence(Inputs(dataset))
        previews = evidence.previews(
            picked.index.to_numpy(), FULL if suffix == ".html" else _IN_A_CELL
        )
        sheet = _sheet(picked, previews, evidence.inputs)
        if suffix == ".csv":
            review_sheets.write_csv(sheet, content)
        elif suffix == ".xlsx":
            pictures = [previews[row].picture for row in sheet.index if previews]
            review_sheets.write_workbook(
                sheet, evidence.classes, list(filter(None, pictures)), content
            )
        else:
            content.write(_page(picked, sheet, previews, evidence, saved_name(location)))
    _refuse_filled_sheet(location)  # It may have been saved meanwhile.
    with new_file(location, overwrite=overwrite, inputs=sources) as file:
        file.write(content.getvalue())
    return sheet


def saved_name(page: locations.Location) -> str:
    """The name under which a page saves its labels."""
    return f"{PurePosixPath(locations.absolute(page)).stem}-labels.csv"


def _refuse_filled_sheet(location: str) -> None:
    n_labels = 0
    if not location.lower().endswith(".html"):
        with suppress(InputError):  # It is not there, or it is no file of labels.
            (file,) = formats.read_label_files(ReadOptions(labels=(location,)))
            n_labels = sum(map(bool, as_texts(file.labels)))
    if n_labels:
        raise InputError(
            f"{location} holds {counted(n_labels, 'label')}, so it is never replaced. Choose "
            "another output."
        )


def _sheet(picked: pd.DataFrame, previews: dict[int, Preview], inputs: Inputs) -> pd.DataFrame:
    cube, rows = inputs.cube, picked.index.to_numpy()
    sheet = picked.copy()
    sheet.insert(1, "label", "")
    if previews:
        sheet["text"] = [" ".join(_in_words(previews[row]).split()) for row in rows]
        sheet["path"] = inputs.paths(rows)
    # What says whose rows these are, where their ids do not.
    sheet["input"] = posixpath.basename(cube.attrs.get("inputs", {}).get("queries") or "")
    if _shares_ids(cube, rows):
        sheet["row"] = rows
    idle = [name for name in ("given", "text", "path", "input") if not any(sheet.get(name, ()))]
    return sheet.drop(columns=idle, errors="ignore")


def _in_words(preview: Preview) -> str:
    pairs = "; ".join(f"{name}: {value}" for name, value in (*preview.fields, *preview.peaks))
    return " | ".join(filter(None, [preview.text, pairs]))


def _shares_ids(cube: xr.Dataset, rows: np.ndarray) -> bool:
    ids = pd.Index(cube["sample"].to_numpy().tolist())
    return bool(ids.duplicated(keep=False)[rows].any())


def _page(
    picked: pd.DataFrame,
    sheet: pd.DataFrame,
    previews: dict[int, Preview],
    evidence: Evidence,
    file_name: str,
) -> bytes:
    cube, candidates = evidence.inputs.cube, evidence.candidates(picked, _CANDIDATES)
    typical = evidence.typical() if len(evidence.classes) <= _MOST_ILLUSTRATED else {}
    shown = [row for each in candidates for candidate in each for row in candidate.examples]
    items = picked.assign(row=picked.index, likeliest=evidence.ranked(picked, _RANKED))
    saved = sheet.drop(columns=["text", "path"], errors="ignore")
    return render(
        "review.html",
        title=posixpath.basename(cube.encoding.get("source", "")),
        previews=previews,
        examples=evidence.examples([*shown, *typical.values()]),
        review={
            "key": f"distsparse review {cube.attrs.get('job_id')}",
            "fileName": file_name,
            "fragile": review_sheets.FRAGILE,
            "classes": evidence.classes,
            "typical": list(typical.items()),
            "items": items.assign(candidates=candidates).to_dict("records"),
            "sheet": saved.to_dict("split", index=False),
        },
    )
