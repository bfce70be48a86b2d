"""The spread of a matrix's values, which `gamma="scale"` needs, in one pass and in float64."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, summing


@summing
def _sums(values: NDArray, centre: float) -> tuple[float, float]:
    total = squares = 0.0
    for index in range(len(values)):
        deviation = np.float64(values[index]) - centre
        total += deviation
        squares += deviation * deviation
    return total, squares


@compiled
def variance(values: NDArray, n_zeros: int, centre: float) -> float:
    """The variance of `values` and `n_zeros` more zeros. `centre` is near their mean."""
    total, squares = _sums(values, centre)
    size = len(values) + n_zeros
    return (squares + n_zeros * centre**2) / size - ((total - n_zeros * centre) / size) ** 2
