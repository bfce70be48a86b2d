"""A linear problem: ½ |w|² plus a loss over the rows, in the terms that the methods need."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.linear import Terms, loss_and_gap, sweep, update_duals
from fastsmo._operators.design import Design, RowDesign
from fastsmo._planner import ITERATION_SECONDS
from fastsmo._solvers.linear import systems
from fastsmo._solvers.linear.systems import RunningHessian, factorising_seconds
from fastsmo._solvers.spread import median_and_spread

FIRST_SHARPNESS = 0.3  # a kink starts out rounded over about three times the targets' spread
SHARPENING, SHARPEST = 5.0, 1e9
NEWTON_SHARE = 1e-3
ROUNDING = 1e-14  # of the objective
FAR = 10.0  # times the targets' spread; a wild target would otherwise loosen a relative `tol`
FEWEST_ITERATIONS = 20  # of conjugate gradients, in any run of them
STIFFEST_BY_ROWS = 1e11  # curvature × |x|²; Woodbury's identity loses that factor in precision


@dataclass(frozen=True)
class Stopping:
    tol: float
    max_iter: int

    def aim(self, has_free_intercept: bool) -> float:
        """The relative gap for a second-order method, which gains digits almost for free."""
        # With a free intercept `tol` bounds residuals, which takes a gap of about its square.
        return max(NEWTON_SHARE * self.tol ** (1 + has_free_intercept), ROUNDING)


class Outcome(NamedTuple):
    weights: NDArray
    n_iter: int
    converged: bool


class Loss(ABC):
    """Holds the dual variables `beta`, from which the best weights are `combine()`.

    For Newton's method a kink is rounded off, by tying `beta` to an anchor. Moving the anchor to
    `beta` and sharpening the kink, again and again, is the augmented Lagrangian method.
    """

    design: Design
    width: int  # of the weights
    beta: Any = None
    seconds = 0.0  # that `solve` has taken, as modelled
    is_smooth = False
    free_intercept = False  # the last weight has no penalty

    @cached_property
    def penalised(self) -> NDArray:
        return np.append(np.ones(self.width - 1), not self.free_intercept)

    def proximal_term(self) -> float:
        """Σ proximal_weight (β - anchor)²: how far the duals have moved from their anchor."""
        return np.inf

    def objective(self, weights: NDArray, *, is_l1: bool = False) -> float:
        penalty = np.abs(weights).sum() if is_l1 else weights @ weights / 2
        return float(self.loss_and_gap(self.scores(weights))[0] + penalty)

    def start_from(self, duals: NDArray | None) -> None:  # noqa: B027
        """Takes an earlier problem's `duals` as its own, where they are better than none."""

    def first_weights(self) -> NDArray:
        """`combine()`, before any step."""
        return np.zeros(self.width)

    def descent_gap(self, weights: NDArray, scores: NDArray | None = None) -> float:
        """The duality gap as a share of the objective, where `weights` are `combine()`."""
        value, gap = self.loss_and_gap(self.scores(weights) if scores is None else scores)
        return gap / (value + weights @ weights / 2 or 1.0)

    @abstractmethod
    def scores(self, weights: NDArray) -> NDArray: ...

    @abstractmethod
    def combine(self) -> NDArray: ...

    @abstractmethod
    def update_duals(
        self, scores: NDArray, direction: NDArray, length: float
    ) -> tuple[float, float]:
        """Sets the duals at a point on a line. Gives the rounded loss's slope and curvature."""

    @abstractmethod
    def loss_and_gap(self, scores: NDArray) -> tuple[float, float]:
        """The true loss, and the duals' part of the duality gap."""

    @abstractmethod
    def solve(self, penalty: NDArray, vector: NDArray) -> NDArray:
        """(diag(penalty) + Hessian)⁻¹ vector, at the last response."""

    @abstractmethod
    def anchor(self, sharpen: bool) -> None: ...

    @abstractmethod
    def sweep(self, order: NDArray, shrink_margin: float, weights: NDArray, keep: NDArray) -> float:
        """One pass of coordinate descent over the rows `order`."""


class RowLoss(Loss):
    """A hinge or a tube for each row, or its square."""

    def __init__(
        self, design: Design, terms: Terms, costs: NDArray, *, free_intercept: bool = False
    ) -> None:
        self.design, self.terms, self.costs, self.width = design, terms, costs, design.width
        self.free_intercept, self.is_smooth = free_intercept, bool(terms.ridge.any())
        self.beta, self.is_curved = np.zeros(design.n_rows), np.zeros(design.n_rows, bool)
        is_tube = np.array_equal(terms.lower, -terms.upper)
        self.spread = median_and_spread(terms.target)[1] if is_tube else 1.0
        self._far = FAR * self.spread if is_tube and not self.is_smooth else np.inf
        self.sharpness = 2.0 if self.is_smooth else FIRST_SHARPNESS / self.spread
        self._iterates = True  # until conjugate gradients have once been too slow
        self.anchor(sharpen=False)

    @cached_property
    def hessian(self) -> RunningHessian:
        """Times `sharpness`, it is the loss's Hessian."""
        return RunningHessian(self.design, self.costs)

    def take(self, rows: NDArray) -> "RowLoss":
        assert isinstance(self.design, RowDesign)
        terms = Terms._make([*(own[rows] for own in self.terms[:-1]), self.terms.epsilon])
        loss = RowLoss(self.design.take(rows), terms, self.costs[rows])
        loss.beta[:] = self.beta[rows]
        return loss

    def start_from(self, duals: NDArray | None) -> None:
        if duals is None:
            return
        terms, beta = self.terms, np.append(duals, self.beta[len(duals) :])[: len(self.beta)]
        beta = beta.clip(terms.lower, terms.upper)
        with np.errstate(over="ignore", invalid="ignore"):
            # The dual objective along the ray through β is a parabola.
            weights, ridge = self.design.combine(beta), terms.ridge * beta @ beta
            slope = beta @ terms.target - terms.epsilon * np.abs(beta).sum()
            if 0 < (length := slope / (weights @ weights + ridge or np.inf)) < np.inf:
                self.beta[:] = beta * (length if self.is_smooth else min(1.0, length))

    def first_weights(self) -> NDArray:
        return self.combine() if self.beta.any() else np.zeros(self.width)

    def proximal_term(self) -> float:
        return float(self._proximal_weight @ np.square(self.beta - self._anchor)) or np.inf

    def relative_gap(self, weights: NDArray, *, is_l1: bool = False) -> float:
        """The duality gap between `weights` and `beta`, as a share of the objective."""
        (value, gap), pull = self.loss_and_gap(self.scores(weights)), self.combine()
        if is_l1:
            value += np.abs(weights).sum()
            return float(1 - self.l1_dual_objective(pull) / value)
        weights = self.penalised * weights
        return float((gap + np.square(pull - weights).sum() / 2) / (value + weights @ weights / 2))

    def l1_dual_objective(self, pull: NDArray) -> float:
        """For a smooth loss with the L1 penalty. `pull` is `combine()`."""
        beta = self.beta / max(1.0, np.abs(pull).max())  # feasible: no feature pulls by more than 1
        return float(beta @ (self.terms.target - self.terms.ridge * beta / 2))

    def scores(self, weights: NDArray) -> NDArray:
        return self.design.dot(weights)

    def combine(self) -> NDArray:
        return self.design.combine(self.beta)

    def update_duals(
        self, scores: NDArray, direction: NDArray, length: float
    ) -> tuple[float, float]:
        anchor, duals = (self._anchor, self._proximal_weight), (self.beta, self.is_curved)
        return update_duals(self.terms, *anchor, scores, direction, length, *duals)

    def loss_and_gap(self, scores: NDArray) -> tuple[float, float]:
        return loss_and_gap(self.terms, scores, self.beta, self._far)

    def solve(self, penalty: NDArray, vector: NDArray) -> NDArray:
        """By iteration while that is quicker than factorising, among the features or the rows."""
        design, seconds = self.design, factorising_seconds(0, self.width)[0]
        if isinstance(design, RowDesign) and seconds > FEWEST_ITERATIONS * ITERATION_SECONDS:
            rows = np.flatnonzero(self.is_curved)
            curved, factors = design.take(rows), self.sharpness * self.costs[rows]
            by_rows = factorising_seconds(len(rows), self.width)[1]
            is_by_rows = by_rows < seconds and factors @ design.norms[rows] < STIFFEST_BY_ROWS
            seconds = by_rows if is_by_rows else seconds
            if (step := self._iterate(curved, factors, penalty, vector, seconds)) is not None:
                return step
            if is_by_rows and len(rows):
                self.seconds += seconds
                return systems.factorised(curved, factors, penalty)(vector, np.zeros(len(rows)))[0]
            if is_by_rows:
                return vector / penalty
        self.seconds += seconds
        return systems.solve_explicit(
            self.sharpness * self.hessian.over(self.is_curved), penalty, vector
        )

    def _iterate(
        self, curved: RowDesign, factors: NDArray, penalty: NDArray, vector: NDArray, seconds: float
    ) -> NDArray | None:
        """The step by conjugate gradients, unless they take more than `seconds`."""
        iteration_seconds = 2 * curved.seconds + ITERATION_SECONDS
        most = int(min(seconds / iteration_seconds, systems.MOST_ITERATIONS))
        if seconds < np.inf and (most < FEWEST_ITERATIONS or not self._iterates):
            return None
        diagonal = curved.squares(factors)
        step, n_iterations = systems.solve_implicit(
            lambda x: curved.combine(factors * curved.dot(x)), diagonal, penalty, vector, most
        )
        self.seconds += n_iterations * iteration_seconds
        self._iterates = n_iterations < most
        return step if self._iterates or seconds == np.inf else None

    def anchor(self, sharpen: bool) -> None:
        if sharpen and not self.is_smooth:
            self.sharpness = min(SHARPENING * self.sharpness, SHARPEST / self.spread)
        self._anchor = self.beta.copy()
        self._proximal_weight = (not self.is_smooth) / (self.sharpness * self.costs)

    def sweep(self, order: NDArray, shrink_margin: float, weights: NDArray, keep: NDArray) -> float:
        design = self.design
        assert isinstance(design, RowDesign)
        rows, bias, norms = design.rows, design.bias, design.norms
        return sweep(rows, bias, norms, self.terms, order, shrink_margin, self.beta, weights, keep)


def make_terms(
    target: NDArray, costs: NDArray, *, epsilon: float | None = None, squared: bool = False
) -> Terms:
    """A tube of half-width `epsilon` around `target`; or with none, a hinge for targets of ±1."""
    reach = np.full(len(costs), np.inf) if squared else costs
    lower, upper = -reach, reach
    if epsilon is None:
        lower, upper = np.where(target > 0, 0.0, lower), np.where(target > 0, upper, 0.0)
    return Terms(np.array(target, float), lower, upper, squared / (2 * costs), float(epsilon or 0))
