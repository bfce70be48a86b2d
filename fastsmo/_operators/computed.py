"""A kernel matrix whose entries are computed whenever they are asked for."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastsmo._compiled.block_rows import BlockRows, Gathered, Source
from fastsmo._compiled.stored import mirror
from fastsmo._compiled.tiles import Weights
from fastsmo._matrix import PADDING, Matrix, padded, read_only
from fastsmo._operators.base import Operator, one_output
from fastsmo._operators.gpu import GPU
from fastsmo._operators.stored import CachedOperator, StoredOperator
from fastsmo._planner import SCATTER_SECONDS
from fastsmo._threads import Workers

Side = tuple[Any, NDArray]  # encoded rows or a matrix, and which of them


class Evaluator(ABC):
    """Computes one kernel's values in one precision, between rows that it has encoded."""

    dtype: np.dtype
    entry_seconds: float  # in float32
    row_size: float  # the values in a row
    n_features = 0
    is_expensive = True  # if not, it has `lazy_source`
    wants_cache = True  # of its rows, if they are expensive
    is_linear = False
    origin: Any = None
    piece_values = 1.5e6  # up to 18 MB of encoded rows
    gpu_rounding = 1.0  # how many times its `errors` a GPU's are

    @abstractmethod
    def in_precision(self, dtype: DTypeLike) -> "Evaluator": ...

    @abstractmethod
    def encode(self, X: Matrix, rows: NDArray, workers: Workers) -> Any: ...

    @abstractmethod
    def diagonal(self, encoded: Any) -> NDArray: ...

    @abstractmethod
    def errors(self, encoded: Any) -> tuple[NDArray, NDArray]:
        """Factors a and b, such that rounding puts about a[i] * b[j] on K(i, j)."""

    @abstractmethod
    def write(
        self, out: Side, left: Side, right: Side, workers: Workers, *, triangle: bool = False
    ) -> None:
        """Writes K(left, right), padded, as rows of `out`. `triangle` may skip the upper half."""

    @abstractmethod
    def matmat(self, weights: Weights, left: Side, right: Side, workers: Workers) -> NDArray:
        """weights @ K(left, right), summed in float64."""

    def fill(self, block: NDArray, left: Side, right: Side, workers: Workers) -> None:
        """Writes K(left, right) to a block, whose padding gets anything finite."""
        block[:, len(right[1]) :] = 0.0
        self.write((block, np.arange(len(block))), left, right, workers)

    def on_gpu(self, gpu: GPU, left: Side, right: Side, workers: Workers) -> Any:
        """K(left, right), as a CuPy array."""
        raise NotImplementedError

    def is_lazy(self, size: int) -> bool:
        """Whether SMO should compute the rows of a block of this size as it needs them."""
        return not self.is_expensive

    def lazy_source(self, side: Side, size: int | None, workers: Workers) -> Source:
        """Lets compiled code compute rows among these, or else among any `size` of them."""
        raise NotImplementedError

    def few_rows(self, left: Side, right: Side, memo: dict, workers: Workers) -> NDArray:
        """K(left, right). `memo` may keep what the next call on the same right side needs."""
        matrix = np.empty((len(left[1]), padded(len(right[1]))), self.dtype)
        self.write((matrix, np.arange(len(matrix))), left, right, workers)
        return matrix[:, : len(right[1])]

    def operator(self, X: Matrix, workers: Workers) -> Operator:
        return ComputedOperator(self, X, workers)

    def exact_operator(self, X: Matrix, workers: Workers) -> Operator:
        """The one with the quickest float64 products."""
        return self.operator(X, workers)

    def store(self, operator: "ComputedOperator", memo: dict | None, workers: Workers) -> NDArray:
        """The whole matrix, padded. `memo` may keep what other kernels on these rows can use."""
        rows = np.arange(size := len(operator.diagonal))
        matrix, side = np.empty((size, padded(size)), self.dtype), (operator.encoded, rows)
        self.write((matrix, rows), side, side, workers, triangle=True)
        spans = workers.spans(size, size * size * SCATTER_SECONDS / 2, PADDING)
        workers.map(lambda span: mirror(matrix, span.start, span.stop), spans)
        matrix[:, size:] = 0.0
        return matrix

    def pieces(self, n_rows: int) -> list[slice]:
        """Cuts rows into runs that are small enough to encode at once."""
        step = max(PADDING, int(self.piece_values / (self.row_size + 4)))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def matmat_new(
        self, weights: Weights, left: Side, X: Matrix, rows: NDArray, workers: Workers
    ) -> tuple[NDArray, NDArray]:
        """`matmat` for rows that are not yet encoded, and those rows' column errors."""
        sums, errors = np.empty((len(weights.starts) - 1, len(rows))), np.empty(len(rows))
        for piece in self.pieces(len(rows)):
            right = self.encode(X, rows[piece], workers), np.arange(len(rows[piece]))
            sums[:, piece] = self.matmat(weights, left, right, workers)
            errors[piece] = self.errors(right[0])[1]
        return sums, errors


class ComputedOperator(Operator):
    def __init__(self, evaluator: Evaluator, X: Matrix, workers: Workers) -> None:
        self.evaluator, self.X, self.dtype, n_rows = evaluator, X, evaluator.dtype, X.shape[0]
        self.encoded = evaluator.encode(X, np.arange(n_rows), workers)
        self.row_error, self.column_error = evaluator.errors(self.encoded)
        self.diagonal = evaluator.diagonal(self.encoded)
        self.is_expensive, self.n_features = evaluator.is_expensive, evaluator.n_features
        self.bytes_to_store = n_rows * padded(n_rows) * self.dtype.itemsize * self.is_expensive
        self.origin = evaluator.origin
        self._double: Operator | None = None

    def matmat(
        self, rows: NDArray, weights: Weights, columns: NDArray, workers: Workers
    ) -> NDArray:
        return self.evaluator.matmat(
            weights, (self.encoded, rows), (self.encoded, columns), workers
        )

    def exact_matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        if self.dtype == np.float64 or len(self.evaluator.pieces(self.X.shape[0])) == 1:
            return self.in_double(workers).matvec(rows, weights, columns, workers)
        # Rows are encoded a piece at a time: a float64 copy of X would outweigh everything else.
        double, sums = self.evaluator.in_precision(np.float64), np.zeros(len(columns))
        for piece in double.pieces(len(rows)):
            left = double.encode(self.X, rows[piece], workers), np.arange(len(rows[piece]))
            factors = one_output(weights[piece])
            sums += double.matmat_new(factors, left, self.X, columns, workers)[0][0]
        return sums

    def block_source(self, members: NDArray, rows: BlockRows, workers: Workers) -> Source:
        if self.evaluator.is_lazy(len(members)):
            return self.evaluator.lazy_source((self.encoded, members), None, workers)
        self.write_block(members, np.arange(len(members)), rows, workers)
        return Gathered(read_only(rows.matrix), members, members)  # never consulted

    def batch_source(self, size: int, workers: Workers) -> Source:
        return self.evaluator.lazy_source((self.encoded, np.arange(self.X.shape[0])), size, workers)

    def write_block(
        self, members: NDArray, wanted: NDArray, rows: BlockRows, workers: Workers
    ) -> None:
        """Makes a block's rows at the positions `wanted` now, in tiles and on all threads."""
        places = np.arange(len(wanted))
        rows.place_of[wanted], rows.place_of[-1] = places, len(wanted)
        self.write(rows.matrix, places, members[wanted], members, workers)

    def write(
        self, matrix: NDArray, places: NDArray, rows: NDArray, columns: NDArray, workers: Workers
    ) -> None:
        """matrix[places] = K[rows, columns], padded."""
        left, right = (self.encoded, rows), (self.encoded, columns)
        self.evaluator.write((matrix, places), left, right, workers)

    def entries(self, rows: NDArray, columns: NDArray, workers: Workers) -> NDArray:
        matrix = np.empty((len(rows), padded(len(columns))), self.dtype)
        self.write(matrix, np.arange(len(rows)), rows, columns, workers)
        return matrix[:, : len(columns)]

    def in_double(self, workers: Workers) -> Operator:
        if self.dtype != np.float64 and self._double is None:
            self._double = self.evaluator.in_precision(np.float64).operator(self.X, workers)
        return self._double or self

    def for_batches(self, workers: Workers) -> Operator | None:
        return None if self.is_expensive else self.in_double(workers)  # cheap rows are short

    def stored(self, workers: Workers, memo: dict | None = None) -> Operator:
        return StoredOperator(self.evaluator.store(self, memo, workers), self)

    def cached(self, columns: NDArray, n_bytes: float, workers: Workers) -> Operator:
        is_wanted = self.is_expensive and self.evaluator.wants_cache
        return CachedOperator(self, columns, n_bytes, workers) if is_wanted else self
