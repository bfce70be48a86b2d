"""Each row's loss in a linear SVM, by way of its dual variable β."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined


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
def best_beta(terms: Terms, row: int, pull: float, curvature: float) -> float:
    """The β that maximises β pull - epsilon |β| - ½ curvature β²."""
    beyond = max(pull - terms.epsilon, 0.0) + min(pull + terms.epsilon, 0.0)
    return min(max(beyond / max(curvature, 1e-300), terms.lower[row]), terms.upper[row])


@compiled
def respond(
    terms: Terms,
    anchor: NDArray,
    tether: NDArray,
    scores: NDArray,
    direction: NDArray,
    length: float,
    beta: NDArray,
    curving: NDArray,
) -> tuple[float, float]:
    """Each row's β at scores + length * direction, tied to `anchor` by ½ tether (β - anchor)².

    Marks the rows whose loss is curved there. Returns the loss's slope and curvature on the line.
    """
    slope = curvature = 0.0
    for row in range(len(scores)):
        residual = terms.target[row] - scores[row] - length * direction[row]
        stiffness = terms.ridge[row] + tether[row]
        value = best_beta(terms, row, residual + tether[row] * anchor[row], stiffness)
        inside = (value > terms.lower[row]) & (value < terms.upper[row])
        beta[row], curving[row] = value, inside & ((value != 0) | (terms.epsilon == 0))
        slope -= value * direction[row]
        curvature += curving[row] * direction[row] ** 2 / stiffness
    return slope, curvature


@compiled
def appraise(terms: Terms, scores: NDArray, beta: NDArray, far: float) -> tuple[float, float]:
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
def shift_blame(blame: NDArray, scores: NDArray, label: int, rate: float, out: NDArray) -> None:
    """Crammer and Singer's dual for one row is a distribution over the classes, here `blame`.

    It moves towards the classes that score too well, with a margin of 1 for the wrong ones.
    """
    for at in range(len(out)):
        out[at] = blame[at] + rate * (scores[at] - scores[label] + (at != label))
    project_on_simplex(out)


@compiled
def respond_jointly(
    labels: NDArray, anchor: NDArray, rate: float, scores: NDArray, blame: NDArray
) -> None:
    for row in range(len(labels)):
        shift_blame(anchor[row], scores[row], labels[row], rate, blame[row])
