"""Ways of looking at the samples, each of which gives its own neighbours.

A view is a named chain that ends in float32 points. Views are fitted on a sample of rows, and none
depends on the data's unit or offset.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from distsparse.features.catalogue import conversions, preparations
from distsparse.features.chain import Chain, FitData, presumed_first
from distsparse.features.moments import moments, principal_components
from distsparse.features.shapes import ImageShape, shifted_shape
from distsparse.features.steps.evening import even_columns
from distsparse.features.steps.guards import Fence, UsedColumns
from distsparse.features.steps.lengths import UnitLength
from distsparse.features.steps.linear import Linear
from distsparse.features.steps.signals import default_filling
from distsparse.kernels.threads import map_in_threads
from distsparse.samples.blocks import dense, dense_if_narrow, is_wide_sparse, read_flat, width_of
from distsparse.samples.rows import MappedRows, Rows
from distsparse.samples.types import Block, Samples

WIDEST = 128
_WHITENED = 50
_MOST_FOR_SPHERING = 32  # Among more features, sphering mostly amplifies noise.


def plain_view(sample: Samples, seed: int) -> Chain:
    """The features as they are. Only those too wide to be made dense are reduced."""
    data = _data_of(sample, seed)
    start, data = _started(conversions(data)[0], data)
    linear = Linear(n_components=WIDEST if is_wide_sparse(data.whole()) else None, rough=True)
    return start + Chain((Fence(), UsedColumns(), linear), "raw").fit(data)


def fit_views(
    sample: Samples,
    seed: int,
    n_jobs: int | None = 1,
    classes: np.ndarray | None = None,
    image_shape: ImageShape = None,
) -> list[Chain]:
    """The views that suit samples like these, whose `classes` are -1 where unknown."""
    data = replace(_data_of(sample, seed, image_shape), classes=classes)
    starts = (_started(conversion, data) for conversion in presumed_first(conversions(data)))
    return [start + view for start, numbers in starts for view in _views_of(numbers, n_jobs)]


def column_views(
    sample: Samples, views: list[Chain], seed: int, image_shape: ImageShape = None
) -> list[Chain]:
    """A table's even columns, after the conversion of the first of the `views`, or nothing."""
    conversion = Chain(tuple(step for step in views[0].steps if step.converts))
    columns = even_columns(
        _data_of(sample, seed, image_shape).after(*conversion.steps).held(), conversion
    )
    return [conversion + columns] if columns else []


def without_gaps(rows: Rows, image_shape: ImageShape, seed: int) -> tuple[Rows, Chain]:
    """Signals with their gaps filled as they are read, and the chain that does it.

    Any other samples come back as they are. Every partition gets the same chain.
    """
    shape = shifted_shape(rows.shape[1:], image_shape)
    if len(shape) != 1:
        return rows, Chain()
    filling = default_filling(FitData(rows[: rows.block_rows], shape=shape, seed=seed))
    return MappedRows(rows, partial(_filled, filling), rows.shape[1:]), filling


def _filled(filling: Chain, block: Block) -> np.ndarray:
    flat = dense(filling.apply(read_flat(block, slice(None))))
    return flat.reshape(block.shape).astype(block.dtype, copy=False)


def _data_of(sample: Samples, seed: int, image_shape: ImageShape = None) -> FitData:
    rows = dense_if_narrow(read_flat(sample, slice(None)))
    return FitData(rows, shape=shifted_shape(sample.shape[1:], image_shape), seed=seed)


def _started(steps: Chain, data: FitData) -> tuple[Chain, FitData]:
    """The first steps of some views, fitted, and what they make of the data."""
    fitted = steps.fit(data)
    return fitted, data.after(*fitted.steps).held()


def _views_of(data: FitData, n_jobs: int | None) -> list[Chain]:
    def family(steps: Chain, standardize: bool = False) -> tuple[Chain, Linear, FitData]:
        first, given = (
            _started(Chain((Fence(robust=True, per_column=True),)), data) if standardize else fenced
        )
        start, prepared = _started(steps + Chain((UsedColumns(),)), given)
        linear = Linear(standardize=standardize, n_components=WIDEST, rough=True)
        return first + start, linear.fit(prepared), prepared

    fenced = _started(Chain((Fence(robust=True),)), data)
    offered = [view for step in reversed(preparations(data)) for view in step.views(fenced[1])]
    plans = [(Chain(name="raw"), False), (Chain(name="standardized"), True)]
    plans += [(steps, False) for steps in offered]
    families = map_in_threads(lambda plan: family(*plan), plans, n_jobs)
    raw, standardized, *others = families
    views = [start + Chain((linear,)) for start, linear, _ in families]
    views.append(_rescaled("whitened", *raw, _WHITENED, 0.5))
    for other in others:
        whitened = _rescaled(f"whitened {other[0].name}", *other, _WHITENED, 0.5)
        views.append(whitened + Chain((UnitLength(),)))
    if (width := width_of(data.samples)) <= min(_MOST_FOR_SPHERING, data.samples.shape[0] // 10):
        views.append(_rescaled("sphered", *standardized, width, 1))
    return views


def _rescaled(
    name: str, start: Chain, linear: Linear, prepared: FitData, n_components: int, power: float
) -> Chain:
    """A view's leading components, each divided by a `power` of its standard deviation."""
    points = [Chain((linear,)).transform(prepared.samples)]
    axes, variances = principal_components(points.copy, moments(points.copy), n_components)
    if len(variances):
        first = np.diag(linear.gains) if linear.projection is None else linear.projection
        linear = replace(linear, projection=first @ (axes * variances ** (-power / 2)))
    return Chain((*start.steps, linear), name)
