"""Class probabilities from the machines' logits."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from fastsmo._models.multiclass import class_pairs

LEAST_CHANCE = 1e-7  # keeps the coupling's system regular
COUPLING_ENTRIES = 2**20  # of the systems that are solved at once


def probabilities(decisions: NDArray, sigmoids: NDArray, live: NDArray, paired: bool) -> NDArray:
    """(rows, classes) from (machines, rows). Classes that are not `live` had no weight."""
    logits = decisions * sigmoids[:, :1] + sigmoids[:, 1:]
    if np.count_nonzero(live) == 1:
        return np.tile(live.astype(float), (decisions.shape[1], 1))
    if len(live) == 2:
        return expit(np.column_stack([-logits[0], logits[0]]))
    chances = np.zeros((decisions.shape[1], len(live)))
    if not paired:
        chances[:, live] = softmax(log_expit(logits[live]), axis=0).T
        return chances
    first, second = class_pairs(len(live))
    wins = np.clip(expit(logits[live[first] & live[second]]), LEAST_CHANCE, 1 - LEAST_CHANCE)
    n_live = int(live.sum())
    step = max(1, COUPLING_ENTRIES // n_live**2)
    for start in range(0, len(chances), step):
        chances[start : start + step, live] = couple(wins[:, start : start + step].T, n_live)
    return chances


def couple(wins: NDArray, n_classes: int) -> NDArray:
    """The p that minimises Σ (r_ji p_i - r_ij p_j)² with Σp = 1, where r_ij = P(i | i or j).

    This is the second method of Wu, Lin and Weng, "Probability estimates for multi-class
    classification by pairwise coupling" (2004). With the sum written as pᵀQp, p ∝ (Q + 11ᵀ)⁻¹ 1.
    """
    first, second = class_pairs(n_classes)
    beaten = np.zeros((len(wins), n_classes, n_classes))  # [i, j] is r_ji
    beaten[:, second, first], beaten[:, first, second] = wins, 1 - wins
    system = 1 - beaten * beaten.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    system[:, diagonal, diagonal] += np.einsum("nij,nij->ni", beaten, beaten)
    chances = np.maximum(np.linalg.solve(system, np.ones(n_classes)), 0.0)
    return chances / chances.sum(axis=1, keepdims=True)
