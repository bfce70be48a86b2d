"""Kernels whose values the user gives: as a matrix, or by a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from fastsmo._matrix import as_dense, spread_evenly
from fastsmo._operators.base import Operator
from fastsmo._operators.blocks import Calls
from fastsmo._operators.prediction import GatheredSums, Sums
from fastsmo._operators.stored import StoredOperator
from fastsmo._sklearn import count_rows, take_items
from fastsmo._threads import Workers
from fastsmo.kernels._base import Kernel

MOST_SKEW = 1e-4  # of a kernel value; less may be float32's rounding
SKEW_ENTRIES, SKEW_ROWS = 2**16, 32  # a probe of whole rows meets any column that is out of place


class Precomputed(Kernel):
    """A row holds its kernel values with all the training rows."""

    name, has_vectors = "precomputed", False

    def operator(self, X: Any, *_: Any) -> Operator:
        check_symmetric(X)
        return StoredOperator(X)

    def sums(self, vectors: Any, support: NDArray, coefficients: sp.csr_array, *_: Any) -> Sums:
        return GatheredSums(coefficients, support)


class Items:
    """Any sequence that a kernel function takes, indexed like the rows of a matrix."""

    def __init__(self, items: Any) -> None:
        self.items = items.tocsr() if sp.issparse(items) else items
        self.shape = getattr(items, "shape", None) or (count_rows(items),)

    def __getitem__(self, rows: Any) -> "Items":
        return Items(take_items(self.items, rows))


@dataclass(eq=False, repr=False)
class Function(Kernel):
    """`function` takes two sequences of items, and returns their kernel matrix."""

    function: Callable[[Any, Any], Any]
    has_vectors = False
    is_whole_ = False  # whether the fit took the whole matrix from one call

    def fitted(self, X: Items, names: NDArray | None = None, earlier: Any = None) -> Self:
        kernel = super().fitted(X, names, earlier)
        kernel.items_ = X.items
        return kernel

    def matrix(self, left: Items, right: Items) -> NDArray:
        values = self.function(left.items, right.items)
        values = check_array(values, accept_sparse=True, dtype=float, input_name="The kernel")
        if values.shape != (expected := (left.shape[0], right.shape[0])):
            raise ValueError(f"The kernel function gave shape {values.shape}, not {expected}.")
        return np.ascontiguousarray(as_dense(values))

    def operator(
        self, X: Any, sizes: NDArray, tol: float, cache_bytes: float, workers: Workers
    ) -> Operator:
        self.is_whole_ = 8 * X.shape[0] ** 2 <= cache_bytes
        if self.is_whole_:
            return Precomputed().operator(self.matrix(X, X))
        probe = X[spread_evenly(X.shape[0], 2 * SKEW_ROWS)]
        check_symmetric(self.matrix(probe, probe))
        return Calls(self.matrix).operator(X, workers)

    def sums(self, vectors: Any, support: NDArray, coefficients: sp.csr_array, *_: Any) -> Sums:
        return _FunctionSums(self, coefficients, support)


class _FunctionSums(GatheredSums):
    def __init__(self, kernel: Function, coefficients: sp.csr_array, support: NDArray) -> None:
        super().__init__(coefficients, support)
        self.kernel, self.vectors = kernel, Items(kernel.items_)[support]

    def sums(self, X: Any, *_: object) -> NDArray:
        if X.items is self.kernel.items_ and self.kernel.is_whole_:
            return super().sums(self.kernel.matrix(X, X))
        return self.coefficients @ self.kernel.matrix(X, self.vectors).T


def check_symmetric(matrix: NDArray) -> None:
    probe = spread_evenly(len(matrix), max(SKEW_ROWS, SKEW_ENTRIES // len(matrix)))
    rows, columns = matrix[probe], matrix[:, probe].T
    if np.array_equal(rows, columns):
        return
    roots = np.sqrt(np.abs(matrix.diagonal()))
    sizes = np.maximum(np.outer(roots[probe], roots), np.abs(rows))
    sizes = np.maximum(sizes, np.abs(rows).mean(axis=1, keepdims=True))
    if (is_skew := np.abs(rows - columns) > MOST_SKEW * sizes).any():
        at, column = np.unravel_index(is_skew.argmax(), is_skew.shape)
        row = probe[at]
        raise ValueError(
            f"The kernel matrix is not symmetric: K[{row}, {column}] is {rows[at, column]:.6g}, "
            f"but K[{column}, {row}] is {columns[at, column]:.6g}. Its rows and columns must be "
            "the same samples in the same order. If they are, use (K + K.T) / 2."
        )
