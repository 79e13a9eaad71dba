import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from distsparse.features.shifts import Shifts


@pytest.mark.parametrize(
    ("radii", "shape", "count"),
    [
        (1, (5, 5), 9),
        (3, (2, 4), 8),
        ((0, "all"), (3, 6), 6),
        ("columns", (4, 4, 4), 3),
        (0, (), 1),
    ],
)
def test_no_shift_occurs_twice_and_none_comes_first(radii, shape, count):
    vectors = Shifts.within(radii, shape).vectors
    assert len(vectors) == len({tuple(vector % shape) for vector in vectors}) == count
    assert not vectors[0].any()


@pytest.mark.parametrize("n_filters", [2, 5])
@pytest.mark.parametrize(
    ("radii", "shape"), [(1, (5, 4)), ("all", (15, 14)), (110, (300,)), ("all", (6, 6, 7))]
)
def test_products_and_picks_match_rolling_by_hand(radii, shape, n_filters):
    random, shifts = np.random.default_rng(0), Shifts.within(radii, shape)
    samples = random.normal(size=(3, *shape, 2))
    rows, filters = samples.reshape(3, -1), random.normal(size=(n_filters, samples[0].size))
    axes = tuple(range(len(shape)))
    rolled = np.array([[np.roll(s, v, axes).ravel() for v in shifts.vectors] for s in samples])
    assert_allclose(shifts.correlate(rows, filters), rolled @ filters.T, atol=1e-10)
    chosen, which = random.integers(3, size=20), random.integers(len(shifts), size=20)
    assert_array_equal(shifts.pick(rows, chosen, which), rolled[chosen, which])
