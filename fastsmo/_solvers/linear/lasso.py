"""The L1 penalty, by proximal Newton steps.

Each step minimises a quadratic model of the loss plus |w|₁ by coordinate descent, as in Yuan, Ho
and Lin, "An improved GLMNET for L1-regularized logistic regression" (2012). That model has the form
of an SVM's dual, with features in the place of rows, and so takes the same sweeps.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.descent import sweep
from fastsmo._compiled.losses import Terms
from fastsmo._solvers.linear.design import RowDesign
from fastsmo._solvers.linear.interior import interior_point, interior_seconds
from fastsmo._solvers.linear.loss import ROUNDING, Goal, Outcome, RowLoss
from fastsmo._solvers.linear.methods import sweeps
from fastsmo._solvers.linear.orthant import PASS_SECONDS, descend_orthant
from fastsmo._solvers.linear.systems import factorise, too_large
from fastsmo._solvers.matrix import Matrix, rows_of

GAP_SHARE = 0.3  # of `tol`, for the relative duality gap
FEWEST_NEW = 200  # features that may enter in a step; or as many as are in use
MODEL_SHARE = 0.05  # a model is solved until its moves are this share of the first
MODEL_PASSES = 100
CRAWLING_PASSES = 5.0
INTERIOR_SHARE = 0.5  # of the interior-point method's time, before that method takes over
LARGEST_PULL = 1e150  # its square must not overflow
WIDEST_FACTOR = 1024  # features; up to here, sweeps may read the Hessian's factor and not the rows


def minimise_l1(loss: RowLoss, X: Matrix, rows: NDArray, goal: Goal) -> Outcome:
    """`loss` is smooth, and its design is X[rows]."""
    weights, scores = np.zeros(loss.width), np.zeros(loss.design.n_rows)
    objective = loss.appraise(scores)[0]
    design = loss.design
    assert isinstance(design, RowDesign)
    seconds_left = INTERIOR_SHARE * interior_seconds(design)
    for n_iter in range(1, goal.max_iter + 1):
        if seconds_left < 0:
            return interior_point(loss, goal, Outcome(weights, n_iter - 1, False), is_l1=True)
        loss.respond(scores, scores, 0.0)
        pull = loss.combine()
        if not np.abs(pull).max() < LARGEST_PULL:
            raise too_large()
        if objective - loss.l1_dual_objective(pull) <= GAP_SHARE * goal.tol * objective:
            return Outcome(weights, n_iter, True)
        minimum, seconds = _model_minimum(loss, X, rows, weights, pull, seconds_left)
        step, seconds_left = minimum - weights, seconds_left - seconds - 4 * design.seconds
        direction, length = loss.scores(step), 1.0
        gain = pull @ step - np.abs(weights + step).sum() + np.abs(weights).sum()
        if gain <= max(ROUNDING, goal.tol**3) * objective:
            return Outcome(weights + step, n_iter, True)
        while True:
            trial = weights + length * step
            value = loss.appraise(scores + length * direction)[0] + np.abs(trial).sum()
            if value <= objective - 0.01 * length * gain or length < 1e-12:
                break
            length /= 2
        weights, scores, objective = trial, scores + length * direction, value
    return Outcome(weights, goal.max_iter, False)


def _model_minimum(
    loss: RowLoss, X: Matrix, rows: NDArray, weights: NDArray, pull: NDArray, most_seconds: float
) -> tuple[NDArray, float]:
    """Minimises ½ |Aᵀ(v - w)|² - pullᵀ(v - w) + |v|₁ for the Hessian AAᵀ. Also gives the time."""
    urgency = np.where(weights != 0, np.inf, np.abs(pull))
    n_used = int(np.count_nonzero(weights))
    n_wanted = n_used + max(FEWEST_NEW, n_used)
    chosen = np.flatnonzero(urgency > 1)
    chosen = np.sort(chosen[np.argsort(-urgency[chosen], kind="stable")[:n_wanted]])
    root, workers = _hessian_root(loss, X, rows[loss.curving], chosen), loss.design.workers
    model = RowDesign(rows_of(root), root.shape[1], 0.0, workers)

    values, ridge = weights[chosen], 1e-12 * (model.norms + 1)
    image = model.combine(values)
    unbounded = np.full(len(chosen), np.inf)
    terms = Terms(
        pull[chosen] + model.dot(image) + ridge * values, -unbounded, unbounded, ridge, 1.0
    )
    first, due, seconds = None, CRAWLING_PASSES, 10 * (model.seconds + PASS_SECONDS)
    last_passes = 0.0
    for n_passes, worst, is_whole in sweeps(
        lambda order, firm, keep: sweep(
            model.rows, 0.0, model.norms, terms, order, firm, values, image, keep
        ),
        len(chosen),
        workers,
    ):
        first = first or worst
        seconds += 2 * (n_passes - last_passes) * model.seconds + PASS_SECONDS
        last_passes, is_late = n_passes, n_passes > MODEL_PASSES or seconds > most_seconds
        if (is_whole and worst <= MODEL_SHARE * first) or is_late:
            break
        # Descent crawls on correlated features. Newton's method gets up to half the time.
        if n_passes > due and values.any():
            worth = max(CRAWLING_PASSES, descend_orthant(model, terms, values))
            due, seconds = n_passes + worth, seconds + worth * (model.seconds + 4 * PASS_SECONDS)
            image[:] = model.combine(values)
    minimum = np.zeros(len(weights))
    minimum[chosen] = values
    return minimum, seconds


def _hessian_root(loss: RowLoss, X: Matrix, rows: NDArray, chosen: NDArray) -> Matrix:
    """A matrix A with a row for each chosen feature, and AAᵀ the Hessian among them."""
    design = loss.design
    assert isinstance(design, RowDesign)
    if design.width <= WIDEST_FACTOR and design.width**2 <= design.n_values:
        hessian = loss.hessian.over(loss.curving)[np.ix_(chosen, chosen)]
        return factorise(loss.sharpness * hessian)
    roots = np.sqrt(loss.sharpness * loss.costs[loss.curving])
    features = chosen[chosen < X.shape[1]]
    constant = np.full((len(chosen) - len(features), len(rows)), design.bias)
    if isinstance(X, np.ndarray):
        return np.vstack([X[np.ix_(rows, features)].T, constant]) * roots
    root = sp.vstack([X[:, features][rows].T.tocsr(), sp.csr_array(constant)], "csr", float)
    root.data *= roots[root.indices]
    return root
