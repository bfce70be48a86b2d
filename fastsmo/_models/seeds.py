"""An earlier solution, as the start of a new fit."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._models.tasks import Tasks
from fastsmo._solvers.stack import Stack


@dataclass(frozen=True)
class Seeds:
    """Only a guess: on other data it costs time, and the optimum is the same."""

    rows: NDArray  # the vectors' places among the new training rows
    coefficients: sp.csr_array  # (problems, vectors)
    cost: float  # the C that they were fitted with
    outputs: NDArray | None = None  # the machines' own, if the kernel and the problems are the same

    def sow(self, tasks: Tasks, n_rows: int, cost: float) -> Tasks:
        """The same tasks, each starting near its earlier solution."""
        if len(tasks.sizes) != self.coefficients.shape[0]:
            return tasks
        growth = cost / self.cost if max(cost, self.cost) < np.inf else 1.0
        vector_of = np.full(n_rows + 1, -1)  # the last entry takes the rows that are gone
        vector_of[np.minimum(self.rows, n_rows)] = np.arange(len(self.rows))
        firsts = tasks.sizes.cumsum() - tasks.sizes

        def set_up(span: slice) -> Stack:
            stack = tasks.set_up(span)
            vectors = vector_of[stack.whole.samples]
            outputs = None if self.outputs is None else self.outputs[firsts[span.start] :]
            return _seeded(stack, _lookup(self.coefficients[span], vectors, stack), outputs, growth)

        return tasks._replace(set_up=set_up)


def _lookup(coefficients: sp.csr_array, vectors: NDArray, stack: Stack) -> NDArray:
    """Each sample's coefficient in its own problem, from its vector's number or -1."""
    seen, found = np.flatnonzero(vectors >= 0), np.zeros(len(vectors))
    if len(seen):
        found[seen] = coefficients[np.arange(len(stack)).repeat(stack.sizes)[seen], vectors[seen]]
    return found


def _seeded(stack: Stack, coefficients: NDArray, outputs: NDArray | None, growth: float) -> Stack:
    whole, guess = stack.whole, stack.whole.variables_of(coefficients)
    size, growths = np.abs(guess), np.full(len(stack), growth)
    if whole.start.any():  # a ν problem, whose total is given
        totals = stack.sums(size)
        growths = stack.sums(np.abs(whole.start)) / np.where(totals, totals, 1.0)
    elif growth > 1:  # where the data are nearly separable, a higher bound changes little
        is_bounded = size * growth >= (whole.upper - whole.lower) * (1 - 1e-9)
        growths[stack.sums(np.where(is_bounded, size, -size)) < 0] = 1.0
    factors = growths.repeat(stack.sizes)
    stack, own = stack.starting_near(guess * factors), slice(len(coefficients))
    if outputs is not None:
        stack.whole.known = coefficients * factors[own], outputs[own] * factors[own]
    return stack
