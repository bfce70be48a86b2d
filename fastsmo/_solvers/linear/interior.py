"""A primal-dual interior-point method, for problems that are too stiff for the others.

It takes a few dozen steps whatever C is, but each one factorises a matrix over all the rows. See
Mehrotra, "On the implementation of a primal-dual interior point method" (1992).

Each loss is made of one-sided *hinges*: one for a row with a margin, two for a tube, and two for
each weight under the L1 penalty. A hinge on the score a·w has a dual α in [0, cap], and the optimum
has Σ sign α a = penalty × w, with

    sign (target - a·w) - ridge α + slack - excess = 0,    slack α = excess (cap - α) = 0.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._operators.design import RowDesign
from fastsmo._planner import HINGE_SECONDS, INTERIOR_SECONDS
from fastsmo._solvers.linear.loss import ROUNDING, Outcome, RowLoss, Stopping
from fastsmo._solvers.linear.systems import factorised, factorising_seconds

USUAL_STEPS, MOST_STEPS = 25, 100
PATIENCE = 4  # steps without progress, once the answer will do
TO_BOUNDARY = 0.995


def interior_seconds(design: RowDesign) -> float:
    """About the time of the whole method. Infinite if its matrices would be too large."""
    step = INTERIOR_SECONDS + HINGE_SECONDS * design.n_rows + 8 * design.seconds
    return USUAL_STEPS * (step + min(factorising_seconds(design.n_rows, design.width)))


def interior_point(
    loss: RowLoss, goal: Stopping, start: Outcome, *, is_l1: bool = False
) -> Outcome:
    """Returns the best weights that it meets, and leaves their duals in `loss`."""
    if start.n_iter >= goal.max_iter:
        return start
    path, best, best_beta = _CentralPath(loss, is_l1), start.weights, loss.beta.copy()
    n_iter, n_idle, least = start.n_iter, 0, loss.relative_gap(best, is_l1=is_l1)
    with np.errstate(all="ignore"):
        while n_iter < min(goal.max_iter, start.n_iter + MOST_STEPS) and n_idle < PATIENCE:
            loss.design.workers.check()
            path.step()
            weights, loss.beta[:], n_iter = path.weights.copy(), path.beta(), n_iter + 1
            if is_l1:  # at the optimum, either a weight or its feature's slack is zero
                weights[np.abs(weights) < (1 - np.abs(loss.combine())) * np.abs(weights).max()] = 0
            gap = loss.relative_gap(weights, is_l1=is_l1)
            n_idle = n_idle + 1 if least <= goal.tol and not gap < least / 2 else 0
            if gap < least:
                best, best_beta, least = weights, path.beta(on_bounds=True), gap
            is_rounding = path.duals @ path.slacks < ROUNDING * np.sum(
                np.abs(weights) ** (2 - is_l1)
            )
            if least <= goal.aim(loss.free_intercept) or is_rounding or not np.isfinite(gap):
                break
    loss.beta[:] = best_beta
    return Outcome(best, n_iter, least <= goal.tol)


class _CentralPath:
    def __init__(self, loss: RowLoss, is_l1: bool) -> None:
        design, terms = loss.design, loss.terms
        assert isinstance(design, RowDesign)
        self.design, self.weights = design, np.zeros(design.width)
        self.penalty = loss.penalised * (not is_l1)
        ones = np.ones(design.width)
        target, ridge = (np.append(own, 0 * ones) for own in (terms.target, terms.ridge))
        caps = np.concatenate([terms.upper, is_l1 * ones, -terms.lower, is_l1 * ones])
        sides, self.owners = np.divmod(np.flatnonzero(caps), len(target))  # rows, then weights
        self.signs, caps = 1.0 - 2.0 * sides, caps[caps > 0]
        self.reach = self.signs * target[self.owners] - terms.epsilon * (
            self.owners < design.n_rows
        )
        self.ridge, self.capped = ridge[self.owners], np.flatnonzero(caps < np.inf)
        # `duals` are each α and then each cap - α. `slacks` are the slacks and then the excesses.
        alpha = np.where(caps < np.inf, caps, loss.spread / np.maximum(self.ridge, 1e-300)) / 2
        self.duals = np.append(alpha, alpha[self.capped])
        self.slacks = np.full(len(self.duals), loss.spread)

    def beta(self, *, on_bounds: bool = False) -> NDArray:
        """With `on_bounds`, a dual that is all but on its bound is put there."""
        size, n_rows = len(self.signs), self.design.n_rows
        alpha = self.duals[:size].copy()
        if on_bounds:
            norms = np.append(self.design.norms, self.weights**0)[self.owners]
            is_bound = self.duals * np.append(norms, norms[self.capped]) < self.slacks
            alpha[self.capped] += self.duals[size:] * is_bound[size:]
            alpha[is_bound[:size] & (self.slacks[:size] > self._of_caps(self.slacks))] = 0.0
        return self._by_owner(self.signs * alpha)[:n_rows]

    def step(self) -> None:
        """A predictor, and then a corrector from the same factorisation."""
        size, n_rows, duals, slacks = len(self.signs), self.design.n_rows, self.duals, self.slacks
        alpha, ratios, products = duals[:size], slacks / duals, duals * slacks
        beta, of_weights = np.split(self._by_owner(self.signs * alpha), [n_rows])
        descent = self.design.combine(beta) + of_weights - self.penalty * self.weights
        error = self.reach - self._by_hinge(self.design.dot(self.weights), self.weights)
        error += slacks[:size] - self._of_caps(slacks) - self.ridge * alpha
        curvatures = 1 / (self.ridge + ratios[:size] + self._of_caps(ratios))
        by_owner = self._by_owner(curvatures)
        penalty = by_owner[n_rows:] + self.penalty
        solve = factorised(self.design, by_owner[:n_rows], np.where(penalty, penalty, 1e-6))

        def direction(changes: NDArray) -> tuple[NDArray, NDArray, NDArray, float]:
            """Newton's step that changes the products by `changes`, and how far it can go."""
            pushes = changes / duals
            wanted = curvatures * (error + pushes[:size] - self._of_caps(pushes))
            on_rows, on_weights = np.split(self._by_owner(self.signs * wanted), [n_rows])
            of_weights, scores = solve(descent + on_weights, on_rows)
            of_alpha = wanted - curvatures * self._by_hinge(scores, of_weights)
            of_duals = np.append(of_alpha, -of_alpha[self.capped])
            of_slacks = pushes - ratios * of_duals
            worst = min((of_duals / duals).min(), (of_slacks / slacks).min(), -1.0)
            return of_weights, of_duals, of_slacks, -1 / worst

        _, of_duals, of_slacks, length = direction(-products)
        left = (duals + length * of_duals) @ (slacks + length * of_slacks) / products.sum()
        changes = left**3 * products.mean() - products - length * of_duals * of_slacks
        *steps, length = direction(changes)
        for values, step in zip((self.weights, duals, slacks), steps, strict=True):
            values += TO_BOUNDARY * length * step

    def _of_caps(self, values: NDArray) -> NDArray:
        """The second part of `values`, with a place for every hinge."""
        return np.bincount(self.capped, values[len(self.signs) :], len(self.signs))

    def _by_owner(self, values: NDArray) -> NDArray:
        return np.bincount(self.owners, values, self.design.n_rows + self.design.width)

    def _by_hinge(self, scores: NDArray, weights: NDArray) -> NDArray:
        return self.signs * np.append(scores, weights)[self.owners]
