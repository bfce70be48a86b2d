"""A hash of each row, so that copies of a row can be found. Storage does not change it."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled
from fastsmo._compiled.samples import Rows, row_of

MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / φ


@compiled
def hash_rows(rows: Rows, ignored_bits: np.uint64, hashes: NDArray) -> None:
    """The last `ignored_bits` of each value's float64 form are rounded away."""
    half = (np.uint64(1) << ignored_bits) >> np.uint64(1)
    for row in range(len(hashes)):
        (features, values), total = row_of(rows, row), np.uint64(0)
        for at in range(len(values)):
            bits = (np.float64(values[at]).view(np.uint64) + half) >> ignored_bits
            mixed = (bits ^ bits >> np.uint64(32)) * MIXER + np.uint64(features[at])
            mixed = (mixed ^ mixed >> np.uint64(29)) * MIXER
            total += mixed ^ mixed >> np.uint64(32) if values[at] != 0 else np.uint64(0)
        hashes[row] = total
