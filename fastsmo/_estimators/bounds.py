"""l1_min_c."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils._param_validation import StrOptions, validate_params

from fastsmo._estimators import validation
from fastsmo._estimators.constraints import POSITIVE


@validate_params(
    {
        "loss": [StrOptions({"squared_hinge", "log"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": POSITIVE,
    },
    prefer_skip_nested_validation=True,
)
def l1_min_c(
    X: Any,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C up to which a classifier with an L1 penalty has only zero weights.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        That of `LinearSVC`, or of logistic regression.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0
        Both as the classifier will have them.

    Returns
    -------
    float
        Useful values of C lie above this.
    """
    X, y = check_array(X, accept_sparse="csr", dtype=float), column_or_1d(y)
    check_consistent_length(X, y)
    classes, labels = validation.find_classes(np.asarray(y))
    signs = np.where(labels == np.arange(len(classes))[:, None], 1.0, -1.0)
    # A weight leaves zero once C × the loss's slope at zero × |Σ sign x| reaches 1.
    pull = np.abs(signs @ X).max()
    pull = max(pull, fit_intercept * intercept_scaling * np.abs(signs.sum(axis=1)).max())
    if pull == 0:
        raise ValueError("Ill-posed l1_min_c calculation: no C gives this data a non-zero weight.")
    return float(1 / (pull * (2.0 if loss == "squared_hinge" else 0.5)))
