"""The kernel matrices of one data set. Dear dot products are computed once, for every gamma."""

import threading

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import apply_kernel
from fastsmo._models.training import Task, gram_for
from fastsmo._solvers.encoding import Layout
from fastsmo._solvers.gram import STREAM_SECONDS, ComputedGram, Gram, StoredGram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.workers import Workers


class Matrices:
    """Hands out Gram matrices of `X` from any thread, `n_at_once` of them within `n_bytes`."""

    def __init__(self, X: Matrix, n_bytes: float, n_at_once: int, workers: Workers) -> None:
        self.X, self.layout, self.workers = X, Layout.of(X), workers
        self.n_bytes, self.n_at_once = n_bytes, n_at_once
        self._exponents: tuple[float, NDArray] | None = None  # an RBF's gamma, and its arguments
        self._lock = threading.Lock()

    def gram(self, kernel: Kernel, tasks: list[Task], tol: float) -> Gram:
        gram = gram_for(self.X, self.layout, kernel, tasks, tol, self.workers)
        n_fitting = self.n_bytes // gram.bytes_to_store()
        if type(gram) is not ComputedGram or not gram.is_dear or n_fitting < self.n_at_once:
            return gram
        if kernel.name == "rbf" and n_fitting > self.n_at_once and (scaled := self._rescaled(gram)):
            return scaled
        return gram.stored()

    def _rescaled(self, gram: ComputedGram) -> StoredGram | None:
        if gram.kernel.gamma == 0 or gram.samples.offsets.min() < gram.tiling.function.far:
            return None  # these entries need more care than their exponents were given
        with self._lock:
            if self._exponents is None:
                self._exponents = gram.kernel.gamma, gram.arguments()
        gamma, exponents = self._exponents
        if exponents.dtype != gram.dtype:
            return None
        matrix, ratio = np.empty_like(exponents), gram.kernel.gamma / gamma

        def task(span: slice) -> None:
            rows = np.multiply(exponents[span], ratio, out=matrix[span]).ravel()
            apply_kernel(gram.tiling.function, rows, len(rows))

        self.workers.map(task, self.workers.spans(len(matrix), 4 * matrix.size * STREAM_SECONDS))
        return StoredGram(matrix, self.workers, gram)
