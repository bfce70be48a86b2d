"""Sweeps of coordinate descent, one variable for each row.

It follows Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for
large-scale linear SVM" (2008). Each sweep also drops the rows that sit firmly at a bound.
"""

from numpy.typing import NDArray

from fastsmo._compiled.jit import compiled, inlined
from fastsmo._compiled.losses import Terms, best_beta, shift_blame
from fastsmo._compiled.products import add_row, dot_row
from fastsmo._compiled.samples import Rows, row_of
from fastsmo._compiled.simd import prefetch

PREFETCHED = 128  # values of the next row; the processor follows a longer one by itself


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
    firm: float,
    beta: NDArray,
    weights: NDArray,
    keep: NDArray,
) -> float:
    """Minimises ½ |Σ β x|² - Σ (target β - epsilon |β| - ½ ridge β²) in each β of `order`.

    `weights` is Σ β x. A row is kept unless it would stay put with its residual changed by `firm`.
    Returns the largest move, measured as a change of residual.
    """
    worst = 0.0
    for position, row in enumerate(order):
        _look_ahead(rows, order, position)
        curvature, old = norms[row] + terms.ridge[row], beta[row]
        pull = terms.target[row] - dot_row(rows, row, bias, weights) + norms[row] * old
        new = best_beta(terms, row, pull, curvature)
        keep[position] = (
            best_beta(terms, row, pull + firm, curvature) != old
            or best_beta(terms, row, pull - firm, curvature) != old
        )
        if new != old:
            beta[row], worst = new, max(worst, abs(new - old) * curvature)
            add_row(rows, row, bias, new - old, weights)
    return worst


@compiled
def sweep_jointly(
    rows: Rows,
    bias: float,
    norms: NDArray,
    labels: NDArray,
    costs: NDArray,
    order: NDArray,
    firm: float,
    blame: NDArray,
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
        shift_blame(blame[row], scores, own, 1 / curvature, shifted)
        keep[position] = False
        for label in range(len(scores)):
            change = shifted[label] - blame[row, label]
            if label != own and (shifted[label] or scores[own] - scores[label] < 1 + firm):
                keep[position] = True
            if change:
                blame[row, label], worst = shifted[label], max(worst, abs(change) * curvature)
                add_row(rows, row, bias, -costs[row] * change, weights[:, label])
    return worst
