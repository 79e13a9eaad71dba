"""Every step that exists. Stores, the classifier's tuning and the graph's views all look here."""

import numpy as np

from distsparse.errors import InputError
from distsparse.features.chain import Chain, FitData, Step
from distsparse.features.steps import (
    context,
    convolutions,
    counts,
    eigenmaps,
    encoders,
    evening,
    guards,
    images,
    lengths,
    linear,
    signals,
    strangeness,
    table,
    tfidf,
)
from distsparse.samples.types import Samples

# In the order in which they apply. Of the steps that convert, the first that suits is the default.
STEPS: list[type[Step]] = [
    table.Table,
    tfidf.Tfidf,
    encoders.PhotoEncoder,
    encoders.TextEncoder,
    counts.LogCounts,
    context.Context,
    signals.Fill,
    guards.Fence,
    signals.Balance,
    signals.ZScore,
    signals.Slope,
    convolutions.Convolutions,
    images.Equalize,
    images.Deskew,
    lengths.Root,
    guards.UsedColumns,
    linear.Linear,
    eigenmaps.Eigenmap,
    evening.Even,
    strangeness.Strangeness,
    lengths.UnitLength,
]


def step_named(name: str) -> type[Step]:
    for step in STEPS:
        if step.name == name:
            return step
    raise InputError(f"This distsparse has no feature step {name!r}. Upgrade distsparse.")


def conversions(data: FitData) -> list[Chain]:
    """The ways to make numbers of `data`. Numbers without gaps may first stay as they are."""
    suited = [step() for step in STEPS if step.converts and step().suits(data)]
    offered = [chain for step in suited for chain in step.views(data)]
    has_gaps = any(isinstance(step, signals.Fill) for step in suited)
    return [Chain()] * (is_numeric(data.samples) and not has_gaps) + offered


def preparations(data: FitData) -> list[Step]:
    """The steps that are worth trying on numeric `data`, before the linear one."""
    return [step() for step in STEPS if not step.converts and step().suits(data)]


def is_numeric(samples: Samples) -> bool:
    return np.dtype(samples.dtype).kind in "biuf"
