"""An earlier solution, as the start of a new fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._models.training import Task
from fastsmo._solvers.problem import Problem


@dataclass(frozen=True)
class Seeds:
    """Only a guess: on other data it costs time, and the optimum is the same."""

    rows: NDArray  # the vectors' places among the new training rows
    coefficients: sp.csr_array  # (problems, vectors)
    cost: float  # the C that they were fitted with
    outputs: list[NDArray | None] | None = None  # only if the kernel and the rows are the same

    def sow(self, tasks: list[Task], n_rows: int, cost: float) -> list[Task]:
        """The same tasks, each starting near its earlier solution."""
        if len(tasks) != self.coefficients.shape[0]:
            return tasks
        growth = cost / self.cost if max(cost, self.cost) < np.inf else 1.0
        return [
            replace(task, set_up=partial(self._seeded, task, index, n_rows, growth))
            if task.set_up
            else task
            for index, task in enumerate(tasks)
        ]

    def _seeded(self, task: Task, index: int, n_rows: int, growth: float) -> Problem:
        assert task.set_up
        problem, own = task.set_up(), slice(*self.coefficients.indptr[index : index + 2])
        by_row = np.zeros(n_rows + 1)  # the last entry takes the rows that are gone
        by_row[np.minimum(self.rows[self.coefficients.indices[own]], n_rows)] = (
            self.coefficients.data[own]
        )
        coefficients = by_row[problem.samples]
        guess = problem.variables_of(coefficients)
        if problem.start.any():  # a ν problem, whose total is given
            growth = np.abs(problem.start).sum() / (np.abs(guess).sum() or 1.0)
        elif growth > 1:
            size = np.abs(guess)
            is_bounded = size * growth >= (problem.upper - problem.lower) * (1 - 1e-9)
            if size[is_bounded].sum() < size[~is_bounded].sum():
                growth = 1.0  # nearly separable: a higher bound changes little
        problem = problem.starting_near(guess * growth)
        if self.outputs and (output := self.outputs[index]) is not None:
            problem.known = coefficients * growth, output * growth
        return problem
