"""An earlier solution, as the start of a new fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.batch import look_up
from fastsmo._compiled.selection import SLACK
from fastsmo._operators.base import weights_of
from fastsmo._solvers.formulations import feasible_start
from fastsmo._solvers.problem import Problem, Stack

FULL = 0.999  # of a ν problem's total

# Takes a run of problems and the first one's index, and starts each near its earlier solution.
Starter = Callable[[Stack, int], Stack]


class WarmStart(NamedTuple):
    """Only a guess: on other data it costs time, and the optimum is the same."""

    rows: NDArray  # the vectors' places among the new training rows
    coefficients: sp.csr_array  # (problems, vectors)
    cost: float  # the C that they were fitted with

    def starter(self, sizes: NDArray, n_rows: int, cost: float) -> Starter:
        if len(sizes) != self.coefficients.shape[0]:
            return lambda stack, _: stack
        vector_of = np.full(n_rows + 1, -1)  # the last entry takes the rows that are gone
        vector_of[np.minimum(self.rows, n_rows)] = np.arange(len(self.rows))
        earlier = weights_of(self.coefficients)

        def start(stack: Stack, first: int) -> Stack:
            vectors, zeros = vector_of[stack.whole.samples], np.zeros(len(self.rows) + 1)
            coefficients = np.empty(len(vectors))
            look_up(earlier, first, stack.starts, vectors, zeros, coefficients)
            return _started(stack, coefficients, None, _growth(self.cost, cost))

        return start


class PathWarmStart(NamedTuple):
    """The same problems on the same matrix, but for C or nu. Their Kβ still holds."""

    states: NDArray  # as `Machines` keeps them
    cost: float

    def starter(self, sizes: NDArray, n_rows: int, cost: float) -> Starter:
        starts = sizes.cumsum() - sizes

        def start(stack: Stack, first: int) -> Stack:
            coefficients, outputs = self.states[starts[first] :][: len(stack.whole.samples)].T
            return _started(stack, coefficients, outputs, _growth(self.cost, cost))

        return start


class FoldWarmStart(NamedTuple):
    """Solutions on nearly the same rows of the same matrix. Both are (problems, all rows)."""

    coefficients: NDArray  # zero outside the problem's rows
    outputs: NDArray

    def starter(self, sizes: NDArray, n_rows: int, cost: float) -> Starter:
        def start(stack: Stack, first: int) -> Stack:
            problems = first + np.arange(len(stack))
            own = problems.repeat(sizes[problems]), stack.whole.samples
            return _started(stack, self.coefficients[own], self.outputs[own], 1.0)

        return start


def _with_overlap(problem: Problem, guess: NDArray) -> NDArray:
    """A ν-regressor's tube may have no width. The rest of its total then lies on both sides."""
    costs = problem.upper[: len(problem.samples)]
    coefficients = problem.per_sample(guess).clip(-costs, costs)
    rest = (np.abs(problem.start).sum() - np.abs(coefficients).sum()) / 2
    overlap = feasible_start(costs - np.abs(coefficients), rest)
    return problem.variables_of(coefficients) + np.concatenate([overlap, -overlap])


def _growth(earlier_cost: float, cost: float) -> float:
    return cost / earlier_cost if max(cost, earlier_cost) < np.inf else 1.0


def _started(stack: Stack, coefficients: NDArray, outputs: NDArray | None, growth: float) -> Stack:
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
    guess = np.copysign(np.where(np.abs(size - widths) <= SLACK * size, widths, size), guess)
    stack = stack.starting_near(_with_overlap(whole, guess) if has_overlap else guess)
    if outputs is not None:
        stack.whole.known = whole.per_sample(guess), outputs * factors[: len(outputs)]
    return stack
