"""The checks on a state from a file, so that nothing in it can lead compiled code astray."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from fastsmo._estimators.state import FIELDS, check_format, matrix_of, restore
from fastsmo._estimators.validation import check_width
from fastsmo._models.reserve import Kept
from fastsmo._solvers.kernel import KINDS, Kernel


def checked_estimator(kind: type, state: dict[str, Any]) -> Any:
    """The estimator that `state` describes, or a `ValueError`."""
    check_format(state.get("format"))
    estimator = kind(**state["params"])
    _check_fitted(estimator, state["fitted"])
    restore(estimator, state)
    return estimator


def _check_fitted(estimator: Any, fitted: dict[str, Any]) -> None:
    n_classes = len(fitted["classes"]) if is_classifier(estimator) else 1
    n_machines = n_classes if n_classes > 2 else 1
    if fitted.get("paired") and n_classes > 2:
        n_machines = n_classes * (n_classes - 1) // 2
    sizes = {"d": fitted["n_features"], "k": n_classes, "m": n_machines}
    _require(n_classes > 0, "classes")
    if hasattr(estimator, "_adopt"):
        sizes["v"] = len(fitted["support"])
    for name in FIELDS.keys() & fitted:
        _check(name, fitted[name], *FIELDS[name][1:], sizes)
    check_width(sizes["d"])
    if "v" in sizes:
        _check_kernel_model(estimator, fitted, sizes)
        return
    coef, intercept = _matrix(fitted["coef"]), fitted["intercept"]
    is_flat = not is_classifier(estimator) and not sp.issparse(coef)
    _check("coef", coef, "f", ("d",) if is_flat else ("m", "d"), sizes)
    _check("intercept", intercept, "f", ("m",) if np.ndim(intercept) else (), sizes)


def _check_kernel_model(estimator: Any, fitted: dict[str, Any], sizes: dict[str, Any]) -> None:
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
    if fitted.get("origin") is not None:
        _require(sp.issparse(origin := _matrix(fitted["origin"])), "origin")
        _check("origin", origin, "f", (1, "d"), sizes)
    if fitted.get("moments"):
        _check("moments", fitted["moments"], "f", (3,), sizes)
    if hasattr(estimator, "probability"):
        _require("origin" not in fitted or "by_probability" in fitted, "the label rule")
        _require({"paired", "live", "class_weight"} <= fitted.keys(), "classifier")
        _require(len(fitted["prob_a"]) == len(fitted["prob_b"]) in (0, sizes["m"]), "probabilities")
        order = fitted.get("label_order", np.arange(sizes["k"]))
        _require(np.array_equal(np.sort(order), np.arange(sizes["k"])), "label_order")
    if "kept" in fitted:
        reserve = _matrix(fitted["kept"]["reserve"])
        _check("reserve", reserve, "f", (None, "d") if kernel else (0, 0), sizes)
        for name in Kept._fields:
            _check("kept", fitted["kept"][name], "if", (sizes["v"] + reserve.shape[0],), sizes)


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
        expected = [sizes.get(size, size) for size in shape]
        fits = all(
            size in (None, actual) for size, actual in zip(expected, array.shape, strict=False)
        )
        _require(fits and array.ndim == len(shape), f"the shape of {name}")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The model is inconsistent: something is wrong with {what}.")
