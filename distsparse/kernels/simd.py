"""Fixed-width vectors for compiled kernels.

Numba keeps an accumulator in registers only if its width is known when it compiles. These are
LLVM's generic vectors, which it splits or joins to fit whatever processor it compiles for.
Arrays must be C-contiguous, offsets count elements from the array's start, and nothing is checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_jitable, register_model

_FLAGS = ("contract",)
_CACHE_LINE = 64

# Numba's own annotations describe an intrinsic's definition rather than its calls.
intrinsic: Any = extending.intrinsic

_FEATURES = vars(config)["CPU_FEATURES"]
if _FEATURES is None:
    _FEATURES = get_host_cpu_features()
_FEATURES = _FEATURES.split(",")
# Thirty-two registers of 64 bytes hold four times the accumulators that sixteen of 32 bytes do.
HAS_WIDE_REGISTERS = "+avx512bw" in _FEATURES
_BYTE_PRODUCT_BITS = 512 if "+avx512vnni" in _FEATURES else 256 if "+avxvnni" in _FEATURES else 0
HAS_BYTE_PRODUCTS = bool(_BYTE_PRODUCT_BITS)  # Whether `add_byte_products` is one instruction.


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two lines costs two loads."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


class Vector(types.Type):
    """The Numba type of `lanes` numbers that are held and computed together."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, args: Any, to: Any) -> Any:
    """A pointer to a `to`, from a call's first two arguments: an array and an offset."""
    start = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(start, [args[1]]), to.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, order)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset : offset + lanes]` as a vector; `lanes` is a constant."""
    vector = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        held = context.get_value_type(vector)
        return builder.load(_address(context, builder, array, args, held), align=1)

    return vector(array, types.intp, lanes), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to `array.flat[offset:]`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args, args[2].type), align=1)
        return context.get_dummy_value()

    return (types.none(array, types.intp, vector), build) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane, in its own type; `lanes` is a constant."""
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, args[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * vector.lanes)

    return vector(vector.dtype, lanes), build


@intrinsic(prefer_literal=True)
def repeat(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset]` in every lane; `lanes` is a constant."""
    vector = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        single = context.get_value_type(Vector(array.dtype, 1))
        first = builder.load(_address(context, builder, array, args, single), align=1)
        return _shuffle(builder, first, [0] * vector.lanes)

    return vector(array, types.intp, lanes), build


@intrinsic(prefer_literal=True)
def gather(_: Any, array: Any, positions: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[positions[offset : offset + lanes]]`, for unsigned positions."""
    vector, index = Vector(array.dtype, lanes.literal_value), ir.IntType(64)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        table = context.make_array(array)(context, builder, args[0]).data
        wanted = context.make_array(positions)(context, builder, args[1]).data
        wanted = builder.gep(wanted, [args[2]])
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(index, range(vector.lanes)):
            position = builder.zext(builder.load(builder.gep(wanted, [lane])), index)
            value = builder.load(builder.gep(table, [position]))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(array, positions, types.intp, lanes), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args, ir.IntType(8))
        for_reading, to_keep, as_data = map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, for_reading, to_keep, as_data])
        return context.get_dummy_value()

    return types.none(array, types.intp), build


@register_jitable
def prefetch_row(matrix: np.ndarray, row: int) -> None:
    """Start to bring a row, or the beginning of a long one, into the cache."""
    width, step = matrix.shape[1], _CACHE_LINE // matrix.itemsize
    for column in range(0, min(width + step - 1, 32 * step), step):
        prefetch(matrix, row * width + column)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a floating-point vector's lanes, whose count is a power of two."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value, half = args[0], vector.lanes // 2
        while half:
            low = _shuffle(builder, value, list(range(half)))
            value = builder.fadd(low, _shuffle(builder, value, list(range(half, 2 * half))))
            half //= 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), build


@intrinsic
def as_float32(_: Any, vector: Any) -> Any:
    """A vector of signed integers, converted lane by lane."""
    floats = Vector(types.float32, vector.lanes)
    return floats(vector), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(floats)
    )


def _extreme(name: str) -> Any:
    @intrinsic
    def reduction(_: Any, vector: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type.element, [args[0].type])
            full_name = f"llvm.vector.reduce.{name}.v{vector.lanes}i{vector.dtype.bitwidth}"
            return builder.call(get_or_insert_function(builder.module, kind, full_name), args)

        return vector.dtype(vector), build

    return reduction


greatest, least = _extreme("smax"), _extreme("smin")  # Of an integer vector's lanes.


def _greater(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    compare = builder.fcmp_ordered if isinstance(dtype, types.Float) else builder.icmp_signed
    return compare(">", left, right)


@intrinsic
def greater_bits(_: Any, left: Any, right: Any) -> Any:
    """An integer whose bit i says whether `left[i] > right[i]`, for up to 64 lanes."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(_greater(builder, left.dtype, *args), ir.IntType(left.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, left), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], ir.IntType(1)(1)
    )


def _lanewise(emit: Callable[[Any, Any, Any, Any], Any]) -> Any:
    """An intrinsic of two equal vectors, from `emit(builder, dtype, left, right)`."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda _, builder, __, args: emit(builder, left.dtype, *args)

    return operation


def _define_operator(python_operator: Any, in_place: Any, instruction: str) -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, f"f{instruction}")(left, right, flags=_FLAGS)
        return getattr(builder, instruction)(left, right)

    operation = _lanewise(emit)

    def resolve(left: Any, right: Any) -> Any:
        return (lambda left, right: operation(left, right)) if isinstance(left, Vector) else None

    for spelling in (python_operator, in_place):
        overload(spelling, strict=False)(resolve)


_define_operator(operator.add, operator.iadd, "add")
_define_operator(operator.sub, operator.isub, "sub")
_define_operator(operator.mul, operator.imul, "mul")

maximum = _lanewise(lambda build, dtype, a, b: build.select(_greater(build, dtype, a, b), a, b))
minimum = _lanewise(lambda build, dtype, a, b: build.select(_greater(build, dtype, a, b), b, a))


def _emit_pair_products(builder: Any, _: Any, left: Any, right: Any) -> Any:
    lanes = 2 * left.type.count
    halves, words = (ir.VectorType(ir.IntType(bits), lanes) for bits in (16, 32))
    left, right = (builder.sext(builder.bitcast(side, halves), words) for side in (left, right))
    products = builder.mul(left, right)
    even, odd = (_shuffle(builder, products, list(range(first, lanes, 2))) for first in (0, 1))
    return builder.add(even, odd)


# Reads each int32 lane as two int16 and gives the dot product of the two pairs. On x86 this is one
# instruction, which does twice the multiplications of a float32 one.
pair_products = _lanewise(_emit_pair_products)


@intrinsic
def add_byte_products(_: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Read each int32 lane as four bytes, and add the dot product of the two fours to `sums`.

    With `HAS_BYTE_PRODUCTS` this does four times the multiplications of a float32 instruction. The
    count of lanes is a power of two, and at least 16.
    """
    emit = _emit_byte_instructions if _BYTE_PRODUCT_BITS else _emit_byte_arithmetic
    return sums(sums, sums, sums), lambda _, builder, __, args: emit(builder, *args)


def _emit_byte_instructions(builder: Any, *vectors: Any) -> Any:
    """LLVM does not find this instruction in plain arithmetic, so each register's is named."""
    lanes = vectors[0].type.count
    if lanes > _BYTE_PRODUCT_BITS // 32:
        halves = list(range(lanes // 2)), list(range(lanes // 2, lanes))
        low, high = (
            _emit_byte_instructions(builder, *(_shuffle(builder, each, half) for each in vectors))
            for half in halves
        )
        order = ir.Constant(vectors[0].type, list(range(lanes)))
        return builder.shuffle_vector(low, high, order)
    kind = ir.FunctionType(vectors[0].type, [vectors[0].type] * 3)
    name = f"llvm.x86.avx512.vpdpbusd.{_BYTE_PRODUCT_BITS}"
    return builder.call(get_or_insert_function(builder.module, kind, name), vectors)


def _emit_byte_arithmetic(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    lanes = 4 * sums.type.count
    octets, words = (ir.VectorType(ir.IntType(bits), lanes) for bits in (8, 32))
    left = builder.zext(builder.bitcast(unsigned, octets), words)
    products = builder.mul(left, builder.sext(builder.bitcast(signed, octets), words))
    for first in range(4):
        sums = builder.add(sums, _shuffle(builder, products, list(range(first, lanes, 4))))
    return sums
