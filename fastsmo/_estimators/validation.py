"""What users hand in, checked and put in the forms that compiled code can trust."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastsmo._compiled.summaries import is_canonical
from fastsmo._matrix import MOST_FEATURES, Matrix, as_dense, rows_of
from fastsmo._training.codings import Classes, Targets
from fastsmo._training.columns import Labels

FLOATS = [np.float64, np.float32]  # float32 is read as it is; anything else becomes float64
MOST_CLASSES = 1000  # or half the rows, if that is more
LARGEST_TARGET = 1e140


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
    _check_size(targets, n_rows, is_numeric=dtype is not None)
    return targets


def _check_size(targets: NDArray, n_rows: int, *, is_numeric: bool) -> None:
    if len(targets) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} and y has {len(targets)}."
        )
    if is_numeric and (np.abs(targets) > LARGEST_TARGET).any():
        raise ValueError("y is so large that its squares overflow. Scale it down.")


def has_columns(y: Any) -> bool:
    shape = getattr(y, "shape", None) or np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def as_columns(y: Any, shape: tuple | None = None) -> NDArray:
    """A y of several columns, with NaN where it is unknown."""
    options = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "input_name": "y"}
    try:
        with np.errstate(invalid="ignore"):
            values = as_dense(check_array(y, accept_sparse=True, **options))
    except (ValueError, TypeError) as fault:
        raise ValueError(f"A y of several columns must hold numbers, or NaN: {fault}") from None
    if shape and values.shape != shape:
        raise ValueError(f"y has shape {values.shape}, but the predictions have {shape}.")
    return values


def check_columns(y: Any, weights: NDArray) -> NDArray:
    _check_size(values := as_columns(y), len(weights), is_numeric=True)
    if len(empty := np.flatnonzero(weights @ ~np.isnan(values) == 0)):
        raise ValueError(f"Column {empty[0]} of y is NaN in every training row.")
    return values


def check_labels(estimator: Any, y: Any, weights: NDArray) -> Targets:
    """A label that has only one of its values gets a constant answer."""
    values = check_columns(y, weights)
    if len(others := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
        raise ValueError(
            "Unknown label type: a y of several columns must hold 0, 1 or NaN, but has "
            f"{others[0]:g}. For other classes, use sklearn.multioutput.MultiOutputClassifier."
        )
    dtype = y.dtype if sp.issparse(y) else np.asarray(y).dtype
    classes = np.array([0, 1], dtype if dtype.kind in "biuf" else float)
    columns = [
        class_coding(estimator, classes, (own == 1).astype(np.intp), weights * (own >= 0), True)
        for own in values.T
    ]
    class_weight, live = zip(*((own.class_weight, own.live) for own in columns), strict=True)
    return Targets(Labels(classes, np.array(class_weight), np.array(live), True), values, weights)


class EncodedLabels(NamedTuple):
    """A checked y, as its sorted classes and each row's index among them."""

    classes: NDArray
    indices: NDArray

    @property
    def shape(self) -> tuple:
        return self.indices.shape

    def take(self, rows: NDArray) -> "EncodedLabels":
        """Far quicker than `find_classes` on these rows, where the classes are strings."""
        present, indices = find_classes(self.indices[rows])
        return EncodedLabels(self.classes[present], indices)


def find_classes(y: NDArray) -> EncodedLabels:
    try:
        if y.dtype.kind in "iub" and len(y):  # sorting is several times as quick as NumPy's hashing
            classes = (ordered := np.sort(y))[np.append(True, ordered[1:] != ordered[:-1])]
        else:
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
    return EncodedLabels(classes, classes.searchsorted(y))


def check_classes(estimator: Any, y: Any, weights: NDArray, is_paired: bool) -> Targets:
    """Two classes must have some weight."""
    if not isinstance(y, EncodedLabels):
        y = find_classes(check_targets(estimator, y, len(weights), None))
    classes, labels = y
    if len(classes) < 2:
        raise ValueError(
            "The number of classes has to be greater than one; got 1 class: "
            f"every label is {classes.tolist()[0]!r}."
        )
    coding = class_coding(estimator, classes, labels, weights, is_paired)
    if np.count_nonzero(coding.live) < 2:
        raise ValueError(
            ("specified nu is infeasible. " if hasattr(estimator, "nu") else "")
            + "Invalid input - all samples with positive weights belong to the same class. "
            "Check sample_weight and class_weight."
        )
    return Targets(coding, labels, weights)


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


def class_coding(
    estimator: Any, classes: NDArray, labels: NDArray, weights: NDArray, is_paired: bool
) -> Classes:
    """For "balanced", it adds up the rows' `weights`."""
    totals, class_weight = np.bincount(labels, weights, len(classes)), estimator.class_weight
    if class_weight is None:
        by_class = np.ones(len(classes))
    elif class_weight == "balanced":
        by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    else:
        by_class = compute_class_weight(class_weight, classes=classes, y=classes)
        if not np.all((by_class >= 0) & np.isfinite(by_class)):
            raise ValueError(
                f"class_weight must be finite and not negative, but is {class_weight}."
            )
    return Classes.kind(len(classes), is_paired).of(classes, by_class, totals)


def public_sparse(matrix: Matrix) -> Matrix:
    """As a CSR matrix or array, whichever scikit-learn is set to give."""
    as_array = get_config().get("sparse_interface") == "sparray"
    return sp.csr_array(matrix) if as_array else sp.csr_matrix(matrix)
