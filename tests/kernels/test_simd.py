import numba
import numpy as np
import pytest

from distsparse.kernels import simd

LANES = 16


@numba.njit
def combine(left, right, out):
    a, b = simd.load(left, 1, LANES), simd.load(right, 0, LANES)
    accumulated = simd.splat(left[0], LANES)
    accumulated += a * b
    simd.store(out, 0, accumulated - simd.maximum(a, b))
    simd.store(out, LANES, simd.minimum(a, b))
    return simd.greater_bits(a, b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_vectors_compute_what_numpy_does(dtype):
    left, right = np.random.default_rng(0).integers(-9, 9, (2, LANES + 1)).astype(dtype)
    out = np.empty((2, LANES), dtype)
    bits = combine(left, right, out)
    a, b = left[1:], right[:-1]
    np.testing.assert_array_equal(out, [left[0] + a * b - np.maximum(a, b), np.minimum(a, b)])
    assert bits == (a > b) @ (1 << np.arange(LANES))


def test_total_adds_the_lanes():
    add_up = numba.njit(lambda values: simd.total(simd.load(values, 0, LANES)))
    assert add_up(np.arange(16.0)) == 120
