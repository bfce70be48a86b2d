"""LIBSVM's text files: rows of data, and models.

A model is a header of keys and values, then a line for each support vector. It lists its
classes in an order of its own, which decides which class of a pair is positive,
and who wins a tied vote.
"""

import bz2
import gzip
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from fastsmo._estimators.validation import check_width
from fastsmo._training.multiclass import class_pairs, pair_index
from fastsmo.io._files import PathLike
from fastsmo.kernels import BY_NAME

# Both are in the order of svm-train's numbers.
TYPES: dict[str, type] = {"c_svc": SVC, "nu_svc": NuSVC, "one_class": OneClassSVM}
TYPES |= {"epsilon_svr": SVR, "nu_svr": NuSVR}
KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}
TIE = 1e-100  # an intercept that decides a value of zero. It is above the kernel's smallest values.
FLOAT64_TOL = 1e-6  # for the decision values of a model from LIBSVM, which predicts in float64
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def is_libsvm_kernel(kernel: Any) -> bool:
    return type(kernel) in map(BY_NAME.get, KERNELS.values()) and kernel.columns is None


def file_pairs(order: NDArray) -> tuple[NDArray, NDArray]:
    """For each of the file's pairs: the model's machine, and the sign between their values."""
    first, second = (order[side] for side in class_pairs(len(order)))
    machines = pair_index(np.minimum(first, second), np.maximum(first, second), len(order))
    return machines, np.where((first < second) == (len(order) > 2), 1.0, -1.0)


def read_lines(path: PathLike) -> list[str]:
    with OPENERS.get(Path(path).suffix, open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            return file.readlines()
        except (OSError, EOFError, zlib.error) as fault:
            raise ValueError(f"it cannot be unpacked: {fault}") from None


def parse_rows(lines: list[str], first_line: int = 1) -> tuple[sp.csr_matrix, NDArray]:
    """The rows and their labels. Column j is feature j. An error names the first bad line."""
    try:
        return _parse(lines)
    except (ValueError, OverflowError) as error:
        fault = error
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _parse(lines[:half])
            lines, first_line = lines[half:], first_line + half
        except (ValueError, OverflowError) as error:
            lines, fault = lines[:half], error
    raise ValueError(f"line {first_line}: {fault}")


def _parse(lines: list[str]) -> tuple[sp.csr_matrix, NDArray]:
    from sklearn.datasets import load_svmlight_file  # its package is slow to import

    X, y = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    check_width(X.shape[1] - 1)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("it contains NaN or infinity")
    return X, y
