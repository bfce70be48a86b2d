"""The methods for an L2 penalty, and the choice between them.

Coordinate descent is quickest on wide, well-conditioned data, and slow on all else. Newton's method
takes few steps unless C is huge for the data, but they are expensive when the data is wide. An
interior-point method always takes few, which are more expensive still. So each gets a share of the
time that the next one would need, and the next one finishes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._operators.design import RowDesign
from fastsmo._planner import BLAS_FLOP_SECONDS, NEWTON_SECONDS
from fastsmo._solvers.linear.interior import interior_point, interior_seconds
from fastsmo._solvers.linear.lanes import Lanes
from fastsmo._solvers.linear.loss import ROUNDING, Loss, Outcome, RowLoss, Stopping
from fastsmo._solvers.linear.systems import WIDEST_EXPLICIT, too_large
from fastsmo._threads import Workers

FEWEST_PASSES, MOST_PASSES = 60, 300  # of descent over all the rows
TRIAL_PASSES = 10
NEWTON_STEPS = 20  # as a guess, for its cost
DESCENT_SHARE = 0.3  # of `tol`, for the relative duality gap
INNER_SHARE = 0.1  # the anchor moves once Newton's remaining gain is this share of what is left
FINEST_PROOF = 1e-8  # of the objective; Newton's gain must tell the rest, as rounding hides it
SWEEP_ROWS = 2**15  # rows in a compiled call, so that Ctrl-C is heard


def minimise(loss: Loss, goal: Stopping, guess: NDArray | None = None) -> Outcome:
    """Leaves the duals in `loss`. Descent starts from those it has, and Newton from `guess`."""
    if n_passes := passes_of_descent(loss, goal):
        _start_from_narrowed(loss, goal)
        return _finish(loss, goal, descend(loss, Stopping(goal.tol, n_passes)))
    return _finish(loss, goal, Outcome(better_than_zero(loss, guess), 0, False))


def _start_from_narrowed(loss: Any, goal: Stopping) -> None:
    """The same dual problem on shorter rows gives a start. Its rounding proves nothing."""
    if isinstance(loss, RowLoss) and not loss.free_intercept and (design := loss.design.narrowed):
        short = RowLoss(design, loss.terms, loss.costs)
        short.beta[:] = loss.beta
        with suppress(ValueError):
            minimise(short, goal)
            loss.beta[:] = short.beta if np.isfinite(short.beta).all() else loss.beta


def minimise_together(losses: Sequence[Any], goal: Stopping) -> list[Outcome]:
    """`minimise` for row losses on one design that suits descent. They share each pass."""
    lanes = Lanes(losses, losses[0].design)
    weights, n_iter, converged = descend(
        lanes, Stopping(goal.tol, passes_of_descent(losses[0], goal))
    )
    gaps = [0.0] * len(losses) if converged else lanes.gaps(weights)
    return [
        _finish(loss, goal, Outcome(own, n_iter, gap <= DESCENT_SHARE * goal.tol))
        for loss, own, gap in zip(losses, weights.T.copy(), gaps, strict=False)
    ]


def better_than_zero(loss: Loss, guess: NDArray | None, *, is_l1: bool = False) -> NDArray:
    zeros = np.zeros(loss.width)
    if guess is None:
        return zeros
    with np.errstate(over="ignore", invalid="ignore"):
        return guess if loss.objective(guess, is_l1=is_l1) < loss.objective(zeros) else zeros


def passes_of_descent(loss: Loss, goal: Stopping) -> int:
    """How many it may take. None, where Newton's method would be done before it got far."""
    if not isinstance(loss.design, RowDesign):
        return 0
    n_passes = min(_passes_for_newton(loss, loss.design), MOST_PASSES)
    return min(int(n_passes), goal.max_iter // 2) if n_passes >= FEWEST_PASSES else 0


def _finish(loss: Loss, goal: Stopping, outcome: Outcome) -> Outcome:
    design = loss.design
    with np.errstate(over="ignore", invalid="ignore"):  # `newton` raises a clearer error
        if isinstance(loss, RowLoss) and isinstance(design, RowDesign) and not outcome.converged:
            seconds, extra = interior_seconds(design), 2 * design.seconds + NEWTON_SECONDS
            outcome = newton(loss, goal, outcome, lambda n: loss.seconds + n * extra > seconds / 2)
            return outcome if outcome.converged else interior_point(loss, goal, outcome)
        return outcome if outcome.converged else newton(loss, goal, outcome)


def _passes_for_newton(loss: Loss, design: RowDesign) -> float:
    if loss.width > WIDEST_EXPLICIT:
        return np.inf
    copies = loss.width // design.width
    flops = 2 * design.n_rows * design.width**2 * copies + NEWTON_STEPS * loss.width**3 / 3
    n_passes = flops * BLAS_FLOP_SECONDS / (2 * copies * design.seconds)
    is_easy = loss.is_smooth and design.n_rows > design.width  # for conjugate gradients
    return min(n_passes, FEWEST_PASSES) if is_easy else n_passes


def sweeps(
    sweep: Callable[[NDArray, float, NDArray], float], n_rows: int, workers: Workers
) -> Iterator[tuple[float, float, bool]]:
    """Endless sweeps in random order, on fewer and fewer rows, and now and then on all again.

    Yields the passes over all rows so far, the sweep's largest move, and whether it saw all rows.
    """
    random, active = np.random.default_rng(0), np.arange(n_rows)
    n_passes, shrink_margin, at_restart, last_restart = 0.0, np.inf, np.inf, 0.0
    while True:
        random.shuffle(active)
        keep, worst = np.empty(len(active), bool), 0.0
        for start in range(0, len(active), SWEEP_ROWS):
            workers.check()
            span = slice(start, start + SWEEP_ROWS)
            worst = max(worst, sweep(active[span], shrink_margin, keep[span]))
        n_passes += max(len(active) / n_rows, 0.01)
        if is_whole := len(active) == n_rows:
            at_restart, last_restart = worst, n_passes
        yield n_passes, worst, is_whole
        active, shrink_margin = active[keep], worst / 2
        if not worst > at_restart / 10 or n_passes > last_restart + 10:
            active = np.arange(n_rows)


def descend(loss: Loss | Lanes, goal: Stopping) -> Outcome:
    weights, design = loss.first_weights(), loss.design
    assert isinstance(design, RowDesign)
    next_check, multiplier, first = np.inf, 0.0, 0.0
    for n_passes, worst, is_whole in sweeps(
        lambda order, shrink_margin, keep: loss.sweep(order, shrink_margin, weights, keep),
        design.n_rows,
        design.workers,
    ):
        if loss.free_intercept:  # the last weight is a multiplier on Σβ = 0, plus bias × Σβ
            imbalance = weights[-1] - multiplier
            weights[-1], multiplier = weights[-1] + imbalance, multiplier + imbalance
            if is_whole and max(worst, abs(imbalance) * design.bias) <= goal.tol / 4:
                return Outcome(weights, round(n_passes), True)
        elif worst <= next_check:
            excess = loss.descent_gap(weights) / (DESCENT_SHARE * goal.tol)
            if excess <= 1:
                return Outcome(weights, round(n_passes), True)
            next_check = worst / max(float(excess) ** 0.5, 1.5)  # at best, gap ∝ worst²
        if is_whole and loss.is_smooth:  # it converges at a steady rate, which may be too slow
            first = first or worst
            share = n_passes / goal.max_iter
            if n_passes >= TRIAL_PASSES and worst > first * goal.tol ** (share / 2):
                break
        if n_passes >= goal.max_iter:
            break
    return Outcome(weights, min(round(n_passes), goal.max_iter), False)


def newton(
    loss: Loss, goal: Stopping, start: Outcome, is_late: Callable[[int], bool] = lambda _: False
) -> Outcome:
    """Semismooth Newton steps inside an augmented Lagrangian.

    See Li, Sun and Toh, "A highly efficient semismooth Newton augmented Lagrangian method for
    solving lasso problems" (2018). For a smooth loss, it is Newton's method alone. It gives up
    once `is_late`, which is told the number of steps.
    """
    weights, penalised, aim = start.weights, loss.penalised, goal.aim(loss.free_intercept)
    scores, n_stuck = loss.scores(weights), 0
    loss.anchor(sharpen=False)
    loss.update_duals(scores, scores, 0.0)
    for n_iter in range(start.n_iter + 1, goal.max_iter + 1):
        loss.design.workers.check()
        descent = loss.combine() - penalised * weights
        step = loss.solve(np.maximum(penalised, 1e-6), descent)  # a free intercept may be flat
        gain, direction = descent @ step, loss.scores(step)
        if not np.isfinite(gain):
            raise too_large()
        length = _search_line(loss, scores, direction, penalised * weights, penalised * step, gain)
        weights, scores = weights + length * step, scores + length * direction
        value, gap = loss.loss_and_gap(scores)
        objective = value + weights @ (penalised * weights) / 2
        if gain + gap <= aim * objective:
            gap = loss.loss_and_gap(scores := loss.scores(weights))[1]  # updates may have drifted
            proved = gap + np.square(loss.combine() - penalised * weights).sum() / 2
            n_stuck += gain <= ROUNDING * objective  # only the duality gap is a proof
            if (is_proved := proved <= max(goal.tol, FINEST_PROOF) * objective) or n_stuck > 3:
                return Outcome(weights, n_iter, bool(is_proved))
        if n_iter > start.n_iter + NEWTON_STEPS and is_late(n_iter - start.n_iter):
            return Outcome(weights, n_iter, False)
        if (
            not loss.is_smooth
            and gain <= INNER_SHARE * gap
            and gain <= INNER_SHARE * loss.proximal_term()
        ):
            loss.anchor(sharpen=True)
            loss.update_duals(scores, scores, 0.0)
    return Outcome(weights, goal.max_iter, False)


def _search_line(
    loss: Loss, scores: NDArray, direction: NDArray, weights: NDArray, step: NDArray, gain: float
) -> float:
    """Where the objective's slope, which starts at -gain, is about zero. `loss` responds there."""
    linear, quadratic = weights @ step, step @ step
    low, high, length = 0.0, np.inf, 1.0
    for attempt in range(60):
        slope, curvature = loss.update_duals(scores, direction, length)
        slope, curvature = slope + linear + length * quadratic, curvature + quadratic
        if abs(slope) <= 0.01 * gain or high - low <= 1e-3 * low or gain <= 0 or attempt == 59:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length = length - slope / curvature if curvature else np.inf
        if not low < length < min(high, 1e3):
            length = 2 * low if high == np.inf else np.sqrt(low * high) if low else high / 8
    return float(length)
