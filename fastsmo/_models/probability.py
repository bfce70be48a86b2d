"""Class probabilities from the machines' logits."""

from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from fastsmo._models.multiclass import class_pairs
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.workers import Workers, cut

LEAST_CHANCE = 1e-7  # keeps the coupling's system regular
COUPLING_ENTRIES = 2**17  # of the systems that are solved at once, so that they stay in cache
FEW_CLASSES = 32  # BLAS starts no threads for these


def probabilities(
    decisions: NDArray, sigmoids: NDArray, live: NDArray, paired: bool, workers: Workers
) -> NDArray:
    """(rows, classes) from (machines, rows). Classes that are not `live` had no weight."""
    with np.errstate(over="ignore"):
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
    n_live, pairs = int(live.sum()), np.flatnonzero(live[first] & live[second])

    def task(span: slice) -> None:
        wins = np.clip(expit(logits[pairs, span].T), LEAST_CHANCE, 1 - LEAST_CHANCE)
        chances[span, live] = couple(wins, n_live)

    # BLAS's own threads would wait for each other in every one of these small systems.
    with serial_blas() if n_live > FEW_CLASSES else nullcontext():
        workers.map(task, cut(len(chances), 1 + len(chances) * n_live**2 // COUPLING_ENTRIES))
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
