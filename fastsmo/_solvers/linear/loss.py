"""A linear problem: ½ |w|² plus a loss over the rows, in the terms that the methods need."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.descent import sweep
from fastsmo._compiled.losses import Terms, appraise, respond
from fastsmo._solvers.linear.design import Design, RowDesign
from fastsmo._solvers.linear.systems import (
    WIDEST_EXPLICIT,
    RunningHessian,
    solve_explicit,
    solve_implicit,
)

FIRST_SHARPNESS = 0.3  # a kink starts out rounded over about three times the targets' spread
SHARPENING, SHARPEST = 5.0, 1e9


class Loss(ABC):
    """Holds the dual variables `beta`, from which the best weights are `combine()`.

    For Newton's method a kink is rounded off, by tying `beta` to an anchor. Moving the anchor to
    `beta` and sharpening the kink, again and again, is the augmented Lagrangian method.
    """

    design: Design
    width: int  # of the weights
    is_smooth = False
    free_intercept = False  # the last weight has no penalty

    @abstractmethod
    def scores(self, weights: NDArray) -> NDArray: ...

    @abstractmethod
    def combine(self) -> NDArray: ...

    @abstractmethod
    def respond(self, scores: NDArray, direction: NDArray, length: float) -> tuple[float, float]:
        """Sets the duals at a point on a line. Gives the rounded loss's slope and curvature."""

    @abstractmethod
    def appraise(self, scores: NDArray) -> tuple[float, float]:
        """The true loss, and the duals' part of the duality gap."""

    @abstractmethod
    def solve(self, penalty: NDArray, vector: NDArray) -> NDArray:
        """(diag(penalty) + Hessian)⁻¹ vector, at the last response."""

    @abstractmethod
    def anchor(self, sharpen: bool) -> None: ...

    @abstractmethod
    def sweep(self, order: NDArray, firm: float, weights: NDArray, keep: NDArray) -> float:
        """One pass of coordinate descent over the rows `order`."""


class RowLoss(Loss):
    """A hinge or a tube for each row, or its square."""

    def __init__(
        self, design: Design, terms: Terms, costs: NDArray, *, free_intercept: bool = False
    ) -> None:
        self.design, self.terms, self.costs, self.width = design, terms, costs, design.width
        self.free_intercept, self.is_smooth = free_intercept, bool(terms.ridge.any())
        self.beta, self.curving = np.zeros(design.n_rows), np.zeros(design.n_rows, bool)
        self._spread = float(terms.target.std()) or 1.0
        self.sharpness = 2.0 if self.is_smooth else FIRST_SHARPNESS / self._spread
        self.anchor(sharpen=False)

    @cached_property
    def hessian(self) -> RunningHessian:
        """Times `sharpness`, it is the loss's Hessian."""
        return RunningHessian(self.design, self.costs)

    def scores(self, weights: NDArray) -> NDArray:
        return self.design.dot(weights)

    def combine(self) -> NDArray:
        return self.design.combine(self.beta)

    def respond(self, scores: NDArray, direction: NDArray, length: float) -> tuple[float, float]:
        return respond(
            self.terms,
            self._anchor,
            self._tether,
            scores,
            direction,
            length,
            self.beta,
            self.curving,
        )

    def appraise(self, scores: NDArray) -> tuple[float, float]:
        return appraise(self.terms, scores, self.beta)

    def solve(self, penalty: NDArray, vector: NDArray) -> NDArray:
        if self.width <= WIDEST_EXPLICIT or not isinstance(self.design, RowDesign):
            return solve_explicit(self.sharpness * self.hessian.over(self.curving), penalty, vector)
        curved = self.design.take(np.flatnonzero(self.curving))
        factors = self.sharpness * self.costs[self.curving]
        return solve_implicit(
            lambda x: curved.combine(factors * curved.dot(x)),
            curved.squares(factors)[1],
            penalty,
            vector,
        )

    def anchor(self, sharpen: bool) -> None:
        if sharpen and not self.is_smooth:
            self.sharpness = min(SHARPENING * self.sharpness, SHARPEST / self._spread)
        self._anchor = self.beta.copy()
        self._tether = (not self.is_smooth) / (self.sharpness * self.costs)

    def sweep(self, order: NDArray, firm: float, weights: NDArray, keep: NDArray) -> float:
        design = self.design
        assert isinstance(design, RowDesign)
        rows, bias, norms = design.rows, design.bias, design.norms
        return sweep(rows, bias, norms, self.terms, order, firm, self.beta, weights, keep)


def make_terms(
    target: NDArray, costs: NDArray, *, epsilon: float | None = None, squared: bool = False
) -> Terms:
    """A tube of half-width `epsilon` around `target`; or with none, a hinge for targets of ±1."""
    reach = np.full(len(costs), np.inf) if squared else costs
    lower, upper = -reach, reach
    if epsilon is None:
        lower, upper = np.where(target > 0, 0.0, lower), np.where(target > 0, upper, 0.0)
    return Terms(np.array(target, float), lower, upper, squared / (2 * costs), float(epsilon or 0))
