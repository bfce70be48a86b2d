"""Fitted models to and from scikit-learn's, and fastsmo in the place of `sklearn.svm`."""

import copy
import importlib
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.base import FEATURES, SVM, model_of
from fastsmo._estimators.linear import LinearSVM, l1_min_c
from fastsmo._estimators.state import FORMAT
from fastsmo._estimators.validation import public_sparse
from fastsmo._matrix import as_dense
from fastsmo._sklearn import hidden_state, set_hidden_state, svm_class
from fastsmo._training.multiclass import from_dual_coef
from fastsmo.io._libsvm import FLOAT64_TOL, TIE, is_libsvm_kernel
from fastsmo.io._steps import ESTIMATORS, qualified_name
from fastsmo.kernels import make_kernel

NAMES = "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"
_unpatched: dict[str, Any] = {}


def patch_sklearn() -> None:
    """Put fastsmo's estimators in the place of those in `sklearn.svm`.

    Call it before the code that imports them. Models that are pickled meanwhile are fastsmo's, and
    load wherever fastsmo is installed.
    """
    module = importlib.import_module("sklearn.svm")
    for name, ours in ({name: ESTIMATORS[name] for name in NAMES} | {"l1_min_c": l1_min_c}).items():
        _unpatched.setdefault(name, getattr(module, name))
        setattr(module, name, ours)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`."""
    vars(importlib.import_module("sklearn.svm")).update(_unpatched)
    _unpatched.clear()


def from_sklearn(model: Any) -> Any:
    """Convert a fitted model of `sklearn.svm`, without training.

    Parameters
    ----------
    model : estimator or Pipeline

    Returns
    -------
    estimator or Pipeline
        A copy that gives the same answers. With probabilities, `predict` is still the vote.
    """
    return _converted(model, _from_sklearn)


def to_sklearn(model: Any) -> Any:
    """Convert a fitted model to scikit-learn's class of the same name, without training.

    Parameters
    ----------
    model : estimator or Pipeline

    Returns
    -------
    estimator or Pipeline
        A copy with the same decision values. There is a warning if its labels can differ.

    Raises
    ------
    ValueError
        If scikit-learn cannot express the model.
    """
    return _converted(model, _to_sklearn)


def _converted(model: Any, convert: Callable[[Any], Any]) -> Any:
    if hasattr(model, "cv_results_"):
        raise ValueError("A search cannot be converted. Pass its best_estimator_.")
    if not isinstance(model, Pipeline):
        return convert(model)
    twin, (*earlier, (name, last)) = copy.copy(model), model.steps
    twin.steps = [*copy.deepcopy(earlier), (name, _converted(last, convert))]
    return twin


def _with_params(kind: type, source: Any) -> Any:
    params = clone(source).get_params(deep=False)
    if not (params.get("probability") and params["probability"] != "deprecated"):
        params.pop("probability", None)
    return kind(**{name: params[name] for name in params.keys() & kind().get_params()})


def _from_sklearn(source: Any) -> Any:
    if not (name := next((own for own in NAMES if isinstance(source, svm_class(own))), None)):
        raise ValueError(
            f"from_sklearn needs a model of sklearn.svm, not {qualified_name(source)}."
        )
    check_is_fitted(source)
    svm, source = _with_params(ESTIMATORS[name], source), copy.deepcopy(source)
    fitted = {key: getattr(source, own) for key, own in FEATURES.items() if hasattr(source, own)}
    fitted |= {"n_iter": getattr(source, "n_iter_", None), "intercept": source.intercept_}
    if is_classifier(source):
        ones, no_sigmoids = np.ones(len(source.classes_)), np.zeros(0)
        fitted |= {"classes": source.classes_, "live": ones > 0, "by_probability": False}
        fitted |= {"class_weight": getattr(source, "class_weight_", ones), "paired": False}
        fitted |= {"prob_a": no_sigmoids, "prob_b": no_sigmoids}
    if isinstance(svm, LinearSVM):
        fitted["coef"] = source.coef_ if source.coef_.ndim == 2 else source.coef_[None]
    else:
        fitted |= _kernel_state(source)
    svm.__setstate__({"format": FORMAT, "params": svm.get_params(deep=False), "fitted": fitted})
    return svm


def _kernel_state(source: Any) -> dict[str, Any]:
    hidden, counts, intercept = hidden_state(source), source.n_support_, source.intercept_
    if not is_classifier(source):
        counts = [len(source.support_)]
    elif len(counts) != len(source.classes_):
        raise ValueError("A class had no weight, which leaves scikit-learn's model inconsistent.")
    shape = {"gamma": float(hidden["gamma"]), "degree": source.degree, "coef0": source.coef0}
    kernel, labels = make_kernel(source.kernel, **shape), np.arange(len(counts)).repeat(counts)
    kernel.__dict__.update({"items_": hidden["items"]} if callable(source.kernel) else {})
    dual = as_dense(source.dual_coef_).reshape(max(1, len(counts) - 1), len(labels))
    return {
        "kernel": kernel,
        "support": source.support_.astype(np.intp),
        "labels": labels,
        "vectors": source.support_vectors_,
        "coefficients": from_dual_coef(dual, labels, len(counts))
        if len(counts) > 2
        else sp.csr_array(dual),
        "intercept": intercept + TIE * (len(counts) == 2) * (intercept == 0),
        "tol": FLOAT64_TOL,
        "paired": True,
        "prob_a": hidden["prob_a"],
        "prob_b": hidden["prob_b"],
        "fit_status": source.fit_status_,
        "training_shape": source.shape_fit_,
    }


def _to_sklearn(svm: Any) -> Any:
    if not isinstance(svm, SVM):
        raise ValueError(f"to_sklearn needs one of fastsmo's SVMs, not {qualified_name(svm)}.")
    model = model_of(svm)
    name = next((own for own in NAMES if isinstance(svm, ESTIMATORS[own])), "")
    if fault := _what_sklearn_lacks(svm, model.coding) if name else type(svm).__name__:
        raise ValueError(f"scikit-learn cannot express {fault}.")
    target, svm = _with_params(svm_class(name), svm), copy.deepcopy(svm)
    public = *FEATURES.values(), "classes_", "intercept_", "n_iter_", "offset_", "fit_status_"
    vars(target).update({own: getattr(svm, own) for own in public if hasattr(svm, own)})
    if isinstance(svm, LinearSVM):
        target.coef_ = svm.coef_ if is_classifier(svm) else as_dense(svm.coef_).ravel()
    else:
        _set_kernel_state(target, svm)
    if rule := is_classifier(svm) and _other_label_rule(model.coding):
        message = f"Labels can change: scikit-learn takes the plain vote, and this model {rule}."
        warnings.warn(message, stacklevel=4)
    return target


def _set_kernel_state(target: Any, svm: Any) -> None:
    kernel = svm.kernel_
    vectors = svm.support_vectors_.astype(float)
    dual = as_dense(svm.dual_coef_)
    if kernel.name:
        own = {name: getattr(kernel, name) for name in kernel.shape_names if name != "gamma"}
        is_object = not isinstance(svm.kernel, str) and hasattr(kernel, "gamma")
        target.set_params(
            kernel=kernel.name, **own, **{"gamma": svm.kernel.gamma} if is_object else {}
        )
    if sp.issparse(vectors):  # its coefficients are read by their place, so none may be left out
        full: Any = public_sparse(np.ones(dual.shape))
        vectors = cast(Any, public_sparse(vectors))
        vectors.indices = vectors.indices.astype(np.int32)
        vectors.indptr = vectors.indptr.astype(np.int32)
        full.data, dual = dual.ravel(), full
    defaults = {"n_iter_": 0, "fit_status_": 0}  # an imported model has neither
    vars(target).update(defaults | vars(target), support_vectors_=vectors, dual_coef_=dual)
    target.support_, target.shape_fit_ = svm.support_, getattr(svm, "shape_fit_", vectors.shape)
    if is_classifier(svm):
        target.class_weight_ = svm.class_weight_
    set_hidden_state(
        target,
        svm.n_support_,
        gamma=getattr(kernel, "gamma", 0.0),
        items=getattr(kernel, "items_", None),
        prob_a=getattr(svm, "probA_", np.zeros(0)),
        prob_b=getattr(svm, "probB_", np.zeros(0)),
    )


def _what_sklearn_lacks(svm: Any, coding: Any) -> str | None:
    has_probabilities = getattr(coding, "has_probabilities", False)
    if coding.n_outputs:
        return "several columns of y"
    if isinstance(svm, LinearSVM):
        return "probabilities for LinearSVC. Set probability=False" if has_probabilities else None
    if svm.kernel_.has_vectors and not is_libsvm_kernel(svm.kernel_):
        return f"the kernel {svm.kernel_!r}"
    if is_classifier(svm) and coding.n_classes < 2:
        return "a model of one class"
    if coding.n_classes > 2 and not coding.is_paired:
        return 'multiclass="ovr"'
    if has_probabilities and not coding.live.all():
        return "probabilities for a class that had no weight"
    return None


def _other_label_rule(coding: Any) -> str | None:
    if coding.has_probabilities and coding.by_probability:
        return "takes the most probable class"
    if coding.n_classes > 2 and coding.rule.is_dag:
        return "is a DAG"
    if (
        coding.n_classes > 2
        and coding.label_order is not None
        and any(np.diff(coding.label_order) < 0)
    ):
        return "breaks ties in the order of its file"
    return None
