"""The chain of a classifier or a reduction: prepare each sample, map it linearly, then finish.

Classical MDS of Euclidean distances has the principal components as its coordinates, also for new
points, so "mds" is "pca". RS is another projection, and eigenmaps add a step after the projection.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from distsparse.features.catalogue import STEPS, conversions
from distsparse.features.chain import Chain, FitData
from distsparse.features.steps.eigenmaps import N_NEIGHBORS, Eigenmap
from distsparse.features.steps.guards import Fence, UsedColumns
from distsparse.features.steps.lengths import UnitLength
from distsparse.features.steps.linear import Linear
from distsparse.samples.blocks import width_of
from distsparse.samples.rows import SelectedRows, as_rows
from distsparse.samples.types import Samples

type Method = Literal["pca", "mds", "eigenmaps", "rs"]
# An estimator's settings with none left at "auto". The name of a step switches that step on.
type Settled = Mapping[str, Any]

RHO = 4.0  # For two equal classes, that adds the outer product of their means' difference.

_LIFT = 0.7
_LINEAR_COMPONENTS = 50
_LEAST_EIGENVECTORS = 10
_GRAPH_COMPONENTS = 100  # An eigenmap's neighbours are found among this many principal components.
_LANDMARKS = 3000
# More images or signals hardly change their components. A table's rare columns need every row.
_AMPLE_IMAGES, _IMAGES_PER_VALUE = 10_000, 10


def preparation(settings: Settled) -> Chain:
    """The steps that precede shifting."""
    fence = Fence(settings.get("robust", False), settings.get("standardize", False))
    chosen = [step() for step in STEPS if settings.get(step.name)]
    # Occlusion's error has an entry for every column.
    return Chain((fence, *chosen) if settings.get("occlusion") else (fence, *chosen, UsedColumns()))


def linear_step(settings: Settled) -> Linear:
    normalize = settings.get("normalize")
    return Linear(
        centre=bool(normalize) and not settings.get("occlusion"),
        standardize=settings.get("standardize", False),
        n_components=settings.get("n_components"),
        whiten=settings.get("whiten", False),
        rescale=bool(normalize),
    )


def finish(settings: Settled) -> Chain:
    lift = {"auto": _LIFT, "unit": 0.0}.get(settings.get("normalize", ""))
    return Chain(() if lift is None else (UnitLength(lift),))


def fit_features(data: FitData, settings: Settled) -> Chain:
    """The chain that `settings` ask for, fitted to the unshifted samples."""
    linear, method = linear_step(settings), settings.get("reduction")
    classes = np.full(data.samples.shape[0], -1) if data.classes is None else data.classes
    middle = Chain((linear,))
    if method == "eigenmaps":
        size = linear.n_components or max(_LEAST_EIGENVECTORS, 2 * int(classes.max() + 1))
        eigenmap = Eigenmap(size, settings.get("n_neighbors", N_NEIGHBORS))
        middle = Chain((replace(linear, n_components=_GRAPH_COMPONENTS), eigenmap))
        random = np.random.default_rng(data.seed)
        data = data.among(np.sort(random.permutation(len(classes))[:_LANDMARKS]))
    elif method:
        rho = settings.get("rho", RHO) if method == "rs" else None
        size = linear.n_components or _LINEAR_COMPONENTS
        middle = Chain((replace(linear, n_components=size, rotate=True, rho=rho),))
        if method == "rs" and len(rows := np.flatnonzero(classes >= 0)) < len(classes):
            labelled = SelectedRows(as_rows(data.samples), rows)
            data = replace(data, samples=labelled, classes=classes[rows])
    elif settings.get("robust") and data.shape:
        size = max(_AMPLE_IMAGES, _IMAGES_PER_VALUE * width_of(data.samples))
        if 2 * size <= len(classes):
            drawn = np.sort(np.random.default_rng(data.seed).permutation(len(classes))[:size])
            data = replace(data, samples=SelectedRows(as_rows(data.samples), drawn), classes=None)
    return (preparation(settings) + middle + finish(settings)).fit(data)


def fit_reduction(
    samples: Samples,
    classes: np.ndarray,
    method: Method,
    n_components: int | None,
    seed: int = 0,
    **settings: float,
) -> Chain:
    """A reduction by itself. A class of -1 is unknown."""
    chosen = {"reduction": method, "n_components": n_components, **settings}
    data = FitData(samples, classes, seed=seed)
    conversion = conversions(data)[0].fit(data)
    return Chain(conversion.steps) + fit_features(data.after(*conversion.steps).held(), chosen)


def parts_of(chain: Chain) -> tuple[Chain, Linear, Chain]:
    """The steps before the linear one, that step, and those after it."""
    place, linear = next(pair for pair in enumerate(chain.steps) if isinstance(pair[1], Linear))
    assert isinstance(linear, Linear)
    return Chain(chain.steps[:place]), linear, Chain(chain.steps[place + 1 :])


def n_components_of(chain: Chain) -> int | None:
    """The components that a fitted chain keeps, which may be fewer than were asked for."""
    return [step.n_components for step in chain.steps if isinstance(step, Linear | Eigenmap)][-1]


def n_features_of(chain: Chain) -> int:
    _, linear, later = parts_of(chain)
    return later.apply(linear.transform(linear.mean[None])).shape[1]
