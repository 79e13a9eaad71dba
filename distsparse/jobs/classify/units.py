"""Refusing queries that are in other units than the training data."""

from collections.abc import Sequence

import numpy as np

from distsparse.estimators.base import ResidualClassifier
from distsparse.jobs.units import refuse_strange
from distsparse.samples.blocks import read_flat
from distsparse.samples.types import Block

_COMPARED_ROWS = 500


def refuse_other_units(
    classifier: ResidualClassifier, queries: Block, names: Sequence[str] | None
) -> None:
    """Refuse if many of these `queries`, whose columns have these `names`, are strange."""
    training, count = classifier.training_, len(classifier.training_.classes)
    known = read_flat(training.numbers, np.arange(0, count, count // _COMPARED_ROWS + 1))
    preparation, strangeness = training.measuring, classifier.decider_.strangeness
    refuse_strange(queries, names, training.reading, preparation, strangeness, known)
