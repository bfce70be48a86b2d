"""The L1 penalty, by proximal Newton steps.

Each step minimises a quadratic model of the loss plus |w|₁ by coordinate descent, as in Yuan, Ho
and Lin, "An improved GLMNET for L1-regularized logistic regression" (2012). That model has the form
of an SVM's dual, with features in the place of rows, and so takes the same sweeps.

Where descent crawls, Newton steps move the values that are not zero. While none changes its sign,
the model is a plain quadratic. A value that would, stops at zero.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.linear import Terms, sweep
from fastsmo._matrix import Matrix, rows_of
from fastsmo._operators.design import RowDesign
from fastsmo._planner import BLAS_FLOP_SECONDS, PASS_SECONDS
from fastsmo._solvers.linear.interior import interior_point, interior_seconds
from fastsmo._solvers.linear.loss import ROUNDING, Outcome, RowLoss, Stopping
from fastsmo._solvers.linear.methods import better_than_zero, sweeps
from fastsmo._solvers.linear.systems import factorise, solve_explicit, solve_implicit, too_large

GAP_SHARE = 0.3  # of `tol`, for the relative duality gap
FEWEST_NEW = 200  # features that may enter in a step; or as many as are in use
MODEL_SHARE = 0.05  # a model is solved until its moves are this share of the first
MODEL_PASSES = 100
CRAWLING_PASSES = 5.0
INTERIOR_SHARE = 0.5  # of the interior-point method's time, before that method takes over
LARGEST_PULL = 1e150  # its square must not overflow
WIDEST_FACTOR = 1024  # features; up to here, sweeps may read the Hessian's factor and not the rows
DAMPING = 1e-8  # or rounding would move the weights along directions in which nothing changes
MOST_DROPS = 10  # of features, in one run of exact steps
MOST_EXACT_PASSES = 50  # passes over A; conjugate gradients seldom take more
SPARE_ENTRIES = 2**21  # that a dense copy of the used rows may have beyond those of A
LENGTHS = 0.5 ** np.arange(6)  # of a rough step, tried in turn


def minimise_l1(
    loss: RowLoss, X: Matrix, rows: NDArray, goal: Stopping, guess: NDArray | None = None
) -> Outcome:
    """`loss` is smooth, and its design is X[rows]."""
    weights = better_than_zero(loss, guess, is_l1=True)
    scores, design = loss.scores(weights), loss.design
    objective = loss.loss_and_gap(scores)[0] + np.abs(weights).sum()
    assert isinstance(design, RowDesign)
    seconds_left = INTERIOR_SHARE * interior_seconds(design)
    for n_iter in range(1, goal.max_iter + 1):
        if seconds_left < 0:
            return interior_point(loss, goal, Outcome(weights, n_iter - 1, False), is_l1=True)
        loss.update_duals(scores, scores, 0.0)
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
            value = loss.loss_and_gap(scores + length * direction)[0] + np.abs(trial).sum()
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
    root, workers = _hessian_root(loss, X, rows[loss.is_curved], chosen), loss.design.workers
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
        lambda order, shrink_margin, keep: sweep(
            model.rows, 0.0, model.norms, terms, order, shrink_margin, values, image, keep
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
        hessian = loss.hessian.over(loss.is_curved)[np.ix_(chosen, chosen)]
        return factorise(loss.sharpness * hessian)
    roots = np.sqrt(loss.sharpness * loss.costs[loss.is_curved])
    features = chosen[chosen < X.shape[1]]
    constant = np.full((len(chosen) - len(features), len(rows)), design.bias)
    if isinstance(X, np.ndarray):
        return np.vstack([X[np.ix_(rows, features)].T, constant]) * roots
    root = sp.vstack([X[:, features][rows].T.tocsr(), sp.csr_array(constant)], "csr", float)
    root.data *= roots[root.indices]
    return root


def descend_orthant(model: RowDesign, terms: Terms, values: NDArray) -> float:
    """Improves `values`, for A as `model`. Returns about how many passes over A that was worth."""
    used = np.flatnonzero(values)
    part, target, ridge = model.take(used), terms.target[used], terms.ridge[used]
    flops = len(used) ** 2 * model.width + MOST_DROPS * len(used) ** 3
    n_passes = flops * BLAS_FLOP_SECONDS / (model.seconds + PASS_SECONDS)
    if n_passes > MOST_EXACT_PASSES or len(used) * model.width > model.n_values + SPARE_ENTRIES:
        values[used], n_passes = _step_roughly(part, model.norms[used], target, ridge, values[used])
    else:
        root = part.dense(np.arange(len(used)), np.ones(len(used)))
        values[used] = _step_exactly(root @ root.T + np.diag(ridge), target, values[used])
    return n_passes


def _step_exactly(hessian: NDArray, target: NDArray, values: NDArray) -> NDArray:
    """Each step ends where the first value reaches zero."""
    for _ in range(MOST_DROPS):
        used = np.flatnonzero(values)
        own, part = values[used], hessian[np.ix_(used, used)]
        slope = target[used] - np.sign(own) - part @ own
        step = solve_explicit(part, DAMPING * part.diagonal(), slope)
        reach = np.divide(-own, step, out=np.ones(len(used)), where=own * (own + step) < 0)
        values[used] = own + reach.min() * step
        if reach.min() == 1:
            break
        values[used[reach.argmin()]] = 0.0
        if not values.any():
            break
    return values


def _step_roughly(
    part: RowDesign, norms: NDArray, target: NDArray, ridge: NDArray, values: NDArray
) -> tuple[NDArray, int]:
    """One step by conjugate gradients, in which many values may stop; and its passes over A."""
    n_passes = 0

    def curve(vector: NDArray) -> NDArray:
        nonlocal n_passes
        n_passes += 1
        return part.dot(part.combine(vector)) + ridge * vector

    slope = target - np.sign(values) - curve(values)
    step = solve_implicit(curve, norms + ridge, DAMPING * norms, slope)[0]
    for length in LENGTHS:
        move = np.where(values * (values + length * step) < 0, -values, length * step)
        if slope @ move > move @ curve(move) / 2:
            return values + move, n_passes
    return values, n_passes
