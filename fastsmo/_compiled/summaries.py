"""Single passes over a matrix: its validity, variance, origins, and a hash of each row."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, summing
from fastsmo._compiled.samples import Rows, row_of

MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / φ


@summing
def _sums(values: NDArray, centre: float) -> tuple[float, float]:
    total = squares = 0.0
    for index in range(len(values)):
        deviation = np.float64(values[index]) - centre
        total += deviation
        squares += deviation * deviation
    return total, squares


@compiled
def mean_and_variance(values: NDArray, n_zeros: int, centre: float) -> tuple[float, float]:
    """Of `values` and `n_zeros` more zeros. `centre` is near their mean."""
    total, squares = _sums(values, centre)
    size = len(values) + n_zeros
    shift = (total - n_zeros * centre) / size
    return centre + shift, (squares + n_zeros * centre**2) / size - shift**2


@compiled
def find_origins(ordered: NDArray, common: int, origins: NDArray) -> int:
    """Writes each sorted row's origin, and returns how many values differ from their origins.

    The origin is zero if that occurs `common` times, else any value that does, else the median.
    """
    n_left, size = 0, ordered.shape[1]
    for feature in range(len(ordered)):
        values = ordered[feature]
        origin, longest, run, n_zeros = values[size // 2], common - 1, 0, 0
        for at in range(size):
            run = run + 1 if at and values[at] == values[at - 1] else 1
            n_zeros += values[at] == 0
            if run > longest:
                origin, longest = values[at], run
        origins[feature] = 0.0 if n_zeros >= common else origin
        for value in values:
            n_left += value != origins[feature]
    return n_left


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


@compiled
def is_canonical(rows: Rows, n_features: int) -> bool:
    """Whether all rows lie within the arrays, with rising features in range and finite values."""
    n_faults, size = 0, min(len(rows.values), len(rows.features))
    for row, start in enumerate(rows.starts):
        end = rows.ends[row]
        if not 0 <= start <= end <= size or (end > start and rows.features[end - 1] >= n_features):
            return False
        features, values = rows.features[start:end], rows.values[start:end]
        for at in range(len(features) - 1):
            n_faults += features[at] >= features[np.uint64(at + 1)]
        for at in range(len(values)):
            n_faults += not abs(values[at]) < np.inf
    return n_faults == 0
