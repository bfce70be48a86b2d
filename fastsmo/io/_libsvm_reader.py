"""Models from LIBSVM's text files."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._estimators.base import model_of
from fastsmo._estimators.predictor import base_in_doubt
from fastsmo._estimators.state import FORMAT
from fastsmo._training.codings import NEVER
from fastsmo._training.multiclass import from_dual_coef
from fastsmo.io._checks import checked_estimator
from fastsmo.io._files import PathLike
from fastsmo.io._libsvm import FLOAT64_TOL, KERNELS, TIE, TYPES, file_pairs, parse_rows, read_lines
from fastsmo.kernels import BY_NAME, Polynomial, make_kernel

OTHER_KEYS = {"svm_type", "kernel_type", "nr_class", "total_sv", "rho", "label", "nr_sv"}
OTHER_KEYS |= {"probA", "probB", "prob_density_marks"}


def read_libsvm_model(
    path: PathLike, n_features: int | None = None, *, zero_based: bool | None = None
) -> Any:
    """Read a model that LIBSVM's `svm-train` wrote.

    Parameters
    ----------
    path : str or path
        It may be packed, if it ends in .gz or .bz2.
    n_features : int, default=None
        The file does not say. With None the model takes rows of any width, as `svm-predict` does.
    zero_based : bool, default=None
        Whether column 0 is the file's feature 0, or its feature 1. With None it is feature 1 unless
        the file has a feature 0, and a `ValueError` asks for the answer when `n_features` or a
        dense row is wider than the file's features.

    Returns
    -------
    SVC, NuSVC, OneClassSVM, SVR or NuSVR
        Fitted. The file holds no C, nu or epsilon, so those are the defaults. With probabilities,
        `predict` gives the most probable class; set ``probability=False`` for the vote.
    """
    try:
        lines = read_lines(path)
        model = _parse(lines, n_features, zero_based)
    except KeyError as fault:
        raise ValueError(f"{path}: the header lacks {fault}.") from None
    except (ValueError, IndexError, TypeError, OverflowError) as fault:
        raise ValueError(f"{path}: not a valid LIBSVM model: {fault}") from None
    if not "".join(lines[-1:]).endswith("\n"):
        warnings.warn(f"{path} has no final line end, so it may be cut short.", stacklevel=2)
    if model_of(model).decision.base_in_doubt and n_features is not None:
        raise base_in_doubt(int(model.support_vectors_.indices.max()) + 1, n_features)
    return model


def constant_classifier(label: int, probability: bool) -> Any:
    """What `svm-train` makes of rows of one class."""
    header = f"svm_type c_svc,kernel_type linear,nr_class 1,total_sv 0,rho,label {label}"
    return _parse([*header.split(","), *["probA"] * probability, "SV"], None, True)


def _read_header(lines: list[str]) -> tuple[dict[str, list[str]], int]:
    """The values of each key, and the number of lines that they take."""
    header: dict[str, list[str]] = {}
    for number, words in enumerate(map(str.split, lines), 1):
        if words[:1] == ["SV"]:
            return header, number
        if words and words[0] not in OTHER_KEYS and words[0] not in Polynomial.shape_names:
            raise ValueError(f"line {number}: unknown header key {words[0][:30]!r}.")
        header |= dict.fromkeys(words[:1], words[1:])
    raise ValueError("it is truncated, as it has no SV line.")


def _read_vectors(lines: list[str], first_line: int, n_columns: int) -> tuple[NDArray, Any]:
    """Each line has `n_columns` coefficients, and then a row."""
    coefficients, rows = [], []
    for number, line in enumerate(lines, first_line):
        words = line.split(None, n_columns)
        try:
            coefficients += [[float(words[at]) for at in range(n_columns)]] if words else []
        except (ValueError, IndexError):
            raise ValueError(f"line {number}: it needs {n_columns} coefficients.") from None
        rows.append(f"0 {''.join(words[n_columns:]).strip()}\n" if words else "\n")
    return np.array(coefficients).reshape(-1, n_columns).T, parse_rows(rows, first_line)[0]


def _parse(lines: list[str], n_features: int | None, zero_based: bool | None) -> Any:
    header, n_lines = _read_header(lines)
    (kind,), (kernel,) = header["svm_type"], header["kernel_type"]
    if kind not in TYPES or kernel not in KERNELS:
        raise ValueError(f"svm_type {kind} with kernel_type {kernel} is not supported.")
    shape = {
        k: (int if k == "degree" else float)(*header[k])
        for k in BY_NAME[KERNELS[kernel]].shape_names
    }
    n_classes, n_vectors = int(*header["nr_class"]), int(*header["total_sv"])
    if n_classes < 1 or len(header["rho"]) != n_classes * (n_classes - 1) // 2:
        raise ValueError("rho needs a value for each pair of classes.")
    if (n_found := sum(1 for line in lines[n_lines:] if line.strip())) != n_vectors:
        raise ValueError(f"it is truncated or too long: {n_found} lines for {n_vectors} vectors.")
    dual, vectors = _read_vectors(lines[n_lines:], n_lines + 1, max(1, n_classes - 1))

    has_zero = bool((vectors.indices == 0).any())
    if has_zero and zero_based is not None and not zero_based:
        raise ValueError("it has a feature 0, but zero_based is False.")
    indices = vectors.indices - (0 if zero_based or has_zero else 1)
    width = int(indices.max(initial=0)) + 1
    if n_features is not None and n_features < width:
        raise ValueError(f"it has {width} features, more than n_features={n_features}.")
    vectors = sp.csr_array(
        (vectors.data, indices, vectors.indptr), (n_vectors, n_features or width)
    )
    is_guess = zero_based is None and not has_zero and vectors.nnz > 0

    params: dict[str, Any] = {"kernel": KERNELS[kernel], **shape}
    # Where no coefficient can move, rho is infinite or NaN. LIBSVM takes NaN as "not positive".
    rho = np.nan_to_num(np.array(header["rho"], float), nan=-NEVER, posinf=-NEVER, neginf=NEVER)
    fitted = {
        "kernel": make_kernel(**params),
        "n_features": vectors.shape[1],
        "any_width": n_features is None,
        "base_in_doubt": is_guess and n_features != width,
        "support": np.arange(n_vectors),
        "labels": np.zeros(n_vectors, np.intp),
        "vectors": vectors,
        "coefficients": sp.csr_array(dual),
        "intercept": -rho,
        "tol": FLOAT64_TOL,
    }
    if kind.endswith("svc"):
        fitted |= _sort_classes(header, fitted, dual) if n_classes > 1 else _only_class(header)
        fitted |= {"paired": True, "by_probability": True, "live": np.ones(n_classes, bool)}
        fitted["class_weight"], params["probability"] = np.ones(n_classes), "probA" in header
    return checked_estimator(TYPES[kind], {"format": FORMAT, "params": params, "fitted": fitted})


def _only_class(header: dict) -> dict[str, Any]:
    """A model of one class has one machine, whose value is zero."""
    sigmoid = np.zeros(int("probA" in header))
    classes, order = np.array(header["label"], np.int64), np.zeros(1, np.intp)
    fitted = {"classes": classes, "label_order": order, "intercept": np.zeros(1)}
    return fitted | {"prob_a": sigmoid, "prob_b": sigmoid}


def _sort_classes(header: dict, fitted: dict[str, Any], dual: NDArray) -> dict[str, Any]:
    listed, counts = np.array(header["label"], np.int64), np.array(header["nr_sv"], np.intp)
    classes, order = np.unique(listed, return_inverse=True)
    n_classes, n_pairs = len(dual) + 1, len(dual) * (len(dual) + 1) // 2
    sigmoids = np.array([header.get("probA", []), header.get("probB", [])], float)
    if not (
        len(classes) == len(listed) == len(counts) == n_classes
        and counts.sum() == dual.shape[1]
        and 0 <= counts.min() <= counts.max() <= dual.shape[1]
    ):
        raise ValueError("label and nr_sv do not fit nr_class and total_sv.")
    if sigmoids.shape[1] not in (0, n_pairs):
        raise ValueError("probA and probB need a value for each pair of classes.")
    in_file = np.repeat(np.arange(n_classes), counts)
    pairs, signs = file_pairs(order)
    back, by_class = np.argsort(pairs), np.argsort(order[in_file], kind="stable")
    coefficients = sp.diags_array(signs) @ from_dual_coef(dual, in_file, n_classes)
    # A value of zero goes to the file's second class, which may be the model's positive one.
    flipped = (signs < 0) & (fitted["intercept"] == 0)
    if sigmoids.size:  # B changes its sign with the pair's first class, and A does not
        sigmoids = (sigmoids * [np.ones(n_pairs), signs * (-1 if n_classes == 2 else 1)])[:, back]
    return {
        "classes": classes,
        "label_order": order,
        "labels": order[in_file][by_class],
        "vectors": fitted["vectors"][by_class],
        "coefficients": coefficients[back][:, by_class].sorted_indices(),
        "intercept": (signs * fitted["intercept"] + TIE * flipped)[back],
        "prob_a": sigmoids[0],
        "prob_b": sigmoids[1],
    }
