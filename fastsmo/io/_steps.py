"""The models that can leave Python: an estimator, alone or at the end of a pipeline."""

import importlib
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from fastsmo._estimators.linear import LinearSVC, LinearSVR
from fastsmo._estimators.nystroem import NystroemSVC, NystroemSVR
from fastsmo._estimators.sequences import SequenceSVC
from fastsmo.kernels import Function

KERNEL_MODELS = SVC, NuSVC, SVR, NuSVR, OneClassSVM, NystroemSVC, NystroemSVR
ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind for kind in (*KERNEL_MODELS, LinearSVC, LinearSVR, SequenceSVC)
}


def split_steps(model: Any) -> tuple[list[Any], Any]:
    """The earlier steps and the fitted estimator, or a `ValueError` that says what is wrong."""
    *earlier, last = [step for _, step in model.steps] if type(model) is Pipeline else [model]
    if hasattr(last, "cv_results_"):
        raise ValueError("A search cannot be saved or exported. Pass its best_estimator_.")
    if type(last) not in ESTIMATORS.values():
        raise ValueError(
            f"Only {', '.join(ESTIMATORS)} can be saved or exported, not {qualified_name(last)}."
        )
    if isinstance(getattr(last, "kernel_", None), Function):
        raise ValueError("A kernel function cannot be saved or exported. A pickle can carry it.")
    check_is_fitted(last)
    return earlier, last


def qualified_name(item: Any) -> str:
    return f"{type(item).__module__}.{type(item).__name__}"


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}, which is in fastsmo's {extra} extra: pip install {package}"
        ) from None
