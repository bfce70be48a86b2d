"""An estimator as plain data with a format version. Files and pickles both carry it.

The names here are the format. They must outlive any renaming inside the package: to change one,
raise FORMAT, and have `restore` bring the older states up to date.
"""

from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from fastsmo._estimators.validation import public_sparse
from fastsmo._models.gamma import Moments
from fastsmo._models.model import KernelModel
from fastsmo._models.reserve import Kept
from fastsmo._solvers.kernel import Kernel

FORMAT = 2
# Each stored name: its attribute, the kinds of dtype it may have, and its shape. In a shape, d
# counts features, k classes, m machines, v vectors and r kept rows, and None is any length.
FIELDS: dict[str, tuple[str, str, tuple | None]] = {
    "n_features": ("n_features_in_", "i", ()),
    "feature_names": ("feature_names_in_", "OU", ("d",)),
    "classes": ("classes_", "biufOUSMm", ("k",)),
    "class_weight": ("class_weight_", "f", ("k",)),
    "n_iter": ("n_iter_", "i", None),
    "kkt_gap": ("kkt_gap_", "f", ("m",)),
    "objective": ("objective_", "f", ("m",)),
    "fit_status": ("fit_status_", "i", ()),
    "gap_history": ("gap_history_", "f", (None, 2)),
    "prob_a": ("probA_", "f", (None,)),
    "prob_b": ("probB_", "f", (None,)),
    "training_shape": ("shape_fit_", "i", (None,)),
    "paired": ("_paired", "b", ()),
    "live": ("_live", "b", ("k",)),
    "label_order": ("_label_order", "i", ("k",)),
    "bounded": ("_is_bounded", "b", ("v",)),
    "cost": ("_fitted_cost", "f", ()),
    "any_width": ("_takes_any_width", "b", ()),
    "base_in_doubt": ("_base_in_doubt", "b", ()),
    "by_probability": ("_by_probability", "b", ()),
}
DERIVED = {"support_", "support_vectors_", "dual_coef_", "n_support_", "offset_"}
HELD = {"_model", "_kept", "_reserve", "_moments", "_training_items", "coef_", "intercept_"}
ACCOUNTED_FOR = DERIVED | HELD | {field[0] for field in FIELDS.values()}


class Stored(BaseEstimator):
    """Pickles as its versioned state."""

    @classmethod
    @cache  # reading the signature would be half the cost of a clone or a pickle
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def __getstate__(self) -> dict[str, Any]:
        state = state_of(self)
        known = state["params"].keys() | (ACCOUNTED_FOR if state["fitted"] else ())
        return state | {"other": {k: v for k, v in vars(self).items() if k not in known}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, state)
        self.__dict__.update(state["other"])


def state_of(estimator: Any) -> dict[str, Any]:
    own, fitted = vars(estimator), {}
    if "_model" in own or "coef_" in own:
        fitted = {name: own[field[0]] for name, field in FIELDS.items() if field[0] in own}
    if "coef_" in own:
        fitted |= {"coef": _plain(own["coef_"]), "intercept": own["intercept_"]}
    if model := own.get("_model"):
        fitted |= {
            "kernel": model.kernel and asdict(model.kernel),
            "support": model.support,
            "labels": model.labels,
            "vectors": _plain(model.vectors),
            "coefficients": _plain(model.coefficients),
            "intercept": model.intercept,
            "tol": model.tol,
            "origin": _plain(model.origin),
        }
        if "_moments" in own:
            fitted["moments"] = own["_moments"] and tuple(own["_moments"])
        if own.get("_kept") is not None:
            fitted["kept"] = own["_kept"]._asdict() | {"reserve": _plain(own["_reserve"])}
        if own.get("_training_items") is not None:
            fitted["training_items"] = own["_training_items"]
    return {"format": FORMAT, "params": estimator.get_params(deep=False), "fitted": fitted}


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
    if state["format"] == FORMAT or "kernel" not in (fitted := dict(state["fitted"])):
        return state
    fitted["origin"] = None
    if "paired" in fitted:
        fitted["by_probability"] = True
    kernel = fitted["kernel"]
    has_scale = kernel and kernel["name"] != "linear" and state["params"]["gamma"] == "scale"
    if "kept" in fitted and has_scale:  # gamma tells the variance
        vectors, n_features = matrix_of(fitted["vectors"]), fitted["n_features"]
        mean = float(vectors.sum() / max(1, vectors.shape[0] * n_features))
        size = float(fitted["training_shape"][0] * n_features)
        fitted["moments"] = size, mean, 1 / (n_features * kernel["gamma"] or 1.0)
    return state | {"format": FORMAT, "fitted": fitted}


def restore(estimator: Any, state: dict[str, Any]) -> None:
    """Fills a blank `estimator`. A state from a file must first pass `io/_checks.py`."""
    state = upgraded(state)
    estimator.__init__(**state["params"])
    fitted = state["fitted"]
    vars(estimator).update({FIELDS[name][0]: fitted[name] for name in FIELDS.keys() & fitted})
    if not fitted:
        return
    if not hasattr(estimator, "_adopt"):
        coef = matrix_of(fitted["coef"])
        estimator.coef_ = public_sparse(coef) if sp.issparse(coef) else coef
        estimator.intercept_ = fitted["intercept"]
        return
    if "kept" in fitted:
        estimator._kept = Kept(*(fitted["kept"][name] for name in Kept._fields))
        estimator._reserve = matrix_of(fitted["kept"]["reserve"])
    if "moments" in fitted:
        estimator._moments = fitted["moments"] and Moments(*fitted["moments"])
    if "training_items" in fitted:
        estimator._training_items = fitted["training_items"]
    kernel = fitted["kernel"] and Kernel(**fitted["kernel"])
    vectors, coefficients = matrix_of(fitted["vectors"]), matrix_of(fitted["coefficients"])
    parts = fitted["support"], fitted["labels"], vectors, coefficients, fitted["intercept"]
    origin = fitted["origin"] and matrix_of(fitted["origin"])
    estimator._adopt(KernelModel(kernel, *parts, fitted["tol"], origin))


def _plain(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return matrix
    return {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}


def matrix_of(plain: Any) -> Any:
    if not isinstance(plain := _plain(plain), dict):
        return np.ascontiguousarray(plain)
    return sp.csr_array((plain["data"], plain["indices"], plain["indptr"]), plain["shape"])
