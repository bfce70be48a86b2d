"""The kernel functions, applied in place to a tile of their arguments.

Every argument is a dot product plus an offset for each of the two samples. `Kernel.folding` in
the layer above folds gamma, coef0 and the change of base into the samples.
"""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.simd import add_to_exponent, load, maximum, multiply_add, splat, store, width

LINEAR, POLY, RBF, SIGMOID = range(4)


class KernelFunction(NamedTuple):
    kind: int
    degree: int
    far: float  # an RBF offset below this has lost too many digits to give a distance


def _exp2_series(degree: int) -> tuple[float, ...]:
    """Taylor's coefficients of 2**x, highest first."""
    return tuple(math.log(2) ** n / math.factorial(n) for n in range(degree, -1, -1))


# The lowest degrees whose error on [-1/2, 1/2] is about the rounding error of each type.
SINGLE_SERIES, DOUBLE_SERIES = _exp2_series(6), _exp2_series(12)
# Exponents stop here: far below any tolerance, and far above the slow subnormal numbers.
SINGLE_FLOOR, DOUBLE_FLOOR = -60.0, -500.0
# Adding these rounds a number to an integer, which ends up in the low bits of the mantissa.
SINGLE_ROUNDER, DOUBLE_ROUNDER = 1.5 * 2.0**23, 1.5 * 2.0**52
SINGLE_WIDTH = 32


@inlined
def _exp2_by_series(x: Any, series: tuple[float, ...], rounder: float) -> Any:
    rounded = x + rounder
    fraction = x - (rounded - rounder)
    power = multiply_add(fraction, series[0], series[1])
    for term in range(2, len(series)):
        power = multiply_add(power, fraction, series[term])
    return add_to_exponent(power, rounded)


@inlined
def _exp2(tile: NDArray, x: Any) -> Any:
    if width(tile) == SINGLE_WIDTH:
        return _exp2_by_series(maximum(x, SINGLE_FLOOR), SINGLE_SERIES, SINGLE_ROUNDER)
    return _exp2_by_series(maximum(x, DOUBLE_FLOOR), DOUBLE_SERIES, DOUBLE_ROUNDER)


@inlined
def _power(tile: NDArray, base: Any, degree: int) -> Any:
    result = splat(tile, 1.0)
    while degree:
        if degree & 1:
            result = result * base
        base = base * base
        degree >>= 1
    return result


@compiled
def apply_kernel(function: KernelFunction, tile: NDArray, size: int) -> None:
    """Turns the first `size` arguments into kernel values. `size` is a whole number of vectors."""
    if function.kind == RBF:
        for at in range(0, size, width(tile)):
            store(tile, at, _exp2(tile, load(tile, at)))
    elif function.kind == POLY:
        for at in range(0, size, width(tile)):
            store(tile, at, _power(tile, load(tile, at), function.degree))
    elif function.kind == SIGMOID:
        for at in range(0, size, width(tile)):
            # tanh t = 1 - 2 / (1 + e^2t), where the argument is 2t log2(e), capped from above.
            growth = _exp2(tile, 0.0 - maximum(0.0 - load(tile, at), SINGLE_FLOOR))
            store(tile, at, 1.0 - 2.0 / (growth + 1.0))
