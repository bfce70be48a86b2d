"""A model as plain data with a format version. Files and pickles both carry it.

The names here are the format, and so are those of `Report`, `Kept` and the kernels' attributes. To
change one, raise FORMAT, and have `upgraded` bring the older states up to date.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._training.codings import Classes
from fastsmo._training.columns import Labels, Outputs
from fastsmo._training.model import Kept, KernelDecision, LinearDecision, Model, Report
from fastsmo.kernels import make_kernel

FORMAT = 2
REPORT = Report._fields[: Report._fields.index("duals")]
DECISION = ("kernel", "support", "labels", "vectors", "coefficients", "intercept", "tol")
DECISION_EXTRAS = ("origin", "any_width", "base_in_doubt")
# What an estimator makes of a model. A pickle carries any other attribute as it is.
ATTRIBUTES = {"_model", "n_features_in_", "feature_names_in_", "classes_", "class_weight_"}
ATTRIBUTES |= {"coef_", "intercept_", "offset_", "probA_", "probB_", "kernel_", "dual_coef_"}
ATTRIBUTES |= {"support_", "support_vectors_", "n_support_", "shape_fit_", "n_iter_"}
ATTRIBUTES |= {"fit_status_", "kkt_gap_", "objective_", "gap_history_"}


def plain_data(model: Model) -> dict[str, Any]:
    decision, coding = model.decision, model.coding
    data = {name: getattr(model.report, name) for name in REPORT}
    is_linear = isinstance(decision, LinearDecision)
    names: tuple = ("coef", "intercept") if is_linear else DECISION + DECISION_EXTRAS
    data |= {name: _plain(getattr(decision, name)) for name in names}
    if isinstance(coding, Classes):
        data["prob_a"], data["prob_b"] = (coding.sigmoids * coding.libsvm_signs()).T.copy()
        names = ("classes", "class_weight", "live", "by_probability", "label_order")
        data |= {name: getattr(coding, name) for name in names} | {"paired": coding.is_paired}
    if coding.n_outputs:
        data["n_outputs"] = coding.n_outputs
    if model.kept is not None:
        data["kept"] = model.kept._asdict() | {"reserve": _plain(model.reserve)}
    return {name: value for name, value in data.items() if value is not None}


def model_from(data: dict[str, Any], coding: Any) -> Model:
    """`coding` serves where there are no classes. A file's data must first pass `io/_checks.py`."""
    if "classes" in data:
        names = ("classes", "class_weight", "live", "by_probability")
        kind = Labels if "n_outputs" in data else Classes.kind(len(data["classes"]), data["paired"])
        coding = kind(**{name: data[name] for name in names}, label_order=data.get("label_order"))
        sigmoids = np.column_stack([data["prob_a"], data["prob_b"]]) * coding.libsvm_signs()
        coding = coding.with_sigmoids(sigmoids)
    elif "n_outputs" in data:
        coding = Outputs(data["n_outputs"])
    report = Report(*(data.get(name) for name in REPORT))  # type: ignore[arg-type]
    if "coef" in data:
        return Model(LinearDecision(matrix_of(data["coef"]), data["intercept"]), coding, report)
    parts = {
        name: data[name] for name in DECISION + DECISION_EXTRAS if name in DECISION or name in data
    }
    parts |= {
        name: matrix_of(parts[name])
        for name in parts.keys() & {"vectors", "coefficients", "origin"}
    }
    if "kept" not in data:
        return Model(KernelDecision(**parts), coding, report)
    kept, reserve = Kept(*(data["kept"][name] for name in Kept._fields)), data["kept"]["reserve"]
    return Model(KernelDecision(**parts), coding, report, kept, matrix_of(reserve))


def check_format(version: Any) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"The model has format {version}, which is newer than this fastsmo's {FORMAT}. "
            "Upgrade fastsmo."
        )
    if version not in (1, 2):
        raise ValueError("The model is inconsistent: something is wrong with its format version.")


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The state in the current format. It gives the same answers."""
    check_format(state.get("format"))
    if state["format"] == FORMAT or not (data := dict(state["fitted"])):
        return state
    if "classes" in data:
        ones, empty = np.ones(len(data["classes"])), np.zeros(0)
        data = {"class_weight": ones, "live": ones > 0, "prob_a": empty, "prob_b": empty} | data
        data = {"paired": False, "by_probability": True} | data
    if "coef" in data:
        data["coef"] = data["coef"][None] if np.ndim(data["coef"]) == 1 else data["coef"]
    elif data["kernel"] is None:
        given = state["params"]["kernel"] if "training_items" in data else "precomputed"
        data["kernel"] = kernel = make_kernel(given)
        kernel.__dict__.update({"items_": data["training_items"]} if callable(given) else {})

    else:
        kernel = data["kernel"] = make_kernel(data["kernel"]["name"], **data["kernel"])
        if "kept" in data and not kernel.is_linear and state["params"]["gamma"] == "scale":
            vectors = matrix_of(data["vectors"])
            width = data["n_features"]
            mean = float(vectors.sum() / max(1, vectors.shape[0] * width))
            size = float(data["training_shape"][0] * width)
            kernel.moments_ = size, mean, 1 / (width * kernel.gamma or 1.0)  # type: ignore[attr-defined]
    return state | {"format": FORMAT, "fitted": data}


def _plain(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return matrix
    return {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}


def matrix_of(plain: Any) -> Any:
    if not isinstance(plain := _plain(plain), dict):
        return np.ascontiguousarray(plain)
    return sp.csr_array((plain["data"], plain["indices"], plain["indptr"]), plain["shape"])
