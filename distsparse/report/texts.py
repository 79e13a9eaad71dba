"""Texts beside the training texts that explain them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from distsparse.io.labels import as_text
from distsparse.io.samples import read_rows
from distsparse.report.inputs import Inputs
from distsparse.report.style import short
from distsparse.report.tallies import read_samples
from distsparse.samples.cells import TEXT, texts_of

_LONGEST = 400
_REASONS = 3


class Reason(NamedTuple):
    """A training sample in a query's code."""

    text: str
    label: str
    coefficient: float


class ExplainedText(NamedTuple):
    sample: str
    text: str
    label: str
    true_label: str
    confidence: float
    reasons: list[Reason]


def has_texts(column_kinds: Sequence[str] | None) -> bool:
    return TEXT in (column_kinds or ())


def read_texts(dataset: xr.Dataset, rows: np.ndarray) -> list[str]:
    """The beginning of the free text in each of these rows."""
    return _beginnings(read_rows(dataset, rows))


def explained_texts(inputs: Inputs, rows: Sequence[int]) -> list[ExplainedText]:
    """These queries, each with the training texts that have the largest coefficients."""
    cube, training, chosen = inputs.cube, inputs.training, np.asarray(rows, int)
    sources, coefficients = (
        cube[name][chosen, :_REASONS].to_numpy() for name in ("atom_sample", "coefficient")
    )
    used = np.unique(sources.clip(0))
    described = zip(_beginnings(training.samples(used)), training.labels(used), strict=True)
    known = dict(zip(used.tolist(), described, strict=True))
    ids, texts = cube["sample"][chosen].to_numpy().tolist(), read_texts(inputs.queries, chosen)
    explained = []
    for line, answer in enumerate(read_samples(cube, chosen).to_dict("records")):
        code = zip(sources[line].tolist(), coefficients[line].tolist(), strict=True)
        reasons = [Reason(*known[row], coefficient) for row, coefficient in code if row >= 0]
        facts = answer["label"], answer["true_label"], answer["confidence"]
        explained.append(ExplainedText(as_text(ids[line]), texts[line], *facts, reasons))
    return explained


def _beginnings(cells: np.ndarray) -> list[str]:
    return [short(text[: _LONGEST + 1], _LONGEST) for text in texts_of(cells)[:, 0]]
