"""Large pieces of the kernel matrix, cut into tasks for the compiled tiles."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import KernelFunction
from fastsmo._compiled.samples import Rows, Samples
from fastsmo._compiled.tiles import (
    BATCH,
    FIRST_SLOT,
    STRIP_BYTES,
    Panel,
    Weights,
    weigh_rows,
    write_rows,
)
from fastsmo._solvers.encoding import Encoder
from fastsmo._solvers.workers import Workers, cut

PADDING = 64  # the lanes of the widest strip; outputs are padded to a multiple
PACKING_ROWS = 25  # packing a strip costs as much as this many rows of it
TRIANGLE_SPANS = 16  # at least, since each computes its square on the diagonal in full
FEW_FEATURES = 512  # a slot for each of these costs little, however empty the rows are
FIXED_DENSITY = 1 / 32  # from here on, a strip has most features anyway
NO_SLOTS = np.zeros(0, np.uint32)


def padded(size: int, multiple: int = PADDING) -> int:
    return -(-size // multiple) * multiple


def one_output(coefficients: NDArray) -> Weights:
    size = len(coefficients)
    return Weights(coefficients, np.arange(size), np.array([0, size]))


class Tiling:
    """Computes the kernel between samples of one encoder."""

    def __init__(self, encoder: Encoder) -> None:
        layout = encoder.layout
        self.encoder, self.dtype, self.function = encoder, encoder.dtype, encoder.function
        self.lanes = STRIP_BYTES // self.dtype.itemsize
        self.seconds_per_entry = layout.entry_seconds * PADDING / self.lanes
        self.has_fixed_slots = layout.n_features <= max(
            FEW_FEATURES, layout.row_size / FIXED_DENSITY
        )
        self._n_fixed = layout.n_features if self.has_fixed_slots else 0

    def panel_size(self, n_columns: int) -> int:
        return padded(n_columns) * (FIRST_SLOT + self._n_fixed)

    def panel(self, memory: NDArray) -> Panel:
        """Room to pack many columns at once, for rows that come one by one. Needs fixed slots."""
        strips = memory.reshape(-1, (FIRST_SLOT + self._n_fixed) * self.lanes)
        return Panel(strips, self._n_fixed, NO_SLOTS)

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

        def task(span: slice) -> None:
            tiles = self._tile_arguments(left, rows, right, columns[span], workers)
            weigh_rows(*tiles, weights, np.empty(len(sums), np.intp), sums, span.start)

        workers.map(task, self._spans(len(rows) + len(weights.values) // 4, columns, workers))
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
    ) -> None:
        """matrix[destinations] = K(rows, columns). `triangle` may skip the upper triangle."""

        def task(span: slice) -> None:
            needed = slice(span.start * triangle, None)
            tiles = self._tile_arguments(samples, rows[needed], samples, columns[span], workers)
            write_rows(*tiles, matrix, destinations[needed], span.start)

        spans = self._spans(len(rows), columns, workers)
        if triangle and len(spans) < TRIANGLE_SPANS:
            spans = cut(len(columns), TRIANGLE_SPANS, self.lanes)
        workers.map(task, spans)

    def _spans(self, n_rows: int, columns: NDArray, workers: Workers) -> list[slice]:
        seconds = (n_rows + PACKING_ROWS) * len(columns) * self.seconds_per_entry
        return workers.spans(len(columns), seconds, self.lanes)

    def _tile_arguments(
        self, left: Samples, rows: NDArray, right: Samples, columns: NDArray, workers: Workers
    ) -> tuple[KernelFunction, Samples, NDArray, Samples, NDArray, Panel, NDArray]:
        slot_of, n_slots = NO_SLOTS, self._n_fixed
        if not self.has_fixed_slots:
            n_features = self.encoder.layout.n_features
            slot_of = workers.keep(("slots", n_features), lambda: np.zeros(n_features, np.uint32))
            longest = (right.starts[columns, -1] - right.starts[columns, 0]).max()
            n_slots = min(n_features, min(self.lanes, len(columns)) * longest)
        strip = workers.scratch("strip", (FIRST_SLOT + n_slots) * self.lanes, self.dtype)
        tile = workers.scratch("tile", BATCH * self.lanes, self.dtype)
        panel = Panel(strip[None], self._n_fixed, slot_of)
        return self.function, left, rows, right, columns, panel, tile
