"""The checks on a state from a file, so that nothing in it can lead compiled code astray."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from fastsmo._estimators.predictor import KernelPredictor
from fastsmo._estimators.sequences import SequenceSVC
from fastsmo._estimators.state import matrix_of, upgraded
from fastsmo._estimators.validation import check_width
from fastsmo._training.model import Kept
from fastsmo.kernels import Function, Kernel

# Each stored name: the kinds of dtype that it may have, and its shape. In a shape, d counts
# features, k classes, m machines and v vectors, and None is any length. The axis o is there
# only if y had columns, and counts them.
FIELDS: dict[str, tuple[str, tuple | None]] = {
    "n_features": ("i", ()),
    "feature_names": ("OU", ("d",)),
    "classes": ("biufOUSMm", ("k",)),
    "class_weight": ("f", ("o", "k")),
    "n_outputs": ("i", ()),
    "n_iter": ("i", None),
    "gap_history": ("f", (None, 2)),
    "training_shape": ("i", (None,)),
    "live": ("b", ("o", "k")),
    "label_order": ("i", ("k",)),
    "bounded": ("b", ("v",)),
    "fit_status": ("i", ()),
    **dict.fromkeys(["support", "labels"], ("i", ("v",))),
    **dict.fromkeys(["kkt_gap", "objective"], ("f", ("m",))),
    **dict.fromkeys(["prob_a", "prob_b"], ("f", (None,))),
    **dict.fromkeys(["cost", "tol"], ("f", ())),
    **dict.fromkeys(["paired", "any_width", "base_in_doubt", "by_probability"], ("b", ())),
}


def checked_estimator(kind: type, state: dict[str, Any]) -> Any:
    """The estimator that `state` describes, or a `ValueError`."""
    if "vectors" in state["fitted"]:  # an upgrade may compute with them
        _matrix(state["fitted"]["vectors"])
    state, estimator = upgraded(state), kind(**state["params"])
    if isinstance(estimator, SequenceSVC):
        _check_chain(state["fitted"])
    else:
        _check_fitted(estimator, state["fitted"])
    estimator.__setstate__(state | {"other": {}})
    return estimator


def _check_chain(fitted: dict[str, Any]) -> None:
    sizes = {"d": fitted["n_features"], "k": len(fitted["classes"])}
    _require(sizes["k"] > 0, "classes")
    fields = FIELDS | {"coef": ("f", ("k", "d")), "transitions": ("f", ("k", "k"))}
    fields |= dict.fromkeys(["objective", "duality_gap"], ("f", ()))
    for name in fitted.keys() | {"coef", "transitions"}:
        _check(name, fitted[name], fields[name][0], fields[name][1], sizes)


def _check_fitted(estimator: Any, fitted: dict[str, Any]) -> None:
    _require(is_classifier(estimator) == ("classes" in fitted), "classes")
    n_classes = len(fitted.get("classes", [0]))
    n_machines = n_classes if n_classes > 2 else 1
    if fitted.get("paired") and n_classes > 2:
        n_machines = n_classes * (n_classes - 1) // 2
    sizes = {"d": fitted["n_features"], "k": n_classes, "m": n_machines}
    if "n_outputs" in fitted:
        sizes["o"] = sizes["m"] = fitted["n_outputs"]
        _require(sizes["o"] > 1 and n_classes == 1 + is_classifier(estimator), "n_outputs")
    _require(n_classes > 0, "classes")
    if isinstance(estimator, KernelPredictor):
        sizes["v"] = len(fitted["support"])
    for name in FIELDS.keys() & fitted:
        _check(name, fitted[name], *FIELDS[name], sizes)
    check_width(sizes["d"])
    if "classes" in fitted:
        _require(len(fitted["prob_a"]) == len(fitted["prob_b"]) in (0, sizes["m"]), "probabilities")
        order = fitted.get("label_order", np.arange(n_classes))
        _require(np.array_equal(np.sort(order), np.arange(n_classes)), "label_order")
    _require(("v" in sizes) != ("coef" in fitted), "coef")
    is_scalar = "coef" in fitted and np.ndim(fitted["intercept"]) == 0
    _check("intercept", fitted["intercept"], "f", () if is_scalar else ("m",), sizes)
    if "coef" in fitted:
        _check("coef", _matrix(fitted["coef"]), "f", ("m", "d"), sizes)
    else:
        _check_kernel_model(fitted, sizes)


def _check_kernel_model(fitted: dict[str, Any], sizes: dict[str, Any]) -> None:
    kernel, support = fitted["kernel"], fitted["support"]
    coefficients = _matrix(fitted["coefficients"])
    _require(isinstance(kernel, Kernel) and not isinstance(kernel, Function), "kernel")
    vectors, has_vectors = _matrix(fitted["vectors"]), kernel.has_vectors
    _check("vectors", vectors, "f", ("v", "d") if has_vectors else (0, 0), sizes)
    _check("coefficients", coefficients, "f", ("m", "v"), sizes)
    _require(sp.issparse(coefficients) and fitted["tol"] >= 0, "coefficients")
    _require(np.all(np.diff(fitted["labels"], prepend=0, append=sizes["k"] - 1) >= 0), "labels")
    if has_vectors:
        _require(sizes["d"] and _is_fitted(kernel, sizes["d"]), "kernel")
    else:
        _require(np.all((support >= 0) & (support < sizes["d"])), "support")
    if "origin" in fitted:
        _require(sp.issparse(origin := _matrix(fitted["origin"])), "origin")
        _check("origin", origin, "f", (1, "d"), sizes)
    if getattr(kernel, "moments_", None):
        _check("moments", kernel.moments_, "f", (3,), sizes)
    if "kept" in fitted:
        reserve = _matrix(fitted["kept"]["reserve"])
        _check("reserve", reserve, "f", (None, "d") if has_vectors else (0, 0), sizes)
        for name in Kept._fields:
            _check("kept", fitted["kept"][name], "if", (sizes["v"] + reserve.shape[0],), sizes)


def _is_fitted(kernel: Kernel, n_features: int) -> bool:
    try:
        return not kernel.depends_on_rows and kernel.fitted(sp.csr_array((1, n_features))) == kernel
    except ValueError:
        return False


def _matrix(plain: Any) -> Any:
    if isinstance(plain, dict):
        _require(plain["indices"].dtype.kind == plain["indptr"].dtype.kind == "i", "sparse indices")
    try:
        if sp.issparse(matrix := matrix_of(plain)):
            matrix.check_format(full_check=True)
    except ValueError as fault:
        raise ValueError(f"The model is inconsistent: in a matrix, {fault}.") from None
    is_ordered = not sp.issparse(matrix) or matrix.has_canonical_format
    _require(is_ordered, "the order of a sparse matrix's indices")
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
        expected = [sizes.get(size, size) for size in shape if size != "o" or "o" in sizes]
        fits = all(
            size in (None, actual) for size, actual in zip(expected, array.shape, strict=False)
        )
        _require(fits and array.ndim == len(expected), f"the shape of {name}")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The model is inconsistent: something is wrong with {what}.")
