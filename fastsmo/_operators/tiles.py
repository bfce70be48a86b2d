"""The evaluator of the built-in kernels: rows encoded as samples, and compiled tiles of them."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastsmo import _planner as planner
from fastsmo._compiled.block_rows import Computed
from fastsmo._compiled.kernels import KernelFunction
from fastsmo._compiled.panels import FIRST_SLOT, STRIP_BYTES, Panel, RareIndex, pack
from fastsmo._compiled.samples import Samples, Transform, encode, own_argument
from fastsmo._compiled.stored import finish_products
from fastsmo._compiled.tiles import BATCH, Weights, fill_tile, matmat_tiles, write_rows
from fastsmo._matrix import PADDING, Matrix, cut, padded
from fastsmo._operators.computed import ComputedOperator, Evaluator, Side
from fastsmo._operators.formula import program_of
from fastsmo._operators.gpu import GPU
from fastsmo._operators.gpu_tiles import values_on_gpu
from fastsmo._operators.layout import Layout, sum_growth
from fastsmo._threads import Workers

PACKING_ROWS = 25  # packing a strip costs as much as this many rows of it
# A row looks up each of its rare values once for a panel, so such panels are wide.
WIDEST_PANEL = 2112  # columns; with a power of two, a tile's rows would share their cache sets
LARGEST_PANEL = 2**23  # bytes; it stays in L3
LARGEST_KEPT_PANEL = 2**26  # bytes of packed support vectors
KEY_BYTES = 8
# Past these offsets, rounding puts more than about 1e-4 and 1e-11 on a distance.
FAR_OFFSET: dict[np.dtype, float] = {np.dtype(np.float32): -1e3, np.dtype(np.float64): -1e5}
NO_INDEX = {
    dtype: RareIndex(np.zeros(0, np.uint32), np.zeros(0, np.uint64), np.zeros(0, dtype))
    for dtype in FAR_OFFSET
}


class Formula(Protocol):
    """What tiles need of a kernel. `fastsmo.kernels.TiledKernel` describes each."""

    term: ClassVar[int | None]

    def transform(self, squared_origin: float) -> Transform: ...

    def formula(self, t: Any, a: Any, b: Any) -> Any: ...

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]: ...


class Tiles(Evaluator):
    def __init__(self, kernel: Formula, layout: Layout, dtype: DTypeLike = np.float64) -> None:
        self.kernel, self.layout, self.dtype = kernel, layout, np.dtype(dtype)
        self.row_size, self.n_features = layout.row_size, layout.n_features
        self.entry_seconds = planner.ENTRY_SECONDS + planner.PRODUCT_SECONDS * layout.row_size * (
            1 if kernel.term is None else 2
        )
        self.is_expensive = self.entry_seconds > planner.EXPENSIVE_ENTRY_SECONDS or layout.has_rare
        self.transform = kernel.transform(layout.squared_origin)
        far = FAR_OFFSET[self.dtype] if self.transform.norm_weight else -np.inf
        self.function = KernelFunction(program_of(kernel.formula, self.dtype), far, kernel.term)
        self.lanes = self._widest = STRIP_BYTES // self.dtype.itemsize
        self.column_bytes = (FIRST_SLOT + layout.n_slotted) * self.dtype.itemsize
        self.column_bytes += int(layout.rare_size * (KEY_BYTES + self.dtype.itemsize))
        if layout.has_rare:
            self._widest = max(self.lanes, min(WIDEST_PANEL, LARGEST_PANEL // self.column_bytes))
            self._widest -= self._widest % self.lanes

    def in_precision(self, dtype: DTypeLike) -> "Tiles":
        return self if dtype == self.dtype else type(self)(self.kernel, self.layout, dtype)

    def encode(self, X: Matrix, rows: NDArray, workers: Workers) -> Samples:
        (view, chosen), layout, frame = self.layout.rows(X, rows), self.layout, self.layout.frame
        lengths = view.ends[chosen] - view.starts[chosen] + (len(frame.shifted) - 1)
        # A value is written before it is known to be wanted, which can take one more place.
        rooms = np.zeros(len(rows) + 1, np.int64)
        (np.minimum(lengths, layout.n_features) + layout.has_rare).cumsum(out=rooms[1:])
        # Room that zeros leave unused is never touched, and so takes no memory.
        samples = Samples(
            values=np.empty(rooms[-1], self.dtype),
            features=frame.slotted if layout.is_full else np.empty(rooms[-1], np.uint32),
            starts=np.empty((len(rows), len(frame.bounds)), np.int64),
            is_full=layout.is_full,
            offsets=np.empty(len(rows), self.dtype),
            norms=np.empty(len(rows)),
        )

        def task(at: slice) -> None:
            encode(view, chosen[at], frame, self.transform, samples, at.start, rooms[at.start])

        workers.map(task, workers.spans(len(rows), rooms[-1] * planner.ENCODING_SECONDS))
        return samples

    def extent(self, samples: Samples) -> NDArray:
        """A bound on the sizes of the terms in each sample's argument with itself."""
        if self.transform.norm_weight:
            return samples.norms
        return samples.norms + 2 * (np.abs(samples.offsets) + abs(self.transform.constant))

    def errors(self, encoded: Samples) -> tuple[NDArray, NDArray]:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            of_rows, of_columns = self.kernel.rounding(self.extent(encoded), self.layout.sum_growth)
            return of_rows, of_columns * float(np.finfo(self.dtype).eps)

    def diagonal(self, encoded: Samples) -> NDArray:
        with np.errstate(all="ignore"):  # the errors tell of an overflow
            own = own_argument(encoded, slice(None))
            own = np.zeros(len(own)) if self.transform.norm_weight else own
            return self.kernel.formula(own, own, own)

    def matmat(self, weights: Weights, left: Side, right: Side, workers: Workers) -> NDArray:
        (samples, rows), (others, columns) = left, right
        sums = np.zeros((len(weights.starts) - 1, padded(len(columns))))

        def call(piece: slice, span: slice) -> None:
            tiles = self._arguments(samples, rows[: piece.stop], others, columns[span], workers)
            cursors = np.empty(len(sums), np.intp)
            matmat_tiles(*tiles, weights, cursors, sums, span.start, piece.start)

        self._share(call, (len(rows), len(columns), len(weights.values) // 4), workers)
        return sums[:, : len(columns)]

    def write(
        self, out: Side, left: Side, right: Side, workers: Workers, *, triangle: bool = False
    ) -> None:
        (matrix, places), (samples, rows), (others, columns) = out, left, right

        def call(piece: slice, span: slice) -> None:
            tiles = self._arguments(samples, rows[piece], others, columns[span], workers)
            lead = piece.start - span.start if triangle else len(columns)
            if lead + len(rows[piece]) > 0:
                write_rows(*tiles, matrix, places[piece], span.start, lead)

        self._share(call, (len(rows), len(columns), 0), workers, n_turns=1 + triangle)

    def on_gpu(self, gpu: GPU, left: Side, right: Side, workers: Workers) -> Any:
        return values_on_gpu(gpu, self, left, right, workers)

    @property
    def gpu_rounding(self) -> float:  # type: ignore[override]
        """A matrix product may add up a row's terms in one run, and not in chunks."""
        return max(1.0, sum_growth(self.row_size, 1) / self.layout.sum_growth)

    def lazy_source(self, side: Side, size: int | None, workers: Workers) -> Computed:
        panel = self._panel(*side, size or len(side[1]), workers)
        if size is None:
            pack(*side, panel)
        return Computed(self.function, *side, panel)

    def few_rows(self, left: Side, right: Side, memo: dict, workers: Workers) -> NDArray:
        if not self.layout.is_full and len(right[1]) * self.column_bytes > LARGEST_KEPT_PANEL:
            return super().few_rows(left, right, memo, workers)
        if self not in memo:
            memo[self] = self.lazy_source(right, None, Workers()).panel
        tile = np.empty((len(left[1]), padded(len(right[1]), self.lanes)), self.dtype)
        fill_tile(self.function, *left, *right, memo[self], tile.ravel())
        return tile[:, : len(right[1])]

    def store(self, operator: ComputedOperator, memo: dict | None, workers: Workers) -> NDArray:
        """Kernels of the same layout follow from one matrix of dot products, which `memo` keeps."""
        samples, key = operator.encoded, (self.layout.key, self.dtype, self.function.term)
        is_in_range = 1 / planner.SINGLE_RANGE < samples.norms.max() < planner.SINGLE_RANGE
        is_safe = is_in_range and samples.offsets.min() >= self.function.far  # from cancellation
        if memo is None or not is_safe or (memo and key not in memo):
            return super().store(operator, None, workers)
        if not memo:
            bare = copy.copy(operator)
            bare.encoded = samples._replace(offsets=np.zeros_like(samples.offsets))
            bare.evaluator = tiles = copy.copy(self)
            tiles.function = KernelFunction(np.zeros((0, 3)), -np.inf, self.function.term)
            memo[key] = tiles.store(bare, None, workers), self.transform.scale
        (products, scale), matrix = memo[key], np.empty_like(memo[key][0])
        ratio, padding = (
            (self.transform.scale / scale) ** (2 - self.transform.is_l1),
            (0, matrix.shape[1] - len(matrix)),
        )
        own = np.pad(own_argument(samples, slice(None)), padding).astype(self.dtype)
        terms = ratio, np.pad(samples.offsets, padding), own

        def task(span: slice) -> None:
            finish_products(self.function.program, products[span], *terms, matrix[span], span.start)

        workers.map(task, workers.spans(len(matrix), 4 * matrix.size * planner.STREAM_SECONDS))
        return matrix

    def _panel(self, samples: Samples, columns: NDArray, size: int, workers: Workers) -> Panel:
        """Room to pack any `size` of the `columns`, in this thread's scratch memory."""
        layout, n_strips = self.layout, -(-size // self.lanes)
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

    def _share(
        self, call: Callable, shape: tuple[int, int, int], workers: Workers, n_turns: int = 1
    ) -> None:
        """Each task takes a span of the columns, and calls for its rows a piece at a time.

        `shape` counts the rows, the columns, and what other work is worth in rows.
        """
        n_rows, n_columns, extra_rows = shape
        seconds = (n_rows + extra_rows + PACKING_ROWS) * self.entry_seconds * PADDING / self.lanes
        spans = workers.spans(n_columns, n_columns * seconds, self.lanes)
        if len(spans) > 1 and self._widest > self.lanes:  # as few panels as keep all threads busy
            n_spans = padded(-(-n_columns // self._widest), workers.n_threads * n_turns)
            spans = cut(n_columns, n_spans, self.lanes)

        def task(span: slice) -> None:
            n_pieces = 1 + int((span.stop - span.start) * seconds / planner.LONGEST_CALL_SECONDS)
            for piece in cut(n_rows, n_pieces, BATCH):
                workers.check()
                call(piece, span)

        workers.map(task, spans)

    def _arguments(
        self, left: Samples, rows: NDArray, right: Samples, columns: NDArray, workers: Workers
    ) -> tuple[KernelFunction, Samples, NDArray, Samples, NDArray, Panel, NDArray]:
        size = min(len(columns), self._widest)
        tile = workers.scratch("tile", BATCH * padded(size, self.lanes), self.dtype)
        panel = self._panel(right, columns, size, workers)
        return self.function, left, rows, right, columns, panel, tile
