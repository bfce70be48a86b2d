"""A SIMD vector type for Numba, with just the operations that the hot loops need.

A vector is 128 bytes of float32 or float64. LLVM splits it over the registers that the processor
has (AVX2, AVX-512, NEON), which also gives each loop several independent chains to overlap.
The operators + - * / work between vectors, and between a vector and a scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 128
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.width = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return builder.shuffle_vector(value, value, mask)


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    if not isinstance(vector, Vector):  # a few operations also take plain numbers
        return context.cast(builder, value, source, vector)
    scalar = context.cast(builder, value, source, vector.dtype)
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, scalar, _INT32(0)), [0] * vector.width)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [_broadcast(context, builder, *pair, signature.return_type) for pair in pairs]


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, width: int) -> Any:
    """Where `width` elements start, for the arguments (array, index, ...)."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = context.cast(builder, values[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for end in index, builder.add(index, index.type(width - 1)):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    element = context.get_value_type(kinds[0].dtype)
    address = builder.gep(array.data, [index])
    return builder.bitcast(address, ir.VectorType(element, width).as_pointer())


def _load(context: Any, builder: Any, kinds: Any, values: Any, width: int) -> Any:
    return builder.load(_pointer(context, builder, kinds, values, width), align=1)


def _bits(builder: Any, value: Any, vector: Vector) -> Any:
    return builder.bitcast(value, ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.width))


def _call(builder: Any, operation: str, vector: Vector, operands: Any) -> Any:
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    name = f"llvm.{operation}.v{vector.width}f{vector.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def width(_: Any, array: Any) -> Any:
    """How many of the array's elements a vector holds."""
    count = Vector(array.dtype).width
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def splat(_: Any, array: Any, scalar: Any) -> Any:
    """A vector of the array's type, with `scalar` in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], scalar, vector)

    return vector(array, scalar), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a flat index of a contiguous array."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load(context, builder, signature.args, values, vector.width)

    return vector(array, index), emit


@intrinsic
def load_as(_: Any, like: Any, array: Any, index: Any) -> Any:
    """`load`, widened to the type of the array `like`."""
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = _load(context, builder, signature.args[1:], values[1:], vector.width)
        return builder.fpext(value, context.get_value_type(vector))

    return vector(like, array, index), emit


@intrinsic
def counts_up(_: Any, like: Any, integers: Any, index: Any) -> Any:
    """Whether the integers from `index` on rise in steps of one, for a vector of `like`'s width."""
    count = Vector(like.dtype).width
    mask = ir.IntType(count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = _load(context, builder, signature.args[1:], values[1:], count)
        steps = builder.sub(value, _shuffle(builder, value, [0] * count))
        strays = builder.icmp_signed("!=", steps, ir.Constant(value.type, [*range(count)]))
        return builder.icmp_signed("==", builder.bitcast(strays, mask), mask(0))

    return types.boolean(like, integers, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature.args, values, vector.width)
        builder.store(values[2], pointer, align=1)

    return types.void(array, index, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to bring an element into the cache. An index past the end is harmless."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data

    return types.void(array, index), emit


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, term: Any) -> Any:
    """vector * factor + term, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "fmuladd", vector, _operands(context, builder, signature, values))

    return vector(vector, factor, term), emit


@intrinsic
def maximum(_: Any, vector: Any, other: Any) -> Any:
    """The larger value in each lane, and `other` where either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _larger(builder, *_operands(context, builder, signature, values))

    return vector(vector, other), emit


@intrinsic
def minimum(_: Any, vector: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", first, second), first, second)

    return vector(vector, other), emit


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest of the lanes. A plain number is its own."""
    if not isinstance(vector, Vector):
        return vector(vector), lambda _, __, ___, values: values[0]

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            low, high = (_shuffle(builder, value, [*range(at, at + half)]) for at in (0, half))
            value = _larger(builder, low, high)
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def first_at_least(_: Any, vector: Any, threshold: Any) -> Any:
    """The first lane that reaches `threshold`, or the vector's width if none does."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bar = _broadcast(context, builder, values[1], threshold, vector)
        bits = builder.bitcast(builder.fcmp_ordered(">=", values[0], bar), ir.IntType(vector.width))
        lane = builder.cttz(bits, cgutils.false_bit)
        return builder.zext(lane, context.get_value_type(types.intp))

    return types.intp(vector, threshold), emit


@intrinsic
def add_to_exponent(_: Any, vector: Any, powers: Any) -> Any:
    """vector * 2**n, where the integers n are in the low mantissa bits of `powers`."""
    mantissa_bits = {32: 23, 64: 52}[vector.dtype.bitwidth]

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits, exponents = (_bits(builder, value, vector) for value in values)
        exponents = builder.shl(exponents, ir.Constant(bits.type, [mantissa_bits] * vector.width))
        return builder.bitcast(builder.add(bits, exponents), values[0].type)

    return vector(vector, powers), emit


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _call(builder, "fabs", vector, values)


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _call(builder, "sqrt", vector, values)


@intrinsic
def rough_reciprocal(_: Any, vector: Any) -> Any:
    """2 / x or up to an eighth more, for x > 0. The bits of a float are about its logarithm."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        infinity = ir.Constant(values[0].type, [float("inf")] * vector.width)
        bits = builder.sub(_bits(builder, infinity, vector), _bits(builder, values[0], vector))
        return builder.bitcast(bits, values[0].type)

    return vector(vector), emit


def _define_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda left, right: next((t for t in (left, right) if isinstance(t, Vector)), None)

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
