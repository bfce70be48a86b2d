"""A near-optimal start for SMO on the linear kernel, found by way of the weights."""

import numpy as np

from fastsmo._compiled.linear import Terms
from fastsmo._operators.base import Operator
from fastsmo._planner import FEWEST_FOR_WEIGHTS
from fastsmo._solvers.linear.loss import RowLoss, Stopping, make_terms
from fastsmo._solvers.linear.methods import minimise
from fastsmo._solvers.problem import Problem, Stack
from fastsmo._threads import Workers

MOST_ITERATIONS = 1000  # SMO finishes whatever is left
BIAS_SHARE = 0.3  # the constant feature, beside a typical row's length


def head_start(operator: Operator, problem: Problem, tol: float, workers: Workers) -> Problem:
    """The problem with a start from the linear methods, if it is of a kind that they solve."""
    size = len(problem.samples)
    if size <= FEWEST_FOR_WEIGHTS or problem.is_homogeneous or problem.n_groups > 1:
        return problem
    if (design := operator.features(problem.samples, workers)) is None or problem.is_unbounded:
        return problem
    costs, sides = (problem.upper - problem.lower)[:size], problem.target.reshape(-1, size)
    if len(sides) == 1:
        terms = Terms(problem.target, problem.lower, problem.upper, np.zeros(size), 0.0)
    else:
        terms = make_terms(sides.mean(axis=0), costs, epsilon=(sides[1, 0] - sides[0, 0]) / 2)
    length = float(np.sqrt(np.square(operator.row_error[problem.samples]).mean()))
    design.bias = BIAS_SHARE * length or 1.0
    loss = RowLoss(design, terms, costs, free_intercept=True)
    minimise(loss, Stopping(tol, MOST_ITERATIONS))
    beta = problem.variables_of(loss.beta)
    del loss, design, terms, costs  # as large as X, where it is narrow
    return Stack.of(problem).starting_near(beta).whole
