"""What users hand in, checked and put in the forms that compiled code can trust."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils._param_validation import make_constraint
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastsmo._compiled.validity import is_canonical
from fastsmo._solvers.matrix import MOST_FEATURES, Matrix, rows_of, spread_evenly

FLOATS = [np.float64, np.float32]  # float32 is read as it is; anything else becomes float64
MOST_CLASSES = 1000  # or half the rows, if that is more
LARGEST_TARGET = 1e140
MOST_SKEW = 1e-4  # of a kernel value; less may be float32's rounding
SKEW_ENTRIES, SKEW_ROWS = 2**16, 32  # a probe of whole rows meets any column that is out of place


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """A fit that fails or is interrupted leaves the estimator as it was."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def check_parameters(estimator: Any) -> None:
    """scikit-learn's own check is slower than a small fit, so it runs only to word an error."""
    for name, constraints in _constraints(estimator.__class__):
        if not any(one.is_satisfied_by(getattr(estimator, name, None)) for one in constraints):
            estimator._validate_params()


@cache
def _constraints(estimator_class: Any) -> list[tuple[str, list]]:
    listed = estimator_class._parameter_constraints.items()
    return [(name, [make_constraint(one) for one in constraints]) for name, constraints in listed]


def check_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """X as a `Matrix`. With `reset`, the estimator learns its features; else they must match."""
    if _is_clean(estimator, X, reset):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return X
    if sp.issparse(X) and X.ndim == 2 and X.format in ("csr", "csc"):
        X = _canonical(X)
    with np.errstate(invalid="ignore"):  # the check adds up infinities on its way to naming them
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=FLOATS, order="C")
    check_width(X.shape[1])
    return np.asarray(X) if not sp.issparse(X) else X if X.has_canonical_format else _canonical(X)


def check_width(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise ValueError(f"There are {n_features} features, and the limit is {MOST_FEATURES}.")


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


def _is_clean(estimator: BaseEstimator, X: Any, reset: bool) -> bool:
    """A matrix with nothing to convert or report. Full validation can outlast a small job."""
    if type(X) not in (np.ndarray, sp.csr_array, sp.csr_matrix) or X.ndim != 2:
        return False
    n_rows, n_features = X.shape
    is_expected = reset or n_features == estimator.n_features_in_
    if not (n_rows and 0 < n_features <= MOST_FEATURES and X.dtype in FLOATS and is_expected):
        return False
    if "feature_names_in_" in vars(estimator):
        return False
    if isinstance(X, np.ndarray):
        return X.flags.c_contiguous and math.isfinite(np.einsum("ij->", X))
    is_plain = X.indices.dtype == np.int32 and len(X.indptr) == n_rows + 1 and X.indptr[0] == 0
    return is_plain and is_canonical(rows_of(X), n_features)


def _canonical(X: Any) -> Any:
    """Indices in range, sorted and without repeats, and the caller's arrays untouched."""
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)  # forgets what X claims of itself
    try:
        X.check_format(full_check=True)
    except ValueError as fault:
        raise ValueError(f"X is not a valid sparse matrix: {fault}") from None
    if not X.has_canonical_format:
        X = X.astype(np.float64, copy=True) if X.dtype != bool else X.copy()
        X.sum_duplicates()
    return X


def check_targets(
    estimator: BaseEstimator, y: ArrayLike | None, n_rows: int, dtype: Any
) -> NDArray:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    kind = y.dtype.kind if type(y) is np.ndarray and y.ndim == 1 else "O"
    if not (kind in ("iub" if dtype else "iubU") or (kind == "f" and np.isfinite(y).all())):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
    targets = np.asarray(y, dtype)
    if len(targets) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} and y has {len(targets)}."
        )
    if dtype is not None and np.abs(targets).max() > LARGEST_TARGET:
        raise ValueError("y is so large that its squares overflow. Scale it down.")
    return targets


def find_classes(y: NDArray) -> tuple[NDArray, NDArray]:
    """The sorted classes, and each row's index among them."""
    try:
        classes = np.unique(y)
    except TypeError:
        raise ValueError("Unknown label type: y has missing labels, or mixes types.") from None
    too_many = len(classes) > max(MOST_CLASSES, len(y) // 2)
    if y.dtype.kind not in "iubU" and not too_many:
        check_classification_targets(y)
    if too_many:
        raise ValueError(
            f"Unknown label type: y has {len(classes)} classes in {len(y)} rows, which looks like "
            "a continuous target. For regression, use SVR or LinearSVR."
        )
    return classes, classes.searchsorted(y)


def check_classes(
    estimator: Any, y: ArrayLike, weights: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The classes, each row's label, and each class's weight. Two classes must have some weight."""
    classes, labels = find_classes(check_targets(estimator, y, len(weights), None))
    if len(classes) < 2:
        raise ValueError(
            "The number of classes has to be greater than one; got 1 class: "
            f"every label is {classes.tolist()[0]!r}."
        )
    by_class = class_weights(estimator.class_weight, classes, labels, weights)
    weighted = labels[weights * by_class[labels] > 0]
    if len(weighted) == 0 or weighted.min() == weighted.max():
        raise ValueError(
            ("specified nu is infeasible. " if hasattr(estimator, "nu") else "")
            + "Invalid input - all samples with positive weights belong to the same class. "
            "Check sample_weight and class_weight."
        )
    return classes, labels, by_class


def check_batch_classes(
    estimator: Any, y: ArrayLike, n_rows: int, classes: ArrayLike | None, known: NDArray | None
) -> tuple[NDArray, NDArray]:
    """The classes of a stream, as declared now or `known` from before, and a batch's labels."""
    if classes is not None:
        classes = find_classes(column_or_1d(classes))[0]
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes={classes} is not the same as on last call, {known}.")
    elif (classes := known) is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    if len(classes) < 2:
        raise ValueError(f"classes must list every label to come, at least two, but is {classes}.")
    present, labels = find_classes(check_targets(estimator, y, n_rows, None))
    if unknown := [label for label in present.tolist() if label not in classes.tolist()]:
        raise ValueError(f"y has the labels {unknown}, which are not among the classes {classes}.")
    return classes, classes.searchsorted(present)[labels]


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray:
    """A weight for each row, with negative ones as zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not (weights > 0).any():
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. "
            "At least one sample weight must be above zero."
        )
    return np.maximum(weights, 0.0)


def class_weights(
    class_weight: dict | str | None, classes: NDArray, labels: NDArray, weights: NDArray
) -> NDArray:
    """A weight for each class. "balanced" adds up the rows' `weights`."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    by_class = compute_class_weight(class_weight, classes=classes, y=classes)
    if not np.all((by_class >= 0) & np.isfinite(by_class)):
        raise ValueError(f"class_weight must be finite and not negative, but is {class_weight}.")
    return by_class


def public_sparse(matrix: Matrix) -> Matrix:
    """As a CSR matrix or array, whichever scikit-learn is set to give."""
    as_array = get_config().get("sparse_interface") == "sparray"
    return sp.csr_array(matrix) if as_array else sp.csr_matrix(matrix)
