"""The kernel matrix of a training set: computed as it is needed, or held in memory."""

import copy
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Computed, Gathered
from fastsmo._compiled.kernels import LINEAR, apply_kernel
from fastsmo._compiled.panels import pack
from fastsmo._compiled.stored import add_rows, add_scattered, mirror
from fastsmo._compiled.tiles import DOUBLES
from fastsmo._solvers.encoding import Encoder
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix, read_only, rows_of
from fastsmo._solvers.tiling import PADDING, Tiling, one_output, padded
from fastsmo._solvers.workers import Workers

# Reading and first writing a stored entry take about this long, so cheaper ones are recomputed.
DEAR_ENTRY_SECONDS = 3e-9
STREAM_SECONDS, SCATTER_SECONDS = 0.3e-9, 1e-9  # to read an entry in a run, or on its own
NOBODY = np.zeros(0, np.intp)


class Gram(Protocol):
    """What a solver asks of the kernel matrix. All indices are rows of the training set."""

    dtype: np.dtype
    workers: Workers
    is_dear: bool  # a block's new rows are computed at once, and cost more than reading them
    # Rounding has put about sizes[i] * units[j] on entry (i, j).
    sizes: NDArray
    units: NDArray

    @property
    def diagonal(self) -> NDArray: ...

    def product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        """weights @ K[rows, columns]."""

    def exact_product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        """The same from float64 entries."""

    def source(self, members: NDArray, rows: BlockRows) -> Computed | Gathered:
        """Where the rows of K[members, members] come from, other than those put in `rows` now."""

    def source_for_any(self, size: int) -> Computed | Gathered:
        """A source that can be `narrowed` to any `size` members. Only if rows are not dear."""

    def in_double(self) -> "Gram":
        """The same matrix in float64."""


class ComputedGram:
    """Computes entries in tiles whenever they are asked for."""

    is_cached = True  # whether dear rows are worth keeping

    def __init__(
        self, X: Matrix, layout: Layout, kernel: Kernel, dtype: type, workers: Workers
    ) -> None:
        self.X, self.kernel, self.workers, self.dtype = X, kernel, workers, np.dtype(dtype)
        self.layout, self.rows = layout, rows_of(X)
        self.tiling = Tiling(Encoder(layout, kernel, dtype))
        self.samples = self.tiling.encoder(self.rows, np.arange(X.shape[0]), workers)
        self.sizes, self.units = self.tiling.encoder.rounding(self.samples)
        self.is_dear = layout.entry_seconds > DEAR_ENTRY_SECONDS or layout.has_rare

    @cached_property
    def diagonal(self) -> NDArray:
        n_rows = self.X.shape[0]
        arguments = np.zeros(padded(n_rows), self.dtype)
        if self.kernel.name != "rbf":
            arguments[:n_rows] = self.samples.norms + 2 * self.samples.offsets
        apply_kernel(self.tiling.function, arguments, len(arguments))
        return arguments[:n_rows].astype(np.float64)

    def product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        return self.tiling.weigh(
            one_output(weights), self.samples, rows, self.samples, columns, self.workers
        )[0]

    def exact_product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        tiling, sums = self._double_tiling, np.zeros(len(columns))
        if len(tiling.encoder.pieces(self.X.shape[0])) == 1:
            return self.in_double().product(rows, weights, columns)
        # Rows are encoded a piece at a time: a float64 copy of X would outweigh everything else.
        for piece in tiling.encoder.pieces(len(rows)):
            left = tiling.encoder(self.rows, rows[piece], self.workers)
            weighted, positions = one_output(weights[piece]), np.arange(len(left.offsets))
            sums += tiling.weigh_matrix(
                weighted, left, positions, self.rows, columns, self.workers
            )[0][0]
        return sums

    def source(self, members: NDArray, rows: BlockRows) -> Computed | Gathered:
        if self.is_dear:
            self.write_block(members, np.arange(len(members)), rows)
            return Gathered(read_only(rows.matrix), members, members)  # never consulted
        panel = self.tiling.panel(self.samples, members, len(members), self.workers)
        pack(self.samples, members, panel)
        return Computed(self.tiling.function, self.samples, members, panel)

    def source_for_any(self, size: int) -> Computed:
        panel = self.tiling.panel(self.samples, np.arange(self.X.shape[0]), size, self.workers)
        return Computed(self.tiling.function, self.samples, NOBODY, panel)

    def write_block(self, members: NDArray, wanted: NDArray, rows: BlockRows) -> None:
        """Makes a block's rows at the positions `wanted` now, in tiles and on all threads."""
        places = np.arange(len(wanted))
        rows.place_of[wanted], rows.place_of[-1] = places, len(wanted)
        self.write(rows.matrix, places, members[wanted], members)

    def write(self, matrix: NDArray, places: NDArray, rows: NDArray, columns: NDArray) -> None:
        """matrix[places] = K[rows, columns], padded."""
        self.tiling.write(matrix, places, self.samples, rows, columns, self.workers)

    def in_double(self) -> "ComputedGram":
        return self if self.dtype == np.float64 else self._double

    def bytes_to_store(self) -> int:
        return self.X.shape[0] * padded(self.X.shape[0]) * self.dtype.itemsize

    def stored(self) -> "StoredGram":
        return StoredGram(self._whole(self.tiling), self.workers, self)

    def arguments(self) -> NDArray:
        """What the kernel function is applied to, for every entry."""
        bare = copy.copy(self.tiling)
        bare.function = bare.function._replace(kind=LINEAR)
        return self._whole(bare)

    def _whole(self, tiling: Tiling) -> NDArray:
        rows = np.arange(size := self.X.shape[0])
        matrix = np.empty((size, padded(size, tiling.lanes)), self.dtype)
        tiling.write(matrix, rows, self.samples, rows, rows, self.workers, triangle=True)
        spans = self.workers.spans(size, size * size * SCATTER_SECONDS / 2, PADDING)
        self.workers.map(lambda span: mirror(matrix, span.start, span.stop), spans)
        matrix[:, size:] = 0.0
        return matrix

    @cached_property
    def _double_tiling(self) -> Tiling:
        return Tiling(Encoder(self.layout, self.kernel, np.float64))

    @cached_property
    def _double(self) -> "ComputedGram":
        return ComputedGram(self.X, self.layout, self.kernel, np.float64, self.workers)


class StoredGram:
    """A whole matrix: the user's own, or all the entries of `origin`."""

    is_dear = False

    def __init__(self, matrix: NDArray, workers: Workers, origin: ComputedGram | None = None):
        self.matrix, self.workers, self.origin = read_only(matrix), workers, origin
        self.own = matrix  # writable and padded, if it has an origin
        self.diagonal = matrix.diagonal().astype(np.float64)
        if origin is None:  # the user's entries are exact by definition, and only sums round
            self.dtype = np.dtype(np.float64)
            self.sizes = np.sqrt(np.abs(self.diagonal))
            self.units = self.sizes * np.finfo(np.float64).eps
        else:
            self.dtype, self.sizes, self.units = origin.dtype, origin.sizes, origin.units

    def product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        return weigh_stored(self.matrix, rows, weights, columns, self.workers)

    def exact_product(self, rows: NDArray, weights: NDArray, columns: NDArray) -> NDArray:
        if self.origin is None:
            return self.product(rows, weights, columns)
        return self.origin.exact_product(rows, weights, columns)

    def source(self, members: NDArray, rows: BlockRows) -> Gathered:
        return Gathered(self.matrix, members, members)

    def source_for_any(self, size: int) -> Gathered:
        return Gathered(self.matrix, NOBODY, NOBODY)

    def in_double(self) -> Gram:
        return self if self.origin is None or self.dtype == np.float64 else self.origin.in_double()


def weigh_stored(
    matrix: NDArray, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
) -> NDArray:
    """weights @ matrix[rows][:, columns], for a read-only matrix."""
    end = int(columns.max(initial=0)) + 1
    first = int(columns.min(initial=end))
    if len(columns) * SCATTER_SECONDS <= (end - first) * STREAM_SECONDS:
        sums = np.zeros(len(columns))
        workers.map(
            lambda span: add_scattered(matrix, rows, weights, columns[span], sums[span]),
            workers.spans(len(columns), len(rows) * len(columns) * SCATTER_SECONDS),
        )
        return sums
    sums = np.zeros(end)
    workers.map(
        lambda span: add_rows(matrix, rows, weights, sums, first + span.start, first + span.stop),
        workers.spans(end - first, len(rows) * (end - first) * STREAM_SECONDS, DOUBLES),
    )
    return sums[columns]
