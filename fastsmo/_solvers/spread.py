"""The sizes that tolerances are measured against. No single wild value can move them."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._matrix import spread_evenly
from fastsmo._operators.base import Operator
from fastsmo._threads import Workers

PROBE_ROWS = 32
FINEST_DISTANCE = 1e-9  # of a kernel value; a `tol` of a smaller distance would be rounding


def median_and_spread(targets: NDArray) -> tuple[float, float]:
    """The spread is the interquartile range, or if that is zero the typical other deviation."""
    ordered, last = np.sort(targets), len(targets) - 1
    median = float(ordered[last // 2])
    if (spread := float(ordered[last * 3 // 4] - ordered[-(-last // 4)])) > 0:
        return median, spread
    deviations = np.sort(np.abs(ordered[ordered != median] - median))
    return median, float(deviations[(len(deviations) - 1) // 2]) if len(deviations) else 1.0


def kernel_spread(operator: Operator, workers: Workers) -> float:
    """A typical squared distance between rows in the kernel's space, or 1 if they are all alike."""
    probe = spread_evenly(len(operator.diagonal), PROBE_ROWS)
    centre = probe[[operator.column_error[probe].argmin()]]  # outliers have the largest rounding
    values = operator.exact_matvec(centre, np.ones(1), probe, workers)
    distances = np.abs(operator.diagonal[probe] + operator.diagonal[centre] - 2 * values)
    distances = np.sort(
        distances[distances > 10 * operator.row_error[probe] * operator.column_error[probe]]
    )
    if len(distances) == 0:
        return 1.0
    return max(float(distances[len(distances) // 2]), FINEST_DISTANCE * abs(values).min())
