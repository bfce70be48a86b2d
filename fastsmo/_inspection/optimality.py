"""How near each of a model's machines is to its optimum, recomputed in float64."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.selection import Variables, find_extremes, find_levels
from fastsmo._solvers.problem import Problem

ON_BOUND = 1e-9  # relatively; a ν-classifier's coefficients have been divided and multiplied again


class Optimality(NamedTuple):
    kkt_gap: float
    n_too_small: int  # coefficients that should be larger in size
    n_too_large: int
    duality_gap: float
    squared_norm: float  # of w
    n_free: int
    n_bounded: int
    spread: float  # of the decision values
    n_rows: int


def examine(
    problem: Problem, coefficients: NDArray, values: NDArray, intercept: float, tol: float
) -> Optimality:
    """`coefficients` and the decision `values` are given for each of the problem's samples."""
    unit = 1.0
    if problem.has_margin:
        unit = np.abs(coefficients).sum() / np.abs(problem.start).sum() or 1.0
    beta, lower, upper = problem.variables_of(coefficients / unit), problem.lower, problem.upper
    for bound in lower, upper:
        beta = np.where(np.isclose(beta, bound, rtol=ON_BOUND, atol=0), bound, beta)
    variables = Variables(problem.target, lower, upper, problem.group, beta, values / unit)
    extremes, levels = np.empty((problem.n_groups, 2)), np.zeros(problem.n_groups)
    find_extremes(variables, np.arange(len(values)), extremes)
    if problem.n_groups > 1:  # with one group, the intercept is the level, and is in the values
        find_levels(variables, extremes, levels)
    gap = np.max(np.maximum(extremes[:, 0], levels) - np.minimum(extremes[:, 1], levels))

    residual = problem.target - np.resize(variables.output, len(beta)) - levels[problem.group]
    should_rise, should_fall = (residual > tol) & (beta < upper), (residual < -tol) & (beta > lower)
    # Without bounds, the largest coefficient is a bound that gives the same solution.
    reach = np.where(residual > 0, upper, lower)
    if problem.is_unbounded:
        reach = reach.clip(-np.abs(beta).max(), np.abs(beta).max())
    is_positive, total = upper > 0, problem.start.sum()
    n_bounded = _count((beta != 0) & ((beta == upper) | (beta == lower)))
    return Optimality(
        kkt_gap=float(gap),
        n_too_small=_count(np.where(is_positive, should_rise, should_fall)),
        n_too_large=_count(np.where(is_positive, should_fall, should_rise)),
        duality_gap=float(((reach - beta) * residual).sum() * unit**2),
        squared_norm=float((coefficients * values).sum() - intercept * total * unit),
        n_free=_count(coefficients) - n_bounded,
        n_bounded=n_bounded,
        spread=float(values.std()),
        n_rows=len(values),
    )


def _count(values: NDArray) -> int:
    return int(np.count_nonzero(values))
