"""Large pieces of the kernel matrix, cut into tasks for the compiled tiles."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.kernels import KernelFunction
from fastsmo._compiled.panels import FIRST_SLOT, STRIP_BYTES, Panel
from fastsmo._compiled.rare import RareIndex
from fastsmo._compiled.samples import Rows, Samples
from fastsmo._compiled.tiles import BATCH, Weights, weigh_rows, write_rows
from fastsmo._solvers.encoding import Encoder
from fastsmo._solvers.workers import Workers, cut

PADDING = 64  # the lanes of the widest strip; outputs are padded to a multiple
PACKING_ROWS = 25  # packing a strip costs as much as this many rows of it
LONGEST_CALL = 0.1  # seconds; each call packs its columns again, and is deaf to Ctrl-C
# A row looks up each of its rare values once for a panel, so such panels are wide.
WIDEST_PANEL = 2112  # columns; with a power of two, a tile's rows would share their cache sets
LARGEST_PANEL = 2**23  # bytes; it stays in L3
KEY_BYTES = 8
NO_INDEX = {
    np.dtype(dtype): RareIndex(np.zeros(0, np.uint32), np.zeros(0, np.uint64), np.zeros(0, dtype))
    for dtype in (np.float32, np.float64)
}


def padded(size: int, multiple: int = PADDING) -> int:
    return -(-size // multiple) * multiple


def one_output(coefficients: NDArray) -> Weights:
    size = len(coefficients)
    return Weights(coefficients, np.arange(size), np.array([0, size]))


def weights_of(matrix: sp.csr_array) -> Weights:
    """`matrix` has sorted indices."""
    values = matrix.data.astype(np.float64)
    return Weights(values, matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp))


class Tiling:
    """Computes the kernel between samples of one encoder."""

    def __init__(self, encoder: Encoder) -> None:
        layout = encoder.layout
        self.encoder, self.dtype, self.function = encoder, encoder.dtype, encoder.function
        self.lanes = STRIP_BYTES // self.dtype.itemsize
        self.seconds_per_entry = layout.entry_seconds * PADDING / self.lanes
        self.column_bytes = (FIRST_SLOT + layout.n_slotted) * self.dtype.itemsize
        self.column_bytes += int(layout.rare_size * (KEY_BYTES + self.dtype.itemsize))
        self._widest = self.lanes
        if layout.has_rare:
            self._widest = max(self.lanes, min(WIDEST_PANEL, LARGEST_PANEL // self.column_bytes))
            self._widest -= self._widest % self.lanes

    def panel(self, samples: Samples, columns: NDArray, size: int, workers: Workers) -> Panel:
        """Room to pack any `size` of the `columns`, in this thread's scratch memory."""
        layout, n_strips = self.encoder.layout, -(-size // self.lanes)
        strip_size = (FIRST_SLOT + layout.n_slotted) * self.lanes
        strips = workers.scratch("strips", n_strips * strip_size, self.dtype).reshape(n_strips, -1)
        if not layout.has_rare:
            return Panel(strips, NO_INDEX[self.dtype])
        lengths = samples.starts[columns, -1] - samples.starts[columns, -2]
        room = int(np.sort(lengths)[-n_strips * self.lanes :].sum())
        index = RareIndex(
            workers.scratch("buckets", 2 + min(room // 2, 2 * layout.n_features), np.uint32),
            workers.scratch("keys", room, np.uint64),
            workers.scratch("postings", room, self.dtype),
        )
        return Panel(strips, index)

    def weigh(
        self,
        weights: Weights,
        left: Samples,
        rows: NDArray,
        right: Samples,
        columns: NDArray,
        workers: Workers,
    ) -> NDArray:
        """weights @ K(left[rows], right[columns]), in float64."""
        sums = np.zeros((len(weights.starts) - 1, padded(len(columns))))

        def call(piece: slice, span: slice) -> None:
            tiles = self._tile_arguments(left, rows[: piece.stop], right, columns[span], workers)
            cursors = np.empty(len(sums), np.intp)
            weigh_rows(*tiles, weights, cursors, sums, span.start, piece.start)

        self._share(call, len(rows), len(columns), len(weights.values) // 4, workers)
        return sums[:, : len(columns)]

    def weigh_matrix(
        self,
        weights: Weights,
        left: Samples,
        rows: NDArray,
        right: Rows,
        columns: NDArray,
        workers: Workers,
    ) -> tuple[NDArray, NDArray]:
        """`weigh` for columns that are not yet encoded, and those columns' rounding units."""
        sums, units = np.empty((len(weights.starts) - 1, len(columns))), np.empty(len(columns))
        for piece in self.encoder.pieces(len(columns)):
            samples = self.encoder(right, columns[piece], workers)
            everything = np.arange(len(samples.offsets))
            sums[:, piece] = self.weigh(weights, left, rows, samples, everything, workers)
            units[piece] = self.encoder.rounding(samples)[1]
        return sums, units

    def write(
        self,
        matrix: NDArray,
        destinations: NDArray,
        samples: Samples,
        rows: NDArray,
        columns: NDArray,
        workers: Workers,
        *,
        triangle: bool = False,
        right: Samples | None = None,
    ) -> None:
        """matrix[destinations] = K(rows, columns). `triangle` may skip the upper triangle."""

        def call(piece: slice, span: slice) -> None:
            tiles = self._tile_arguments(
                samples, rows[piece], right or samples, columns[span], workers
            )
            lead = piece.start - span.start if triangle else len(columns)
            if lead + len(rows[piece]) > 0:
                write_rows(*tiles, matrix, destinations[piece], span.start, lead)

        self._share(call, len(rows), len(columns), 0, workers, is_uneven=triangle)

    def _share(
        self,
        call: Callable[[slice, slice], None],
        n_rows: int,
        n_columns: int,
        extra_rows: int,
        workers: Workers,
        *,
        is_uneven: bool = False,
    ) -> None:
        """Each task takes a span of the columns, and calls for its rows a piece at a time."""
        column_seconds = (n_rows + extra_rows + PACKING_ROWS) * self.seconds_per_entry
        spans = workers.spans(n_columns, n_columns * column_seconds, self.lanes)
        if len(spans) > 1 and self._widest > self.lanes:  # as few panels as keep all threads busy
            n_spans = padded(-(-n_columns // self._widest), workers.n_threads * (1 + is_uneven))
            spans = cut(n_columns, n_spans, self.lanes)

        def task(span: slice) -> None:
            n_pieces = 1 + int((span.stop - span.start) * column_seconds / LONGEST_CALL)
            for piece in cut(n_rows, n_pieces, BATCH):
                workers.check()
                call(piece, span)

        workers.map(task, spans)

    def _tile_arguments(
        self, left: Samples, rows: NDArray, right: Samples, columns: NDArray, workers: Workers
    ) -> tuple[KernelFunction, Samples, NDArray, Samples, NDArray, Panel, NDArray]:
        size = min(len(columns), self._widest)
        panel = self.panel(right, columns, size, workers)
        tile = workers.scratch("tile", BATCH * padded(size, self.lanes), self.dtype)
        return self.function, left, rows, right, columns, panel, tile
