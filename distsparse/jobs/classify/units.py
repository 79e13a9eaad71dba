"""Refusing queries that are in other units than the training data."""

from collections.abc import Sequence

import numpy as np

from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.features.reductions import parts_of
from distsparse.features.steps.strangeness import STRANGE
from distsparse.io.names import quoted
from distsparse.samples.blocks import dense, read_flat, row_peaks
from distsparse.samples.types import Block

_MOST_STRANGE = 0.25  # Fewer strange queries than this share only get a low confidence.
_COMPARED_ROWS = 500


def refuse_other_units(
    classifier: ResidualClassifier, queries: Block, names: Sequence[str] | None
) -> None:
    """Refuse if many of these `queries`, whose columns have these `names`, are strange."""
    training, decider = classifier.training_, classifier.decider_
    numbers = training.conversion.apply(read_flat(queries, slice(None)))
    numbers = numbers[row_peaks(numbers) > 0]  # Blank samples are the same in any unit.
    if not numbers.shape[0]:
        return
    prepared = parts_of(training.chain)[0].apply(numbers)
    is_strange = decider.strangeness.transform(prepared)[:, 0] > STRANGE
    if is_strange.mean() <= _MOST_STRANGE:
        return
    count = len(training.classes)
    known = read_flat(training.numbers, np.arange(0, count, count // _COMPARED_ROWS + 1))
    subject, strange = "their values run", numbers[is_strange]
    if names is not None and len(names) == prepared.shape[1]:
        blame = np.square(dense(decider.strangeness.excess(prepared[is_strange]))).sum(axis=0)
        if blame[column := int(blame.argmax())] > 0.9 * blame.sum():
            subject = f"their column {quoted(names[column])} runs"
            strange, known = strange[:, [column]], known[:, [column]]
    raise InputError(
        f"{'The' if is_strange.all() else 'Many'} queries seem to be in other units than the "
        f"training data: {subject} from {strange.min():.8g} to {strange.max():.8g}, and the "
        f"training data's from {known.min():.8g} to {known.max():.8g}. Prepare both in the same "
        "way or, if they are, give `unit_check=False`."
    )
