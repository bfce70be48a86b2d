"""Tiles of the kernel matrix, for dense and sparse data alike.

A tile's columns are unpacked into *strips*: tables with one slot for each feature and one lane for
each sample. A tile's rows stay sparse, and each stored value costs one multiply-add over a slot.
So dense rows run at the speed of a matrix product, and zeros cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, internal
from fastsmo._compiled.kernels import SINGLE_FLOOR, KernelFunction, apply_kernel
from fastsmo._compiled.samples import Samples, entries, feature_of
from fastsmo._compiled.simd import (
    VECTOR_BYTES,
    load,
    load_double,
    multiply_add,
    prefetch,
    splat,
    store,
    width,
)

STRIP_BYTES = 2 * VECTOR_BYTES  # eight AVX2 accumulators: enough to hide the adder's latency
BATCH = 128  # rows in a tile: many enough to pay for bringing a chunk of a strip into L1
FIRST_SLOT = 2  # slot 0 is all zeros, for absent features, and slot 1 holds the lanes' offsets
DOUBLES = VECTOR_BYTES // 8
LINE = 16  # float32 values in a cache line
AHEAD = 4  # samples that packing looks ahead


class Panel(NamedTuple):
    """Strips side by side. Only a panel of one strip can hand out slots as features turn up."""

    strips: NDArray  # (strips, slots * lanes)
    n_fixed: int  # features that have a slot for good: all of them, or none
    slot_of: NDArray  # with none: where each feature's slot starts, or 0


class Weights(NamedTuple):
    """A CSR matrix with a row for each output, and a column for each row of the kernel matrix."""

    values: NDArray
    positions: NDArray
    starts: NDArray


@inlined
def _prefetch_chunk(samples: Samples, sample: int, chunk: int) -> None:
    """Chunks are too short for the processor to see them coming."""
    for entry in range(samples.starts[sample, chunk], samples.starts[sample, chunk + 1], LINE):
        prefetch(samples.values, entry)
        if not samples.is_full:
            prefetch(samples.features, entry)


@inlined
def _slot(panel: Panel, feature: int | np.uint64) -> np.uint64:
    if panel.n_fixed:
        return (np.uint64(FIRST_SLOT) + feature) * np.uint64(2 * width(panel.strips))
    return np.uint64(panel.slot_of[feature])


@internal
def _claim_slots(samples: Samples, columns: NDArray, panel: Panel) -> int:
    """Gives a slot to each feature of `columns`, and returns where the slots end."""
    lanes = 2 * width(panel.strips)
    end = (FIRST_SLOT + panel.n_fixed) * lanes
    for sample in columns[: 0 if panel.n_fixed else len(columns)]:
        for entry in entries(samples, sample, 0, -1):
            slot = panel.slot_of[samples.features[entry]]
            panel.slot_of[samples.features[entry]] = slot if slot else end
            end += 0 if slot else lanes
    return end


@compiled
def pack(samples: Samples, columns: NDArray, panel: Panel) -> None:
    """Spreads the samples `columns` over the panel's lanes."""
    lanes = 2 * width(panel.strips)
    for first in range(0, len(columns), lanes):
        strip, members = panel.strips[first // lanes], columns[first : first + lanes]
        end = _claim_slots(samples, members, panel)
        overwritten = samples.is_full and len(members) == lanes
        for at in range(0, FIRST_SLOT * lanes if overwritten else end, width(strip)):
            store(strip, at, splat(strip, 0.0))
        for chunk in range(samples.starts.shape[1] - 1):
            for lane in range(len(members)):
                sample = members[lane]
                _prefetch_chunk(samples, members[min(lane + AHEAD, len(members) - 1)], chunk)
                strip[lanes + lane] = samples.offsets[sample]
                base = np.uint64(samples.starts[sample, 0])
                for entry in entries(samples, sample, chunk, chunk + 1):
                    feature = entry - base if samples.is_full else samples.features[entry]
                    strip[_slot(panel, feature) + np.uint64(lane)] = samples.values[entry]


@internal
def _release_slots(samples: Samples, columns: NDArray, panel: Panel) -> None:
    if panel.n_fixed == 0:
        for sample in columns:
            for entry in entries(samples, sample, 0, -1):
                panel.slot_of[samples.features[entry]] = 0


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
def _row_products(left: Samples, row: int, chunk: int, strip: NDArray, panel: Panel) -> Any:
    """One row against both halves of a strip."""
    low = high = splat(strip, 0.0)
    for entry in entries(left, row, chunk, chunk + 1):
        slot, value = _slot(panel, feature_of(left, row, entry)), left.values[entry]
        low = multiply_add(load(strip, slot), value, low)
        high = multiply_add(load(strip, slot + np.uint64(width(strip))), value, high)
    return low, high


@inlined
def _pair_products(left: Samples, row: int, other: int, chunk: int, strip: NDArray, at: int) -> Any:
    """Two full rows against the half of a strip that starts at lane `at`. They share its loads."""
    first = second = splat(strip, 0.0)
    apart = np.uint64(left.starts[other, 0] - left.starts[row, 0])
    at += (FIRST_SLOT + left.starts[row, chunk] - left.starts[row, 0]) * 2 * width(strip)
    for entry in entries(left, row, chunk, chunk + 1):
        lanes = load(strip, at)
        first = multiply_add(lanes, left.values[entry], first)
        second = multiply_add(lanes, left.values[entry + apart], second)
        at += 2 * width(strip)
    return first, second


@inlined
def _add(tile: NDArray, at: int, products: Any, offsets: Any, chunk: int) -> None:
    store(tile, at, products + (offsets if chunk == 0 else load(tile, at)))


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
    half, lanes, n_chunks = width(tile), 2 * width(tile), left.starts.shape[1] - 1
    stride = (len(columns) + lanes - 1) // lanes * lanes
    n_paired = len(rows) // 2 * 2 if left.is_full else 0
    for first in range(0, stride, lanes):
        strip = panel.strips[first // lanes]
        for chunk in range(n_chunks):
            for position in range(0, n_paired, 2):
                row, other = rows[position], rows[position + 1]
                for ahead in range(position + 2, min(position + 4, len(rows)) * (n_chunks > 1)):
                    _prefetch_chunk(left, rows[ahead], chunk)
                for lane in range(0, lanes, half):
                    at, offsets = position * stride + first + lane, load(strip, lanes + lane)
                    products = _pair_products(left, row, other, chunk, strip, lane)
                    _add(tile, at, products[0], offsets + left.offsets[row], chunk)
                    _add(tile, at + stride, products[1], offsets + left.offsets[other], chunk)
            for position in range(n_paired, len(rows)):
                row, at = rows[position], position * stride + first
                if n_chunks > 1 and position + 2 < len(rows):
                    _prefetch_chunk(left, rows[position + 2], chunk)
                low, high = _row_products(left, row, chunk, strip, panel)
                _add(tile, at, low, load(strip, lanes) + left.offsets[row], chunk)
                _add(tile, at + half, high, load(strip, lanes + half) + left.offsets[row], chunk)

    for position in range(len(rows)):
        row = rows[position]
        if left.offsets[row] < function.far:  # cancellation: measure near neighbours directly
            negligible = SINGLE_FLOOR + 1e-5 * left.offsets[row]
            for lane in range(len(columns)):
                if not tile[position * stride + lane] < negligible:
                    distance = _squared_distance(left, row, right, columns[lane])
                    tile[position * stride + lane] = -0.5 * distance
    apply_kernel(function, tile, len(rows) * stride)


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
) -> None:
    """matrix[destinations, first_column:] = K(rows, columns), padded to whole strips."""
    half = width(tile)
    for first in range(0, len(columns), 2 * half):
        strip = columns[first : first + 2 * half]
        pack(right, strip, panel)
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            fill_tile(function, left, batch, right, strip, panel, tile)
            for position in range(len(batch)):
                at = destinations[start + position] * matrix.shape[1] + first_column + first
                store(matrix, at, load(tile, 2 * half * position))
                store(matrix, at + half, load(tile, 2 * half * position + half))
        _release_slots(right, strip, panel)


@compiled
def weigh_rows(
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
) -> None:
    """sums[:, first_column:] += weights @ K(rows, columns), in float64, padded to whole strips."""
    lanes = 2 * width(tile)
    for first in range(0, len(columns), lanes):
        strip = columns[first : first + lanes]
        pack(right, strip, panel)
        for output in range(len(cursors)):
            cursors[output] = weights.starts[output]
        for start in range(0, len(rows), BATCH):
            fill_tile(function, left, rows[start : start + BATCH], right, strip, panel, tile)
            for output in range(len(cursors)):
                begin = end = cursors[output]
                while end < weights.starts[output + 1] and weights.positions[end] < start + BATCH:
                    end += 1
                cursors[output] = end
                for lane in range(0, lanes if end > begin else 0, 2 * DOUBLES):
                    at = output * sums.shape[1] + first_column + first + lane
                    low, high = load(sums, at), load(sums, at + DOUBLES)
                    for term in range(np.uint64(begin), np.uint64(end)):
                        source = (weights.positions[term] - start) * lanes + lane
                        weight = weights.values[term]
                        low = multiply_add(load_double(tile, source), weight, low)
                        high = multiply_add(load_double(tile, source + DOUBLES), weight, high)
                    store(sums, at, low)
                    store(sums, at + DOUBLES, high)
        _release_slots(right, strip, panel)
