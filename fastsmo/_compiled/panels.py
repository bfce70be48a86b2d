"""A tile's columns, unpacked for dense and sparse rows alike.

A *strip* is a table with one slot for each feature, and one lane for each sample. Rare features,
such as most words of a text, get no slots but an index: see `rare.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.rare import RareIndex, build_index
from fastsmo._compiled.samples import Index, Samples, entries
from fastsmo._compiled.simd import VECTOR_BYTES, prefetch, splat, store, width

STRIP_BYTES = 2 * VECTOR_BYTES  # eight AVX2 accumulators: enough to hide the adder's latency
FIRST_SLOT = 1  # the one before holds the lanes' offsets
LINE = 16  # float32 values in a cache line
PREFETCHED = 64  # values of a chunk; a count that followed its length would be mispredicted
AHEAD = 4  # samples that packing looks ahead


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
                base = np.uint64(samples.starts[sample, 0])
                for entry in entries(samples, sample, chunk, chunk + 1):
                    feature = entry - base if samples.is_full else samples.features[entry]
                    strip[slot_start(strip, feature) + np.uint64(lane)] = samples.values[entry]
    if len(panel.rare.starts):
        build_index(samples, columns, panel.rare)
