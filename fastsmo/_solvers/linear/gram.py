"""The linear kernel's matrix, used through its weights, and a near-optimal start for SMO."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Computed, Gathered
from fastsmo._compiled.losses import Terms
from fastsmo._compiled.samples import Rows
from fastsmo._compiled.tiles import Weights
from fastsmo._solvers.encoding import Encoder
from fastsmo._solvers.gram import ComputedGram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.design import PIECE_ENTRIES, RowDesign
from fastsmo._solvers.linear.loss import RowLoss, make_terms
from fastsmo._solvers.linear.methods import Goal, minimise
from fastsmo._solvers.matrix import Matrix, read_only, spread_evenly
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.stack import Stack
from fastsmo._solvers.workers import Workers, cut

FEWEST_ROWS = 2048  # a smaller problem is a single block, which SMO solves sooner
DESCENT_SECONDS = 100e-9  # for each value, in all the passes of a typical descent
MOST_ITERATIONS = 1000  # SMO finishes whatever is left
NEAR_ORIGIN = 4.0  # its squared length, beside a row's squared distance from it
BIAS_SHARE = 0.3  # the constant feature, beside a typical row's length


class LinearGram:
    """K β is X (Xᵀβ), so a product costs a pass over the rows and not one for each pair.

    K(x, z) is x·z plus an offset for each. The rows are the user's own, unless a copy that is
    measured from the origin has far fewer values or far more digits.
    """

    dtype, is_dear = np.dtype(np.float64), False

    def __init__(self, X: Matrix, layout: Layout, kernel: Kernel, workers: Workers) -> None:
        self.X, self.layout, self.kernel, self.workers = X, layout, kernel, workers
        encoder, origin = Encoder(layout, kernel, np.float64), np.append(layout.origin, 0.0)
        rows, n_rows = layout.rows(X), X.shape[0]
        distance = np.median(encoder(rows, spread_evenly(n_rows, 64), workers).norms)
        with np.errstate(over="ignore", invalid="ignore"):  # `checked` reports it
            squared_origin = float(np.square(layout.origin[layout.shifted]).sum())
            if squared_origin > NEAR_ORIGIN * distance * layout.is_full:
                samples = encoder(rows, np.arange(n_rows), workers)
                ends = samples.starts[:, 0].copy(), samples.starts[:, -1].copy()
                rows = Rows(
                    read_only(samples.values), read_only(samples.features), *ends, layout.is_full
                )
                self.design = RowDesign(rows, int(layout.frame.bounds[-1]), 0.0, workers)
                self.offsets, extent = samples.offsets, encoder.extent(samples)
                self.diagonal = samples.norms + 2 * self.offsets
            else:
                self.design, self.offsets = (
                    RowDesign(rows, layout.n_features, 0.0, workers),
                    np.zeros(n_rows),
                )
                if kernel.centred and squared_origin:
                    self.offsets = squared_origin / 2 - self.design.dot(origin)
                extent = self.design.squares(np.ones(n_rows))[0]
                self.diagonal = extent + 2 * self.offsets
                extent += squared_origin
            self.sizes, self.units = kernel.rounding(extent, layout.sum_growth)
            self.units *= np.finfo(np.float64).eps

    def product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        total, sums = self.design.take(rows).combine(weights), np.empty(len(columns))
        constant = (weights * self.offsets[rows]).sum()
        for span in cut(len(columns), 1 + len(columns) // PIECE_ENTRIES):
            own = columns[span]
            sums[span] = (
                self.design.take(own).dot(total) + constant + weights.sum() * self.offsets[own]
            )
        return sums

    exact_product = product

    def source(self, members: NDArray, rows: BlockRows) -> Computed | Gathered:
        block = ComputedGram(self.X[members], self.layout, self.kernel, np.float64, self.workers)
        return block.source(np.arange(len(members)), rows)

    def source_for_any(self, size: int) -> Computed:
        return self._computed.source_for_any(size)

    def in_double(self) -> "LinearGram":
        return self

    @cached_property
    def _computed(self) -> ComputedGram:
        return ComputedGram(self.X, self.layout, self.kernel, np.float64, self.workers)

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
        if epsilon is None:
            terms = Terms(problem.target, problem.lower, problem.upper, np.zeros(size), 0.0)
        else:
            terms = make_terms(sides.mean(axis=0), costs, epsilon=epsilon)
        design = self.design.take(problem.samples)
        design.bias = (
            BIAS_SHARE * float(np.sqrt(np.square(self.sizes[problem.samples]).mean())) or 1.0
        )
        loss = RowLoss(design, terms, costs, free_intercept=True)
        minimise(loss, Goal(tol, MOST_ITERATIONS))
        beta = problem.variables_of(loss.beta)
        del loss, design, terms, costs  # as large as X, where it is narrow
        return Stack.of(problem).starting_near(beta).whole


def suits_linear_methods(layout: Layout, n_rows: int, sizes: NDArray) -> bool:
    """Whether problems of these sizes are solved sooner through their weights than by tiles."""
    if sizes.max() <= FEWEST_ROWS:
        return False
    by_descent = sizes.sum() * layout.row_size * DESCENT_SECONDS
    return layout.n_features < sizes.max() or by_descent < n_rows**2 / 2 * layout.entry_seconds
