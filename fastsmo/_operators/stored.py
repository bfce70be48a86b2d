"""Kernel values in memory: a whole matrix, or a cache of its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Gathered
from fastsmo._compiled.stored import add_rows, combine, keep_columns, matmat_gathered
from fastsmo._compiled.tiles import BATCH, DOUBLES, Weights
from fastsmo._matrix import PADDING, padded, read_only
from fastsmo._operators.base import NO_ROWS, Operator, one_output
from fastsmo._planner import SCATTER_SECONDS, STREAM_SECONDS
from fastsmo._threads import Workers

TILE_ROWS = 8  # at least; and one for each output, so that adding to the sums costs little
ABSENT = -1


class StoredOperator(Operator):
    """The user's own matrix, or all the entries of `computed`."""

    def __init__(self, matrix: NDArray, computed: Operator | None = None) -> None:
        self.matrix, self.computed = read_only(matrix), computed
        self.diagonal = matrix.diagonal().astype(np.float64)
        if computed is None:  # the user's entries are exact by definition, and only sums round
            self.dtype, self.row_error = np.dtype(np.float64), np.sqrt(np.abs(self.diagonal))
            self.column_error = self.row_error * np.finfo(np.float64).eps
        else:
            self.row_error, self.column_error = computed.row_error, computed.column_error
            self.dtype, self.origin = computed.dtype, computed.origin
            self.padded_matrix, self.stored_bytes = matrix, matrix.nbytes

    def matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        return matvec_stored(self.matrix, rows, weights, columns, workers)

    def matmat(
        self, rows: NDArray, weights: Weights, columns: NDArray, workers: Workers
    ) -> NDArray:
        return matmat_stored(self.matrix, rows, weights, columns, workers)

    def exact_matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        if self.computed is None or self.dtype == np.float64:
            return self.matvec(rows, weights, columns, workers)
        return self.computed.exact_matvec(rows, weights, columns, workers)

    def block_source(self, members: NDArray, rows: BlockRows, workers: Workers) -> Gathered:
        return Gathered(self.matrix, members, members)

    def batch_source(self, size: int, workers: Workers) -> Gathered:
        return Gathered(self.matrix, NO_ROWS, NO_ROWS)

    def in_double(self, workers: Workers) -> Operator:
        is_double = self.dtype == np.float64
        return self if self.computed is None or is_double else self.computed.in_double(workers)

    def for_batches(self, workers: Workers) -> Operator | None:
        return self if self.dtype == np.float64 else None


def matvec_stored(
    matrix: NDArray, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
) -> NDArray:
    """weights @ matrix[rows][:, columns]."""
    end = int(columns.max(initial=0)) + 1
    first = int(columns.min(initial=end))
    if len(columns) * SCATTER_SECONDS <= (end - first) * STREAM_SECONDS:
        return matmat_stored(matrix, rows, one_output(weights), columns, workers)[0]
    sums = np.zeros(end)
    workers.map(
        lambda span: add_rows(matrix, rows, weights, sums, first + span.start, first + span.stop),
        workers.spans(end - first, len(rows) * (end - first) * STREAM_SECONDS, DOUBLES),
    )
    return sums[columns]


def matmat_stored(
    matrix: NDArray, rows: NDArray, weights: Weights, columns: NDArray, workers: Workers
) -> NDArray:
    """The same for any number of outputs, by way of tiles."""
    sums = np.zeros((len(weights.starts) - 1, padded(len(columns))))
    height = min(BATCH, max(TILE_ROWS, len(sums)))

    def task(span: slice) -> None:
        stride, cursors = padded(span.stop - span.start), weights.starts[:-1].copy()
        tile = workers.scratch("gathered", height * stride, matrix.dtype).reshape(height, stride)
        matmat_gathered(matrix, rows, columns[span], tile, weights, cursors, sums, span.start)

    seconds = len(rows) * len(columns) * SCATTER_SECONDS
    workers.map(task, workers.spans(len(columns), seconds, PADDING))
    return sums[:, : len(columns)]


class CachedOperator(Operator):
    """Keeps the rows of a `ComputedOperator`, and drops the least recently used.

    Rows cover the samples in `columns`. Anything else is computed afresh, and not kept.
    """

    is_expensive = is_serial = True

    def __init__(self, operator: Any, columns: NDArray, n_bytes: float, workers: Workers) -> None:
        self.operator, self.dtype, self.diagonal = operator, operator.dtype, operator.diagonal
        self.row_error, self.column_error = operator.row_error, operator.column_error
        self.n_hits = self.n_evicted = 0
        size = min(int(n_bytes) // self.dtype.itemsize, len(columns) * padded(len(columns)))
        self._memory = workers.scratch("cache", size, self.dtype)  # touched as it fills
        self._place_of = np.full(len(operator.diagonal), ABSENT)
        self._column_of = np.full(len(operator.diagonal), ABSENT)
        self._owner = self._last_use = np.zeros(0, np.intp)
        self._clock = 0
        self._cover(columns)

    @property
    def is_thrashing(self) -> bool:
        """Whether it has turned over once, so that most rows are computed anew when they move."""
        return self.n_evicted > len(self._matrix)

    def focus(self, active: NDArray, workers: Workers) -> None:
        """Fits the rows to the `active` samples, when they have shrunk or grown a lot."""
        covered = active[self._column_of[active] != ABSENT]
        if 2 * len(covered) < len(active):
            self._place_of[:] = ABSENT
            self._owner = self._last_use = np.zeros(0, np.intp)
            self._cover(active)
        elif len(self._owner) == len(self._matrix) < len(active) < len(self.columns) / 2:
            rows, kept = self._matrix[: len(self._owner)], self._column_of[covered]
            self._cover(covered)
            for span in workers.spans(len(rows), 2 * len(rows) * len(kept) * SCATTER_SECONDS):
                keep_columns(rows[span], kept, self._matrix[span])

    def matmat(self, *arguments: Any) -> NDArray:  # type: ignore[override]
        return self.operator.matmat(*arguments)

    def exact_matvec(self, *arguments: Any) -> NDArray:  # type: ignore[override]
        return self.operator.exact_matvec(*arguments)

    def matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        positions = self._column_of[columns]
        covered = positions != ABSENT
        if covered.all():
            self._admit(np.unique(rows), workers)  # both of a sample's variables may have moved
        places = self._place_of[rows]
        held = places != ABSENT
        sums = np.zeros(len(columns))
        sums[covered] = matvec_stored(
            read_only(self._matrix), places[held], weights[held], positions[covered], workers
        )
        if not held.all():
            sums[covered] += self.operator.matvec(
                rows[~held], weights[~held], columns[covered], workers
            )
        if not covered.all():
            sums[~covered] = self.operator.matvec(rows, weights, columns[~covered], workers)
        return sums

    def block_source(self, members: NDArray, rows: BlockRows, workers: Workers) -> Gathered:
        places, positions = self._place_of[members], self._column_of[members]
        missing = np.flatnonzero((places == ABSENT) | (positions == ABSENT).any())
        if len(missing):
            self.operator.write_block(members, missing, rows, workers)
        return Gathered(read_only(self._matrix), places, positions)

    def in_double(self, workers: Workers) -> Operator:
        return self if self.dtype == np.float64 else self.operator.in_double(workers)

    def _cover(self, columns: NDArray) -> None:
        self.columns, length = columns, padded(len(columns))
        self._column_of[:] = ABSENT
        self._column_of[columns] = np.arange(len(columns))
        self._matrix = self._memory[: len(self._memory) // length * length].reshape(-1, length)

    def _admit(self, rows: NDArray, workers: Workers) -> None:
        """Computes and keeps as many of `rows` as fit without evicting others of them."""
        self._clock += 1
        places = self._place_of[rows]
        hits = places[places != ABSENT]
        self._last_use[hits] = self._clock
        self.n_hits += len(hits)
        missing = rows[places == ABSENT][: len(self._matrix) - len(hits)]
        if len(missing) == 0:
            return
        n_unused = min(len(missing), len(self._matrix) - len(self._owner))
        self._owner = np.append(self._owner, np.full(n_unused, ABSENT))
        self._last_use = np.append(self._last_use, np.zeros(n_unused, np.intp))
        places = np.argsort(self._last_use, kind="stable")[: len(missing)]
        self._place_of[self._owner[places[n_unused:]]] = ABSENT
        self.n_evicted += len(missing) - n_unused
        self._owner[places], self._place_of[missing] = missing, places
        self._last_use[places] = self._clock
        self.operator.write(self._matrix, places, missing, self.columns, workers)


def weighted_sum(
    terms: list[Any], weights: NDArray, computed: Operator, workers: Workers
) -> Operator:
    """The matrix of `computed`, which is a weighted sum of the stored `terms`."""
    matrix = np.zeros(terms[0].matrix.shape, computed.dtype)
    if any(term.dtype != computed.dtype for term in terms):
        return computed

    def task(span: slice) -> None:
        for term, weight in zip(terms, weights.tolist(), strict=True):
            if weight:
                combine(matrix[span], term.padded_matrix[span], weight, False)

    workers.map(task, workers.spans(len(matrix), len(terms) * matrix.size * SCATTER_SECONDS))
    return StoredOperator(matrix, computed)
