"""One joint problem for all classes: a row's loss is its worst margin violation.

See Crammer and Singer, "On the algorithmic implementation of multiclass kernel-based vector
machines" (2001). The weights are a flat (features + 1, classes) matrix.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.descent import sweep_jointly
from fastsmo._compiled.losses import respond_jointly
from fastsmo._solvers.linear.design import RowDesign
from fastsmo._solvers.linear.loss import FIRST_SHARPNESS, SHARPENING, SHARPEST, Loss
from fastsmo._solvers.linear.systems import WIDEST_EXPLICIT, solve_explicit, solve_implicit


class JointLoss(Loss):
    """A row's dual is its `blame`, a distribution over the classes: β = cost (truth - blame)."""

    design: RowDesign

    def __init__(self, design: RowDesign, labels: NDArray, n_classes: int, costs: NDArray) -> None:
        self.design, self.labels, self.costs, self.n_classes = design, labels, costs, n_classes
        self.width, self.sharpness = design.width * n_classes, FIRST_SHARPNESS
        self.truth = labels[:, None] == np.arange(n_classes)
        self.blame = self.truth.astype(float)
        self.anchor(sharpen=False)

    def scores(self, weights: NDArray) -> NDArray:
        return _scores(self.design, weights)

    def combine(self) -> NDArray:
        return _combine(self.design, self.costs[:, None] * (self.truth - self.blame))

    def respond(self, scores: NDArray, direction: NDArray, length: float) -> tuple[float, float]:
        moved = scores + length * direction
        respond_jointly(self.labels, self._anchor, self.sharpness, moved, self.blame)
        torn, blamed = self._torn()
        slope = self.costs @ np.einsum("ij,ij->i", self.blame - self.truth, direction)
        return slope, float(np.vdot(direction[torn], self._curve(torn, blamed, direction[torn])))

    def appraise(self, scores: NDArray) -> tuple[float, float]:
        violations = scores - scores[self.truth][:, None] + ~self.truth
        loss = self.costs @ violations.max(axis=1)
        return loss, loss - self.costs @ np.einsum("ij,ij->i", self.blame, violations)

    def solve(self, penalty: NDArray, vector: NDArray) -> NDArray:
        torn, blamed = self._torn()
        rows, factors = self.design.take(torn), self.sharpness * self.costs[torn]
        if self.width > WIDEST_EXPLICIT:
            diagonal = np.column_stack([rows.squares(factors * own)[1] for own in blamed.T])
            return solve_implicit(
                lambda x: _combine(rows, self._curve(torn, blamed, _scores(rows, x))),
                diagonal.ravel(),
                penalty,
                vector,
            )[0]
        # The Hessian is Σ factor x xᵀ ⊗ (I - 11ᵀ / count), over each row's blamed classes.
        hessian = np.zeros((rows.width, self.n_classes, rows.width, self.n_classes))
        shares = factors / blamed.sum(axis=1)
        for first in range(self.n_classes):
            own = np.flatnonzero(blamed[:, first])
            for second in range(first):
                if len(both := own[blamed[own, second]]):
                    block = rows.outer(both, shares[both])
                    hessian[:, first, :, second] = hessian[:, second, :, first] = -block
                    hessian[:, first, :, first] += block
                    hessian[:, second, :, second] += block
        return solve_explicit(hessian.reshape(self.width, self.width), penalty, vector)

    def anchor(self, sharpen: bool) -> None:
        self.sharpness = min(self.sharpness * (SHARPENING if sharpen else 1), SHARPEST)
        self._anchor = self.blame.copy()

    def sweep(self, order: NDArray, firm: float, weights: NDArray, keep: NDArray) -> float:
        design, scratch = self.design, np.empty((2, self.n_classes))
        problem = design.rows, design.bias, design.norms, self.labels, self.costs
        matrix = weights.reshape(-1, self.n_classes)
        return sweep_jointly(*problem, order, firm, self.blame, matrix, keep, scratch)

    def _torn(self) -> tuple[NDArray, NDArray]:
        """The rows that blame several classes, where the loss curves, and which classes."""
        blamed = self.blame > 0
        torn = np.flatnonzero(np.count_nonzero(blamed, axis=1) > 1)
        return torn, blamed[torn]

    def _curve(self, torn: NDArray, blamed: NDArray, scores: NDArray) -> NDArray:
        mean = (scores * blamed).sum(axis=1, keepdims=True) / blamed.sum(axis=1, keepdims=True)
        return self.sharpness * self.costs[torn, None] * blamed * (scores - mean)


def _scores(design: RowDesign, weights: NDArray) -> NDArray:
    return np.column_stack([design.dot(own) for own in weights.reshape(design.width, -1).T])


def _combine(design: RowDesign, factors: NDArray) -> NDArray:
    return np.column_stack([design.combine(own) for own in factors.T]).ravel()
