"""Products over rare features, through an inverted index.

Few pairs of samples share a rare feature, so it is cheaper to list the samples that hold each one
than to give it a slot. The lists are hashed, so that the index is as small as its samples.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import inlined, internal
from fastsmo._compiled.samples import Samples, rare_entries
from fastsmo._compiled.simd import prefetch

GOLDEN_BITS = 2654435769  # 2**32 / φ, whose multiples spread any run of features evenly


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
def write_products(samples: Samples, row: int, index: RareIndex, products: NDArray) -> None:
    """The rare features' share of a row's dot product with each of the index's columns."""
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
                products[column] += value * index.values[np.uint64(at)]
