"""An estimator as plain data with a format version. Files and pickles both carry it.

The names here are the format. They must outlive any renaming inside the package: to change one,
raise FORMAT, and have `restore` bring the older states up to date.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier

from fastsmo._estimators.validation import public_sparse
from fastsmo._models.model import KernelModel
from fastsmo._models.reserve import Kept
from fastsmo._solvers.kernel import KINDS, Kernel

FORMAT = 1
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
}
DERIVED = {"support_", "support_vectors_", "dual_coef_", "n_support_", "offset_"}
HELD = {"_model", "_kept", "_reserve", "_training_items", "coef_", "intercept_"}


class Stored(BaseEstimator):
    """Pickles as its versioned state."""

    def __getstate__(self) -> dict[str, Any]:
        state = state_of(self)
        known = (
            DERIVED | HELD | {field[0] for field in FIELDS.values()} if state["fitted"] else set()
        )
        known |= state["params"].keys()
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
        if own.get("_takes_any_width"):  # it may have grown
            fitted["n_features"] = model.vectors.shape[1]
        fitted |= {
            "kernel": model.kernel and asdict(model.kernel),
            "support": model.support,
            "labels": model.labels,
            "vectors": _plain(model.vectors),
            "coefficients": _plain(model.coefficients),
            "intercept": model.intercept,
            "tol": model.tol,
        }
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
    _require(version == FORMAT, "its format version")


def restore(estimator: Any, state: dict[str, Any]) -> None:
    """Fills a blank `estimator`, once nothing in `state` could lead compiled code astray."""
    check_format(state.get("format"))
    estimator.__init__(**state["params"])
    if not (fitted := state["fitted"]):
        return
    vars(estimator).update({FIELDS[name][0]: fitted[name] for name in FIELDS.keys() & fitted})
    n_classes = len(fitted["classes"]) if is_classifier(estimator) else 1
    n_machines = n_classes if n_classes > 2 else 1
    if fitted.get("paired") and n_classes > 2:
        n_machines = n_classes * (n_classes - 1) // 2
    sizes = {"d": fitted.get("n_features"), "k": n_classes, "m": n_machines}
    _require(n_classes > 1 or not is_classifier(estimator), "classes")
    if hasattr(estimator, "_adopt"):
        sizes["v"] = len(fitted["support"])
    for name in FIELDS.keys() & fitted:
        _check(name, fitted[name], *FIELDS[name][1:], sizes)
    if "v" in sizes:
        _restore_kernel_model(estimator, fitted, sizes)
        return
    coef, is_flat = _matrix(fitted["coef"]), not is_classifier(estimator)
    _require(sizes["d"] is not None, "n_features")
    _check("coef", coef, "f", ("d",) if is_flat and not sp.issparse(coef) else ("m", "d"), sizes)
    _check(
        "intercept", fitted["intercept"], "f", ("m",) if np.ndim(fitted["intercept"]) else (), sizes
    )
    estimator.coef_ = public_sparse(coef) if sp.issparse(coef) else coef
    estimator.intercept_ = fitted["intercept"]


def _restore_kernel_model(estimator: Any, fitted: dict[str, Any], sizes: dict[str, Any]) -> None:
    kernel = fitted["kernel"] and Kernel(**fitted["kernel"])
    support, labels = fitted["support"], fitted["labels"]
    vectors, coefficients = _matrix(fitted["vectors"]), _matrix(fitted["coefficients"])
    _check("support", support, "i", ("v",), sizes)
    _check("labels", labels, "i", ("v",), sizes)
    _check("vectors", vectors, "f", ("v", "d") if kernel else (0, 0), sizes)
    _check("coefficients", coefficients, "f", ("m", "v"), sizes)
    _check("intercept", fitted["intercept"], "f", ("m",), sizes)
    _require(sp.issparse(coefficients) and fitted["tol"] >= 0, "coefficients")
    _require(np.all(np.diff(labels, prepend=0, append=sizes["k"] - 1) >= 0), "labels")
    if kernel:
        _require(sizes["d"] and kernel.name in KINDS and 0 <= kernel.degree < 2**31, "kernel")
        _require(0 <= kernel.gamma < np.inf and np.isfinite(kernel.coef0), "kernel")
    else:
        _require(np.all((support >= 0) & (support < (sizes["d"] or np.inf))), "support")
    if hasattr(estimator, "probability"):
        _require({"paired", "live", "class_weight"} <= fitted.keys(), "classifier")
        _require(len(fitted["prob_a"]) == len(fitted["prob_b"]) in (0, sizes["m"]), "probabilities")
        order = fitted.get("label_order", np.arange(sizes["k"]))
        _require(np.array_equal(np.sort(order), np.arange(sizes["k"])), "label_order")
    if "kept" in fitted:
        kept = Kept(
            *(fitted["kept"][name] for name in ("targets", "weights", "counts", "positions"))
        )
        reserve = _matrix(fitted["kept"]["reserve"])
        _check("reserve", reserve, "f", (None, "d") if kernel else (0, 0), sizes)
        for column in kept:
            _check("kept", column, "if", (sizes["v"] + reserve.shape[0],), sizes)
        estimator._kept, estimator._reserve = kept, reserve
    if "training_items" in fitted:
        estimator._training_items = fitted["training_items"]
    parts = support, labels, vectors, coefficients, fitted["intercept"], fitted["tol"]
    estimator._adopt(KernelModel(kernel, *parts))


def _plain(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return matrix
    return {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}


def _matrix(plain: Any) -> Any:
    if not isinstance(plain := _plain(plain), dict):
        return np.ascontiguousarray(plain)
    _require(plain["indices"].dtype.kind == plain["indptr"].dtype.kind == "i", "sparse indices")
    try:
        matrix = sp.csr_array((plain["data"], plain["indices"], plain["indptr"]), plain["shape"])
        matrix.check_format(full_check=True)
    except ValueError as fault:
        raise ValueError(f"The model is inconsistent: in a sparse matrix, {fault}.") from None
    _require(matrix.has_canonical_format, "the order of a sparse matrix's indices")
    return matrix


def _check(name: str, value: Any, kinds: str, shape: tuple | None, sizes: dict[str, Any]) -> None:
    array = value if sp.issparse(value) else np.asarray(value)
    _require(array.dtype.kind in kinds, f"the type of {name}")
    if array.dtype.kind == "f":
        _require(
            array.dtype in (np.float32, np.float64) or name == "classes", f"the type of {name}"
        )
        values = array.data if sp.issparse(array) else array
        _require(
            name in ("cost", "gap_history") or np.isfinite(values).all(), f"the values of {name}"
        )
    if shape is not None:
        expected = [sizes.get(size, size) for size in shape]
        fits = all(
            size in (None, actual) for size, actual in zip(expected, array.shape, strict=False)
        )
        _require(fits and array.ndim == len(shape), f"the shape of {name}")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The model is inconsistent: something is wrong with {what}.")
