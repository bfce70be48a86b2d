"""The one problem that every kernel SVM is, and what a solver returns for it."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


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
    has_margin: bool = False  # the groups' levels lie a margin apart, which is to become 1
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
    levels: NDArray  # each group's residual at its free variables
    gap: float
    n_steps: int
    stop: Stop
    history: NDArray  # steps and gap on the way


def middles(extremes: NDArray) -> NDArray:
    """Halfway between each group's top and bottom. One is infinite if nothing can move that way."""
    finite = [[end for end in ends if abs(end) < np.inf] for ends in extremes.tolist()]
    return np.array([sum(ends) / max(1, len(ends)) for ends in finite])
