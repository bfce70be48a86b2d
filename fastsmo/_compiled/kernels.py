"""A kernel's formula, applied in place to a tile of its arguments.

The formula is a short program for a machine with a stack of four vectors, so a new kernel needs no
compiling. `_operators/formula.py` writes the programs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled import simd
from fastsmo._compiled.jit import inlined, internal
from fastsmo._compiled.simd import load, maximum, multiply_add, splat, store, width

STACK_DEPTH = 4
# An instruction combines the top of the stack with an operand, or changes it in place.
ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, PUSH, POWER, EXP2, TANH, SQRT = range(10)
# The operands: a constant, the argument, the row's and the column's argument with itself, and the
# value that is popped off the stack.
CONSTANT, ARGUMENT, OF_ROW, OF_COLUMN, POPPED = range(5)
LOG2_E = 1 / math.log(2)


# What is summed over the features, where it is not the product: min(x, z); the same for either
# sign, (|x| + |z| - |x - z|) / 2; and 2xz / (x + z).
MINIMUM, OVERLAP, HARMONIC = range(3)
TINY = 1e-37  # keeps 0 / 0 away, in float32 too


class KernelFunction(NamedTuple):
    program: NDArray  # a row for each instruction: its operation, its operand, and a constant
    far: float  # an offset below this has lost too many digits to give a distance
    term: int | None = None  # None is the product, and compiles none of the others


@inlined
def other_term(term: Any, z: Any, x: float) -> Any:
    """One feature's share of the sum, for a vector or a number `z`."""
    if term == MINIMUM:
        return simd.minimum(z, x)
    if term == OVERLAP:
        return maximum(simd.minimum(z * np.float32(1.0 if x > 0 else -1.0), abs(x)), 0.0)
    return z * (x + x) / (z + (x + np.float32(TINY)))


@inlined
def add_term(term: Any, z: Any, x: float, total: Any) -> Any:
    if term is None:
        return multiply_add(z, x, total)
    return total + other_term(term, z, x)


def _exp2_series(degree: Any) -> tuple[float, ...]:
    """Taylor's coefficients of 2**x, highest first."""
    return tuple(math.log(2) ** n / math.factorial(n) for n in range(degree, -1, -1))


# The lowest degrees whose error on [-1/2, 1/2] is about the rounding error of each type.
SINGLE_SERIES, DOUBLE_SERIES = _exp2_series(6), _exp2_series(12)
# Exponents stop here: far below any tolerance, and far above the slow subnormal numbers.
SINGLE_FLOOR, DOUBLE_FLOOR = -60.0, -500.0
# Adding these rounds a number to an integer, which ends up in the low bits of the mantissa.
SINGLE_ROUNDER, DOUBLE_ROUNDER = 1.5 * 2.0**23, 1.5 * 2.0**52


@inlined
def _exp2_by_series(x: Any, series: tuple[float, ...], rounder: float) -> Any:
    rounded = x + rounder
    fraction = x - (rounded - rounder)
    power = multiply_add(fraction, series[0], series[1])
    for term in range(2, len(series)):
        power = multiply_add(power, fraction, series[term])
    return simd.add_to_exponent(power, rounded)


@inlined
def _exp2(tile: NDArray, x: Any) -> Any:
    if tile.itemsize == 4:
        return _exp2_by_series(maximum(x, SINGLE_FLOOR), SINGLE_SERIES, SINGLE_ROUNDER)
    return _exp2_by_series(maximum(x, DOUBLE_FLOOR), DOUBLE_SERIES, DOUBLE_ROUNDER)


@inlined
def _power(tile: NDArray, base: Any, degree: Any) -> Any:
    result = splat(tile, 1.0)
    while degree:
        if degree & 1:
            result = result * base
        base = base * base
        degree >>= 1
    return result


@inlined
def _run(program: NDArray, tile: NDArray, argument: Any, of_row: float, of_column: Any) -> Any:
    top = second = third = fourth = argument
    for at in range(len(program)):
        operation, kind = np.int64(program[at, 0]), np.int64(program[at, 1])
        if kind == POPPED:
            operand, top, second, third = top, second, third, fourth
        elif kind in (ARGUMENT, OF_COLUMN):
            operand = argument if kind == ARGUMENT else of_column
        else:
            operand = splat(tile, of_row if kind == OF_ROW else program[at, 2])
        if operation == PUSH:
            top, second, third, fourth = operand, top, second, third
        elif operation == ADD:
            top = top + operand
        elif operation == SUBTRACT:
            top = top - operand
        elif operation == MULTIPLY:
            top = top * operand
        elif operation == DIVIDE:
            top = top / operand
        elif operation == MAXIMUM:
            top = maximum(top, operand)
        elif operation == POWER:
            top = _power(tile, top, np.int64(program[at, 2]))
        elif operation == SQRT:
            top = simd.square_root(top)
        elif operation == EXP2:
            top = _exp2(tile, top)
        else:  # tanh t = 1 - 2 / (1 + e^2t), with the exponent capped from above
            top = 1.0 - 2.0 / (_exp2(tile, 0.0 - maximum(top * (-2 * LOG2_E), SINGLE_FLOOR)) + 1.0)
    return top


@inlined
def is_simple(program: NDArray) -> bool:
    """Whether it is a single exponential or power, which have loops of their own."""
    return len(program) == 1 and (program[0, 0] == EXP2 or program[0, 0] == POWER)


@internal
def apply_kernel(
    program: NDArray, row: NDArray, of_row: float, of_columns: NDArray, stride: int
) -> None:
    """Turns a row of arguments into kernel values. It is a whole number of pairs of vectors.

    `of_columns` has the columns' arguments with themselves, each pair `stride` after the last.
    If the program `is_simple`, it needs neither, and `row` may be a whole tile.
    """
    step = width(row)
    if is_simple(program) and program[0, 0] == EXP2:
        for at in range(0, len(row), step):
            store(row, at, _exp2(row, load(row, at)))
    elif is_simple(program):
        degree = np.int64(program[0, 2])
        for at in range(0, len(row), step):
            store(row, at, _power(row, load(row, at), degree))
    elif len(program):
        for at in range(0, len(row), step):
            of_column = load(of_columns, at // (2 * step) * stride + (at & step))
            store(row, at, _run(program, row, load(row, at), of_row, of_column))
