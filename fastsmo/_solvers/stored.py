"""Weighted sums of the rows of a read-only matrix, cut into tasks for the compiled loops."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.stored import add_rows, weigh_gathered
from fastsmo._compiled.tiles import BATCH, DOUBLES, Weights
from fastsmo._solvers.tiling import PADDING, one_output, padded
from fastsmo._solvers.workers import Workers

STREAM_SECONDS, SCATTER_SECONDS = 0.3e-9, 1e-9  # to read an entry in a run, or on its own
TILE_ROWS = 8  # at least; and one for each output, so that adding to the sums costs little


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
    height = min(BATCH, max(TILE_ROWS, len(sums)))

    def task(span: slice) -> None:
        stride, cursors = padded(span.stop - span.start), weights.starts[:-1].copy()
        tile = workers.scratch("gathered", height * stride, matrix.dtype).reshape(height, stride)
        weigh_gathered(matrix, rows, columns[span], tile, weights, cursors, sums, span.start)

    seconds = len(rows) * len(columns) * SCATTER_SECONDS
    workers.map(task, workers.spans(len(columns), seconds, PADDING))
    return sums[:, : len(columns)]
