"""Refusing samples that are in other units than those with the labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError
from distsparse.features.catalogue import conversions
from distsparse.features.chain import Chain, FitData, presumed_first
from distsparse.features.shapes import shifted_shape
from distsparse.features.steps.guards import Fence
from distsparse.features.steps.strangeness import STRANGE, Strangeness
from distsparse.features.steps.table import Table, table_of
from distsparse.io.datasets import layout
from distsparse.io.names import quoted
from distsparse.io.samples import invalid_rows, labels_of, rows_source
from distsparse.samples.blocks import dense, read_flat, row_peaks, width_of
from distsparse.samples.cells import holds_cells
from distsparse.samples.types import Block

_MOST_STRANGE = 0.25  # Fewer strange queries than this share only get a low confidence.
_SEEN_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**21, 200, 2000
_FEW_COLUMNS = 50


def refuse_strange(
    queries: Block,
    names: Sequence[str] | None,
    conversion: Chain,
    preparation: Chain,
    strangeness: Strangeness,
    known: Block,
    called: tuple[str, str] = ("queries", "the training data"),
) -> None:
    """Refuse if many `queries`, whose columns have these `names`, are strange.

    `strangeness` comes after both chains, and `known` are some converted samples of the right kind.
    The message has them `called` so.
    """
    numbers = conversion.apply(read_flat(queries, slice(None)))
    numbers = numbers[row_peaks(numbers) > 0]  # Blank samples are the same in any unit.
    table = table_of(conversion)
    if not numbers.shape[0] or (table and not table.measured_columns):
        return
    prepared = preparation.apply(numbers)
    is_strange = strangeness.transform(prepared)[:, 0] > STRANGE
    if is_strange.mean() <= _MOST_STRANGE:
        return
    strange, is_by_column = numbers[is_strange], prepared.shape[1] == numbers.shape[1]
    if table:
        strange, known = table.in_own_units(dense(strange)), table.in_own_units(dense(known))
        names = names and [names[column] for column in table.measured_columns]
    is_converted = not (table or all(step.keeps_shape for step in conversion.steps))
    subject = f"their {'converted ' * is_converted}values run"
    if is_by_column and names is not None and len(names) == strange.shape[1]:
        excess = dense(strangeness.excess(prepared[is_strange]))[:, : len(names)]
        blame = np.square(excess).sum(axis=0)
        if blame[column := int(blame.argmax())] > 0.9 * blame.sum():
            subject = f"their column {quoted(names[column])} runs"
            strange, known = strange[:, [column]], known[:, [column]]
    raise InputError(
        f"{'The' if is_strange.all() else 'Many'} {called[0]} seem to be in other units than "
        f"{called[1]}: {subject} from {strange.min():.8g} to {strange.max():.8g}, and "
        f"{called[1]}'s from {known.min():.8g} to {known.max():.8g}. Prepare both in the same "
        "way or, if they are, give `unit_check=False`."
    )


def refuse_inputs_in_other_units(dataset: xr.Dataset) -> None:
    """Of several inputs in one set, each that has no label must be like those that have some."""
    if "input" not in dataset:
        return
    samples, inputs = rows_source(dataset), dataset["input"].to_numpy()
    labelled = pd.unique(inputs[labels_of(dataset)[1]])
    if not (others := [name for name in pd.unique(inputs) if name not in labelled]):
        return
    size = np.clip(_SEEN_VALUES // width_of(samples), _FEWEST_ROWS, _MOST_ROWS)

    def some_of(names: Sequence[str]) -> Block:
        rows = np.flatnonzero(np.isin(inputs, names))
        drawn = np.sort(np.random.default_rng(0).permutation(rows)[:size])
        return (block := read_flat(samples, drawn))[~invalid_rows(block)]

    data = FitData(some_of(labelled), shape=shifted_shape(samples.shape[1:], None))
    if not data.samples.shape[0]:
        return
    is_mixed = holds_cells(data.samples)  # Text has no unit, and is not worth converting.
    first = Chain((Table(reads_text=False),)) if is_mixed else presumed_first(conversions(data))[0]
    conversion = first.fit(data)
    numbers = data.after(*conversion.steps).held()
    fence = Chain((Fence(robust=True),)).fit(numbers)
    # Among few columns, each may have a unit of its own.
    strangeness = Strangeness(
        standardize=width_of(numbers.samples) <= _FEW_COLUMNS and not data.shape
    )
    strangeness = strangeness.fit(numbers.after(*fence.steps))
    columns, known = layout(dataset).feature_names, numbers.whole()
    for name in others:
        called = f"samples of {name}", "the labelled input"
        refuse_strange(some_of([name]), columns, conversion, fence, strangeness, known, called)
