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


def test_the_extremes_of_integer_lanes():
    @numba.njit
    def extremes(values):
        vector = simd.load(values, 0, LANES)
        return simd.least(vector), simd.greatest(vector)

    assert extremes(np.roll(np.arange(-7, 9, dtype=np.int32), 5)) == (-7, 8)


@pytest.mark.parametrize(
    "bits", [each for each in (0, 256, 512) if each <= simd._BYTE_PRODUCT_BITS]
)
def test_byte_products_are_exact_with_and_without_the_instruction(bits, monkeypatch):
    monkeypatch.setattr(simd, "_BYTE_PRODUCT_BITS", bits)

    @numba.njit
    def add(sums, unsigned, signed):
        left, right = simd.load(unsigned, 0, 32), simd.load(signed, 0, 32)
        simd.store(sums, 0, simd.add_byte_products(simd.load(sums, 0, 32), left, right))

    unsigned, signed = np.random.default_rng(0).integers(256, size=(2, 32, 4), dtype=np.uint8)
    signed, sums = signed.view(np.int8), np.arange(32, dtype=np.int32)
    unsigned[0], signed[0] = 255, -128
    add(sums, unsigned.view(np.int32), signed.view(np.int32))
    expected = np.arange(32) + (unsigned.astype(int) * signed).sum(axis=1)
    np.testing.assert_array_equal(sums, expected)
