"""The five kernel SVMs, each as a `Problem`.

The ν forms follow Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms"
(2000), and the one-class form Schölkopf et al., "Estimating the support of a high-dimensional
distribution" (2001). All are scaled as in LIBSVM, so that `tol` means the same, except that it
shrinks where the whole solution is small.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._matrix import GOLDEN
from fastsmo._solvers.problem import Problem, Stack
from fastsmo._solvers.spread import median_and_spread

BOUNDARY_SHARE = 0.5  # of `tol`, for a one-class solver. The rest is room to lower the offset.


class Subsets(NamedTuple):
    """The rows of some problems, end to end."""

    starts: NDArray  # of each problem, and their end
    samples: NDArray
    y: NDArray  # for a classifier, whether the row is positive
    weights: NDArray
    costs: NDArray  # the weights, times those of the classes
    folds: NDArray | None = None  # for probabilities, a row for each sample: see `calibration.py`


class Formulation(ABC):
    C: float = 1.0
    n_sides: ClassVar[int] = 1  # variables for each row
    sums_to_zero: ClassVar[bool] = True  # whether Σβ = 0
    has_targets: ClassVar[bool] = True  # or else the objective is ½ βᵀKβ alone
    ignores_idle_rows: ClassVar[bool] = False  # a row with β = 0 can go, and nothing changes

    @abstractmethod
    def problem(
        self, samples: NDArray, y: NDArray, weights: NDArray, costs: NDArray
    ) -> Problem: ...

    def stack(self, subsets: Subsets) -> Stack:
        spans = (slice(*ends) for ends in pairwise(subsets.starts.tolist()))
        return Stack.of(*(self.problem(*(own[at] for own in subsets[1:5])) for at in spans))  # type: ignore[index]


@dataclass(frozen=True)
class Classification(Formulation):
    C: float = 1.0
    ignores_idle_rows = True

    def problem(self, samples: NDArray, y: NDArray, weights: NDArray, costs: NDArray) -> Problem:
        bounds, size = self.C * costs, len(samples)
        lower, upper = np.where(y, 0.0, -bounds), np.where(y, bounds, 0.0)
        signs = np.where(y, 1.0, -1.0)
        return Problem(samples, signs, lower, upper, np.zeros(size, np.int8), np.zeros(size))

    def stack(self, subsets: Subsets) -> Stack:
        whole = self.problem(subsets.samples, subsets.y, subsets.weights, subsets.costs)
        return Stack(whole, subsets.starts, np.ones(len(subsets.starts) - 1))


@dataclass(frozen=True)
class NuClassification(Formulation):
    """Σα = ν Σ weights, half of it in each class."""

    nu: float
    has_targets = False

    def problem(self, samples: NDArray, y: NDArray, weights: NDArray, costs: NDArray) -> Problem:
        total, room = self.nu * weights.sum(), min(costs[y].sum(), costs[~y].sum())
        if total / 2 > room * (1 + 1e-12):
            raise ValueError(
                "specified nu is infeasible: the lighter of two classes has too little weight. "
                f"nu can be at most {2 * room / total:.3g} times what it is."
            )
        return replace(
            Classification().problem(samples, y, weights, costs),
            target=np.zeros(len(samples)),
            group=(~y).astype(np.int8),
            n_groups=2,
            start=feasible_start(costs * y, total / 2) - feasible_start(costs * ~y, total / 2),
            tol_scale=min(1.0, total),
            has_margin=True,
        )


@dataclass(frozen=True)
class Regression(Formulation):
    """A sample's first variable pulls the prediction up to the tube, and its second down."""

    epsilon: float
    C: float = 1.0
    n_sides, ignores_idle_rows = 2, True

    def problem(self, samples: NDArray, y: NDArray, weights: NDArray, costs: NDArray) -> Problem:
        zeros, (median, spread) = np.zeros(len(samples)), median_and_spread(y)
        return Problem(
            samples,
            target=np.concatenate([y - median - self.epsilon, y - median + self.epsilon]),
            lower=np.concatenate([zeros, -self.C * costs]),
            upper=np.concatenate([self.C * costs, zeros]),
            group=np.zeros(2 * len(samples), np.int8),
            start=np.zeros(2 * len(samples)),
            tol_scale=min(1.0, spread),
            offset=median,
        )


@dataclass(frozen=True)
class NuRegression(Formulation):
    """Each side's sum is fixed, and the tube's width follows."""

    nu: float
    C: float = 1.0
    n_sides = 2

    def problem(self, samples: NDArray, y: NDArray, weights: NDArray, costs: NDArray) -> Problem:
        half = feasible_start(bounds := self.C * costs, self.nu * bounds.sum() / 2)
        return replace(
            Regression(0.0, self.C).problem(samples, y, weights, costs),
            group=np.repeat(np.array([0, 1], np.int8), len(samples)),
            n_groups=2,
            start=np.concatenate([half, -half]),
        )


@dataclass(frozen=True)
class OneClass(Formulation):
    nu: float
    sums_to_zero = has_targets = False

    def problem(self, samples: NDArray, y: NDArray, weights: NDArray, costs: NDArray) -> Problem:
        total = self.nu * costs.sum()
        return replace(
            Classification().problem(samples, np.ones(len(samples), bool), weights, costs),
            target=np.zeros(len(samples)),
            start=feasible_start(costs, total),
            tol_scale=BOUNDARY_SHARE * min(1.0, total),
            has_boundary=True,
        )


def feasible_start(room: NDArray, total: float) -> NDArray:
    """Fills rows up to `total`, in an order spread over them: sorted rows make a poor start."""
    order = np.argsort((np.arange(len(room)) * GOLDEN) % 1)
    left = total - (room[order].cumsum() - room[order])
    start = np.empty(len(room))
    start[order] = np.where(left > 1e-13 * total, np.minimum(left, room[order]), 0.0)
    return start
