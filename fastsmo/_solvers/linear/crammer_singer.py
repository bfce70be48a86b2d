"""One joint problem for all classes: a row's loss is its worst margin violation.

See Crammer and Singer, "On the algorithmic implementation of multiclass kernel-based vector
machines" (2001). The weights are a flat (features + 1, classes) matrix.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.linear import sweep_jointly, update_joint_duals
from fastsmo._operators.design import RowDesign
from fastsmo._solvers.linear.loss import FIRST_SHARPNESS, SHARPENING, SHARPEST, Loss
from fastsmo._solvers.linear.systems import WIDEST_EXPLICIT, solve_explicit, solve_implicit


class JointLoss(Loss):
    """A row's duals are a distribution over the classes: β = cost (truth - dual_weights)."""

    design: RowDesign

    def __init__(self, design: RowDesign, labels: NDArray, n_classes: int, costs: NDArray) -> None:
        self.design, self.labels, self.costs, self.n_classes = design, labels, costs, n_classes
        self.width, self.sharpness = design.width * n_classes, FIRST_SHARPNESS
        self.truth = labels[:, None] == np.arange(n_classes)
        self.dual_weights = self.truth.astype(float)
        self.anchor(sharpen=False)

    def scores(self, weights: NDArray) -> NDArray:
        return _scores(self.design, weights)

    def combine(self) -> NDArray:
        return _combine(self.design, self.costs[:, None] * (self.truth - self.dual_weights))

    def update_duals(
        self, scores: NDArray, direction: NDArray, length: float
    ) -> tuple[float, float]:
        moved = scores + length * direction
        update_joint_duals(self.labels, self._anchor, self.sharpness, moved, self.dual_weights)
        active, in_use = self._active_rows()
        slope = self.costs @ np.einsum("ij,ij->i", self.dual_weights - self.truth, direction)
        return slope, float(
            np.vdot(direction[active], self._curve(active, in_use, direction[active]))
        )

    def loss_and_gap(self, scores: NDArray) -> tuple[float, float]:
        violations = scores - scores[self.truth][:, None] + ~self.truth
        loss = self.costs @ violations.max(axis=1)
        return loss, loss - self.costs @ np.einsum("ij,ij->i", self.dual_weights, violations)

    def solve(self, penalty: NDArray, vector: NDArray) -> NDArray:
        active, in_use = self._active_rows()
        rows, factors = self.design.take(active), self.sharpness * self.costs[active]
        if self.width > WIDEST_EXPLICIT:
            diagonal = np.column_stack([rows.squares(factors * own) for own in in_use.T])
            return solve_implicit(
                lambda x: _combine(rows, self._curve(active, in_use, _scores(rows, x))),
                diagonal.ravel(),
                penalty,
                vector,
            )[0]
        # The Hessian is Σ factor x xᵀ ⊗ (I - 11ᵀ / count), over each row's classes in use.
        hessian = np.zeros((rows.width, self.n_classes, rows.width, self.n_classes))
        shares = factors / in_use.sum(axis=1)
        for first in range(self.n_classes):
            own = np.flatnonzero(in_use[:, first])
            for second in range(first):
                if len(both := own[in_use[own, second]]):
                    block = rows.outer(both, shares[both])
                    hessian[:, first, :, second] = hessian[:, second, :, first] = -block
                    hessian[:, first, :, first] += block
                    hessian[:, second, :, second] += block
        return solve_explicit(hessian.reshape(self.width, self.width), penalty, vector)

    def anchor(self, sharpen: bool) -> None:
        self.sharpness = min(self.sharpness * (SHARPENING if sharpen else 1), SHARPEST)
        self._anchor = self.dual_weights.copy()

    def sweep(self, order: NDArray, shrink_margin: float, weights: NDArray, keep: NDArray) -> float:
        design, scratch = self.design, np.empty((2, self.n_classes))
        problem = design.rows, design.bias, design.norms, self.labels, self.costs
        matrix = weights.reshape(-1, self.n_classes)
        return sweep_jointly(
            *problem, order, shrink_margin, self.dual_weights, matrix, keep, scratch
        )

    def _active_rows(self) -> tuple[NDArray, NDArray]:
        """The rows with weight on several classes, where the loss curves, and which classes."""
        in_use = self.dual_weights > 0
        active = np.flatnonzero(np.count_nonzero(in_use, axis=1) > 1)
        return active, in_use[active]

    def _curve(self, active: NDArray, in_use: NDArray, scores: NDArray) -> NDArray:
        mean = (scores * in_use).sum(axis=1, keepdims=True) / in_use.sum(axis=1, keepdims=True)
        return self.sharpness * self.costs[active, None] * in_use * (scores - mean)


def _scores(design: RowDesign, weights: NDArray) -> NDArray:
    return np.column_stack([design.dot(own) for own in weights.reshape(design.width, -1).T])


def _combine(design: RowDesign, factors: NDArray) -> NDArray:
    return np.column_stack([design.combine(own) for own in factors.T]).ravel()
