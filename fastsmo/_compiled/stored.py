"""Kernel values that are already in memory: a Gram matrix, or a cache of its rows."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.simd import load, load_double, multiply_add, store
from fastsmo._compiled.tiles import DOUBLES

SQUARE = 32  # a transpose works on squares of this side, so that both of them stay in cache


@inlined
def gather(row: NDArray, columns: NDArray, out: NDArray) -> None:
    for position in range(len(columns)):
        out[position] = row[np.uint64(columns[position])]


@compiled
def add_rows(
    matrix: NDArray, rows: NDArray, weights: NDArray, sums: NDArray, start: int, end: int
) -> None:
    """sums[start:end] += weights @ matrix[rows, start:end]."""
    whole = start + (end - start) // DOUBLES * DOUBLES
    for position in range(0, len(rows), 2):  # two streams at a time keep the memory busier
        other = min(position + 1, len(rows) - 1)
        first, second = matrix[rows[position]], matrix[rows[other]]
        first_weight, second_weight = weights[position], weights[other] * (other > position)
        for at in range(start, whole, DOUBLES):
            total = multiply_add(load_double(first, at), first_weight, load(sums, at))
            store(sums, at, multiply_add(load_double(second, at), second_weight, total))
        for at in range(whole, end):
            sums[at] += first[at] * first_weight + second[at] * second_weight


@compiled
def add_scattered(
    matrix: NDArray, rows: NDArray, weights: NDArray, columns: NDArray, sums: NDArray
) -> None:
    """sums += weights @ matrix[rows][:, columns]."""
    for position in range(len(rows)):
        row, weight = matrix[rows[position]], weights[position]
        for at in range(len(columns)):
            sums[at] += weight * row[np.uint64(columns[at])]


@compiled
def keep_columns(matrix: NDArray, columns: NDArray, narrower: NDArray) -> None:
    """narrower = matrix[:, columns]. The two may start at one address, as `columns` rises."""
    for row in range(len(matrix)):
        gather(matrix[row], columns, narrower[row])


@compiled
def mirror(matrix: NDArray, start: int, end: int) -> None:
    """Fills rows start..end above the diagonal from below it."""
    for top in range(start, end, SQUARE):
        for left in range(top, len(matrix), SQUARE):
            right = np.uint64(min(left + SQUARE, len(matrix)))
            for row in range(top, min(top + SQUARE, end)):
                for column in range(np.uint64(max(left, row + 1)), right):
                    matrix[np.uint64(row), column] = matrix[column, np.uint64(row)]
