"""The kernel matrix of a training set: computed as it is needed, or held in memory."""

import copy
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Computed, Gathered
from fastsmo._compiled.kernels import LINEAR, apply_kernel
from fastsmo._compiled.panels import pack
from fastsmo._compiled.samples import Samples
from fastsmo._compiled.stored import finish_products, mirror
from fastsmo._compiled.tiles import Weights
from fastsmo._solvers.encoding import Encoder
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix, read_only
from fastsmo._solvers.stored import SCATTER_SECONDS, STREAM_SECONDS, weigh_scattered, weigh_stored
from fastsmo._solvers.tiling import PADDING, Tiling, one_output, padded
from fastsmo._solvers.workers import Workers

# Reading and first writing a stored entry take about this long, so cheaper ones are recomputed.
DEAR_ENTRY_SECONDS = 3e-9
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


class DotProducts(NamedTuple):
    """Of all samples with each other. Every built-in kernel's matrix follows from them."""

    matrix: NDArray
    scale: float  # of the samples


class ComputedGram:
    """Computes entries in tiles whenever they are asked for."""

    def __init__(
        self, X: Matrix, layout: Layout, kernel: Kernel, dtype: type, workers: Workers
    ) -> None:
        self.X, self.kernel, self.workers, self.dtype = X, kernel, workers, np.dtype(dtype)
        self.layout, self.rows = layout, layout.rows(X)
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
        return self.products(rows, one_output(weights), columns)[0]

    def products(self, rows: NDArray, weights: Weights, columns: NDArray) -> NDArray:
        """`product` for many outputs, which share the entries."""
        return self.tiling.weigh(weights, self.samples, rows, self.samples, columns, self.workers)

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
        return StoredGram(self._whole(self.tiling, self.samples), self.workers, self)

    def dot_products(self) -> DotProducts:
        bare = copy.copy(self.tiling)
        bare.function = bare.function._replace(kind=LINEAR, far=-np.inf)
        samples = self.samples._replace(offsets=np.zeros_like(self.samples.offsets))
        return DotProducts(self._whole(bare, samples), self.tiling.encoder.folding.scale)

    def stored_from(self, dots: DotProducts) -> "StoredGram":
        matrix = np.empty_like(dots.matrix)
        ratio = (self.tiling.encoder.folding.scale / dots.scale) ** 2
        offsets = np.pad(self.samples.offsets, (0, matrix.shape[1] - len(matrix)))

        def task(span: slice) -> None:
            function, products = self.tiling.function, dots.matrix[span]
            finish_products(function, products, ratio, offsets, matrix[span], span.start)

        self.workers.map(task, self.workers.spans(len(matrix), 4 * matrix.size * STREAM_SECONDS))
        return StoredGram(matrix, self.workers, self)

    def _whole(self, tiling: Tiling, samples: Samples) -> NDArray:
        rows = np.arange(size := self.X.shape[0])
        matrix = np.empty((size, padded(size, tiling.lanes)), self.dtype)
        tiling.write(matrix, rows, samples, rows, rows, self.workers, triangle=True)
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

    def products(self, rows: NDArray, weights: Weights, columns: NDArray) -> NDArray:
        return weigh_scattered(self.matrix, rows, weights, columns, self.workers)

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
