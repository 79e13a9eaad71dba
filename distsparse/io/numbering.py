"""Noticing a file of labels that counts rows from 1, where its numbers alone would allow 0."""

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.features.chain import FitData
from distsparse.features.steps.table import Table
from distsparse.io.contents import Contents, LabelFile
from distsparse.io.labels import as_texts
from distsparse.samples import cells
from distsparse.samples.blocks import dense, read_flat, width_of
from distsparse.samples.rows import as_rows
from distsparse.samples.types import Block

_SEEN_VALUES, _FEWEST_LABELS, _MOST_LABELS = 2**22, 50, 500
_CLEAR = 2.5  # Standard errors.
_HUGE = 1e100


def refuse_labels_one_row_off(contents: Contents, file: LabelFile) -> None:
    """Ask, if like samples share a label clearly more often when the file's ids count from 1.

    The ids must be row numbers, without 0 and without the number of samples.
    """
    assert file.ids is not None
    samples, labels = as_rows(contents.data), as_texts(file.labels)
    given = pd.Series(labels, file.ids.astype(int))[labels != ""]
    given = given[~given.index.duplicated()]
    if len(given) < 3 or not (width := width_of(samples)):
        return
    size = min(len(given), np.clip(_SEEN_VALUES // width, _FEWEST_LABELS, _MOST_LABELS))
    given = given.sample(size, random_state=0).sort_index()
    rows, classes = given.index.to_numpy(), pd.factorize(given)[0]
    from_0, from_1 = (
        classes[_nearest(_numbers(read_flat(samples, rows - first), contents))] == classes
        for first in (0, 1)
    )
    if from_1.sum() - from_0.sum() > _CLEAR * np.sqrt(np.sum(from_0 != from_1)):
        raise InputError(
            f"{file.location} seems to count the rows from 1. A labelled sample then has the label "
            f"of the most similar one in {from_1.mean():.0%} of cases, and counted from 0 in "
            f"{from_0.mean():.0%}. Give `numbered_from=1` or `numbered_from=0`."
        )


def _numbers(block: Block, contents: Contents) -> Block:
    if block.dtype.kind in "biuf":
        return block.astype(np.float64)
    if block.dtype.kind == "T" or type(block[0, 0]) is str:  # As a store keeps a table's cells.
        block = cells.from_text(contents.column_kinds or (), block)
    block = np.where(cells.is_invalid(block), np.array(None), block)
    return Table().fit(FitData(block)).transform(block)


def _nearest(numbers: Block) -> np.ndarray:
    """Each row's nearest other one, by their angle. Dense columns are standardised first."""
    if isinstance(numbers, np.ndarray):
        numbers = np.nan_to_num(numbers).clip(-_HUGE, _HUGE)
        numbers = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0).clip(min=1 / _HUGE)
    products = dense(numbers @ numbers.T)
    likeness = products / np.sqrt(products.diagonal()).clip(min=1 / _HUGE)
    np.fill_diagonal(likeness, -np.inf)
    return likeness.argmax(axis=1)
