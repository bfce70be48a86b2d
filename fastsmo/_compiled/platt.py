"""The sigmoid that turns decision values into probabilities.

It follows Platt, "Probabilistic outputs for support vector machines" (1999): a logistic regression
on the decision value, with targets pulled in from 0 and 1 so that separable classes stay finite.
"""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, internal

MOST_STEPS = 100
SMALLEST_GAIN = 1e-9  # of the mean loss; Newton's last step then leaves about its square


@internal
def _loss_and_step(
    values: NDArray, targets: NDArray, weights: NDArray, slope: float, offset: float
) -> tuple[float, float, float, float]:
    """The loss, Newton's step in slope and in offset, and the gain that the step promises."""
    loss = by_slope = by_offset = mixed = 0.0
    slope_curve = offset_curve = 1e-14
    for index, value in enumerate(values):
        logit = slope * value + offset
        tail = np.exp(-abs(logit))
        chance = (1.0 if logit > 0 else tail) / (1 + tail)
        loss += weights[index] * (np.log(1 + tail) + max(logit, 0.0) - targets[index] * logit)
        error, curve = weights[index] * (targets[index] - chance), weights[index] * tail
        curve /= (1 + tail) ** 2
        by_slope, by_offset = by_slope + error * value, by_offset + error
        slope_curve, offset_curve = slope_curve + curve * value**2, offset_curve + curve
        mixed += curve * value
    determinant = slope_curve * offset_curve - mixed**2
    slope_step = (offset_curve * by_slope - mixed * by_offset) / determinant
    offset_step = (slope_curve * by_offset - mixed * by_slope) / determinant
    return loss, slope_step, offset_step, slope_step * by_slope + offset_step * by_offset


@compiled
def fit_sigmoid(values: NDArray, targets: NDArray, weights: NDArray) -> tuple[float, float]:
    """Slope and offset of the logit, for standardised values and weights that add up to 1."""
    slope = offset = 0.0
    loss, slope_step, offset_step, gain = _loss_and_step(values, targets, weights, slope, offset)
    for _ in range(MOST_STEPS):
        if not gain > SMALLEST_GAIN:
            break
        trial = _loss_and_step(values, targets, weights, slope + slope_step, offset + offset_step)
        if trial[0] < loss:
            slope, offset = slope + slope_step, offset + offset_step
            loss, slope_step, offset_step, gain = trial
        else:
            slope_step, offset_step, gain = slope_step / 2, offset_step / 2, gain / 2
    return slope, offset
