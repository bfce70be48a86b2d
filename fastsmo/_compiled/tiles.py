"""Tiles of the kernel matrix, for dense and sparse data alike.

A tile's columns are unpacked into a panel. Its rows stay sparse, and each stored value costs one
multiply-add over a slot. So dense rows run at the speed of a matrix product, and zeros are free.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, has_avx512, inlined, internal
from fastsmo._compiled.kernels import (
    OVERLAP,
    SINGLE_FLOOR,
    TINY,
    KernelFunction,
    add_term,
    apply_kernel,
    is_simple,
)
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
# Full rows that are taken at once. Their sums take 8 registers with AVX-512 or AVX2, which hides
# the latency of a multiply-add, and 16 of Arm's 32.
GROUP = 4 if has_avx512() else 2
DOUBLES = VECTOR_BYTES // 8
ONE = np.uint64(1)  # a signed one would make an unsigned index a float


class Weights(NamedTuple):
    """A CSR matrix with a row for each output, and a column for each row of the kernel matrix."""

    values: NDArray
    positions: NDArray
    starts: NDArray


@internal
def _distance(term: Any, left: Samples, row: int, right: Samples, column: int) -> float:
    a, a_end = left.starts[row, 0], left.starts[row, -1]
    b, b_end = right.starts[column, 0], right.starts[column, -1]
    total = 0.0
    while a < a_end or b < b_end:
        at_left = feature_of(left, row, a) if a < a_end else np.inf
        at_right = feature_of(right, column, b) if b < b_end else np.inf
        x = z = 0.0
        if at_left <= at_right:
            x, a = left.values[a], a + 1
        if at_right <= at_left:
            z, b = right.values[b], b + 1
        total += (
            (x - z) ** 2
            if term is None
            else abs(x - z)
            if term == OVERLAP
            else (x - z) ** 2 / (x + z + TINY)
        )
    return total


@inlined
def _add(tile: NDArray, at: int, products: Any, offsets: Any, chunk: Index, has_rare: bool) -> None:
    total = products + (load(tile, at) if chunk else offsets)
    store(tile, at, total + load(tile, at) if has_rare and chunk == 0 else total)


@inlined
def _row_products(term: Any, left: Samples, row: Index, chunk: Index, strip: NDArray) -> Any:
    """One row against both halves of a strip."""
    low = high = splat(strip, 0.0)
    for entry in entries(left, row, chunk, chunk + ONE):
        slot, value = slot_start(strip, feature_of(left, row, entry)), left.values[entry]
        low = add_term(term, load(strip, slot), value, low)
        high = add_term(term, load(strip, slot + np.uint64(width(strip))), value, high)
    return low, high


@inlined
def _group_products(
    term: Any, left: Samples, rows: NDArray, chunk: Index, strip: NDArray, at: int
) -> Any:
    """`GROUP` full rows against the half of a strip from lane `at` on. They share its loads."""
    first = second = third = fourth = splat(strip, 0.0)
    row, starts, values = np.uint64(rows[0]), left.starts, left.values
    to_second = np.uint64(starts[rows[1], 0] - starts[row, 0])
    to_third = np.uint64(starts[rows[GROUP - 2], 0] - starts[row, 0])
    to_fourth = np.uint64(starts[rows[GROUP - 1], 0] - starts[row, 0])
    at += (FIRST_SLOT + starts[row, chunk] - starts[row, 0]) * 2 * width(strip)
    for entry in entries(left, row, chunk, chunk + ONE):
        lanes = load(strip, at)
        first = add_term(term, lanes, values[entry], first)
        second = add_term(term, lanes, values[entry + to_second], second)
        if GROUP == 4:
            third = add_term(term, lanes, values[entry + to_third], third)
            fourth = add_term(term, lanes, values[entry + to_fourth], fourth)
        at += 2 * width(strip)
    return first, second, third, fourth


@internal
def _add_rows(
    term: Any, left: Samples, rows: NDArray, panel: Panel, tile: NDArray, stride: int
) -> None:
    """Adds the slots' products and the offsets to the tile."""
    half, n_chunks, has_rare = width(tile), left.starts.shape[1] - 2, len(panel.rare.starts) > 0
    for first in range(0, stride, 2 * half):
        strip = panel.strips[first // (2 * half)]
        for chunk in range(np.uint64(n_chunks)):
            for position in range(len(rows)):
                if n_chunks > 1:
                    prefetch_chunk(left, rows[np.uint64(min(position + 2, len(rows) - 1))], chunk)
                row, at = np.uint64(rows[position]), position * stride + first
                low, high = _row_products(term, left, row, chunk, strip)
                _add(tile, at, low, load(strip, 0) + left.offsets[row], chunk, has_rare)
                _add(tile, at + half, high, load(strip, half) + left.offsets[row], chunk, has_rare)


@internal
def _add_groups(
    term: Any, left: Samples, rows: NDArray, panel: Panel, tile: NDArray, stride: int
) -> None:
    """The same, for whole groups of full rows."""
    half, n_chunks = width(tile), left.starts.shape[1] - 2
    for first in range(0, stride, 2 * half):
        strip = panel.strips[first // (2 * half)]
        for chunk in range(np.uint64(n_chunks)):
            for position in range(0, len(rows), GROUP):
                for coming in rows[position + GROUP :][: GROUP * (n_chunks > 1)]:
                    prefetch_chunk(left, coming, chunk)
                own = rows[position:]
                for lane in range(0, 2 * half, half):
                    sums = _group_products(term, left, own, chunk, strip, lane)
                    for member in range(GROUP):
                        at = (position + member) * stride + first + lane
                        offsets = load(strip, lane) + left.offsets[np.uint64(own[member])]
                        _add(tile, at, sums[member], offsets, chunk, False)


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
    stride, n_grouped = padded_width(len(columns), tile), len(rows) // GROUP * GROUP * left.is_full
    for position in range(len(rows) if len(panel.rare.starts) else 0):
        write_products(
            function.term, left, rows[position], panel.rare, tile[position * stride :][:stride]
        )
    if n_grouped:
        _add_groups(function.term, left, rows[:n_grouped], panel, tile, stride)
    if n_grouped < len(rows):
        _add_rows(function.term, left, rows[n_grouped:], panel, tile[n_grouped * stride :], stride)

    for position in range(len(rows)):
        row = rows[position]
        if left.offsets[row] < function.far:  # cancellation: measure near neighbours directly
            negligible = SINGLE_FLOOR + 1e-5 * left.offsets[row]
            for lane in range(len(columns)):
                if not tile[position * stride + lane] < negligible:
                    distance = _distance(function.term, left, row, right, columns[lane])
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
