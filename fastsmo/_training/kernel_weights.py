"""The weights θ of a sum of kernels, learned with the model.

They minimise the SVM's optimum J(θ) for ‖θ‖ₚ = 1. Its gradient is -q / 2, where qₘ = βᵀKₘβ is added
up over the machines, and the duality gap is (‖q‖ - θ·q) / 2 in the norm that is dual to p.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

SMOOTH_GAP, SPARSE_GAP = 1e-4, 5e-3  # of J. With p > 1 the gap is the square of the weights' error.
NEGLIGIBLE = 1e-3  # of the largest weight
MOST_ROUNDS = 100

Objective = Callable[[NDArray], tuple[float, NDArray]]  # from θ, to J and q


class _Converged(Exception):
    pass


def learn_weights(objective: Objective, weights: NDArray, p: float) -> tuple[NDArray, bool]:
    """The weights, and whether their gap is closed."""
    best, least = weights / np.linalg.norm(weights, p), np.inf

    def evaluate(weights: NDArray) -> tuple[float, NDArray]:
        nonlocal best, least
        value, q = objective(weights)
        gap = np.linalg.norm(q, p / (p - 1) if p > 1 else np.inf) - weights @ q
        if (share := gap / 2 / (abs(value) or 1.0)) < least:
            best, least = weights.copy(), share
        if least <= (SMOOTH_GAP if p > 1 else SPARSE_GAP):
            raise _Converged
        return value, q

    is_converged = True
    with suppress(_Converged):
        _iterate(evaluate, best, p) if p > 1 else _minimise_on_simplex(evaluate, best)
        is_converged = False
    best = best * (p > 1 or best >= NEGLIGIBLE * best.max())
    return best / np.linalg.norm(best, p), is_converged


def _iterate(evaluate: Objective, weights: NDArray, p: float) -> None:
    """At the optimum, θ^(p - 1) ∝ q. Steps in log θ go there, with Barzilai and Borwein's lengths.

    A length of 1 / (p + 1) always converges, and 1 / (p - 1) would be right if q stayed put.
    """
    logs, length, last = np.log(np.maximum(weights, NEGLIGIBLE)), 1 / p, None
    for _ in range(MOST_ROUNDS):
        weights = np.exp(logs - logs.max())
        weights /= np.linalg.norm(weights, p)
        q, shares = evaluate(weights)[1], weights**p
        step = np.log(np.maximum(q, 1e-12 * q.max())) - (p - 1) * logs
        step -= shares @ step
        if last is not None:
            ratio = shares @ last**2 / max(shares @ (last * (last - step)), 1e-300)
            length = float(np.clip(length * ratio, 1 / (p + 1), min(1 / (p - 1), 3)))
        logs, last = logs + length * step, step


def _minimise_on_simplex(evaluate: Objective, weights: NDArray) -> None:
    from scipy.optimize import LinearConstraint, minimize  # slow to import

    scales: list[float] = []

    def scaled(weights: NDArray) -> tuple[float, NDArray]:
        value, q = evaluate(np.maximum(weights, 0) / np.maximum(weights, 0).sum())
        scales.append(q.max() * 2)  # so that the first step is a cautious one
        return value / scales[0], -q / 2 / scales[0]

    limits = {
        "bounds": [(0, 1)] * len(weights),
        "constraints": LinearConstraint(np.ones(len(weights)), 1, 1),
    }
    options = {"maxiter": MOST_ROUNDS, "ftol": 1e-12}
    minimize(scaled, weights, jac=True, method="SLSQP", options=options, **limits)
