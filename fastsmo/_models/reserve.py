"""The rows that a model keeps from a stream: its support vectors, and a bounded reserve."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._solvers.matrix import Matrix, as_dense

RESERVE_SHARE, FEW_ROWS = 0.05, 250  # the reserve is this share of the vectors, plus a few rows
UNTRAINED_ROWS = 4000  # its size while any row may matter: with no vectors, or classes to come


class Kept(NamedTuple):
    """Facts about kept rows. Those of the support vectors come first, in the model's order."""

    targets: NDArray
    weights: NDArray
    counts: NDArray  # how many rows of the stream each one stands for
    positions: NDArray  # in the stream

    def join(self, other: "Kept") -> "Kept":
        return Kept(*map(np.concatenate, zip(self, other, strict=True)))


def stack(parts: list[Matrix]) -> Matrix:
    """One matrix, stored like the first."""
    if isinstance(parts[0], np.ndarray):
        return np.vstack([as_dense(part) for part in parts], dtype=float)
    return sp.csr_array(sp.vstack([sp.csr_array(part) for part in parts], "csr", float))


def choose_reserve(labels: NDArray, counts: NDArray, n_vectors: int) -> tuple[NDArray, NDArray]:
    """Which of the rows that support nothing to keep, and how many rows each then stands for.

    An even sample keeps each class's bulk, for the probabilities and in case the boundary moves.
    """
    size = int(RESERVE_SHARE * n_vectors + FEW_ROWS) if n_vectors else UNTRAINED_ROWS
    present, kept_counts = np.unique(labels), np.zeros(len(labels))
    for label in present:
        own, n_drawn = np.flatnonzero(labels == label), max(1, size // len(present))
        if len(own) <= n_drawn:
            kept_counts[own] = counts[own]
            continue
        # Rows are drawn in proportion to what they stand for, so old and new rows weigh alike.
        ends = counts[own].cumsum()
        marks = (np.arange(n_drawn) + 0.5) / n_drawn * ends[-1]
        kept_counts[own] = (
            np.bincount(ends.searchsorted(marks), minlength=len(own)) * ends[-1] / n_drawn
        )
    rows = np.flatnonzero(kept_counts)
    return rows, kept_counts[rows]
