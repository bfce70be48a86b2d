"""The kernel matrices of one data set. Dear dot products are computed once, for every gamma."""

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import apply_kernel
from fastsmo._models.training import gram_for
from fastsmo._solvers.gram import STREAM_SECONDS, ComputedGram, Gram, StoredGram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.workers import Workers


class Matrices:
    """Hands out Gram matrices of `X` in waves. Those of one wave take `n_bytes` at most."""

    def __init__(self, X: Matrix, n_bytes: float, workers: Workers) -> None:
        self.X, self.layout, self.workers = X, Layout.of(X), workers
        self.n_bytes = self.bytes_left = n_bytes
        self.is_full = False  # whether the wave is
        self._exponents: tuple[float, NDArray] | None = None  # an RBF's gamma, and its arguments
        self._n_made = 0

    def start_wave(self) -> None:
        self.bytes_left = self.n_bytes - (self._exponents[1].nbytes if self._exponents else 0)
        self.is_full, self._n_made = False, 0

    def gram(self, kernel: Kernel, sizes: NDArray, tol: float) -> Gram:
        """The matrix for all the problems to come, which have these numbers of variables."""
        gram = gram_for(self.X, self.layout, kernel, sizes, tol, self.workers)
        size, self._n_made = gram.bytes_to_store(), self._n_made + 1
        has_enough = self._n_made >= 2 * self.workers.n_threads  # each holds a copy of X
        is_wanted = type(gram) is ComputedGram and gram.is_dear
        if not is_wanted or size > self.bytes_left:
            self.is_full = gram.is_dear or has_enough
            return gram
        stored = self._rescaled(gram) if kernel.name == "rbf" else None
        self.bytes_left -= size
        self.is_full = self.bytes_left < size or has_enough
        return stored or gram.stored()

    def _rescaled(self, gram: ComputedGram) -> StoredGram | None:
        if gram.kernel.gamma == 0 or gram.samples.offsets.min() < gram.tiling.function.far:
            return None  # these entries need more care than their exponents were given
        if self._exponents is None and 2 * gram.bytes_to_store() <= self.bytes_left:
            self._exponents = gram.kernel.gamma, gram.arguments()
            self.bytes_left -= gram.bytes_to_store()
        if self._exponents is None or self._exponents[1].dtype != gram.dtype:
            return None
        gamma, exponents = self._exponents
        matrix, ratio = np.empty_like(exponents), gram.kernel.gamma / gamma

        def task(span: slice) -> None:
            rows = np.multiply(exponents[span], ratio, out=matrix[span]).ravel()
            apply_kernel(gram.tiling.function, rows, len(rows))

        self.workers.map(task, self.workers.spans(len(matrix), 4 * matrix.size * STREAM_SECONDS))
        return StoredGram(matrix, self.workers, gram)
