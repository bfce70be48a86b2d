"""What solvers and prediction ask of a kernel matrix."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Source
from fastsmo._compiled.tiles import Weights
from fastsmo._matrix import spread_evenly
from fastsmo._operators.design import RowDesign
from fastsmo._threads import Workers

NO_ROWS = np.zeros(0, np.intp)


class Operator(ABC):
    """The kernel matrix K of a training set. All indices are its rows."""

    dtype: np.dtype
    diagonal: NDArray
    # Rounding has put about row_error[i] * column_error[j] on K[i, j].
    row_error: NDArray
    column_error: NDArray
    origin: Any = None  # gives the row from which a centred linear kernel is measured
    n_features = 0
    is_expensive = False  # entries cost more to compute than to read
    is_serial = False  # it serves one solver at a time
    bytes_to_store = 0  # if the whole matrix is worth storing
    stored_bytes = 0
    padded_matrix: NDArray | None = None  # all of K, if SMO may work on it in place

    @property
    def is_thrashing(self) -> bool:
        """Whether most rows are computed anew each time that they are used."""
        return False

    @abstractmethod
    def matmat(
        self, rows: NDArray, weights: Weights, columns: NDArray, workers: Workers
    ) -> NDArray:
        """weights @ K[rows, columns], summed in float64."""

    def matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        return self.matmat(rows, one_output(weights), columns, workers)[0]

    def exact_matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        """`matvec` from float64 entries."""
        return self.matvec(rows, weights, columns, workers)

    def entries(self, rows: NDArray, columns: NDArray, workers: Workers) -> NDArray:
        """K[rows, columns]."""
        identity = Weights(np.ones(len(rows)), np.arange(len(rows)), np.arange(len(rows) + 1))
        return self.matmat(rows, identity, columns, workers)

    @abstractmethod
    def block_source(self, members: NDArray, rows: BlockRows, workers: Workers) -> Source:
        """Where the rows of K[members, members] come from, other than those put in `rows` now."""

    def batch_source(self, size: int, workers: Workers) -> Source:
        """A source that can be `narrowed` to any `size` members. Only if entries are cheap."""
        raise NotImplementedError

    def in_double(self, workers: Workers) -> "Operator":
        return self

    def for_batches(self, workers: Workers) -> "Operator | None":
        """The same matrix in float64, if it has a `batch_source`."""
        return None

    def stored(self, workers: Workers, memo: dict | None = None) -> "Operator":
        """With all entries in memory. `memo` may keep what other kernels on these rows can use."""
        return self

    def cached(self, columns: NDArray, n_bytes: float, workers: Workers) -> "Operator":
        """The same matrix behind a cache of its rows, if that saves time."""
        return self

    def focus(self, active: NDArray, workers: Workers) -> None:  # noqa: B027
        """Is told which columns the next products will need."""

    def features(self, rows: NDArray, workers: Workers) -> RowDesign | None:
        """Rows whose dot products give K, if products go by way of them."""
        return None


def one_output(coefficients: NDArray) -> Weights:
    size = len(coefficients)
    return Weights(coefficients, np.arange(size), np.array([0, size]))


def weights_of(matrix: sp.csr_array) -> Weights:
    """`matrix` has sorted indices."""
    values = matrix.data.astype(np.float64)
    return Weights(values, matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp))


def neighbour_mass(operator: Operator, enough: float, workers: Workers) -> float:
    """A typical row's values with the other rows, added up until they reach `enough`."""
    n_rows, mass = len(operator.diagonal), 0.0
    for rows in (probe := spread_evenly(n_rows, 32)), np.arange(n_rows):
        if mass < enough:
            mass = float(np.median(operator.matvec(rows, np.ones(len(rows)), probe, workers))) - 1
    return mass


def error_norm(coefficients: NDArray, row_error: NDArray, column_error: NDArray) -> float:
    """How many times a column's error a weighted sum of rows is off by.

    Errors are independent, except that copies of a row repeat theirs. Copies have equal bounds.
    """
    terms, order = coefficients * row_error, np.argsort(column_error)
    together = np.bincount(column_error[order].searchsorted(column_error[order]), terms[order])
    return float(np.sqrt(max(np.square(terms).sum(), np.square(together).sum())))
