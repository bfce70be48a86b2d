"""The size of the data, which gamma must suit."""

from typing import NamedTuple

import numpy as np

from fastsmo._compiled.summaries import mean_and_variance
from fastsmo._matrix import Matrix, narrow, read_only, spread_evenly, stored_values, used_columns

PROBE_ROWS = 512


class Moments(NamedTuple):
    """Of all the values of some rows, zeros included."""

    size: float
    mean: float
    variance: float

    @classmethod
    def of(cls, X: Matrix) -> "Moments":
        values, size = stored_values(X), X.shape[0] * X.shape[1]
        # Any value near the mean keeps the one-pass formula accurate, and a constant X exact.
        probe = np.sort(values[spread_evenly(len(values), 33)])
        centre = float(probe[len(probe) // 2]) if size < 2 * len(values) else 0.0
        return cls(float(size), *mean_and_variance(read_only(values), size - len(values), centre))

    def join(self, other: "Moments") -> "Moments":
        size, apart = self.size + other.size, other.mean - self.mean
        share = other.size / size
        within = (1 - share) * self.variance + share * other.variance
        return Moments(
            size, self.mean + share * apart, within + share * (1 - share) * apart * apart
        )


def natural_gamma(X: Matrix) -> float:
    """The gamma at which two typical rows have an RBF value of e⁻², whatever the columns' means."""
    probe = X[spread_evenly(X.shape[0], PROBE_ROWS)].astype(float)
    if isinstance(probe, np.ndarray):
        spread = probe.var(axis=0).sum()
    else:
        probe = narrow(probe, used_columns(probe))
        spread = np.square(probe.data).sum() / probe.shape[0] - np.square(probe.mean(axis=0)).sum()
    return float(1 / spread) if spread > 0 else 1.0
