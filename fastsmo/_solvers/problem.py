"""The one problem that every kernel SVM is, and what a solver returns for it."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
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
    has_margin: bool = False  # the groups' levels lie a margin apart, which is to become 1

    @cached_property
    def is_unbounded(self) -> bool:
        return bool(np.isinf(self.upper - self.lower).any())

    def per_sample(self, beta: NDArray) -> NDArray:
        """Each sample's coefficient: the sum of its variables."""
        size = len(self.samples)
        return beta.copy() if len(beta) == size else beta[:size] + beta[size:]

    def starting_near(self, beta: NDArray) -> "Problem":
        """The same problem, from a feasible point that differs from `beta` in few variables."""
        beta = np.clip(beta, self.lower, self.upper)
        for group in range(self.n_groups):
            members = np.flatnonzero(self.group == group)
            excess = beta[members].sum() - self.start[members].sum()
            if abs(excess) <= 1e-14 * np.abs(beta[members]).sum():
                continue
            bound = (self.lower if excess > 0 else self.upper)[members]
            # Shrink coefficients that are in use before any new one is made.
            for stop in np.where(beta[members] * excess > 0, 0.0, beta[members]), bound:
                room = np.abs(beta[members] - stop)
                moves = fill(room, abs(excess))
                beta[members] = np.where(
                    moves == room, stop, beta[members] - np.sign(excess) * moves
                )
                if room.sum() >= abs(excess):
                    break
                excess -= np.sign(excess) * room.sum()
        return replace(self, start=beta)


def fill(room: NDArray, total: float) -> NDArray:
    """Pours `total` into each `room` in turn."""
    before = np.concatenate([[0.0], np.cumsum(room[:-1])])
    left = total - before
    return np.where(left > 1e-13 * total, np.minimum(left, room), 0.0)


class Stop(Enum):
    CONVERGED = auto()
    MAX_ITER = auto()  # the user's limit
    TOO_SLOW = auto()  # the solver's own limit
    ROUNDING = auto()  # float64 cannot tell a gap as small as `tol`
    NO_MARGIN = auto()  # within `tol`, but a ν-classifier's margin is smaller than its gap


@dataclass(frozen=True)
class Solution:
    beta: NDArray
    output: NDArray  # Kβ, for each sample
    levels: NDArray  # each group's residual at its free variables
    gap: float
    n_steps: int
    stop: Stop
    history: list[tuple[int, float]] = field(default_factory=list)  # (steps, gap) by round


def find_levels(problem: Problem, beta: NDArray, output: NDArray, extremes: NDArray) -> NDArray:
    """The mean residual of each group's free variables, or else the middle of its extremes."""
    levels = middles(extremes)
    free = np.flatnonzero((beta > problem.lower) & (beta < problem.upper))
    residual = problem.target[free] - output[free % len(output)]
    for group in range(len(levels)):
        if len(own := residual[problem.group[free] == group]):
            levels[group] = own.sum() / len(own)
    return levels


def middles(extremes: NDArray) -> NDArray:
    """Halfway between each group's top and bottom. One is infinite if nothing can move that way."""
    finite = [[end for end in ends if abs(end) < np.inf] for ends in extremes.tolist()]
    return np.array([sum(ends) / max(1, len(ends)) for ends in finite])
