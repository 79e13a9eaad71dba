"""Refusing queries that are in other units than the training data."""

from collections.abc import Sequence

import numpy as np

from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.features.chain import Chain
from distsparse.features.steps.strangeness import STRANGE, Strangeness
from distsparse.features.steps.table import table_of
from distsparse.io.names import quoted
from distsparse.samples.blocks import dense, read_flat, row_peaks
from distsparse.samples.types import Block

_MOST_STRANGE = 0.25  # Fewer strange queries than this share only get a low confidence.
_COMPARED_ROWS = 500


def refuse_other_units(
    classifier: ResidualClassifier, queries: Block, names: Sequence[str] | None
) -> None:
    """Refuse if many of these `queries`, whose columns have these `names`, are strange."""
    training, count = classifier.training_, len(classifier.training_.classes)
    known = read_flat(training.numbers, np.arange(0, count, count // _COMPARED_ROWS + 1))
    preparation, strangeness = training.measuring, classifier.decider_.strangeness
    refuse_strange(queries, names, training.reading, preparation, strangeness, known)


def refuse_strange(
    queries: Block,
    names: Sequence[str] | None,
    conversion: Chain,
    preparation: Chain,
    strangeness: Strangeness,
    known: Block,
) -> None:
    """`strangeness` comes after both chains, and `known` are some converted training samples."""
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
        f"{'The' if is_strange.all() else 'Many'} queries seem to be in other units than the "
        f"training data: {subject} from {strange.min():.8g} to {strange.max():.8g}, and the "
        f"training data's from {known.min():.8g} to {known.max():.8g}. Prepare both in the same "
        "way or, if they are, give `unit_check=False`."
    )
