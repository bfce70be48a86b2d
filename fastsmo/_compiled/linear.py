"""The inner loops of the linear methods: products, each row's loss, and coordinate descent.

A weight vector has one more entry than there are features: that of a constant feature, `bias`.
Descent follows Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for
large-scale linear SVM" (2008). Each sweep also drops the rows that sit firmly at a bound.

Where the arrays have a second axis, each lane of a vector holds a problem of its own. Those then
share each pass over the rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined, summing
from fastsmo._compiled.samples import Rows, row_of
from fastsmo._compiled.simd import (
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    store,
    width,
)

PREFETCHED = 128  # values of the next row; the processor follows a longer one by itself


@inlined
def read(array: NDArray, at: Any) -> Any:
    if array.ndim == 1:
        return array[at]
    return load(array, np.int64(at) * width(array))


@inlined
def write(array: NDArray, at: Any, value: Any) -> None:
    if array.ndim == 1:
        array[at] = value
    else:
        store(array, np.int64(at) * width(array), value)


@summing
def dot_row(rows: Rows, row: int, bias: float, weights: NDArray) -> Any:
    features, values = row_of(rows, row)
    total = read(weights, len(weights) - 1) * bias
    if weights.ndim == 2:
        for at in range(len(values)):
            total = multiply_add(read(weights, features[at]), values[at], total)
    elif rows.is_full:  # the same sum, but one that vectorises
        for at in range(len(values)):
            total += values[at] * weights[at]
    else:
        for at in range(len(values)):
            total += values[at] * weights[features[at]]
    return total


@inlined
def add_row(rows: Rows, row: int, bias: float, factor: Any, weights: NDArray) -> None:
    features, values = row_of(rows, row)
    write(weights, len(weights) - 1, read(weights, len(weights) - 1) + factor * bias)
    if rows.is_full:
        for at in range(len(values)):
            write(weights, at, read(weights, at) + factor * values[at])
    else:
        for at in range(len(values)):
            write(weights, features[at], read(weights, features[at]) + factor * values[at])


@compiled
def dot_rows(rows: Rows, bias: float, weights: NDArray, out: NDArray) -> None:
    for row in range(len(out)):
        write(out, row, dot_row(rows, row, bias, weights))


@compiled
def add_rows(rows: Rows, bias: float, factors: NDArray, weights: NDArray) -> None:
    for row in range(len(factors)):
        if factors[row]:
            add_row(rows, row, bias, factors[row], weights)


@compiled
def spread_rows(rows: Rows, bias: float, factors: NDArray, matrix: NDArray) -> None:
    """Writes each row, times its factor, as a dense row of `matrix`."""
    for row in range(len(factors)):
        matrix[row] = 0.0
        add_row(rows, row, bias, factors[row], matrix[row])


@summing
def _norm(values: NDArray) -> float:
    total = 0.0
    for at in range(len(values)):
        total += np.float64(values[at]) ** 2
    return total


@compiled
def write_norms(rows: Rows, bias: float, out: NDArray) -> None:
    """|x|² for each row."""
    for row in range(len(out)):
        out[row] = bias**2 + _norm(row_of(rows, row)[1])


@compiled
def add_squares(rows: Rows, bias: float, factors: NDArray, by_feature: NDArray) -> None:
    """Adds up the squared values, times their row's factor."""
    for row in range(len(factors)):
        features, values = row_of(rows, row)
        by_feature[-1] += factors[row] * bias**2
        for at in range(len(values)):
            by_feature[features[at]] += factors[row] * np.float64(values[at]) ** 2


class Terms(NamedTuple):
    """A row's loss at residual r is the most of β r - epsilon |β| - ½ ridge β² within the bounds.

    With no ridge that is a hinge or a tube, and with no outer bounds it is their square.
    """

    target: NDArray
    lower: NDArray
    upper: NDArray
    ridge: NDArray
    epsilon: float


@inlined
def best_beta(terms: Terms, row: int, pull: Any, curvature: Any) -> Any:
    """The β that maximises β pull - epsilon |β| - ½ curvature β²."""
    beyond = maximum(pull - terms.epsilon, 0.0) + minimum(pull + terms.epsilon, 0.0)
    unbounded = beyond / maximum(curvature, 1e-300)
    return minimum(read(terms.upper, row), maximum(read(terms.lower, row), unbounded))


@compiled
def update_duals(
    terms: Terms,
    anchor: NDArray,
    proximal_weight: NDArray,
    scores: NDArray,
    direction: NDArray,
    length: float,
    beta: NDArray,
    is_curved: NDArray,
) -> tuple[float, float]:
    """Each row's β at scores + length * direction, less ½ proximal_weight (β - anchor)².

    Marks the rows whose loss is curved there. Returns the loss's slope and curvature on the line.
    """
    slope = curvature = 0.0
    for row in range(len(scores)):
        residual = terms.target[row] - scores[row] - length * direction[row]
        stiffness = terms.ridge[row] + proximal_weight[row]
        value = best_beta(terms, row, residual + proximal_weight[row] * anchor[row], stiffness)
        inside = (value > terms.lower[row]) & (value < terms.upper[row])
        beta[row], is_curved[row] = value, inside & ((value != 0) | (terms.epsilon == 0))
        slope -= value * direction[row]
        curvature += is_curved[row] * direction[row] ** 2 / stiffness
    return slope, curvature


@compiled
def loss_and_gap(terms: Terms, scores: NDArray, beta: NDArray, far: float) -> tuple[float, float]:
    """The loss, and by how much `beta` falls short of attaining it: its part of the duality gap.

    A residual counts towards the loss only up to `far`.
    """
    loss = gap = 0.0
    for row in range(len(scores)):
        residual, ridge = terms.target[row] - scores[row], terms.ridge[row]
        best, held = best_beta(terms, row, residual, ridge), beta[row]
        most = best * (residual - ridge * best / 2) - terms.epsilon * abs(best)
        loss += min(most, abs(best) * far) if best else 0.0
        gap += most - (held * (residual - ridge * held / 2) - terms.epsilon * abs(held))
    return loss, gap


@inlined
def project_on_simplex(point: NDArray) -> None:
    """Michelot's method (1986): raise the threshold until what is left above it adds up to 1."""
    threshold, n_above = -np.inf, 0
    while True:
        total, count = 0.0, 0
        for value in point:
            if value > threshold:
                total, count = total + value, count + 1
        if count == 0 or 0 < n_above <= count:
            break
        threshold, n_above = (total - 1) / count, count
    for at in range(len(point)):
        point[at] = max(point[at] - threshold, 0.0)


@inlined
def shift_dual_weights(
    dual_weights: NDArray, scores: NDArray, label: int, rate: float, out: NDArray
) -> None:
    """Crammer and Singer's dual for one row is a distribution over the classes, its `dual_weights`.

    It moves towards the classes that score too well, with a margin of 1 for the wrong ones.
    """
    for at in range(len(out)):
        out[at] = dual_weights[at] + rate * (scores[at] - scores[label] + (at != label))
    project_on_simplex(out)


@compiled
def update_joint_duals(
    labels: NDArray, anchor: NDArray, rate: float, scores: NDArray, dual_weights: NDArray
) -> None:
    for row in range(len(labels)):
        shift_dual_weights(anchor[row], scores[row], labels[row], rate, dual_weights[row])


@inlined
def _look_ahead(rows: Rows, order: NDArray, position: int) -> None:
    """Rows come in random order, so each would otherwise start by waiting for memory."""
    row = order[min(position + 1, len(order) - 1)]
    for at in range(rows.starts[row], min(rows.ends[row], rows.starts[row] + PREFETCHED), 8):
        prefetch(rows.values, at)
        prefetch(rows.features, 0 if rows.is_full else at)


@compiled
def sweep(
    rows: Rows,
    bias: float,
    norms: NDArray,
    terms: Terms,
    order: NDArray,
    shrink_margin: float,
    beta: NDArray,
    weights: NDArray,
    keep: NDArray,
) -> float:
    """Minimises ½ |Σ β x|² - Σ (target β - epsilon |β| - ½ ridge β²) in each β of `order`.

    `weights` is Σ β x. A row is kept unless it would stay put with its residual changed by
    `shrink_margin`.
    Returns the largest move, measured as a change of residual.
    """
    worst = 0.0
    for position, row in enumerate(order):
        _look_ahead(rows, order, position)
        curvature, old = read(terms.ridge, row) + norms[row], read(beta, row)
        pull = read(terms.target, row) - dot_row(rows, row, bias, weights) + old * norms[row]
        new = best_beta(terms, row, pull, curvature)
        rise = best_beta(terms, row, pull + shrink_margin, curvature) - old
        fall = old - best_beta(terms, row, pull - shrink_margin, curvature)
        keep[position] = largest(maximum(rise, fall)) > 0
        move = maximum(new - old, old - new)
        if largest(move) != 0:
            write(beta, row, new)
            add_row(rows, row, bias, new - old, weights)
            worst = max(worst, largest(move * curvature))
    return worst


@compiled
def sweep_jointly(
    rows: Rows,
    bias: float,
    norms: NDArray,
    labels: NDArray,
    costs: NDArray,
    order: NDArray,
    shrink_margin: float,
    dual_weights: NDArray,
    weights: NDArray,
    keep: NDArray,
    scratch: NDArray,
) -> float:
    """`sweep` for Crammer and Singer's problem. `weights` is (features + 1, classes)."""
    worst, scores, shifted = 0.0, scratch[0], scratch[1]
    for position, row in enumerate(order):
        _look_ahead(rows, order, position)
        features, values = row_of(rows, row)
        for label in range(len(scores)):
            scores[label] = bias * weights[-1, label]
        for at in range(len(values)):
            value, line = values[at], weights[features[at]]
            for label in range(len(scores)):
                scores[label] += value * line[label]
        own, curvature = labels[row], max(costs[row] * norms[row], 1e-12)
        shift_dual_weights(dual_weights[row], scores, own, 1 / curvature, shifted)
        keep[position] = False
        for label in range(len(scores)):
            change = shifted[label] - dual_weights[row, label]
            if label != own and (shifted[label] or scores[own] - scores[label] < 1 + shrink_margin):
                keep[position] = True
            if change:
                dual_weights[row, label] = shifted[label]
                worst = max(worst, abs(change) * curvature)
                add_row(rows, row, bias, -costs[row] * change, weights[:, label])
    return worst
