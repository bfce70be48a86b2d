"""Sums of kernel values over fixed vectors, for new rows: the work of prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._matrix import PADDING, Matrix, as_dense, cut
from fastsmo._operators.base import error_norm, one_output, weights_of
from fastsmo._operators.computed import Evaluator, Side
from fastsmo._planner import suits_single
from fastsmo._threads import Workers

BATCH_VALUES = 2**21  # decision values that prediction holds at a time
FEW_VECTORS = 256  # float32 would save less than its checks cost
FEW_ROWS = 12  # these would leave most of a strip's lanes empty, so the vectors take the lanes
PIECE_TERMS = 2**19  # coefficients that are copied at a time
ENTRIES_PER_CALL = 10**6  # under this, a call for each output costs more than the entries it skips


class Sums(ABC):
    """coefficients @ K(vectors, rows)."""

    @abstractmethod
    def sums(self, X: Matrix, workers: Workers, thresholds: NDArray | None) -> NDArray:
        """(outputs, rows). Given `thresholds`, a sum need only be on the right side of its own."""

    def chooser(self, X: Matrix, workers: Workers, thresholds: NDArray) -> Callable:
        """A function from an output for each row, to the rows' sums for those outputs."""
        sums, rows = self.sums(X, workers, thresholds), np.arange(X.shape[0])
        return lambda outputs: sums[outputs, rows]


class GatheredSums(Sums):
    """For rows that hold their kernel values with all the training rows."""

    def __init__(self, coefficients: sp.csr_array, support: NDArray) -> None:
        self.coefficients, self.support = coefficients, support
        is_single = coefficients.shape[0] == 1  # then one pass beats gathering columns
        self._by_row = np.bincount(support, coefficients.toarray()[0]) if is_single else None

    def sums(self, X: Matrix, *_: object) -> NDArray:
        if self._by_row is None:
            return self.coefficients @ as_dense(X[:, self.support]).T
        return np.einsum("ij,j->i", as_dense(X)[:, : len(self._by_row)], self._by_row)[None]


class ComputedSums(Sums):
    """Within `tolerance`: float32 serves where its rounding allows, and float64 redoes other rows.

    That depends on the model and the row, and never on the batch.
    """

    def __init__(
        self, evaluator: Evaluator, vectors: Matrix, coefficients: sp.csr_array, tolerance: float
    ) -> None:
        self.evaluator, self.vectors, self.coefficients = evaluator, vectors, coefficients
        self.tolerance, self.weights = tolerance, weights_of(coefficients)
        self._encoded: dict[type, tuple[Evaluator, Side]] = {}
        self._memo: dict = {}

    def sums(self, X: Matrix, workers: Workers, thresholds: NDArray | None) -> NDArray:
        if "error" not in self._memo:
            self._memo["error"] = self._single_error(workers)
        todo, error = np.arange(X.shape[0]), self._memo["error"]
        if error is None or (thresholds is None and error[1] > self.tolerance):
            return self._matmat(np.float64, X, todo, workers)[0]
        sums, column_error = self._matmat(np.float32, X, todo, workers)
        with np.errstate(over="ignore", invalid="ignore"):
            bound = column_error * (error[0] + np.abs(sums).max(axis=0) / 4)
            todo = todo[~(bound <= self.tolerance)]
            if thresholds is not None and len(todo):
                clearance = np.abs(sums[:, todo] - thresholds[:, None]).min(axis=0)
                todo = todo[~(bound[todo] < clearance)]
        if len(todo):
            sums[:, todo] = self._matmat(np.float64, X, todo, workers)[0]
        return sums

    def chooser(self, X: Matrix, workers: Workers, thresholds: NDArray) -> Callable:
        if X.shape[0] * self.vectors.shape[0] <= ENTRIES_PER_CALL * len(thresholds):
            return super().chooser(X, workers, thresholds)
        (evaluator, (encoded, _)), weights = self._in(np.float64, workers), self.weights

        def choose(outputs: NDArray) -> NDArray:
            sums = np.empty(len(outputs))

            def task(output: int) -> None:
                own, terms = np.flatnonzero(outputs == output), slice(*weights.starts[output:][:2])
                left, factors = (
                    (encoded, weights.positions[terms]),
                    one_output(weights.values[terms]),
                )
                sums[own] = evaluator.matmat_new(factors, left, X, own, workers)[0][0]

            workers.map(task, np.unique(outputs).tolist())
            return sums

        return choose

    @cached_property
    def _mixing(self) -> Matrix:
        """The coefficients; dense if they mostly are, as SciPy's checks outlast a small product."""
        matrix = self.coefficients
        return matrix.toarray() if 2 * matrix.nnz >= np.prod(matrix.shape) else matrix

    def _in(self, dtype: type, workers: Workers) -> tuple[Evaluator, Side]:
        if dtype not in self._encoded:
            evaluator, rows = self.evaluator.in_precision(dtype), np.arange(self.vectors.shape[0])
            self._encoded[dtype] = evaluator, (evaluator.encode(self.vectors, rows, workers), rows)
        return self._encoded[dtype]

    def _single_error(self, workers: Workers) -> tuple[float, float] | None:
        """float32's error for each unit of a row's own, and for a typical row; None if unfit."""
        if (
            self.vectors.shape[0] <= FEW_VECTORS
            or self.evaluator.in_precision(np.float32).dtype == float
        ):
            return None
        (evaluator, (encoded, _)), matrix = self._in(np.float32, workers), self.coefficients
        of_rows, of_columns = evaluator.errors(encoded)
        if not suits_single(of_rows, of_columns):
            return None
        runs = cut(matrix.shape[0], 1 + matrix.nnz // PIECE_TERMS)
        parts = (matrix[run] if len(runs) > 1 else matrix for run in runs)
        squares = np.concatenate([part.power(2) @ np.square(of_rows) for part in parts])
        worst = (matrix[[output]] for output in np.argsort(squares)[-8:])
        norm = max(error_norm(w.data, of_rows[w.indices], of_columns[w.indices]) for w in worst)
        return norm, norm * float(np.median(of_columns))

    def _matmat(
        self, dtype: type, X: Matrix, rows: NDArray, workers: Workers
    ) -> tuple[NDArray, NDArray]:
        """The sums for these rows, and their column errors."""
        evaluator, vectors = self._in(dtype, workers)
        if len(rows) > FEW_ROWS:
            return evaluator.matmat_new(self.weights, vectors, X, rows, workers)
        left = evaluator.encode(X, rows, workers), np.arange(len(rows))
        values = evaluator.few_rows(left, vectors, self._memo, workers)
        return self._mixing @ values.T, evaluator.errors(left[0])[1]


def in_batches(X: Matrix, width: int, answer: Callable[[Matrix], NDArray]) -> NDArray:
    """The answers for all rows, where each row takes `width` values of memory on the way."""
    step = BATCH_VALUES // (width + 8)
    if step < PADDING:  # a tile would pad these rows, unless they are very few
        step = max(1, min(step, FEW_ROWS))
    if X.shape[0] <= step:
        return answer(X)
    first = answer(X[:step])
    answers = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
    answers[:step] = first
    for start in range(step, X.shape[0], step):
        answers[start : start + step] = answer(X[start : start + step])
    return answers
