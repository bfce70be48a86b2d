"""The linear kernel's matrix, used through its weights, and a near-optimal start for SMO."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.samples import Rows
from fastsmo._compiled.tiles import Weights
from fastsmo._solvers.gram import ComputedGram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.design import RowDesign
from fastsmo._solvers.linear.loss import RowLoss, make_terms
from fastsmo._solvers.linear.methods import Goal, minimise
from fastsmo._solvers.matrix import Matrix, read_only
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.stack import Stack
from fastsmo._solvers.workers import Workers

FEWEST_ROWS = 2048  # a smaller problem is a single block, which SMO solves sooner
DESCENT_SECONDS = 100e-9  # for each value, in all the passes of a typical descent
MOST_ITERATIONS = 1000  # SMO finishes whatever is left
BIAS_SHARE = 0.3  # the constant feature, beside a typical row's length


class LinearGram(ComputedGram):
    """K β is X (Xᵀβ), so a product costs a pass over the rows and not one for each pair."""

    is_cached = False

    def __init__(self, X: Matrix, layout: Layout, kernel: Kernel, workers: Workers) -> None:
        super().__init__(X, layout, kernel, np.float64, workers)
        values, features, starts, is_full = self.samples[:4]
        ends = starts[:, 0].copy(), starts[:, -1].copy()
        rows = Rows(read_only(values), read_only(features), *ends, is_full)
        self.design = RowDesign(rows, int(layout.frame.bounds[-1]), 0.0, workers)

    def product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        offsets = self.samples.offsets
        products = self.design.take(columns).dot(self.design.take(rows).combine(weights))
        return products + (weights * offsets[rows]).sum() + weights.sum() * offsets[columns]

    def products(self, rows: NDArray, weights: Weights, columns: NDArray) -> NDArray:
        values, own_rows = weights.values, rows[weights.positions]
        runs = (slice(*ends) for ends in pairwise(weights.starts))
        return np.array([self.product(own_rows[run], values[run], columns) for run in runs])

    def head_start(self, problem: Problem, tol: float) -> Problem:
        """The problem with a start from the linear methods, if it is of a kind that they solve."""
        size = len(problem.samples)
        costs = (problem.upper - problem.lower)[:size]
        is_plain = self.kernel.centred and problem.n_groups == 1 and not problem.is_unbounded
        if size <= FEWEST_ROWS or not is_plain:
            return problem
        sides = problem.target.reshape(-1, size)
        epsilon = (sides[1, 0] - sides[0, 0]) / 2 if len(sides) == 2 else None
        target = sides.mean(axis=0) - (0.0 if epsilon is None else sides.mean())
        design = self.design.take(problem.samples)
        design.bias = BIAS_SHARE * float(np.sqrt(self.diagonal[problem.samples].mean())) or 1.0
        loss = RowLoss(
            design, make_terms(target, costs, epsilon=epsilon), costs, free_intercept=True
        )
        minimise(loss, Goal(tol, MOST_ITERATIONS))
        return Stack.of(problem).starting_near(problem.variables_of(loss.beta)).whole


def suits_linear_methods(layout: Layout, n_rows: int, sizes: NDArray) -> bool:
    """Whether problems of these sizes are solved sooner through their weights than by tiles."""
    if sizes.max() <= FEWEST_ROWS:
        return False
    by_descent = sizes.sum() * layout.row_size * DESCENT_SECONDS
    return layout.n_features < sizes.max() or by_descent < n_rows**2 / 2 * layout.entry_seconds
