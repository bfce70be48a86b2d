"""The matrix of a linear problem, with a constant feature as its last column."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from fastsmo._compiled.linear import add_rows, add_squares, dot_rows, spread_rows, write_norms
from fastsmo._compiled.samples import Rows
from fastsmo._matrix import cut, rows_of, take_rows
from fastsmo._planner import BLAS_FLOP_SECONDS, FULL_SECONDS, SPARSE_SECONDS
from fastsmo._threads import Workers

PIECE_ENTRIES = 2**18  # of a dense piece of the matrix: 2 MB
MOST_PARTS = 8  # of a sum over rows. They do not depend on the threads, and so nor does the sum
NARROWING, NARROWING_PASSES = 8, 100  # it must shorten the rows so much, and cost so few passes
FEWEST_NARROWED, MOST_NARROWED = 2**17, 2**24  # entries of the dense rows


class Design(ABC):
    """All that Newton's method asks of the matrix."""

    n_rows: int
    width: int  # features, with the constant one
    workers: Workers
    narrowed: Any = None

    @abstractmethod
    def dot(self, weights: NDArray) -> NDArray:
        """Each row's score."""

    @abstractmethod
    def combine(self, factors: NDArray) -> NDArray:
        """Σ factor x."""

    @abstractmethod
    def dense(self, rows: NDArray, factors: NDArray) -> NDArray:
        """The rows times their factors, in memory that the thread's next call reuses."""

    def outer(self, rows: NDArray, factors: NDArray) -> NDArray:
        """Σ factor x xᵀ over `rows`, for positive factors."""
        step, roots = max(256, PIECE_ENTRIES // self.width), np.sqrt(factors)
        starts = range(0, len(rows), step)

        def add_up(own: range) -> NDArray:
            total = np.zeros((self.width, self.width))
            for start in own:
                self.workers.check()
                piece = self.dense(rows[start : start + step], roots[start : start + step])
                total += piece.T @ piece
            return total

        n_parts = max(1, min(len(starts), MOST_PARTS, 2**22 // self.width**2))
        parts = self.workers.map(add_up, [starts[part::n_parts] for part in range(n_parts)])
        return sum(parts[1:], parts[0])


class RowDesign(Design):
    """Rows that are in memory, dense or sparse."""

    def __init__(self, rows: Rows, n_features: int, bias: float, workers: Workers) -> None:
        self.rows, self.bias, self.workers = rows, float(bias), workers
        self.n_rows, self.width = len(rows.starts), n_features + 1
        self.n_values = int((rows.ends - rows.starts).sum()) + self.n_rows
        self.seconds = self.n_values * (FULL_SECONDS if rows.is_full else SPARSE_SECONDS)

    def take(self, rows: NDArray | slice) -> "RowDesign":
        return RowDesign(take_rows(self.rows, rows), self.width - 1, self.bias, self.workers)

    def dot(self, weights: NDArray) -> NDArray:
        scores, weights = np.empty((self.n_rows, *weights.shape[1:])), np.ascontiguousarray(weights)
        self.workers.map(
            lambda span: dot_rows(take_rows(self.rows, span), self.bias, weights, scores[span]),
            self.workers.spans(self.n_rows, self.seconds),
        )
        return scores

    def combine(self, factors: NDArray) -> NDArray:
        factors = np.ascontiguousarray(factors)
        n_parts = max(1, min(MOST_PARTS, self.n_values // (2**19 + 8 * self.width)))
        spans, sums = cut(self.n_rows, n_parts), np.zeros((n_parts, self.width))

        def add_up(part: int) -> None:
            span = spans[part]
            add_rows(take_rows(self.rows, span), self.bias, factors[span], sums[part])

        self.workers.map(add_up, range(len(spans)))
        return sums.sum(axis=0)

    def dense(self, rows: NDArray, factors: NDArray) -> NDArray:
        piece = self.workers.scratch("dense", len(rows) * self.width, np.float64)
        piece = piece.reshape(len(rows), self.width)
        spread_rows(take_rows(self.rows, rows), self.bias, factors, piece)
        return piece

    def squares(self, factors: NDArray) -> NDArray:
        """Σ factor x², for each feature."""
        by_feature = np.zeros(self.width)
        add_squares(self.rows, self.bias, np.ascontiguousarray(factors), by_feature)
        return by_feature

    @cached_property
    def narrowed(self) -> "RowDesign | None":
        """Far shorter rows with the same dot products, if they are worth making.

        A few wide rows span few dimensions, and their Gram matrix's factor gives them there.
        """
        size = self.n_rows * self.width
        is_wide = self.width > NARROWING * self.n_rows and FEWEST_NARROWED < size <= MOST_NARROWED
        if not is_wide or self.n_rows * size * BLAS_FLOP_SECONDS > NARROWING_PASSES * self.seconds:
            return None
        rows = self.dense(np.arange(self.n_rows), np.ones(self.n_rows))
        with np.errstate(over="ignore", invalid="ignore"):
            spans = cut(self.width, MOST_PARTS)
            gram = sum(self.workers.map(lambda span: rows[:, span] @ rows[:, span].T, spans))
        if not np.isfinite(gram).all():
            return None
        factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
        shorter = np.tril(factor)[pivots.argsort(), :rank]
        return RowDesign(rows_of(np.ascontiguousarray(shorter)), rank, 0.0, self.workers)

    @cached_property
    def norms(self) -> NDArray:
        norms = np.empty(self.n_rows)
        self.workers.map(
            lambda span: write_norms(take_rows(self.rows, span), self.bias, norms[span]),
            self.workers.spans(self.n_rows, self.seconds),
        )
        return norms
