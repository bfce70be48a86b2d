"""The rows that a model keeps from a stream: its support vectors, and a reserve or a window."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastsmo._matrix import Matrix
from fastsmo._training.model import Kept, Model

RESERVE_SHARE, FEW_ROWS = 0.05, 250  # the reserve is this share of the vectors, plus a few rows
UNTRAINED_ROWS = 4000  # its size while any row may matter: with no vectors, or classes to come


def in_window(X: Matrix, rows: Kept, first: int) -> tuple[Matrix, Kept, NDArray]:
    """The rows from position `first` on, in the stream's order, and where each of X has gone.

    A row that is dropped goes past the end.
    """
    order = rows.positions.argsort()
    own, places = order[rows.positions[order] >= first], np.full(len(order), len(order))
    places[own], ones = np.arange(len(own)), np.ones(len(own))
    if not rows.weights[own].any():
        raise ValueError("Every row in the window has a weight of zero.")
    return X[own], Kept(rows.targets[own], rows.weights[own], ones, rows.positions[own]), places


def keep_rows(
    model: Model, X: Matrix, rows: Kept, wants_reserve: bool, window: int | None
) -> Model:
    """The model that was fitted on X, ready to learn more. It numbers rows as the stream does."""
    decision, coding = model.decision, model.coding
    support, has_vectors = decision.support, decision.kernel.has_vectors
    spare, counts = support[:0], np.zeros(0)
    if has_vectors and window:
        is_recent = rows.positions > rows.positions.max() - window
        spare = np.setdiff1d(is_recent.nonzero()[0], support, assume_unique=True)
        counts = rows.counts[spare]
    elif has_vectors and (wants_reserve or len(support) == 0):
        spare = np.setdiff1d(rows.weights.nonzero()[0], support, assume_unique=True)
    if len(spare) and not window:
        n_vectors = len(support) if np.all(getattr(coding, "live", True)) else 0
        chosen, counts = _choose_reserve(
            coding.groups(rows.targets[spare]), rows.counts[spare], n_vectors
        )
        spare = spare[chosen]
    own, counts = np.concatenate([support, spare]), np.concatenate([rows.counts[support], counts])
    kept = Kept(rows.targets[own], rows.weights[own], counts, rows.positions[own])
    reserve = X[spare].astype(float, copy=False) if has_vectors else decision.vectors
    if not np.array_equal(rows.positions[support], support):
        decision = replace(decision, support=rows.positions[support])
    return Model(decision, coding, model.report, kept, reserve)


def _choose_reserve(labels: NDArray, counts: NDArray, n_vectors: int) -> tuple[NDArray, NDArray]:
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
