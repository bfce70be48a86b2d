"""An earlier solution, as the start of a new fit."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.feasibility import look_up
from fastsmo._compiled.selection import DUST
from fastsmo._models.tasks import Tasks
from fastsmo._solvers.formulations import pour
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.stack import Stack
from fastsmo._solvers.tiling import weights_of

FULL = 0.999  # of a ν problem's total


class Seeds(NamedTuple):
    """Only a guess: on other data it costs time, and the optimum is the same."""

    rows: NDArray  # the vectors' places among the new training rows
    coefficients: sp.csr_array  # (problems, vectors)
    cost: float  # the C that they were fitted with

    def sow(self, tasks: Tasks, n_rows: int, cost: float) -> Tasks:
        """The same tasks, each starting near its earlier solution."""
        if len(tasks.sizes) != self.coefficients.shape[0]:
            return tasks
        vector_of = np.full(n_rows + 1, -1)  # the last entry takes the rows that are gone
        vector_of[np.minimum(self.rows, n_rows)] = np.arange(len(self.rows))
        earlier = weights_of(self.coefficients)

        def set_up(span: slice) -> Stack:
            stack = tasks.set_up(span)
            vectors, zeros = vector_of[stack.whole.samples], np.zeros(len(self.rows) + 1)
            coefficients = np.empty(len(vectors))
            look_up(earlier, span.start, stack.starts, vectors, zeros, coefficients)
            return _seeded(stack, coefficients, None, _growth(self.cost, cost))

        return tasks._replace(set_up=set_up)


class Trail(NamedTuple):
    """Seeds from the same problems on the same matrix, but for C or nu. Their Kβ still holds."""

    states: NDArray  # as `Machines` keeps them
    cost: float

    def sow(self, tasks: Tasks, n_rows: int, cost: float) -> Tasks:
        firsts = tasks.sizes.cumsum() - tasks.sizes

        def set_up(span: slice) -> Stack:
            stack = tasks.set_up(span)
            coefficients, outputs = self.states[firsts[span.start] :][: len(stack.whole.samples)].T
            return _seeded(stack, coefficients, outputs, _growth(self.cost, cost))

        return tasks._replace(set_up=set_up)


def _with_overlap(problem: Problem, guess: NDArray) -> NDArray:
    """A ν-regressor's tube may have no width. The rest of its total then lies on both sides."""
    costs = problem.upper[: len(problem.samples)]
    coefficients = problem.per_sample(guess).clip(-costs, costs)
    rest = (np.abs(problem.start).sum() - np.abs(coefficients).sum()) / 2
    overlap = pour(costs - np.abs(coefficients), rest)
    return problem.variables_of(coefficients) + np.concatenate([overlap, -overlap])


def _growth(earlier_cost: float, cost: float) -> float:
    return cost / earlier_cost if max(cost, earlier_cost) < np.inf else 1.0


def _seeded(stack: Stack, coefficients: NDArray, outputs: NDArray | None, growth: float) -> Stack:
    whole, guess = stack.whole, stack.whole.variables_of(coefficients)
    widths = whole.upper - whole.lower
    size, growths = np.abs(guess), np.full(len(stack), growth)
    if not whole.is_homogeneous and growth > 1:
        # Where the data are nearly separable, a higher bound changes little.
        is_bounded = size * growth >= widths * (1 - 1e-9)
        growths[stack.sums(np.where(is_bounded, size, -size)) < 0] = 1.0
    has_overlap = False
    if whole.start.any():  # a ν problem, whose total is given
        totals, wanted = stack.sums(size), stack.sums(np.abs(whole.start))
        has_overlap = not whole.is_homogeneous and totals[0] * growth < FULL * wanted[0]
        growths = growths if has_overlap else wanted / np.where(totals, totals, 1.0)
    factors = growths.repeat(stack.sizes)
    # A bound times the growth is the new bound only to rounding.
    size *= factors
    guess = np.copysign(np.where(np.abs(size - widths) <= DUST * size, widths, size), guess)
    stack = stack.starting_near(_with_overlap(whole, guess) if has_overlap else guess)
    if outputs is not None:
        stack.whole.known = whole.per_sample(guess), outputs * factors[: len(outputs)]
    return stack
