"""A pipeline's earlier steps as plain data: three scalers' statistics, and the rest by skops."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from fastsmo.io._files import check_uncompressed
from fastsmo.io._steps import import_extra, qualified_name

# Each scaler, and the statistics that it applies, with one entry for each feature.
SCALERS = {
    "StandardScaler": (StandardScaler, ("mean_", "scale_")),
    "MinMaxScaler": (MinMaxScaler, ("min_", "scale_")),
    "MaxAbsScaler": (MaxAbsScaler, ("scale_",)),
}
ALWAYS_TRUSTED = "numpy.dtype"


def step_state(step: Any) -> dict[str, Any]:
    if step is None or isinstance(step, str):
        return {"class": "passthrough"}
    if type(step) is SCALERS.get(name := type(step).__name__, [None])[0]:
        check_is_fitted(step)
        fitted = {key: value for key, value in vars(step).items() if _is_scaler_state(key)}
        return {"class": name, "params": step.get_params(), "fitted": fitted}
    skops = import_extra("skops.io", "skops", f"Saving the step {name}")
    try:  # skops writes some things that it cannot read back, such as a lambda
        data = skops.dumps(step)
        skops.loads(data, skops.get_untrusted_types(data=data))
    except Exception as fault:
        raise ValueError(f"The step {qualified_name(step)} cannot be saved: {fault}") from None
    return {"class": "skops", "data": np.frombuffer(data, np.uint8)}


def steps_from(
    states: list[dict[str, Any]], estimator: Any, trusted: Iterable[str | type]
) -> list[Any]:
    """All the steps, up to the estimator. Each scaler is checked against those after it."""
    names = [own if isinstance(own, str) else f"{own.__module__}.{own.__name__}" for own in trusted]
    steps, following, may_hold_nan = [estimator], estimator, False
    for state in reversed(states):
        if state["class"] == "passthrough":
            steps.append("passthrough")
            continue
        if state["class"] == "skops":
            following = _from_skops(state["data"].tobytes(), names)
            may_hold_nan = True  # an empty column's statistics are NaN, and this step may mend it
        else:
            following = _scaler_from(state, following, may_hold_nan)
        steps.append(following)
    return steps[::-1]


def _scaler_from(state: dict[str, Any], following: Any, may_hold_nan: bool) -> Any:
    kind, statistics = SCALERS[state["class"]]
    scaler = kind()
    # A later scikit-learn may have more parameters, and an earlier one fewer.
    scaler.set_params(**{k: v for k, v in state["params"].items() if k in scaler.get_params()})
    vars(scaler).update({k: v for k, v in state["fitted"].items() if _is_scaler_state(k)})
    n_features = getattr(following, "n_features_in_", scaler.n_features_in_)
    for name in statistics:
        values = getattr(scaler, name)
        is_sound = values is None or (
            values.shape == (n_features,)
            and (np.isfinite(values) | (may_hold_nan & np.isnan(values))).all()
        )
        if not is_sound or scaler.n_features_in_ != n_features:
            raise ValueError(
                f"The model is inconsistent: something is wrong with a scaler's {name}."
            )
    return scaler


def _is_scaler_state(name: str) -> bool:
    return name == "_sklearn_output_config" or (name.endswith("_") and not name.startswith("_"))


def _from_skops(data: bytes, trusted: list[str]) -> Any:
    skops = import_extra("skops.io", "skops", "Loading this pipeline")
    try:
        check_uncompressed(zipfile.ZipFile(io.BytesIO(data)), len(data))
        unknown = sorted({*skops.get_untrusted_types(data=data)} - {*trusted, ALWAYS_TRUSTED})
        if not unknown:
            return skops.loads(data, [*trusted, ALWAYS_TRUSTED])
    except Exception as fault:  # a step's own code may raise anything
        raise ValueError(f"A step cannot be read: {fault!r}.") from None
    raise ValueError(
        f"The file holds types that are not trusted. If you know them, pass trusted={unknown}."
    )
