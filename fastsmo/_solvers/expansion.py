"""Sums of kernel values over fixed vectors, for new rows: the work of prediction."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.panels import Panel, pack
from fastsmo._compiled.samples import Rows
from fastsmo._compiled.tiles import Weights, fill_tile
from fastsmo._solvers.encoding import Encoder
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.precision import error_norm, suits_single
from fastsmo._solvers.tiling import Tiling, one_output, padded, weights_of
from fastsmo._solvers.workers import Workers, cut

FEW_VECTORS = 256  # float32 would save less than its checks cost
FEW_ROWS = 12  # these would leave most of a strip's lanes empty, so the vectors take the lanes
PIECE_TERMS = 2**19  # coefficients that are copied at a time
PANEL_BYTES = 2**26  # of packed vectors, kept for that purpose


class _Encoded:
    """The vectors in one precision."""

    def __init__(self, encoder: Encoder, vectors: Matrix, workers: Workers) -> None:
        self.tiling, self.everything = Tiling(encoder), np.arange(vectors.shape[0])
        self.samples = encoder(encoder.layout.rows(vectors), self.everything, workers)
        n_bytes = len(self.everything) * self.tiling.column_bytes
        self.has_panel = encoder.layout.is_full or n_bytes <= PANEL_BYTES

    @cached_property
    def panel(self) -> Panel:
        panel = self.tiling.panel(self.samples, self.everything, len(self.everything), Workers())
        pack(self.samples, self.everything, panel)
        return panel


class Expansion:
    """coefficients @ K(vectors, rows), within `tolerance`.

    float32 serves where its rounding allows, and float64 redoes the other rows. That depends on
    the model and the row, and never on the batch.
    """

    def __init__(
        self, kernel: Kernel, vectors: Matrix, coefficients: sp.csr_array, tolerance: float
    ) -> None:
        self.kernel, self.vectors, self.coefficients = kernel, vectors, coefficients
        self.tolerance = tolerance
        self._encoded: dict[type, _Encoded] = {}

    def sums(self, X: Matrix, workers: Workers, thresholds: NDArray | None = None) -> NDArray:
        """(outputs, rows). Given `thresholds`, a sum need only be on the right side of its own."""
        if self.vectors.shape[0] == 0:
            return np.zeros((self.coefficients.shape[0], X.shape[0]))
        rows, todo = self.layout.rows(X), np.arange(X.shape[0])
        error = self._single_error(workers)
        if error is None or (thresholds is None and error[1] > self.tolerance):
            return self._weigh(np.float64, rows, todo, workers)[0]
        sums, units = self._weigh(np.float32, rows, todo, workers)
        with np.errstate(over="ignore", invalid="ignore"):
            doubt = units * (error[0] + np.abs(sums).max(axis=0) / 4)
            todo = todo[~(doubt <= self.tolerance)]
            if thresholds is not None and len(todo):
                clearance = np.abs(sums[:, todo] - thresholds[:, None]).min(axis=0)
                todo = todo[~(doubt[todo] < clearance)]
        if len(todo):
            sums[:, todo] = self._weigh(np.float64, rows, todo, workers)[0]
        return sums

    def chosen_sums(self, X: Matrix, outputs: NDArray, workers: Workers) -> NDArray:
        """For each row, the sum of its own output alone, in float64."""
        encoded, rows = self._in(np.float64, workers), self.layout.rows(X)
        sums = np.empty(len(outputs))

        def task(output: int) -> None:
            own, terms = np.flatnonzero(outputs == output), slice(*self.weights.starts[output:][:2])
            weights, vectors = one_output(self.weights.values[terms]), self.weights.positions[terms]
            sums[own] = encoded.tiling.weigh_matrix(
                weights, encoded.samples, vectors, rows, own, workers
            )[0][0]

        workers.map(task, np.unique(outputs).tolist())
        return sums

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.vectors)

    @cached_property
    def weights(self) -> Weights:
        return weights_of(self.coefficients)

    @cached_property
    def _mixing(self) -> Matrix:
        """The coefficients; dense if they mostly are, as SciPy's checks outlast a small product."""
        matrix = self.coefficients
        return matrix.toarray() if 2 * matrix.nnz >= np.prod(matrix.shape) else matrix

    def _in(self, dtype: type, workers: Workers) -> _Encoded:
        if dtype not in self._encoded:
            encoder = Encoder(self.layout, self.kernel, dtype)
            self._encoded[dtype] = _Encoded(encoder, self.vectors, workers)
        return self._encoded[dtype]

    def _single_error(self, workers: Workers) -> tuple[float, float] | None:
        """float32's error for each rounding unit of a row, and for a typical row; None if unfit."""
        if "_error" not in self.__dict__:
            error = None
            if self.vectors.shape[0] > FEW_VECTORS:
                encoded = self._in(np.float32, workers)
                sizes, units = encoded.tiling.encoder.rounding(encoded.samples)
                if suits_single(sizes, units):
                    matrix = self.coefficients
                    values, positions, starts = matrix.data, matrix.indices, matrix.indptr
                    runs = cut(matrix.shape[0], 1 + matrix.nnz // PIECE_TERMS)
                    parts = (matrix[run] if len(runs) > 1 else matrix for run in runs)
                    squares = np.concatenate([part.power(2) @ np.square(sizes) for part in parts])
                    norm = max(
                        error_norm(values[a:b], sizes[positions[a:b]], units[positions[a:b]])
                        for a, b in (starts[output:][:2] for output in np.argsort(squares)[-8:])
                    )
                    error = norm, norm * float(np.median(units))
            self._error = error
        return self._error

    def _weigh(
        self, dtype: type, rows: Rows, chosen: NDArray, workers: Workers
    ) -> tuple[NDArray, NDArray]:
        """The sums for the `chosen` rows, and those rows' rounding units."""
        encoded = self._in(dtype, workers)
        tiling, vectors, everything = encoded.tiling, encoded.samples, encoded.everything
        has_many_outputs = self.coefficients.shape[0] > len(everything)
        if len(chosen) > FEW_ROWS or not (encoded.has_panel or has_many_outputs):
            return tiling.weigh_matrix(self.weights, vectors, everything, rows, chosen, workers)
        samples, positions = tiling.encoder(rows, chosen, workers), np.arange(len(chosen))
        tile: NDArray = np.empty((len(chosen), padded(len(everything), tiling.lanes)), dtype)
        if encoded.has_panel:
            panel = encoded.panel
            fill_tile(tiling.function, samples, positions, vectors, everything, panel, tile.ravel())
        else:
            tiling.write(tile, positions, samples, positions, everything, workers, right=vectors)
        values = tile[:, : len(everything)]
        return self._mixing @ values.T, tiling.encoder.rounding(samples)[1]
