"""The size of the data, which gamma must suit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmo._compiled.summaries import mean_and_variance
from fastsmo._matrix import (
    Matrix,
    cut,
    narrow,
    read_only,
    spread_evenly,
    stored_values,
    used_columns,
)

PROBE_ROWS = 512
PIECE = 2**16  # values; their temporary arrays stay in cache


class Moments(NamedTuple):
    """Of all the values of some rows, zeros included."""

    size: float
    mean: float
    spread: float  # their mean distance from the mean. By default that is the variance.

    @classmethod
    def of(cls, X: Matrix, distance: Callable | None = None) -> "Moments":
        values, size = stored_values(X), X.shape[0] * X.shape[1]
        # Any value near the mean keeps the one-pass formula accurate, and a constant X exact.
        probe, n_zeros = np.sort(values[spread_evenly(len(values), 33)]), size - len(values)
        centre = float(probe[len(probe) // 2]) if size < 2 * len(values) else 0.0
        mean, spread = mean_and_variance(read_only(values), n_zeros, centre)
        if distance and spread > 0:
            pieces = (
                values[span].astype(float) for span in cut(len(values), 1 + len(values) // PIECE)
            )
            spread = sum(distance(own, mean).sum() for own in pieces) + n_zeros * distance(0, mean)
            spread = float(spread / size)
        return cls(float(size), mean, spread)

    def join(self, other: "Moments", distance: Callable | None = None) -> "Moments":
        """Exact for the variance. Another distance is only right while the mean stays put."""
        size, apart = self.size + other.size, other.mean - self.mean
        share, between = (
            other.size / size,
            distance(self.mean, other.mean) if distance else apart * apart,
        )
        spread = (1 - share) * self.spread + share * other.spread + share * (1 - share) * between
        return Moments(size, self.mean + share * apart, float(spread))


def natural_gamma(X: Matrix) -> float:
    """The gamma at which two typical rows have an RBF value of e⁻², whatever the columns' means."""
    probe = X[spread_evenly(X.shape[0], PROBE_ROWS)].astype(float)
    if isinstance(probe, np.ndarray):
        spread = probe.var(axis=0).sum()
    else:
        probe = narrow(probe, used_columns(probe))
        spread = np.square(probe.data).sum() / probe.shape[0] - np.square(probe.mean(axis=0)).sum()
    return float(1 / spread) if spread > 0 else 1.0
