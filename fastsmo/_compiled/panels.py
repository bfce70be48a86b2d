"""A tile's columns, unpacked for dense and sparse rows alike.

A *strip* is a table with one slot for each feature, and one lane for each sample. Few pairs of
samples share a rare feature, such as most words of a text, so those get an inverted index instead.
Its lists are hashed, so that it is as small as its samples.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, internal
from fastsmo._compiled.kernels import other_term
from fastsmo._compiled.samples import Index, Samples, entries, own_argument, rare_entries
from fastsmo._compiled.simd import VECTOR_BYTES, prefetch, splat, store, width

GOLDEN_BITS = 2654435769  # 2**32 / φ, whose multiples spread any run of features evenly
STRIP_BYTES = 2 * VECTOR_BYTES  # eight AVX2 accumulators: enough to hide the adder's latency
FIRST_SLOT = 2  # those before hold the lanes' offsets, and their arguments with themselves
LINE = 16  # float32 values in a cache line
PREFETCHED = 64  # values of a chunk; a count that followed its length would be mispredicted
AHEAD = 4  # samples that packing looks ahead


class RareIndex(NamedTuple):
    starts: NDArray  # of each bucket's postings; empty if no feature is rare
    keys: NDArray  # each posting's feature in the high half, and its column in the low half
    values: NDArray


@inlined
def _bucket(index: RareIndex, feature: np.uint32) -> np.uint64:
    mixed = np.uint64(np.uint32(feature * np.uint32(GOLDEN_BITS)))
    return mixed * np.uint64(len(index.starts) - 1) >> np.uint64(32)


@internal
def build_index(samples: Samples, columns: NDArray, index: RareIndex) -> None:
    """A counting sort of the rare values of `columns`, by bucket."""
    starts = index.starts
    starts[:] = 0
    for sample in columns:
        for entry in rare_entries(samples, sample):
            starts[_bucket(index, samples.features[entry])] += 1
    total = 0
    for bucket in range(len(starts)):
        total += starts[bucket]
        starts[bucket] = total
    for column in range(len(columns)):
        for entry in rare_entries(samples, columns[column]):
            feature = samples.features[entry]
            own = _bucket(index, feature)
            starts[own] -= 1
            at = starts[own]
            index.keys[at] = np.uint64(feature) << np.uint64(32) | np.uint64(column)
            index.values[at] = samples.values[entry]


@internal
def write_products(
    term: Any, samples: Samples, row: int, index: RareIndex, products: NDArray
) -> None:
    """The rare features' share of a row's sum with each of the index's columns."""
    for entry in rare_entries(samples, row):  # the lists then arrive together, and not one by one
        start = index.starts[_bucket(index, samples.features[entry])]
        prefetch(index.keys, start)
        prefetch(index.values, start)
    for column in range(len(products)):
        products[column] = 0.0
    for entry in rare_entries(samples, row):
        feature, value = samples.features[entry], samples.values[entry]
        bucket, first_key = _bucket(index, feature), np.uint64(feature) << np.uint64(32)
        for at in range(index.starts[bucket], index.starts[bucket + np.uint64(1)]):
            column = index.keys[np.uint64(at)] - first_key
            if column < np.uint64(len(products)):  # or another feature shares the bucket
                other = index.values[np.uint64(at)]
                products[column] += (
                    value * other if term is None else other_term(term, other, value)
                )


class Panel(NamedTuple):
    """Some columns, unpacked."""

    strips: NDArray  # (strips, slots * lanes)
    rare: RareIndex


@inlined
def padded_width(n_columns: int, tile: NDArray) -> int:
    lanes = 2 * width(tile)
    return (n_columns + lanes - 1) // lanes * lanes


@inlined
def prefetch_chunk(samples: Samples, sample: int, chunk: Index) -> None:
    """Chunks are too short for the processor to see them coming."""
    start = samples.starts[np.uint64(sample), np.uint64(chunk)]
    for ahead in range(0, PREFETCHED, LINE):
        prefetch(samples.values, start + ahead)
        if samples.is_full:  # its chunks are twice as long
            prefetch(samples.values, start + ahead + PREFETCHED)
        else:
            prefetch(samples.features, start + ahead)


@inlined
def slot_start(strip: NDArray, feature: Index) -> np.uint64:
    return (np.uint64(FIRST_SLOT) + feature) * np.uint64(2 * width(strip))


@compiled
def pack(samples: Samples, columns: NDArray, panel: Panel) -> None:
    """Spreads the samples `columns` over the panel's lanes."""
    lanes = 2 * width(panel.strips)
    for first in range(0, len(columns), lanes):
        strip, members = panel.strips[first // lanes], columns[first : first + lanes]
        is_overwritten = samples.is_full and len(members) == lanes
        for at in range(0, 0 if is_overwritten else len(strip), width(strip)):
            store(strip, at, splat(strip, 0.0))
        for chunk in range(samples.starts.shape[1] - 2):
            for lane in range(len(members)):
                sample = members[lane]
                coming = members[min(lane + AHEAD, len(members) - 1)]
                prefetch_chunk(samples, coming, np.uint64(chunk))
                strip[lane] = samples.offsets[sample]
                strip[lanes + lane] = own_argument(samples, sample)
                base = np.uint64(samples.starts[sample, 0])
                for entry in entries(samples, sample, chunk, chunk + 1):
                    feature = entry - base if samples.is_full else samples.features[entry]
                    strip[slot_start(strip, feature) + np.uint64(lane)] = samples.values[entry]
    if len(panel.rare.starts):
        build_index(samples, columns, panel.rare)
