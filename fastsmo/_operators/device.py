"""Kernel values from a GPU, through CuPy. SMO stays on the host.

All is in float64, so nothing needs a second check. Data-centre cards are quick at it.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

from fastsmo._compiled.tiles import Weights
from fastsmo._matrix import Matrix, as_dense, cut
from fastsmo._operators.blocks import Blocks
from fastsmo._operators.computed import Evaluator, Side
from fastsmo._threads import Workers

BLOCK_ENTRIES = 2**25  # 256 MB. A formula holds a few such blocks at a time.
SCRATCH_BYTES = 8 * 8 * BLOCK_ENTRIES
MOST_ROWS = 4096  # of a block

_lock = threading.Lock()  # one block at a time, which bounds the memory


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise ImportError(
            'device="cuda" needs CuPy, which is in fastsmo\'s cuda extra: pip install cupy-cuda12x'
        ) from None
    try:
        if cupy.cuda.runtime.getDeviceCount():
            return cupy
        cause = "there is none"
    except RuntimeError as fault:
        cause = str(fault)
    raise RuntimeError(f'device="cuda" found no GPU: {cause}. Use device="cpu".')


class _Resident(NamedTuple):
    rows: Any  # dense, on the device
    diagonal: NDArray
    errors: tuple[NDArray, NDArray]


class DeviceBlocks(Blocks):
    """Runs a kernel's `on_arrays` on CuPy's arrays. `host` supplies its diagonal and rounding."""

    is_serial, wants_cache, block_entries, block_rows = True, False, 2**23, MOST_ROWS

    def __init__(self, on_arrays: Callable, host: Evaluator, n_features: int) -> None:
        self.cupy, self.on_arrays, self.host = import_cupy(), on_arrays, host
        self.row_size = self.n_features = n_features

    def in_precision(self, dtype: DTypeLike) -> Evaluator:
        return self

    def encode(self, X: Matrix, rows: NDArray, workers: Workers) -> _Resident:
        cupy, n_bytes = self.cupy, 8 * len(rows) * X.shape[1]
        pool = cupy.get_default_memory_pool()
        workers.at_exit.add(pool.free_all_blocks)
        if n_bytes + SCRATCH_BYTES > (free := cupy.cuda.Device().mem_info[0] + pool.free_bytes()):
            raise MemoryError(
                f"The data needs {(n_bytes + SCRATCH_BYTES) / 1e9:.1f} GB on the GPU, which has "
                f'{free / 1e9:.1f} GB free. Use device="cpu".'
            )
        resident, facts = cupy.empty((len(rows), X.shape[1]), np.float64), []
        for piece in self.pieces(len(rows)):
            workers.check()
            resident[piece] = cupy.asarray(as_dense(X[rows[piece]]))
            samples = self.host.encode(X, rows[piece], workers)
            facts.append([self.host.diagonal(samples), *self.host.errors(samples)])
        diagonal, of_rows, of_columns = np.concatenate(facts, axis=1)
        growth = 1 + np.sqrt(X.shape[1]) / 2  # a matrix product may add up its terms in one run
        return _Resident(resident, diagonal, (of_rows, growth * of_columns))

    def diagonal(self, encoded: _Resident) -> NDArray:
        return encoded.diagonal

    def errors(self, encoded: _Resident) -> tuple[NDArray, NDArray]:
        return encoded.errors

    def fill(self, block: NDArray, left: Side, right: Side, workers: Workers) -> None:
        block[:, len(right[1]) :] = 0.0
        for piece, span in self._blocks(left, right, 0, workers):
            with _lock:
                block[piece, span] = self.cupy.asnumpy(self._values(left, piece, right, span))

    def matmat(self, weights: Weights, left: Side, right: Side, workers: Workers) -> NDArray:
        shape = len(weights.starts) - 1, len(left[1])
        matrix, sums = (
            sp.csr_array(tuple(weights), shape).tocsc(),
            np.zeros((shape[0], len(right[1]))),
        )
        for piece, span in self._blocks(left, right, shape[0], workers):
            with _lock:
                factors = self.cupy.asarray(matrix[:, piece].toarray())
                sums[:, span] += self.cupy.asnumpy(factors @ self._values(left, piece, right, span))
        return sums

    def _blocks(
        self, left: Side, right: Side, n_outputs: int, workers: Workers
    ) -> Iterator[tuple[slice, slice]]:
        """No array on the way has more than `BLOCK_ENTRIES`."""
        (_, rows), (_, columns), depth = left, right, max(self.n_features, n_outputs)
        height = max(1, min(len(rows), MOST_ROWS, BLOCK_ENTRIES // depth))
        width = max(1, BLOCK_ENTRIES // max(height, depth))
        for piece in cut(len(rows), 1 + len(rows) // height):
            for span in cut(len(columns), 1 + len(columns) // width):
                workers.check()
                yield piece, span

    def _values(self, left: Side, piece: slice, right: Side, span: slice) -> Any:
        sides = (left[0], left[1][piece]), (right[0], right[1][span])
        return self.on_arrays(*(own.rows[self.cupy.asarray(chosen)] for own, chosen in sides))
