"""Several problems on the same rows, each in one lane of a vector, for coordinate descent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.linear import Terms, sweep
from fastsmo._compiled.tiles import DOUBLES
from fastsmo._operators.design import RowDesign
from fastsmo._solvers.linear.loss import RowLoss
from fastsmo._threads import aligned_empty


def _side_by_side(arrays: Sequence[NDArray]) -> NDArray:
    """A lane for each array. Spare lanes hold zeros, which are a problem that is solved."""
    lanes = aligned_empty(len(arrays[0]) * DOUBLES, float).reshape(-1, DOUBLES)
    lanes[:, : len(arrays)], lanes[:, len(arrays) :] = np.array(arrays).T, 0.0
    return lanes


class Lanes:
    """What `descend` needs of a loss, for up to `DOUBLES` losses at once."""

    free_intercept = False

    def __init__(self, losses: Sequence[RowLoss], design: RowDesign) -> None:
        self.losses, self.design, self.is_smooth = losses, design, losses[0].is_smooth
        *arrays, epsilons = zip(*(loss.terms for loss in losses), strict=True)
        self.terms = Terms._make([*map(_side_by_side, arrays), epsilons[0]])
        self.beta = _side_by_side([loss.beta for loss in losses])

    def first_weights(self) -> NDArray:
        return _side_by_side([loss.first_weights() for loss in self.losses])

    def sweep(self, order: NDArray, shrink_margin: float, weights: NDArray, keep: NDArray) -> float:
        rows, bias, norms = self.design.rows, self.design.bias, self.design.norms
        return sweep(rows, bias, norms, self.terms, order, shrink_margin, self.beta, weights, keep)

    def descent_gap(self, weights: NDArray) -> float:
        return max(self.gaps(weights))

    def gaps(self, weights: NDArray) -> list[float]:
        """Hands each loss its duals, and gives its relative gap."""
        lanes = (own.T.copy() for own in (self.beta, weights, self.design.dot(weights)))
        gaps = []
        for loss, beta, own, scores in zip(self.losses, *lanes, strict=False):
            loss.beta = beta
            gaps.append(loss.descent_gap(own, scores))
        return gaps
