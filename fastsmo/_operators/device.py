"""An evaluator that sends another's large jobs to a GPU. Small ones, and SMO, stay on the host."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastsmo import _planner as planner
from fastsmo._compiled.block_rows import Source
from fastsmo._compiled.tiles import Weights
from fastsmo._matrix import Matrix, cut
from fastsmo._operators.base import Operator
from fastsmo._operators.computed import ComputedOperator, Evaluator, Side
from fastsmo._operators.gpu import GPU, uses_tf32
from fastsmo._threads import Workers

BLOCK_ENTRIES = 2**25  # 256 MB in float64. A formula holds a few such blocks at a time.
COPIED_ENTRIES = 2**23  # of a block that goes to the host
MOST_ROWS = 2**13  # of a block


class DeviceEvaluator(Evaluator):
    wants_cache = False  # a row is computed sooner than the host could read it
    piece_values = 2**22

    def __init__(self, host: Evaluator, width: int) -> None:
        self.host, self.dtype, self.is_expensive = host, host.dtype, host.is_expensive
        self.entry_seconds, self.row_size = host.entry_seconds, host.row_size
        self.n_features, self.width = host.n_features, width

    def in_precision(self, dtype: DTypeLike) -> Evaluator:
        host = self.host.in_precision(np.float64 if uses_tf32() else dtype)
        return DeviceEvaluator(host, self.width)

    def encode(self, X: Matrix, rows: NDArray, workers: Workers) -> Any:
        return self.host.encode(X, rows, workers)

    def diagonal(self, encoded: Any) -> NDArray:
        return self.host.diagonal(encoded)

    def errors(self, encoded: Any) -> tuple[NDArray, NDArray]:
        of_rows, of_columns = self.host.errors(encoded)
        return of_rows, of_columns * self.host.gpu_rounding

    def is_lazy(self, size: int) -> bool:
        return self.host.is_lazy(size) and not planner.block_suits_gpu(size, self.entry_seconds)

    def lazy_source(self, side: Side, size: int | None, workers: Workers) -> Source:
        return self.host.lazy_source(side, size, workers)

    def few_rows(self, left: Side, right: Side, memo: dict, workers: Workers) -> NDArray:
        return self.host.few_rows(left, right, memo, workers)

    def operator(self, X: Matrix, workers: Workers) -> Operator:
        """Copies the rows now, while all threads are free to help."""
        operator = ComputedOperator(self, X, workers)
        if planner.suits_gpu(X.shape[0] ** 2, self.entry_seconds):
            gpu, side = workers.borrow(GPU), (operator.encoded, np.arange(1))
            with gpu.turn():
                self.host.on_gpu(gpu, side, side, workers)
        return operator

    def write(
        self, out: Side, left: Side, right: Side, workers: Workers, *, triangle: bool = False
    ) -> None:
        if not self._is_large(left, right):
            self.host.write(out, left, right, workers, triangle=triangle)
            return
        (matrix, places), gpu = out, workers.borrow(GPU)
        matrix[places, len(right[1]) :] = 0.0
        for piece, spans in self._blocks(left, right, COPIED_ENTRIES, 0):
            for span in spans:
                if not triangle or span.start < piece.stop:
                    with gpu.turn():
                        values = gpu.download(self._values(gpu, left, piece, right, span, workers))
                    matrix[places[piece], span] = values

    def matmat(self, weights: Weights, left: Side, right: Side, workers: Workers) -> NDArray:
        if not self._is_large(left, right):
            return self.host.matmat(weights, left, right, workers)
        gpu, sums = workers.borrow(GPU), np.zeros((len(weights.starts) - 1, len(right[1])))
        for piece, spans in self._blocks(left, right, BLOCK_ENTRIES, len(sums)):
            with gpu.turn():
                factors = gpu.cupy.asarray(_dense(weights, piece))
                for span in spans:
                    values = self._values(gpu, left, piece, right, span, workers)
                    values = values.astype(np.float64, copy=False)
                    sums[:, span] += gpu.download(factors @ values)
                    del values
        return sums

    def _is_large(self, left: Side, right: Side) -> bool:
        return planner.suits_gpu(len(left[1]) * len(right[1]), self.entry_seconds)

    def _blocks(
        self, left: Side, right: Side, n_entries: int, n_outputs: int
    ) -> Iterator[tuple[slice, list[slice]]]:
        """Blocks of up to `n_entries`. No array on the way to one has more than `BLOCK_ENTRIES`."""
        n_rows, n_columns = len(left[1]), len(right[1])
        longest = max(1, BLOCK_ENTRIES // max(self.width, n_outputs))
        for piece in cut(n_rows, 1 + (n_rows - 1) // min(longest, MOST_ROWS)):
            width = max(1, min(longest, n_entries // (piece.stop - piece.start)))
            yield piece, cut(n_columns, 1 + (n_columns - 1) // width)

    def _values(
        self, gpu: GPU, left: Side, piece: slice, right: Side, span: slice, workers: Workers
    ) -> Any:
        workers.check()
        return self.host.on_gpu(gpu, (left[0], left[1][piece]), (right[0], right[1][span]), workers)


def _dense(weights: Weights, piece: slice) -> NDArray:
    """The columns in `piece` of the matrix of weights."""
    own = np.flatnonzero((weights.positions >= piece.start) & (weights.positions < piece.stop))
    matrix = np.zeros((len(weights.starts) - 1, piece.stop - piece.start))
    outputs = weights.starts.searchsorted(own, "right") - 1
    matrix[outputs, weights.positions[own] - piece.start] = weights.values[own]
    return matrix
