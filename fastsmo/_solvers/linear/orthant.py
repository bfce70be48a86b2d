"""Newton steps on ½ |Aᵀv|² + ½ ridge v² - targetᵀv + |v|₁, among the values that are not zero.

While no value changes its sign, that is a plain quadratic. A value that would, stops at zero.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.losses import Terms
from fastsmo._solvers.linear.design import FLOP_SECONDS, RowDesign
from fastsmo._solvers.linear.systems import solve_explicit, solve_implicit

DAMPING = 1e-8  # or rounding would move the weights along directions in which nothing changes
MOST_DROPS = 10  # of features, in one run of exact steps
PASS_SECONDS = 20e-6  # a sweep's fixed cost
DEAREST_EXACT = 50  # passes over A; conjugate gradients seldom take more
SPARE_ENTRIES = 2**21  # that a dense copy of the used rows may have beyond those of A
LENGTHS = 0.5 ** np.arange(6)  # of a rough step, tried in turn


def descend_orthant(model: RowDesign, terms: Terms, values: NDArray) -> float:
    """Improves `values`, for A as `model`. Returns about how many passes over A that was worth."""
    used = np.flatnonzero(values)
    part, target, ridge = model.take(used), terms.target[used], terms.ridge[used]
    flops = len(used) ** 2 * model.width + MOST_DROPS * len(used) ** 3
    n_passes = flops * FLOP_SECONDS / (model.seconds + PASS_SECONDS)
    if n_passes > DEAREST_EXACT or len(used) * model.width > model.n_values + SPARE_ENTRIES:
        values[used], n_passes = _step_roughly(part, model.norms[used], target, ridge, values[used])
    else:
        root = part.dense(np.arange(len(used)), np.ones(len(used)))
        values[used] = _step_exactly(root @ root.T + np.diag(ridge), target, values[used])
    return n_passes


def _step_exactly(hessian: NDArray, target: NDArray, values: NDArray) -> NDArray:
    """Each step ends where the first value reaches zero."""
    for _ in range(MOST_DROPS):
        used = np.flatnonzero(values)
        own, part = values[used], hessian[np.ix_(used, used)]
        slope = target[used] - np.sign(own) - part @ own
        step = solve_explicit(part, DAMPING * part.diagonal(), slope)
        reach = np.divide(-own, step, out=np.ones(len(used)), where=own * (own + step) < 0)
        values[used] = own + reach.min() * step
        if reach.min() == 1:
            break
        values[used[reach.argmin()]] = 0.0
        if not values.any():
            break
    return values


def _step_roughly(
    part: RowDesign, norms: NDArray, target: NDArray, ridge: NDArray, values: NDArray
) -> tuple[NDArray, int]:
    """One step by conjugate gradients, in which many values may stop; and its passes over A."""
    n_passes = 0

    def curve(vector: NDArray) -> NDArray:
        nonlocal n_passes
        n_passes += 1
        return part.dot(part.combine(vector)) + ridge * vector

    slope = target - np.sign(values) - curve(values)
    step = solve_implicit(curve, norms + ridge, DAMPING * norms, slope)[0]
    for length in LENGTHS:
        move = np.where(values * (values + length * step) < 0, -values, length * step)
        if slope @ move > move @ curve(move) / 2:
            return values + move, n_passes
    return values, n_passes
