"""The user's matrix, dense or CSR, as the layers below read it."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.samples import Rows

GOLDEN = 0.6180339887498949  # its multiples fill the unit interval evenly, and never repeat
PADDING = 64  # the lanes of the widest strip; rows of kernel values are padded to a multiple
MOST_FEATURES = 2**28  # a linear model has a weight for each, used or not
FEW_COLUMNS, COLUMNS_PER_VALUE = 2**16, 8  # renumbering a value costs as much as this many columns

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


def used_columns(X: Matrix) -> NDArray | None:
    """The columns that hold values, if they are so few that a pass over all would be waste."""
    if isinstance(X, np.ndarray) or X.shape[1] <= FEW_COLUMNS + COLUMNS_PER_VALUE * X.nnz:
        return None
    ordered = np.sort(X.indices[: X.nnz])
    return ordered[np.diff(ordered, prepend=-1) > 0]


def narrow(X: Matrix, columns: NDArray | None) -> Matrix:
    """X[:, columns], and one more column with the length of what each row has elsewhere."""
    if columns is None:
        return X
    X = sp.csr_array(X) if isinstance(X, np.ndarray) else X
    assert not isinstance(X, np.ndarray)
    features, values, n_rows = X.indices[: X.nnz], X.data[: X.nnz], X.shape[0]
    order, places = features.argsort(), np.empty(len(features), np.int32)
    places[order] = columns.searchsorted(features[order])  # sorted keys are found sooner
    is_kept, starts = np.append(columns, -1)[places] == features, X.indptr
    if not is_kept.all():
        rows = np.arange(n_rows).repeat(np.diff(starts))[~is_kept]
        with np.errstate(over="ignore"):
            lengths = np.sqrt(np.bincount(rows, np.square(values[~is_kept], dtype=float), n_rows))
        starts = np.append(0, is_kept.cumsum())[starts]
        values = np.insert(values[is_kept].astype(float), starts[1:], lengths)
        places = np.insert(places[is_kept], starts[1:], len(columns))
        starts = (starts + np.arange(n_rows + 1)).astype(X.indptr.dtype)
    return sp.csr_array((values, places, starts), (n_rows, len(columns) + 1))


def widen(X: Matrix, columns: NDArray | None, n_features: int) -> Matrix:
    """The inverse of `narrow`, for a matrix with nothing in the last column."""
    if columns is None:
        return X
    X = sp.csr_array(X)
    return sp.csr_array((X.data, columns[X.indices], X.indptr), (X.shape[0], n_features))


def with_width(X: Matrix, n_features: int) -> sp.csr_array:
    """The same rows, with zeros added up to `n_features`."""
    X = sp.csr_array(X)
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], n_features))


def count_values(rows: Rows) -> int:
    return int((rows.ends - rows.starts).sum())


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


def cut(length: int, n_spans: int, multiple: int = 1) -> list[slice]:
    """Up to `n_spans` equal spans, which start at multiples of `multiple`."""
    step = max(1, -(-length // (n_spans * multiple))) * multiple
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def cut_by_size(length: int, size: int) -> list[slice]:
    """The fewest equal spans that hold up to `size` each."""
    return cut(length, -(-length // size))


def padded(size: int, multiple: int = PADDING) -> int:
    return -(-size // multiple) * multiple


def stack(parts: list[Matrix]) -> Matrix:
    """One matrix, stored like the first."""
    if isinstance(parts[0], np.ndarray):
        return np.vstack([as_dense(part) for part in parts], dtype=float)
    return sp.csr_array(sp.vstack([sp.csr_array(part) for part in parts], "csr", float))


def select(X: Matrix, rows: NDArray, columns: list[int] | slice | None) -> Matrix:
    """A copy of some rows and columns. The columns are in rising order."""
    if isinstance(X, np.ndarray) and isinstance(columns, slice):
        return X[rows, columns]
    return X[rows] if columns is None else X[rows][:, columns]
