"""The one problem that every kernel SVM is, stacks of small ones, and their solutions."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.batch import make_all_feasible

COLUMNS = ("samples", "target", "lower", "upper", "group", "start")


@dataclass
class Problem:
    """Minimise ½ βᵀKβ - targetᵀβ, for lower ≤ β ≤ upper, keeping each group's sum as in `start`.

    Each sample has one variable, or two: variable v belongs to `samples[v % len(samples)]`.
    """

    samples: NDArray  # rows of the Gram matrix
    target: NDArray
    lower: NDArray
    upper: NDArray
    group: NDArray  # int8, from 0
    start: NDArray
    n_groups: int = 1
    tol_scale: float = 1.0  # below 1 where the whole solution is small
    has_margin: bool = False  # the groups' biases lie a margin apart, which is to become 1
    has_boundary: bool = False  # free variables' rows are to count as inside it
    offset: float = 0.0  # was taken off the targets, so that they keep their digits
    cold_start: NDArray | None = None  # where `start` is a guess; it has coefficients of zero
    known: tuple[NDArray, NDArray] | None = None  # any coefficients near the start, and their Kβ

    @cached_property
    def is_unbounded(self) -> bool:
        return bool(np.isinf(self.upper - self.lower).any())

    @property
    def is_homogeneous(self) -> bool:
        """Whether all targets are zero, so that the outputs scale with the kernel."""
        return self.has_margin or self.has_boundary

    def per_sample(self, beta: NDArray) -> NDArray:
        """Each sample's coefficient: the sum of its variables."""
        size = len(self.samples)
        return beta.copy() if len(beta) == size else beta[:size] + beta[size:]

    def variables_of(self, coefficients: NDArray) -> NDArray:
        """The β that gives each sample its coefficient, with at most one variable in use."""
        if len(coefficients) == len(self.start):
            return coefficients
        return np.concatenate([np.maximum(coefficients, 0.0), np.minimum(coefficients, 0.0)])


class Stop(IntEnum):
    CONVERGED = 0
    MAX_ITER = auto()  # the user's limit
    TOO_SLOW = auto()  # the solver's own limit
    ROUNDING = auto()  # float64 cannot tell a gap as small as `tol`
    NO_MARGIN = auto()  # within `tol`, but a ν-classifier's margin is smaller than its gap


class Solution(NamedTuple):
    beta: NDArray
    output: NDArray  # Kβ, for each sample
    biases: NDArray  # each group's residual at its free variables
    gap: float
    n_steps: int
    stop: Stop
    history: NDArray  # steps and gap on the way


def middles(extremes: NDArray) -> NDArray:
    """Halfway between each group's top and bottom. One is infinite if nothing can move that way."""
    finite = [[end for end in ends if abs(end) < np.inf] for ends in extremes.tolist()]
    return np.array([sum(ends) / max(1, len(ends)) for ends in finite])


@dataclass
class Stack:
    whole: Problem  # all the arrays, joined
    starts: NDArray  # of each problem's variables, and their end
    tol_scales: NDArray

    def __post_init__(self) -> None:
        if len(self) > 1 and len(self.whole.start) != len(self.whole.samples):
            raise ValueError(
                "A problem with two variables for each sample must be alone in a stack."
            )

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
        if self.whole.known:
            own["known"] = tuple(values[self.span(index)] for values in self.whole.known)
        return replace(self.whole, tol_scale=self.tol_scales[index], **own)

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
    biases: NDArray  # (problems, groups)
    gaps: NDArray
    n_steps: NDArray
    stops: NDArray
    histories: list[NDArray]

    @classmethod
    def of(cls, stack: Stack, solution: Solution) -> "Solutions":
        beta, output, *figures, history = solution
        biases, gaps, n_steps, stops = (np.array([figure]) for figure in figures)
        return cls(stack, beta, output, biases, gaps, n_steps, stops, [history])  # type: ignore[arg-type]

    def margins(self) -> NDArray:
        """What each solution is divided by, so that free support vectors have values of ±1."""
        if not self.stack.whole.has_margin:
            return np.ones(len(self.stack))
        margins = np.abs(self.biases[:, 1] - self.biases[:, 0]) / 2
        return np.where(margins, margins, 1.0)

    def __getitem__(self, index: int) -> Solution:
        own, stop = self.stack.span(index), Stop(self.stops[index])
        figures = self.biases[index], float(self.gaps[index]), int(self.n_steps[index]), stop
        return Solution(self.beta[own], self.output[own], *figures, self.histories[index])

    def __setitem__(self, index: int, solution: Solution) -> None:
        own = self.stack.span(index)
        self.beta[own], self.output[own] = solution.beta, solution.output
        self.biases[index], self.gaps[index] = solution.biases, solution.gap
        self.n_steps[index], self.stops[index] = solution.n_steps, solution.stop
        self.histories[index] = solution.history
