"""The sigmoid that turns decision values into probabilities.

It follows Platt, "Probabilistic outputs for support vector machines" (1999): a logistic regression
on the decision value, with targets pulled in from 0 and 1 so that separable classes stay finite.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, internal

MOST_STEPS = 100
SMALLEST_GAIN = 1e-8  # of the mean loss
LEAST_SLOPE = 1e-3  # logits for each standard deviation: probabilities never run backwards
FIRST_SLOPE = 2.0  # logits for each margin, which is about where most fits end


class _Cases(NamedTuple):
    values: NDArray
    positive: NDArray
    weights: NDArray
    targets: tuple[float, float]  # of a negative and of a positive case
    mean: float
    spread: float


@internal
def _loss_and_step(cases: _Cases, slope: float, offset: float) -> tuple[float, float, float, float]:
    """The loss, Newton's step in slope and in offset, and the gain that the step promises."""
    loss = by_slope = by_offset = mixed = 0.0
    slope_curve = offset_curve = 1e-300
    for index, weight in enumerate(cases.weights):
        value = (cases.values[index] - cases.mean) / cases.spread
        logit, target = slope * value + offset, cases.targets[np.intp(cases.positive[index])]
        tail = np.exp(-abs(logit))
        chance = (1.0 if logit > 0 else tail) / (1 + tail)
        loss += weight * (np.log(1 + tail) + max(logit, 0.0) - target * logit)
        error, curve = weight * (target - chance), weight * (tail / (1 + tail) ** 2 + 1e-12)
        by_slope, by_offset = by_slope + error * value, by_offset + error
        slope_curve, offset_curve = slope_curve + curve * value**2, offset_curve + curve
        mixed += curve * value
    determinant = slope_curve * offset_curve - mixed**2
    slope_step = (offset_curve * by_slope - mixed * by_offset) / determinant
    offset_step = (slope_curve * by_offset - mixed * by_slope) / determinant
    return loss, slope_step, offset_step, slope_step * by_slope + offset_step * by_offset


@compiled
def fit_sigmoid(
    values: NDArray, positive: NDArray, weights: NDArray, counts: NDArray
) -> tuple[float, float]:
    """The slope and offset of the logit. Each case is `counts` of an independent observation."""
    total = weighted = share = variance = n_positive = n_cases = 0.0
    for index, weight in enumerate(weights):
        total, weighted = total + weight, weighted + weight * values[index]
        share, n_cases = share + weight * positive[index], n_cases + counts[index]
        n_positive += counts[index] * positive[index]
    mean, share = weighted / total, share / total
    for index, weight in enumerate(weights):
        variance += weight * (values[index] - mean) ** 2 / total
    targets = 1 / (n_cases - n_positive + 2), (n_positive + 1) / (n_positive + 2)
    cases = _Cases(values, positive, weights, targets, mean, np.sqrt(variance) if variance else 1.0)

    slope, offset = FIRST_SLOPE * cases.spread, FIRST_SLOPE * min(max(mean, -2.0), 2.0)
    slope = min(slope, 2 * FIRST_SLOPE)
    loss, slope_step, offset_step, gain = _loss_and_step(cases, slope, offset)
    for _ in range(MOST_STEPS):
        if not gain > SMALLEST_GAIN * total:
            break
        trial = _loss_and_step(cases, slope + slope_step, offset + offset_step)
        if trial[0] < loss:
            slope, offset = slope + slope_step, offset + offset_step
            loss, slope_step, offset_step, gain = trial
        else:
            slope_step, offset_step, gain = slope_step / 2, offset_step / 2, gain / 2
    if slope < LEAST_SLOPE or variance == 0:  # the values say nothing, which leaves the shares
        chance = share * targets[1] + (1 - share) * targets[0]
        slope, offset = LEAST_SLOPE, np.log(chance / (1 - chance))
    return slope / cases.spread, offset - slope * mean / cases.spread
