"""The models that can leave Python: an estimator, alone or after scalers."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from fastsmo._estimators.linear import LinearSVC, LinearSVR
from fastsmo._estimators.nystroem import NystroemSVC, NystroemSVR
from fastsmo.kernels import Function

SCALERS = {kind.__name__: kind for kind in (StandardScaler, MinMaxScaler, MaxAbsScaler)}
KERNEL_MODELS = SVC, NuSVC, SVR, NuSVR, OneClassSVM, NystroemSVC, NystroemSVR
ESTIMATORS = {kind.__name__: kind for kind in (*KERNEL_MODELS, LinearSVC, LinearSVR)}


def split_steps(model: Any) -> tuple[list[Any], Any]:
    """The scalers and the fitted estimator, or a `ValueError` that says what cannot be taken."""
    *scalers, last = [step for _, step in model.steps] if type(model) is Pipeline else [model]
    if hasattr(last, "cv_results_"):
        raise ValueError("A search cannot be saved or exported. Pass its best_estimator_.")
    if type(last) not in ESTIMATORS.values():
        name = f"{type(last).__module__}.{type(last).__name__}"
        raise ValueError(f"Only fastsmo's own estimators can be saved or exported, not {name}.")
    for scaler in scalers:
        if type(scaler) not in SCALERS.values():
            raise ValueError(
                f"The step {scaler!r} cannot be saved or exported. Before the estimator there may "
                f"only be {', '.join(SCALERS)}. Use pickle for other pipelines."
            )
    if isinstance(getattr(last, "kernel_", None), Function):
        raise ValueError("A kernel function cannot be saved or exported. A pickle can carry it.")
    for step in *scalers, last:
        check_is_fitted(step)
    return scalers, last
