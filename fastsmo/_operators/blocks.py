"""Evaluators that work a block at a time, in Python: sums, products, tasks and functions."""

import copy
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastsmo._compiled.stored import add_block, combine, write_matches
from fastsmo._compiled.tiles import Weights
from fastsmo._matrix import PADDING, Matrix, as_dense, cut, padded, select
from fastsmo._operators.computed import Evaluator, Side
from fastsmo._operators.gpu import GPU
from fastsmo._planner import ENTRY_SECONDS, FUNCTION_SECONDS
from fastsmo._threads import Workers


class Blocks(Evaluator):
    dtype: np.dtype = np.dtype(np.float64)
    entry_seconds, row_size = ENTRY_SECONDS, 1.0
    block_entries, block_rows = 2**17, 512  # a block stays in cache, and outweighs its Python
    is_serial = False

    @abstractmethod
    def fill(self, block: NDArray, left: Side, right: Side, workers: Workers) -> None: ...

    def in_precision(self, dtype: DTypeLike) -> Evaluator:
        twin = copy.copy(self)
        twin.dtype = np.dtype(dtype)
        return twin

    def write(
        self, out: Side, left: Side, right: Side, workers: Workers, *, triangle: bool = False
    ) -> None:
        matrix, places = out

        def keep(block: NDArray, piece: slice, span: slice) -> None:
            end = min(span.start + block.shape[1], matrix.shape[1])
            matrix[places[piece], span.start : end] = block[:, : end - span.start]

        self._each_block(keep, left, right, workers, triangle)

    def matmat(self, weights: Weights, left: Side, right: Side, workers: Workers) -> NDArray:
        sums = np.zeros((len(weights.starts) - 1, padded(len(right[1]))))
        cursors: dict[int, NDArray] = {}

        def add(block: NDArray, piece: slice, span: slice) -> None:
            own = cursors.setdefault(span.start, weights.starts[:-1].copy())
            add_block(weights, own, block, piece.start, sums, span.start)

        self._each_block(add, left, right, workers, triangle=False)
        return sums[:, : len(right[1])]

    def scratch(self, shape: tuple[int, ...], workers: Workers, use: str) -> NDArray:
        return workers.scratch(use, shape[0] * shape[1], self.dtype).reshape(shape)

    def _each_block(
        self, use: Callable, left: Side, right: Side, workers: Workers, triangle: bool
    ) -> None:
        """Each task takes a span of the columns, and goes down its rows in order."""
        (first, rows), (second, columns) = left, right
        pieces = cut(len(rows), 1 + (len(rows) - 1) // self.block_rows)
        n_spans = 1 + len(columns) * min(len(rows), self.block_rows) // self.block_entries
        if not self.is_serial:
            seconds = len(rows) * len(columns) * self.entry_seconds
            n_spans = max(
                n_spans, min(workers.n_threads, len(workers.spans(len(columns), seconds)))
            )

        def task(span: slice) -> None:
            for piece in pieces:
                if not triangle or span.start < piece.stop:
                    workers.check()
                    shape = piece.stop - piece.start, padded(span.stop - span.start)
                    block = self.scratch(shape, workers, "block of values")
                    self.fill(block, (first, rows[piece]), (second, columns[span]), workers)
                    use(block, piece, span)

        workers.map(
            task, cut(len(columns), n_spans, PADDING) * bool(len(rows)), in_turn=self.is_serial
        )


class Combination(Blocks):
    """constant + Σ weight × term, or else the product of the terms."""

    def __init__(
        self, terms: Sequence[Evaluator], weights: Sequence[float] | None, constant: float = 0.0
    ) -> None:
        self.terms, self.weights, self.constant = terms, weights, constant
        self.entry_seconds = ENTRY_SECONDS + sum(term.entry_seconds for term in terms)
        self.row_size = sum(term.row_size for term in terms)
        self.gpu_rounding = max((term.gpu_rounding for term in terms), default=1.0)
        self.depth: int = 1 + max((getattr(term, "depth", 0) for term in terms), default=0)

    def in_precision(self, dtype: DTypeLike) -> Evaluator:
        twin: Any = super().in_precision(dtype)
        twin.terms = [term.in_precision(dtype) for term in self.terms]
        return twin

    def encode(self, X: Matrix, rows: NDArray, workers: Workers) -> "_Parts":
        return _Parts([term.encode(X, rows, workers) for term in self.terms], len(rows))

    def diagonal(self, encoded: "_Parts") -> NDArray:
        own = [term.diagonal(part) for term, part in zip(self.terms, encoded.parts, strict=True)]
        if self.weights is None:
            return np.prod(own, axis=0)
        return self.constant + np.dot(self.weights, np.reshape(own, (-1, encoded.n_rows)))

    def errors(self, encoded: "_Parts") -> tuple[NDArray, NDArray]:
        own = [term.errors(part) for term, part in zip(self.terms, encoded.parts, strict=True)]
        of_rows, of_columns = np.reshape(own, (-1, 2, encoded.n_rows)).transpose(1, 0, 2)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.weights is None:  # a row's error is also about the root of its values' size
                size = of_rows.prod(axis=0)
                others = (np.delete(of_rows, at, axis=0).prod(axis=0) for at in range(len(own)))
                error = sum(map(np.multiply, of_columns, others))
            else:  # by Cauchy and Schwarz's inequality
                size = np.sqrt(self.constant + np.dot(self.weights, of_rows**2))
                error = np.sqrt(np.dot(self.weights, of_columns**2))
            return size, error + size * float(np.finfo(self.dtype).eps)

    def fill(self, block: NDArray, left: Side, right: Side, workers: Workers) -> None:
        other = self.scratch(block.shape, workers, f"term at depth {self.depth}")
        if self.weights is not None:
            block[:] = self.constant
        for at, term in enumerate(self.terms):
            sides = _part(left, at), _part(right, at)
            is_first_factor = self.weights is None and at == 0
            term.fill(block if is_first_factor else other, *sides, workers)
            if not is_first_factor:
                weight = 0.0 if self.weights is None else float(self.weights[at])
                combine(block, other, weight, self.weights is None)

    def on_gpu(self, gpu: GPU, left: Side, right: Side, workers: Workers) -> Any:
        start = 1.0 if self.weights is None else self.constant
        block = gpu.cupy.full((len(left[1]), len(right[1])), start, self.dtype)
        for at, term in enumerate(self.terms):
            values = term.on_gpu(gpu, _part(left, at), _part(right, at), workers)
            if self.weights is None:
                block *= values
            else:
                block += float(self.weights[at]) * values
        return block


class _Parts(NamedTuple):
    parts: list
    n_rows: int


def _part(side: Side, term: int) -> Side:
    return side[0].parts[term], side[1]


class Matches(Blocks):
    """1 where two rows have the same value in a column, and `otherwise` where they do not."""

    def __init__(self, column: int, otherwise: float) -> None:
        self.column, self.otherwise = column, otherwise

    def encode(self, X: Matrix, rows: NDArray, workers: Workers) -> NDArray:
        return as_dense(select(X, rows, slice(self.column, self.column + 1))).astype(float).ravel()

    def diagonal(self, encoded: NDArray) -> NDArray:
        return np.ones(len(encoded))

    def errors(self, encoded: NDArray) -> tuple[NDArray, NDArray]:
        return np.ones(len(encoded)), np.full(len(encoded), float(np.finfo(self.dtype).eps))

    def fill(self, block: NDArray, left: Side, right: Side, workers: Workers) -> None:
        write_matches(left[0][left[1]], right[0][right[1]], float(self.otherwise), block)

    def on_gpu(self, gpu: GPU, left: Side, right: Side, workers: Workers) -> Any:
        first, second = (gpu.cupy.asarray(values[rows]) for values, rows in (left, right))
        return gpu.cupy.where(first[:, None] == second, *map(self.dtype.type, (1, self.otherwise)))


class Calls(Blocks):
    """A function of two sets of items. One thread at a time calls it, and never in float32."""

    entry_seconds, block_entries, block_rows, is_serial = FUNCTION_SECONDS, 2**19, 256, True

    def __init__(self, function: Callable[[Any, Any], NDArray]) -> None:
        self.function, self._lock = function, threading.Lock()

    def in_precision(self, dtype: DTypeLike) -> Evaluator:
        return self

    def encode(self, X: Any, rows: NDArray, workers: Workers) -> tuple[Any, NDArray]:
        own = (X[rows[span]] for span in cut(len(rows), 1 + len(rows) // PADDING))
        return X[rows], np.concatenate([self.function(items, items).diagonal() for items in own])

    def diagonal(self, encoded: tuple[Any, NDArray]) -> NDArray:
        return encoded[1]

    def errors(self, encoded: tuple[Any, NDArray]) -> tuple[NDArray, NDArray]:
        return (size := np.sqrt(np.abs(encoded[1]))), size * float(np.finfo(self.dtype).eps)

    def fill(self, block: NDArray, left: Side, right: Side, workers: Workers) -> None:
        with self._lock:
            values = self.function(left[0][0][left[1]], right[0][0][right[1]])
        block[:, : values.shape[1]], block[:, values.shape[1] :] = values, 0.0
