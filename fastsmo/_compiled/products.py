"""Products of rows and weight vectors, for the linear methods.

A weight vector has one more entry than there are features: that of a constant feature, `bias`.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, summing
from fastsmo._compiled.samples import Rows, row_of


@summing
def dot_row(rows: Rows, row: int, bias: float, weights: NDArray) -> float:
    features, values = row_of(rows, row)
    total = bias * weights[-1]
    if rows.is_full:  # the same sum, but one that vectorises
        for at in range(len(values)):
            total += values[at] * weights[at]
    else:
        for at in range(len(values)):
            total += values[at] * weights[features[at]]
    return total


@inlined
def add_row(rows: Rows, row: int, bias: float, factor: float, weights: NDArray) -> None:
    features, values = row_of(rows, row)
    weights[-1] += factor * bias
    if rows.is_full:
        for at in range(len(values)):
            weights[at] += factor * values[at]
    else:
        for at in range(len(values)):
            weights[features[at]] += factor * values[at]


@compiled
def dot_rows(rows: Rows, bias: float, weights: NDArray, out: NDArray) -> None:
    for row in range(len(out)):
        out[row] = dot_row(rows, row, bias, weights)


@compiled
def add_rows(rows: Rows, bias: float, factors: NDArray, weights: NDArray) -> None:
    for row in range(len(factors)):
        if factors[row]:
            add_row(rows, row, bias, factors[row], weights)


@compiled
def spread_rows(rows: Rows, bias: float, factors: NDArray, matrix: NDArray) -> None:
    """Writes each row, times its factor, as a dense row of `matrix`."""
    for row in range(len(factors)):
        matrix[row] = 0.0
        add_row(rows, row, bias, factors[row], matrix[row])


@compiled
def add_squares(
    rows: Rows, bias: float, factors: NDArray, by_row: NDArray, by_feature: NDArray
) -> None:
    """Adds up the squared values, times their row's factor, both ways."""
    for row in range(len(factors)):
        features, values = row_of(rows, row)
        total = factors[row] * bias**2
        by_feature[-1] += total
        for at in range(len(values)):
            square = factors[row] * np.float64(values[at]) ** 2
            total += square
            by_feature[features[at]] += square
        by_row[row] = total
