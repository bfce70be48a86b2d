"""Weighted sums of the rows of a read-only matrix, cut into tasks for the compiled loops."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.stored import add_rows, weigh_gathered
from fastsmo._compiled.tiles import BATCH, DOUBLES, Weights
from fastsmo._solvers.tiling import PADDING, one_output, padded
from fastsmo._solvers.workers import Workers, cut

STREAM_SECONDS, SCATTER_SECONDS = 0.3e-9, 1e-9  # to read an entry in a run, or on its own
WIDEST_TILE = 640  # columns of gathered entries; it stays in L2


def weigh_stored(
    matrix: NDArray, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
) -> NDArray:
    """weights @ matrix[rows][:, columns]."""
    end = int(columns.max(initial=0)) + 1
    first = int(columns.min(initial=end))
    if len(columns) * SCATTER_SECONDS <= (end - first) * STREAM_SECONDS:
        return weigh_scattered(matrix, rows, one_output(weights), columns, workers)[0]
    sums = np.zeros(end)
    workers.map(
        lambda span: add_rows(matrix, rows, weights, sums, first + span.start, first + span.stop),
        workers.spans(end - first, len(rows) * (end - first) * STREAM_SECONDS, DOUBLES),
    )
    return sums[columns]


def weigh_scattered(
    matrix: NDArray, rows: NDArray, weights: Weights, columns: NDArray, workers: Workers
) -> NDArray:
    """The same for any number of outputs, by way of tiles."""
    sums = np.zeros((len(weights.starts) - 1, padded(len(columns))))

    def task(span: slice) -> None:
        stride, cursors = padded(span.stop - span.start), weights.starts[:-1].copy()
        tile = workers.scratch("gathered", BATCH * stride, matrix.dtype).reshape(BATCH, stride)
        weigh_gathered(matrix, rows, columns[span], tile, weights, cursors, sums, span.start)

    seconds = len(rows) * len(columns) * SCATTER_SECONDS
    n_spans = max(len(workers.spans(len(columns), seconds)), -(-len(columns) // WIDEST_TILE))
    workers.map(task, cut(len(columns), max(1, n_spans), PADDING))
    return sums[:, : len(columns)]
