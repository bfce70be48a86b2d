"""The SVM inside whatever users hand over, and the rows as it sees them."""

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


def unwrap_kernel_model(model: Any, X: Any, caller: str) -> tuple[Any, Any]:
    svm, X = unwrap(model, X)
    if not isinstance(svm, KernelPredictor):
        raise ValueError(
            f"{caller} needs one of fastsmo's kernel estimators, or a Pipeline that ends in one, "
            f"but got {type(svm).__module__}.{type(svm).__name__}."
        )
    return svm, X
