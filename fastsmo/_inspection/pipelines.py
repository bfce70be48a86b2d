"""The SVM inside whatever users hand over, and the rows as it sees them."""

from contextlib import suppress
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.predictor import KernelPredictor


def unwrap(model: Any, X: Any = None) -> tuple[Any, Any]:
    """The fitted last step of a search's best pipeline, and X after the earlier steps."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        X = model[:-1].transform(X) if X is not None and len(model) > 1 else X
        return unwrap(model[-1], X)
    check_is_fitted(model)
    return model, X


def feature_names(model: Any, given: Any = None) -> list:
    """The names of the SVM's columns. `given` are those, or the ones that a pipeline takes in."""
    model, svm = getattr(model, "best_estimator_", model), unwrap(model)[0]
    n_features = svm.n_features_in_
    if given is not None and len(given) == n_features:
        return list(given)
    names = getattr(svm, "feature_names_in_", None) if given is None else None
    if names is None and isinstance(model, Pipeline) and len(model) > 1:
        with suppress(AttributeError, ValueError):  # a step that cannot name its output
            names = model[:-1].get_feature_names_out(given)
    if names is None and given is not None:
        raise ValueError(f"There are {len(given)} feature names for {n_features} features.")
    return list(range(n_features) if names is None else names)


def unwrap_kernel_model(model: Any, X: Any, caller: str) -> tuple[Any, Any]:
    svm, X = unwrap(model, X)
    if not isinstance(svm, KernelPredictor):
        raise ValueError(
            f"{caller} needs one of fastsmo's kernel estimators, or a Pipeline that ends in one, "
            f"but got {type(svm).__module__}.{type(svm).__name__}."
        )
    return svm, X
