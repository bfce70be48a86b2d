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
    outputs: list[NDArray | None] | None = None  # only if the kernel and the rows are the same

    def sow(self, tasks: Tasks, n_rows: int, cost: float) -> Tasks:
        """The same tasks, each starting near its earlier solution."""
        if len(tasks.sizes) != self.coefficients.shape[0]:
            return tasks
        growth = cost / self.cost if max(cost, self.cost) < np.inf else 1.0
        vector_of = np.full(n_rows + 1, -1)  # the last entry takes the rows that are gone
        vector_of[np.minimum(self.rows, n_rows)] = np.arange(len(self.rows))
        return tasks._replace(
            set_up=lambda span: self._seeded(tasks.set_up(span), span, vector_of, growth)
        )

    def _seeded(self, stack: Stack, span: slice, vector_of: NDArray, growth: float) -> Stack:
        whole, vectors = stack.whole, vector_of[stack.whole.samples]
        seen, coefficients = np.flatnonzero(vectors >= 0), np.zeros(len(vectors))
        if len(seen):
            owners = np.arange(len(stack)).repeat(stack.sizes)[seen]
            coefficients[seen] = self.coefficients[span][owners, vectors[seen]]
        guess = whole.variables_of(coefficients)
        size, growths = np.abs(guess), np.full(len(stack), growth)
        if whole.start.any():  # a ν problem, whose total is given
            totals = stack.sums(size)
            growths = stack.sums(np.abs(whole.start)) / np.where(totals, totals, 1.0)
        elif growth > 1:  # where the data are nearly separable, a higher bound changes little
            is_bounded = size * growth >= (whole.upper - whole.lower) * (1 - 1e-9)
            growths[stack.sums(np.where(is_bounded, size, -size)) < 0] = 1.0
        stack = stack.starting_near(guess * growths.repeat(stack.sizes))
        if self.outputs and (output := self.outputs[span.start]) is not None:
            stack.whole.known = coefficients * growths[0], output * growths[0]
        return stack
