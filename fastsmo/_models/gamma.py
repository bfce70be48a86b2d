"""gamma and the data's scale: what "scale" and "auto" mean, and what suits the rows."""

from typing import NamedTuple

import numpy as np

from fastsmo._compiled.moments import mean_and_variance
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.matrix import (
    Matrix,
    narrow,
    read_only,
    spread_evenly,
    stored_values,
    used_columns,
)
from fastsmo._solvers.precision import overflow_error

PROBE_ROWS = 512
IDENTITY_MASS = 0.01  # with less, a row's neighbours hardly move its decision value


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


def resolve_kernel(
    name: str,
    gamma: str | float,
    degree: int,
    coef0: float,
    X: Matrix,
    moments: Moments | None = None,
) -> Kernel:
    """ "scale" is 1 / (features × the variance of all values), or 1 if they are all equal."""
    if name == "linear":
        return Kernel(name)
    if gamma == "auto":
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        variance = (moments or Moments.of(X)).variance
        gamma = 1.0 if variance <= 0 else 1 / (X.shape[1] * variance)
        if not 0 < gamma < np.inf:
            raise overflow_error(Kernel(name))
    return Kernel(name, float(gamma), int(degree), float(coef0))


def natural_gamma(X: Matrix) -> float:
    """The gamma at which two typical rows have an RBF value of e⁻², whatever the columns' means."""
    probe = X[spread_evenly(X.shape[0], PROBE_ROWS)].astype(float)
    if isinstance(probe, np.ndarray):
        spread = probe.var(axis=0).sum()
    else:
        probe = narrow(probe, used_columns(probe))
        spread = np.square(probe.data).sum() / probe.shape[0] - np.square(probe.mean(axis=0)).sum()
    return float(1 / spread) if spread > 0 else 1.0


def neighbour_mass(gram: Gram, enough: float) -> float:
    """A typical row's RBF values with the other rows, added up until they reach `enough`."""
    n_rows, mass = len(gram.diagonal), 0.0
    for rows in (probe := spread_evenly(n_rows, 32)), np.arange(n_rows):
        if mass < enough:
            mass = float(np.median(gram.product(rows, np.ones(len(rows)), probe))) - 1
    return mass
