"""An estimator's kernel parameters, resolved against its training rows."""

import numpy as np

from fastsmo._compiled.moments import variance
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.matrix import Matrix, read_only, spread_evenly, stored_values
from fastsmo._solvers.precision import overflow_error


def resolve_kernel(name: str, gamma: str | float, degree: int, coef0: float, X: Matrix) -> Kernel:
    if name == "linear":
        return Kernel(name)
    if gamma == "auto":
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        gamma = scale_gamma(X)
        if not 0 < gamma < np.inf:
            raise overflow_error(Kernel(name))
    return Kernel(name, float(gamma), int(degree), float(coef0))


def scale_gamma(X: Matrix) -> float:
    """1 / (features × the variance of all values), or 1 if they are all equal."""
    values = stored_values(X)
    n_zeros = X.shape[0] * X.shape[1] - len(values)
    # Any value near the mean keeps the one-pass formula accurate, and a constant X exact.
    probe = np.sort(values[spread_evenly(len(values), 33)])
    centre = float(probe[len(probe) // 2]) if n_zeros < len(values) else 0.0
    with np.errstate(over="ignore"):
        spread = np.float64(variance(read_only(values), n_zeros, centre))
        return 1.0 if spread <= 0 else float(1 / (X.shape[1] * spread))
