"""The five kernel SVMs, each as a `Problem`. `costs` are the bounds: C times the weights.

The ν forms follow Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms"
(2000), and the one-class form Schölkopf et al., "Estimating the support of a high-dimensional
distribution" (2001). All are scaled as in LIBSVM, so that `tol` means the same, except that it
shrinks where the whole solution is small.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._solvers.matrix import GOLDEN
from fastsmo._solvers.problem import Problem
from fastsmo._solvers.spread import median_and_spread

BOUNDARY_SHARE = 0.5  # of `tol`, for a one-class solver. The rest is room to lower the offset.


def classification(samples: NDArray, positive: NDArray, costs: NDArray) -> Problem:
    return Problem(
        samples,
        target=np.where(positive, 1.0, -1.0),
        lower=np.where(positive, 0.0, -costs),
        upper=np.where(positive, costs, 0.0),
        group=np.zeros(len(samples), np.int8),
        start=np.zeros(len(samples)),
    )


def nu_classification(samples: NDArray, positive: NDArray, costs: NDArray, total: float) -> Problem:
    """Σα = total, half of it in each class."""
    room = min(costs[positive].sum(), costs[~positive].sum())
    if total / 2 > room * (1 + 1e-12):
        raise ValueError(
            "specified nu is infeasible: the lighter of two classes has too little weight. "
            f"nu can be at most {2 * room / total:.3g} times what it is."
        )
    start = pour(costs * positive, total / 2) - pour(costs * ~positive, total / 2)
    return replace(
        classification(samples, positive, costs),
        target=np.zeros(len(samples)),
        group=(~positive).astype(np.int8),
        n_groups=2,
        start=start,
        tol_scale=min(1.0, total),
        has_margin=True,
    )


def regression(samples: NDArray, y: NDArray, costs: NDArray, epsilon: float) -> Problem:
    """A sample's first variable pulls the prediction up to the tube, and its second down."""
    zeros, (median, spread) = np.zeros(len(samples)), median_and_spread(y)
    return Problem(
        samples,
        target=np.concatenate([y - median - epsilon, y - median + epsilon]),
        lower=np.concatenate([zeros, -costs]),
        upper=np.concatenate([costs, zeros]),
        group=np.zeros(2 * len(samples), np.int8),
        start=np.zeros(2 * len(samples)),
        tol_scale=min(1.0, spread),
        offset=median,
    )


def nu_regression(samples: NDArray, y: NDArray, costs: NDArray, nu: float) -> Problem:
    """Each side's sum is fixed, and the tube's width follows."""
    half = pour(costs, nu * costs.sum() / 2)
    return replace(
        regression(samples, y, costs, 0.0),
        group=np.repeat(np.array([0, 1], np.int8), len(samples)),
        n_groups=2,
        start=np.concatenate([half, -half]),
    )


def one_class(samples: NDArray, costs: NDArray, nu: float) -> Problem:
    total = nu * costs.sum()
    return replace(
        classification(samples, np.ones(len(samples), bool), costs),
        target=np.zeros(len(samples)),
        start=pour(costs, total),
        tol_scale=BOUNDARY_SHARE * min(1.0, total),
        has_boundary=True,
    )


def pour(room: NDArray, total: float) -> NDArray:
    """Fills rows up to `total`, in an order spread over them: sorted rows make a poor start."""
    order = np.argsort((np.arange(len(room)) * GOLDEN) % 1)
    left = total - (room[order].cumsum() - room[order])
    poured = np.empty(len(room))
    poured[order] = np.where(left > 1e-13 * total, np.minimum(left, room[order]), 0.0)
    return poured
