"""The user's matrix, dense or CSR, as the layers below read it."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.samples import Rows

GOLDEN = 0.6180339887498949  # its multiples fill the unit interval evenly, and never repeat

# A C-ordered array, or CSR with sorted indices and no repeats; float32 or float64.
Matrix: TypeAlias = NDArray | sp.csr_array | sp.csr_matrix


def read_only(array: NDArray) -> NDArray:
    """Numba compiles anew for a read-only array, so every array of the user's is made one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def rows_of(X: Matrix) -> Rows:
    n_rows, n_features = X.shape
    if isinstance(X, np.ndarray):
        parts = X.ravel(), np.arange(n_features), np.arange(n_rows + 1) * n_features
    else:
        parts = X.data, X.indices, X.indptr
    values, features, starts = parts
    features = features.astype(np.int32, copy=False).view(np.uint32)
    starts, is_full = starts.astype(np.int64), isinstance(X, np.ndarray)
    return Rows(read_only(values), read_only(features), starts[:-1], starts[1:], is_full)


def take_rows(rows: Rows, chosen: NDArray | slice) -> Rows:
    """A view of some rows. No values are copied."""
    return Rows(rows.values, rows.features, rows.starts[chosen], rows.ends[chosen], rows.is_full)


def as_dense(X: Matrix) -> NDArray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def stored_values(X: Matrix) -> NDArray:
    return X.ravel() if isinstance(X, np.ndarray) else X.data[: X.nnz]


@lru_cache(maxsize=64)
def spread_evenly(n_items: int, n_chosen: int) -> NDArray:
    """Up to `n_chosen` indices from all over the range, with no period that data could share."""
    if n_items <= n_chosen:
        return np.arange(n_items)
    golden = (np.arange(n_chosen) * GOLDEN) % 1
    return ((np.arange(n_chosen) + golden) * (n_items / n_chosen)).astype(np.intp)
