"""Many classes as binary machines: their order, LIBSVM's layout, and their probabilities."""

from contextlib import nullcontext
from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from fastsmo._matrix import cut
from fastsmo._threads import Workers, serial_blas

LEAST_CHANCE = 1e-7  # keeps the coupling's system regular
COUPLING_ENTRIES = 2**17  # of the systems that are solved at once, so that they stay in cache
FEW_CLASSES = 32  # BLAS starts no threads for these


@lru_cache(maxsize=8)
def class_pairs(n_classes: int) -> tuple[NDArray, NDArray]:
    """The first and the second class of each pair."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def pair_index(first: NDArray, second: NDArray, n_classes: int) -> NDArray:
    """The place of each pair among `class_pairs`, where first < second."""
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


@lru_cache(maxsize=8)
def incidence(n_classes: int) -> sp.csr_array:
    """(classes, pairs): +1 for a pair's first class, and -1 for its second."""
    first, second = class_pairs(n_classes)
    entries, pairs = np.repeat([1.0, -1.0], len(first)), np.tile(np.arange(len(first)), 2)
    return sp.csr_array((entries, (np.concatenate([first, second]), pairs)))


def to_dual_coef(coefficients: sp.csr_array, labels: NDArray, n_classes: int) -> NDArray:
    """LIBSVM's layout of (pairs, vectors): a vector's column lists its opponents in order."""
    entries = coefficients.tocoo()
    first, second = class_pairs(n_classes)
    own = labels[entries.col]
    opponent = first[entries.row] + second[entries.row] - own
    dual_coef = np.zeros((n_classes - 1, len(labels)))
    dual_coef[opponent - (opponent > own), entries.col] = entries.data
    return dual_coef


def from_dual_coef(dual_coef: NDArray, labels: NDArray, n_classes: int) -> sp.csr_array:
    """The inverse of `to_dual_coef`."""
    rows, vectors = np.nonzero(dual_coef)
    own = labels[vectors]
    opponent = rows + (rows >= own)
    first, second = np.minimum(own, opponent), np.maximum(own, opponent)
    pairs = pair_index(first, second, n_classes)
    shape = n_classes * (n_classes - 1) // 2, len(labels)
    order = vectors.argsort(kind="stable")  # SciPy 1.13 would leave each row's indices unsorted
    return sp.csr_array((dual_coef[rows, vectors][order], (pairs[order], vectors[order])), shape)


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
