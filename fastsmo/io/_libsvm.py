"""LIBSVM's model files: a header of keys and values, then a line for each support vector.

The file lists its classes in an order of its own. That order decides which class of a pair is
positive, and who wins a tied vote.
"""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastsmo._estimators.classifiers import SVC, NuSVC
from fastsmo._estimators.outliers import OneClassSVM
from fastsmo._estimators.regressors import SVR, NuSVR
from fastsmo._estimators.state import FORMAT
from fastsmo._models.multiclass import class_pairs, from_dual_coef, pair_index, to_dual_coef
from fastsmo.io._checks import checked_estimator
from fastsmo.io._files import PathLike, replacing
from fastsmo.io._steps import split_steps

# Both are in the order of svm-train's numbers.
TYPES: dict[str, type] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}
SHAPE_KEYS = {
    "linear": (),
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
OTHER_KEYS = {
    "svm_type",
    "kernel_type",
    "nr_class",
    "total_sv",
    "rho",
    "label",
    "nr_sv",
    "probA",
    "probB",
    "prob_density_marks",
}


def read_libsvm_model(path: PathLike, n_features: int | None = None) -> Any:
    """Read a model that LIBSVM's `svm-train` wrote.

    Parameters
    ----------
    path : str or path
        Feature 1 of the file is column 0, unless the file has a feature 0.
    n_features : int, default=None
        The file does not say. With None the model takes rows of any width, as `svm-predict` does.

    Returns
    -------
    SVC, NuSVC, OneClassSVM, SVR or NuSVR
        Fitted. The file holds no C, nu or epsilon, so those are the defaults. With probabilities,
        `predict` gives the most probable class; set ``probability=False`` for the vote.
    """
    return read_model(path, n_features, zero_based="auto")


def write_libsvm_model(model: Any, path: PathLike) -> None:
    """Write a model that LIBSVM's `svm-predict` can read.

    Parameters
    ----------
    model : estimator
        A kernel estimator with a built-in kernel. A classifier needs integer labels, and with over
        two classes the plain one-vs-one vote. Column 0 becomes feature 1.
    path : str or path
        If the write fails, an old file there stays whole.
    """
    write_model(model, path, first_index=1)


def read_rows(text: str, zero_based: bool | str) -> tuple[sp.csr_matrix, NDArray]:
    """The rows and labels of data in LIBSVM's text format."""
    from sklearn.datasets import load_svmlight_file  # its package is slow to import

    return load_svmlight_file(io.BytesIO(text.encode()), zero_based=zero_based)


def read_model(path: PathLike, n_features: int | None, zero_based: bool | str) -> Any:
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = (line for line in file if line.strip())
            return _parse(_read_header(lines), list(lines), n_features, zero_based)
    except KeyError as fault:
        raise ValueError(f"{path}: the header lacks {fault}.") from None
    except (ValueError, IndexError, TypeError, OverflowError) as fault:
        raise ValueError(f"{path}: not a valid LIBSVM model: {fault}") from None


def _read_header(lines: Iterator[str]) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for key, *values in map(str.split, lines):
        if key == "SV":
            return header
        if key not in OTHER_KEYS and key not in SHAPE_KEYS["poly"]:
            raise ValueError(f"unknown header key {key[:30]!r}.")
        header[key] = values
    raise ValueError("it is truncated, as it has no SV line.")


def _parse(header: dict, lines: list[str], n_features: int | None, zero_based: bool | str) -> Any:
    (kind,), (kernel,) = header["svm_type"], header["kernel_type"]
    if kind not in TYPES or kernel not in KERNELS:
        raise ValueError(f"svm_type {kind} with kernel_type {kernel} is not supported.")
    shape = {k: (int if k == "degree" else float)(*header[k]) for k in SHAPE_KEYS[KERNELS[kernel]]}
    n_classes, n_vectors = int(*header["nr_class"]), int(*header["total_sv"])
    if n_classes < 2:
        raise ValueError("it has only one class.")
    if len(lines) != n_vectors or (lines and not lines[-1].endswith(("\n", " "))):
        raise ValueError(
            f"it is truncated or too long: {len(lines)} lines for {n_vectors} vectors."
        )
    fields = [[*line.split(None, n_classes - 1), ""] for line in lines]
    dual = (
        np.array([own[: n_classes - 1] for own in fields], float)
        .reshape(n_vectors, n_classes - 1)
        .T
    )
    vectors = read_rows("".join(f"0 {own[n_classes - 1].strip()}\n" for own in fields), zero_based)[
        0
    ]
    if n_features is not None and n_features < vectors.shape[1]:
        raise ValueError(f"it has {vectors.shape[1]} features, more than n_features={n_features}.")
    vectors.resize(n_vectors, n_features or max(1, vectors.shape[1]))

    params: dict[str, Any] = {"kernel": KERNELS[kernel], **shape}
    fitted = {
        "kernel": {"name": KERNELS[kernel], **shape},
        "n_features": vectors.shape[1],
        "any_width": n_features is None,
        "support": np.arange(n_vectors),
        "labels": np.zeros(n_vectors, np.intp),
        "vectors": vectors,
        "coefficients": sp.csr_array(dual),
        "intercept": -np.array(header["rho"], float),
        "tol": 1e-6,  # svm-predict works in float64
    }
    if kind.endswith("svc"):
        fitted |= _sort_classes(header, fitted, dual)
        params["probability"] = "probA" in header
    return checked_estimator(TYPES[kind], {"format": FORMAT, "params": params, "fitted": fitted})


def _sort_classes(header: dict, fitted: dict[str, Any], dual: NDArray) -> dict[str, Any]:
    listed, counts = np.array(header["label"], np.int64), np.array(header["nr_sv"], np.intp)
    classes, order = np.unique(listed, return_inverse=True)
    n_classes, n_pairs = len(dual) + 1, len(dual) * (len(dual) + 1) // 2
    sigmoids = np.array([header.get("probA", []), header.get("probB", [])], float)
    if not (
        len(classes) == len(listed) == len(counts) == n_classes and counts.sum() == dual.shape[1]
    ):
        raise ValueError("label and nr_sv do not fit nr_class and total_sv.")
    if len(fitted["intercept"]) != n_pairs or sigmoids.shape[1] not in (0, n_pairs):
        raise ValueError("rho, probA and probB need a value for each pair of classes.")
    in_file = np.repeat(np.arange(n_classes), counts)
    pairs, signs = _file_pairs(order)
    back, by_class = np.argsort(pairs), np.argsort(order[in_file], kind="stable")
    coefficients = sp.diags_array(signs) @ from_dual_coef(dual, in_file, n_classes)
    if sigmoids.size:  # B changes its sign with the pair's first class, and A does not
        sigmoids = (sigmoids * [np.ones(n_pairs), signs * (-1 if n_classes == 2 else 1)])[:, back]
    return {
        "classes": classes,
        "class_weight": np.ones(n_classes),
        "label_order": order,
        "paired": True,
        "live": np.ones(n_classes, bool),
        "labels": order[in_file][by_class],
        "vectors": fitted["vectors"][by_class],
        "coefficients": coefficients[back][:, by_class].sorted_indices(),
        "intercept": (signs * fitted["intercept"])[back],
        "prob_a": sigmoids[0],
        "prob_b": sigmoids[1],
    }


def _file_pairs(order: NDArray) -> tuple[NDArray, NDArray]:
    """For each of the file's pairs: the model's machine, and the sign between their values."""
    first, second = (order[side] for side in class_pairs(len(order)))
    machines = pair_index(np.minimum(first, second), np.maximum(first, second), len(order))
    return machines, np.where((first < second) == (len(order) > 2), 1.0, -1.0)


def write_model(model: Any, path: PathLike, first_index: int) -> None:
    svm = _check_writable(model)
    fitted, kernel = svm._model, svm._model.kernel
    kind = next((name for name, kind in TYPES.items() if isinstance(svm, kind)), None)
    header: dict[str, Any] = {
        "svm_type": [kind or ("c_svc" if is_classifier(svm) else "epsilon_svr")],
        "kernel_type": [name for name, ours in KERNELS.items() if ours == kernel.name],
        **{key: [getattr(kernel, key)] for key in SHAPE_KEYS[kernel.name]},
        "nr_class": [max(2, len(svm.n_support_))],
        "total_sv": [len(fitted.support)],
        "rho": -fitted.intercept,
    }
    vectors = sp.csr_array(fitted.vectors, dtype=float)
    if is_classifier(svm):
        n_classes = len(svm.classes_)
        order = getattr(svm, "_label_order", None)
        order = np.arange(n_classes)[:: -1 if n_classes == 2 else 1] if order is None else order
        (pairs, signs), in_file = _file_pairs(order), np.argsort(order)[fitted.labels]
        rows = np.argsort(in_file, kind="stable")
        coefficients = (sp.diags_array(signs) @ fitted.coefficients[pairs])[:, rows]
        vectors, dual = vectors[rows], to_dual_coef(coefficients, in_file[rows], n_classes)
        header |= {
            "rho": -signs * fitted.intercept[pairs],
            "label": svm.classes_[order].astype(int),
        }
        if len(getattr(svm, "probA_", ())):
            flips = signs * (-1 if n_classes == 2 else 1)
            header |= {"probA": svm.probA_[pairs], "probB": flips * svm.probB_[pairs]}
        header["nr_sv"] = svm.n_support_[order]
    else:
        dual = fitted.coefficients.toarray()
    with replacing(path) as file:
        for key, values in header.items():
            file.write(f"{key} {' '.join(map(str, np.asarray(values).tolist()))}\n".encode())
        file.write(b"SV\n")
        for row, own in enumerate(dual.T.tolist()):
            span = slice(*vectors.indptr[row : row + 2])
            entries = zip(
                (vectors.indices[span] + first_index).tolist(),
                vectors.data[span].tolist(),
                strict=True,
            )
            file.write(
                " ".join([*map(repr, own), *(f"{i}:{v!r}" for i, v in entries), "\n"]).encode()
            )


def _check_writable(model: Any) -> Any:
    scalers, svm = split_steps(model)
    labels, fault = getattr(svm, "classes_", np.zeros(0)), None
    if scalers:
        fault = "a scaler. Scale the rows first, and write the estimator alone"
    elif not hasattr(svm, "_model"):
        fault = 'a linear estimator. Use kernel="linear"'
    elif svm._model.kernel is None:
        fault = "a precomputed kernel's rows"
    elif not all(
        type(v) in (int, float) and v % 1 == 0 and abs(v) < 2**31 for v in labels.tolist()
    ):
        fault = f"the labels {labels}. It takes only 32-bit integers"
    elif len(labels) > 2 and not (getattr(svm, "_paired", False) and svm.multiclass == "ovo"):
        fault = 'one-vs-rest or a DAG. Use multiclass="ovo"'
    elif len(labels) > 2 and svm.break_ties:
        fault = "break_ties=True"
    elif len(getattr(svm, "probA_", ())) and not svm._live.all():
        fault = "probabilities for a class that had no weight"
    if fault:
        raise ValueError(f"LIBSVM's format cannot hold {fault}.")
    return svm
