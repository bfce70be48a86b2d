"""Kernel values that are already in memory: a Gram matrix, or a cache of its rows."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.kernels import apply_kernel
from fastsmo._compiled.simd import counts_up, load, load_as, multiply_add, store, width
from fastsmo._compiled.tiles import DOUBLES, Weights, add_terms

SQUARE = 32  # a transpose works on squares of this side, so that both of them stay in cache


@inlined
def gather(row: NDArray, columns: NDArray, out: NDArray) -> None:
    """out = row[columns]. Neighbours move as vectors, which keeps more of the memory busy."""
    for start in range(0, len(columns), width(out)):
        end = start + width(out)
        if end <= len(columns) and counts_up(out, columns, start):
            store(out, start, load_as(out, row, columns[np.uint64(start)]))
        else:
            for position in range(np.uint64(start), np.uint64(min(end, len(columns)))):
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
            total = multiply_add(load_as(sums, first, at), first_weight, load(sums, at))
            store(sums, at, multiply_add(load_as(sums, second, at), second_weight, total))
        for at in range(whole, end):
            sums[at] += first[at] * first_weight + second[at] * second_weight


@compiled
def matmat_gathered(
    matrix: NDArray,
    rows: NDArray,
    columns: NDArray,
    tile: NDArray,
    weights: Weights,
    cursors: NDArray,
    sums: NDArray,
    first_column: int,
) -> None:
    """`matmat_tiles`, for stored entries. `cursors` start at the outputs' first terms."""
    height, stride = tile.shape
    for start in range(0, len(rows), height):
        for position, row in enumerate(rows[start : start + height]):
            gather(matrix[row], columns, tile[position])
        add_terms(weights, cursors, tile, stride, start, start + height, sums, first_column)


@compiled
def keep_columns(matrix: NDArray, columns: NDArray, narrower: NDArray) -> None:
    """narrower = matrix[:, columns]. The two may start at one address, as `columns` rises."""
    for row in range(len(matrix)):
        gather(matrix[row], columns, narrower[row])


@compiled
def finish_products(
    program: NDArray,
    products: NDArray,
    ratio: float,
    offsets: NDArray,
    own: NDArray,
    matrix: NDArray,
    first: int,
) -> None:
    """The kernel's rows from `first` on, out of dot products that are to be scaled by `ratio`.

    `own` has each sample's argument with itself.
    """
    for row in range(len(matrix)):
        for at in range(0, len(offsets), width(matrix)):
            offset = load(offsets, at) + offsets[first + row]
            store(matrix[row], at, multiply_add(load(products[row], at), ratio, offset))
        of_row = np.float64(own[first + row])
        apply_kernel(program, matrix[row], of_row, own, 2 * width(matrix))


@compiled
def mirror(matrix: NDArray, start: int, end: int) -> None:
    """Fills rows start..end above the diagonal from below it."""
    for top in range(start, end, SQUARE):
        for left in range(top, len(matrix), SQUARE):
            right = np.uint64(min(left + SQUARE, len(matrix)))
            for row in range(top, min(top + SQUARE, end)):
                for column in range(np.uint64(max(left, row + 1)), right):
                    matrix[np.uint64(row), column] = matrix[column, np.uint64(row)]


@compiled
def add_block(
    weights: Weights,
    cursors: NDArray,
    block: NDArray,
    first_row: int,
    sums: NDArray,
    first_column: int,
) -> None:
    end_row = first_row + len(block)
    add_terms(weights, cursors, block, block.shape[1], first_row, end_row, sums, first_column)


@compiled
def combine(block: NDArray, other: NDArray, weight: float, multiplies: bool) -> None:
    """block *= other, or else block += weight × other."""
    for at in range(0, block.size, width(block)):
        own, term = load(block, at), load(other, at)
        store(block, at, own * term if multiplies else multiply_add(term, weight, own))


@compiled
def write_matches(rows: NDArray, columns: NDArray, otherwise: float, block: NDArray) -> None:
    for row, value in enumerate(rows):
        line = block[row]
        for column in range(len(columns)):
            line[column] = 1.0 if columns[column] == value else otherwise
        for padding in range(len(columns), len(line)):
            line[padding] = 0.0
