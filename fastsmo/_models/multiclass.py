"""Many classes as binary machines: their order, and how their answers combine."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray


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


def votes(first_wins: NDArray, n_classes: int) -> NDArray:
    """(classes, rows) from (pairs, rows). Class c is second in c pairs."""
    return incidence(n_classes) @ first_wins + np.arange(n_classes)[:, None]


def class_scores(decisions: NDArray, n_classes: int) -> NDArray:
    """The votes, plus the summed decision values squeezed into ±1/3 so as only to break ties."""
    confidence = np.clip(incidence(n_classes) @ decisions, -1e300, 1e300)
    return votes(decisions >= 0, n_classes) + confidence / (np.abs(confidence) + 1) / 3


def by_class(decisions: NDArray) -> NDArray:
    """(machines, rows) as `decision_function` gives them."""
    return decisions[0] if len(decisions) == 1 else np.ascontiguousarray(decisions.T)


def best_of_rest(decisions: NDArray) -> NDArray:
    """Each row's class, from one machine for two classes or one for each class."""
    return (decisions[0] > 0).view(np.int8) if len(decisions) == 1 else decisions.argmax(axis=0)


def walk_dag(decide: Callable[[NDArray], NDArray], n_rows: int, n_classes: int) -> NDArray:
    """Each row's last class standing, when the first and the last that remain meet in turn.

    `decide` takes a pair for each row, and gives its value for that row. See Platt, Cristianini and
    Shawe-Taylor, "Large margin DAGs for multiclass classification" (2000).
    """
    first = np.zeros(n_rows, np.intp)
    for distance in range(n_classes - 1, 0, -1):
        first += decide(pair_index(first, first + distance, n_classes)) <= 0
    return first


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
    return sp.csr_array((dual_coef[rows, vectors], (pairs, vectors)), shape=shape)
