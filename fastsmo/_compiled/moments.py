"""Summaries of a matrix: the variance that `gamma="scale"` needs, and each feature's origin."""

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
def mean_and_variance(values: NDArray, n_zeros: int, centre: float) -> tuple[float, float]:
    """Of `values` and `n_zeros` more zeros. `centre` is near their mean."""
    total, squares = _sums(values, centre)
    size = len(values) + n_zeros
    shift = (total - n_zeros * centre) / size
    return centre + shift, (squares + n_zeros * centre**2) / size - shift**2


@compiled
def find_origins(ordered: NDArray, common: int, origins: NDArray) -> int:
    """Writes each sorted row's origin, and returns how many values differ from their origins.

    The origin is zero if that occurs `common` times, else any value that does, else the median.
    """
    n_left, size = 0, ordered.shape[1]
    for feature in range(len(ordered)):
        values = ordered[feature]
        origin, longest, run, n_zeros = values[size // 2], common - 1, 0, 0
        for at in range(size):
            run = run + 1 if at and values[at] == values[at - 1] else 1
            n_zeros += values[at] == 0
            if run > longest:
                origin, longest = values[at], run
        origins[feature] = 0.0 if n_zeros >= common else origin
        for value in values:
            n_left += value != origins[feature]
    return n_left
