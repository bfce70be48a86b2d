"""Tiles of the kernel matrix, for dense and sparse data alike.

A tile's columns are unpacked into a panel. Its rows stay sparse, and each stored value costs one
multiply-add over a slot. So dense rows run at the speed of a matrix product, and zeros are free.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, internal
from fastsmo._compiled.kernels import SINGLE_FLOOR, KernelFunction, apply_kernel, is_simple
from fastsmo._compiled.panels import (
    FIRST_SLOT,
    Panel,
    pack,
    padded_width,
    prefetch_chunk,
    slot_start,
    write_products,
)
from fastsmo._compiled.samples import Index, Samples, entries, feature_of, own_argument
from fastsmo._compiled.simd import VECTOR_BYTES, load, load_as, multiply_add, splat, store, width

BATCH = 128  # rows in a tile: many enough to pay for bringing a chunk of a strip into L1
DOUBLES = VECTOR_BYTES // 8
ONE = np.uint64(1)  # a signed one would make an unsigned index a float


class Weights(NamedTuple):
    """A CSR matrix with a row for each output, and a column for each row of the kernel matrix."""

    values: NDArray
    positions: NDArray
    starts: NDArray


@internal
def _squared_distance(left: Samples, row: int, right: Samples, column: int) -> float:
    a, a_end = left.starts[row, 0], left.starts[row, -1]
    b, b_end = right.starts[column, 0], right.starts[column, -1]
    total = 0.0
    while a < a_end or b < b_end:
        at_left = feature_of(left, row, a) if a < a_end else np.inf
        at_right = feature_of(right, column, b) if b < b_end else np.inf
        difference = 0.0
        if at_left <= at_right:
            difference, a = left.values[a], a + 1
        if at_right <= at_left:
            difference, b = difference - right.values[b], b + 1
        total += difference * difference
    return total


@inlined
def _add(tile: NDArray, at: int, products: Any, offsets: Any, chunk: Index, has_rare: bool) -> None:
    total = products + (load(tile, at) if chunk else offsets)
    store(tile, at, total + load(tile, at) if has_rare and chunk == 0 else total)


@inlined
def _row_products(left: Samples, row: Index, chunk: Index, strip: NDArray) -> Any:
    """One row against both halves of a strip."""
    low = high = splat(strip, 0.0)
    for entry in entries(left, row, chunk, chunk + ONE):
        slot, value = slot_start(strip, feature_of(left, row, entry)), left.values[entry]
        low = multiply_add(load(strip, slot), value, low)
        high = multiply_add(load(strip, slot + np.uint64(width(strip))), value, high)
    return low, high


@inlined
def _pair_products(
    left: Samples, row: Index, other: Index, chunk: Index, strip: NDArray, at: int
) -> Any:
    """Two full rows against the half of a strip that starts at lane `at`. They share its loads."""
    first = second = splat(strip, 0.0)
    apart = np.uint64(left.starts[other, 0] - left.starts[row, 0])
    at += (FIRST_SLOT + left.starts[row, chunk] - left.starts[row, 0]) * 2 * width(strip)
    for entry in entries(left, row, chunk, chunk + ONE):
        lanes = load(strip, at)
        first = multiply_add(lanes, left.values[entry], first)
        second = multiply_add(lanes, left.values[entry + apart], second)
        at += 2 * width(strip)
    return first, second


@internal
def _add_rows(left: Samples, rows: NDArray, panel: Panel, tile: NDArray, stride: int) -> None:
    """Adds the slots' products and the offsets to the tile."""
    half, n_chunks, has_rare = width(tile), left.starts.shape[1] - 2, len(panel.rare.starts) > 0
    for first in range(0, stride, 2 * half):
        strip = panel.strips[first // (2 * half)]
        for chunk in range(np.uint64(n_chunks)):
            for position in range(len(rows)):
                if n_chunks > 1:
                    prefetch_chunk(left, rows[np.uint64(min(position + 2, len(rows) - 1))], chunk)
                row, at = np.uint64(rows[position]), position * stride + first
                low, high = _row_products(left, row, chunk, strip)
                _add(tile, at, low, load(strip, 0) + left.offsets[row], chunk, has_rare)
                _add(tile, at + half, high, load(strip, half) + left.offsets[row], chunk, has_rare)


@internal
def _add_pairs(left: Samples, rows: NDArray, panel: Panel, tile: NDArray, stride: int) -> None:
    """The same, for an even number of full rows."""
    half, n_chunks = width(tile), left.starts.shape[1] - 2
    for first in range(0, stride, 2 * half):
        strip = panel.strips[first // (2 * half)]
        for chunk in range(np.uint64(n_chunks)):
            for position in range(0, len(rows), 2):
                for ahead in range(position + 2, min(position + 4, len(rows)) * (n_chunks > 1)):
                    prefetch_chunk(left, rows[np.uint64(ahead)], chunk)
                row, other = np.uint64(rows[position]), np.uint64(rows[position + 1])
                for lane in range(0, 2 * half, half):
                    at, offsets = position * stride + first + lane, load(strip, lane)
                    upper, lower = _pair_products(left, row, other, chunk, strip, lane)
                    _add(tile, at, upper, offsets + left.offsets[row], chunk, False)
                    _add(tile, at + stride, lower, offsets + left.offsets[other], chunk, False)


@compiled
def fill_tile(
    function: KernelFunction,
    left: Samples,
    rows: NDArray,
    right: Samples,
    columns: NDArray,
    panel: Panel,
    tile: NDArray,
) -> None:
    """Writes K(rows, columns) to the flat `tile`, row by row, each padded to whole strips.

    `panel` holds the packed `columns`. An entry does not depend on the tile that it falls in.
    """
    stride, n_paired = padded_width(len(columns), tile), len(rows) // 2 * 2 * left.is_full
    for position in range(len(rows) if len(panel.rare.starts) else 0):
        write_products(left, rows[position], panel.rare, tile[position * stride :][:stride])
    if n_paired:
        _add_pairs(left, rows[:n_paired], panel, tile, stride)
    if n_paired < len(rows):
        _add_rows(left, rows[n_paired:], panel, tile[n_paired * stride :], stride)

    for position in range(len(rows)):
        row = rows[position]
        if left.offsets[row] < function.far:  # cancellation: measure near neighbours directly
            negligible = SINGLE_FLOOR + 1e-5 * left.offsets[row]
            for lane in range(len(columns)):
                if not tile[position * stride + lane] < negligible:
                    distance = _squared_distance(left, row, right, columns[lane])
                    tile[position * stride + lane] = -0.5 * distance
    program, of_columns = function.program, panel.strips.reshape(-1)[2 * width(tile) :]
    step = len(rows) if is_simple(program) else 1
    for position in range(0, len(rows), max(1, step)):
        line, of_row = (
            tile[position * stride :][: step * stride],
            own_argument(left, rows[position]),
        )
        apply_kernel(program, line, of_row, of_columns, panel.strips.shape[1])


@compiled
def write_rows(
    function: KernelFunction,
    left: Samples,
    rows: NDArray,
    right: Samples,
    columns: NDArray,
    panel: Panel,
    tile: NDArray,
    matrix: NDArray,
    destinations: NDArray,
    first_column: int,
    lead: int,
) -> None:
    """matrix[destinations, first_column:] = K(rows, columns), padded to whole strips.

    The row at position p may stop after the column at position p + `lead`.
    """
    step = len(panel.strips) * 2 * width(tile)
    for first in range(0, len(columns), step):
        pack(right, columns[first : first + step], panel)
        for start in range(max(0, first - lead), len(rows), BATCH):
            batch = rows[start : start + BATCH]
            wanted = columns[first : min(first + step, start + BATCH + lead)]
            fill_tile(function, left, batch, right, wanted, panel, tile)
            stride = padded_width(len(wanted), tile)
            for position in range(len(batch)):
                at = destinations[start + position] * matrix.shape[1] + first_column + first
                for lane in range(0, stride, width(tile)):
                    store(matrix, at + lane, load(tile, position * stride + lane))


@inlined
def _skip(weights: Weights, output: int, term: int, row: int) -> int:
    """The output's first term, from `term` on, that is not before `row`."""
    while term < weights.starts[output + 1] and weights.positions[term] < row:
        term += 1
    return term


@inlined
def add_terms(
    weights: Weights,
    cursors: NDArray,
    tile: NDArray,
    stride: int,
    first_row: int,
    end_row: int,
    sums: NDArray,
    first_column: int,
) -> None:
    """Adds a tile's weighted rows to the sums, and moves the cursors past them."""
    for output in range(len(cursors)):
        begin = cursors[output]
        cursors[output] = end = _skip(weights, output, begin, end_row)
        for lane in range(0, stride if end > begin else 0, 2 * DOUBLES):
            at = output * sums.shape[1] + first_column + lane
            low, high = load(sums, at), load(sums, at + DOUBLES)
            for term in range(np.uint64(begin), np.uint64(end)):
                source = (weights.positions[term] - first_row) * stride + lane
                weight = weights.values[term]
                low = multiply_add(load_as(sums, tile, source), weight, low)
                high = multiply_add(load_as(sums, tile, source + DOUBLES), weight, high)
            store(sums, at, low)
            store(sums, at + DOUBLES, high)


@compiled
def matmat_tiles(
    function: KernelFunction,
    left: Samples,
    rows: NDArray,
    right: Samples,
    columns: NDArray,
    panel: Panel,
    tile: NDArray,
    weights: Weights,
    cursors: NDArray,
    sums: NDArray,
    first_column: int,
    first_row: int,
) -> None:
    """sums[:, first_column:] += weights @ K(rows, columns), in float64, padded to whole strips.

    The rows before `first_row` are left out. `cursors` is scratch memory, one for each output.
    """
    step = len(panel.strips) * 2 * width(tile)
    for first in range(0, len(columns), step):
        packed = columns[first : first + step]
        pack(right, packed, panel)
        stride = padded_width(len(packed), tile)
        for output in range(len(cursors)):
            cursors[output] = _skip(weights, output, weights.starts[output], first_row)
        for start in range(first_row, len(rows), BATCH):
            fill_tile(function, left, rows[start : start + BATCH], right, packed, panel, tile)
            add_terms(
                weights, cursors, tile, stride, start, start + BATCH, sums, first_column + first
            )
