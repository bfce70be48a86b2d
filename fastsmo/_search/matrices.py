"""The kernel matrices of one data set. Dear dot products are computed once, for every kernel."""

from numpy.typing import NDArray

from fastsmo._models.training import gram_for
from fastsmo._solvers.gram import ComputedGram, DotProducts, StoredGram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.precision import SINGLE_RANGE
from fastsmo._solvers.workers import Workers

Shared = ComputedGram | StoredGram


class Matrices:
    """Hands out Gram matrices of `X` in waves. Those of one wave take `n_bytes` at most."""

    def __init__(self, X: Matrix, n_kernels: int, n_bytes: float, workers: Workers) -> None:
        self.X, self.layout, self.workers = X, Layout.of(X), workers
        self.n_bytes = self.bytes_left = n_bytes
        self.is_full = False  # whether the wave is
        self._n_to_come, self._n_made = n_kernels, 0
        self._dots: DotProducts | None = None

    def start_wave(self) -> None:
        self.bytes_left = self.n_bytes - (self._dots.matrix.nbytes if self._dots else 0)
        self.is_full, self._n_made = False, 0

    def gram(self, kernel: Kernel, sizes: NDArray, tol: float) -> Shared:
        """The matrix for all the problems to come, which have these numbers of variables."""
        self._n_to_come, self._n_made = self._n_to_come - 1, self._n_made + 1
        gram = gram_for(self.X, self.layout, kernel, sizes, tol, self.workers)
        size = gram.bytes_to_store() if type(gram) is ComputedGram else 0
        has_enough = self._n_made >= 2 * self.workers.n_threads  # each holds a copy of X
        is_wanted = type(gram) is ComputedGram and gram.is_dear
        if not is_wanted or size > self.bytes_left:
            self.is_full = gram.is_dear or has_enough
            return gram
        self.bytes_left -= size
        stored = gram.stored_from(dots) if (dots := self._dots_for(gram)) else gram.stored()
        self.is_full = self.bytes_left < size or has_enough
        return stored

    def _dots_for(self, gram: ComputedGram) -> DotProducts | None:
        if gram.samples.offsets.min() < gram.tiling.function.far:
            return None  # these distances would be lost to cancellation
        has_room = gram.bytes_to_store() <= self.bytes_left
        is_in_range = 1 / SINGLE_RANGE < gram.samples.norms.max() < SINGLE_RANGE
        if self._dots is None and self._n_to_come and has_room and is_in_range:
            self._dots = gram.dot_products()
            self.bytes_left -= gram.bytes_to_store()
        return self._dots if self._dots and self._dots.matrix.dtype == gram.dtype else None
