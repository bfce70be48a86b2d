"""Rows that are copies of one another, as oversampling makes them."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.hashing import hash_rows
from fastsmo._solvers.matrix import Matrix, rows_of, spread_evenly, stored_values, take_rows

KERNEL_NOISE_BITS = 20  # the kernel values of two copies can differ in their last digits
FEWEST_UNIQUE = 0.1  # the share of rows that occur once is the chance that a new row is unseen
FEW_VALUES, PROBE_ROWS = 32, 256


def find_originals(X: Matrix, rows: NDArray, *, is_kernel: bool) -> NDArray:
    """For each of `rows`, the place among them of its first copy.

    Where features take few values, rows repeat by nature, and new rows will repeat them too. Each
    is then an observation of its own.
    """
    hashes = np.empty(len(rows), np.uint64)
    hash_rows(take_rows(rows_of(X), rows), np.uint64(KERNEL_NOISE_BITS * is_kernel), hashes)
    _, firsts, kinds, counts = np.unique(hashes, True, True, True)
    if np.count_nonzero(counts == 1) < FEWEST_UNIQUE * len(rows):
        probe = rows[firsts[spread_evenly(len(firsts), PROBE_ROWS)]]
        values = stored_values(X[probe])
        n_values = len(np.unique(values.astype(np.float32) if is_kernel else values))
        if n_values < len(probe) or len(probe) < FEW_VALUES:
            return np.arange(len(rows))
    return firsts[kinds]
