"""Problems of one formulation laid end to end, so that many small ones cost no Python each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.feasibility import make_all_feasible
from fastsmo._solvers.problem import Problem, Solution, Stop

COLUMNS = ("samples", "target", "lower", "upper", "group", "start")


@dataclass
class Stack:
    """A problem with two variables for each sample is always alone in its stack."""

    whole: Problem  # all the arrays, joined
    starts: NDArray  # of each problem's variables, and their end
    tol_scales: NDArray

    @classmethod
    def of(cls, *problems: Problem) -> "Stack":
        whole, starts = problems[0], np.array([0, *(len(one.start) for one in problems)]).cumsum()
        if len(problems) > 1:
            joined = {name: np.concatenate([vars(p)[name] for p in problems]) for name in COLUMNS}
            whole = replace(whole, **joined)  # type: ignore[arg-type]
        return cls(whole, starts, np.array([problem.tol_scale for problem in problems]))

    def __len__(self) -> int:
        return len(self.tol_scales)

    def __getitem__(self, index: int) -> Problem:
        if len(self) == 1:
            return self.whole
        own = {name: vars(self.whole)[name][self.span(index)] for name in COLUMNS}
        if self.whole.cold_start is not None:
            own["cold_start"] = self.whole.cold_start[self.span(index)]
        return replace(self.whole, tol_scale=self.tol_scales[index], known=None, **own)

    @cached_property
    def sizes(self) -> NDArray:
        return self.starts[1:] - self.starts[:-1]

    def span(self, index: int) -> slice:
        """A problem's variables, or its samples."""
        return slice(self.starts[index], self.starts[index + 1])

    def sums(self, values: NDArray) -> NDArray:
        """For each problem, the sum of the values of its variables."""
        return np.add.reduceat(values, self.starts[:-1])

    def starting_near(self, beta: NDArray) -> "Stack":
        """The same problems, from feasible points that differ from `beta` in few variables."""
        whole, start = self.whole, beta.astype(float)
        by_group = [self.sums(whole.start * (whole.group == at)) for at in range(whole.n_groups)]
        sums = np.column_stack(by_group)
        make_all_feasible(start, whole.lower, whole.upper, whole.group, sums, self.starts)
        cold_start = None if whole.per_sample(whole.start).any() else whole.start
        return replace(self, whole=replace(whole, start=start, cold_start=cold_start))

    def tighter(self, factor: float) -> "Stack":
        whole = replace(self.whole, tol_scale=factor * self.whole.tol_scale)
        return Stack(whole, self.starts, factor * self.tol_scales)


@dataclass
class Solutions:
    """A `Solution` for each problem of a stack."""

    stack: Stack
    beta: NDArray
    output: NDArray
    levels: NDArray  # (problems, groups)
    gaps: NDArray
    n_steps: NDArray
    stops: NDArray
    histories: list[NDArray]

    @classmethod
    def of(cls, stack: Stack, solution: Solution) -> "Solutions":
        beta, output, *figures, history = solution
        levels, gaps, n_steps, stops = (np.array([figure]) for figure in figures)
        return cls(stack, beta, output, levels, gaps, n_steps, stops, [history])  # type: ignore[arg-type]

    def __getitem__(self, index: int) -> Solution:
        own, stop = self.stack.span(index), Stop(self.stops[index])
        figures = self.levels[index], float(self.gaps[index]), int(self.n_steps[index]), stop
        return Solution(self.beta[own], self.output[own], *figures, self.histories[index])

    def __setitem__(self, index: int, solution: Solution) -> None:
        own = self.stack.span(index)
        self.beta[own], self.output[own] = solution.beta, solution.output
        self.levels[index], self.gaps[index] = solution.levels, solution.gap
        self.n_steps[index], self.stops[index] = solution.n_steps, solution.stop
        self.histories[index] = solution.history
