"""Models and data from LIBSVM's text files."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._estimators.state import FORMAT
from fastsmo._models.multiclass import from_dual_coef
from fastsmo.io._checks import checked_estimator
from fastsmo.io._files import PathLike
from fastsmo.io._libsvm import KERNELS, SHAPE_KEYS, TYPES, file_pairs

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
    dual = np.array([own[: n_classes - 1] for own in fields], float)
    dual = dual.reshape(n_vectors, n_classes - 1).T
    text = "".join(f"0 {own[n_classes - 1].strip()}\n" for own in fields)
    vectors = read_rows(text, zero_based)[0]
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
    pairs, signs = file_pairs(order)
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
