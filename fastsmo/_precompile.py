"""`fastsmo compile`: every compiled function, for every type that it can be called with."""

import warnings
from collections.abc import Callable
from itertools import product

import joblib
import numpy as np
import scipy.sparse as sp

from fastsmo._compiled.jit import folders
from fastsmo._compiled.stored import keep_columns
from fastsmo._estimators.exact import SVC
from fastsmo._estimators.linear import LinearSVC
from fastsmo._estimators.sequences import SequenceSVC
from fastsmo._planner import LARGEST_SMALL, SMALL
from fastsmo._training.linear import FEWEST_FOR_LANES
from fastsmo.kernels import Tasks, make_kernel
from fastsmo.model_selection._search_cv import SVMSearchCV


def compile_everything() -> None:
    """Numba compiles in one thread, so each part runs in a process of its own."""
    parts = [(_kernel_models, "rbf"), (_kernel_models, "laplacian"), (_other_models,)]
    n_jobs = min(len(parts), joblib.cpu_count())
    joblib.Parallel(n_jobs)(joblib.delayed(_quietly)(*part) for part in parts)
    print(f"The compiled code is in {folders()[-1]}")


def _quietly(part: Callable[..., None], *arguments: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for dtype in np.float64, np.float32:
            part(dtype, *arguments)


def _rows(n_rows: int, n_features: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    X: np.ndarray = np.random.default_rng(0).normal(size=(n_rows, n_features)).astype(dtype)
    return X, X[:, 0] + X[:, 1] * X[:, 2] > 0


def _kernel_models(dtype: type, kernel: str) -> None:
    """Small and large problems have their own precision, and wide rows are stored or cached."""
    for n_rows, n_features in product((SMALL // 2, 2 * LARGEST_SMALL), (4, 80)):
        X, y = _rows(n_rows, n_features, dtype)
        for options in {"probability": True}, {"C": 1e4, "gamma": 0.01, "cache_size": 2}:
            model = SVC(kernel=kernel, **options).fit(X, y)  # type: ignore[arg-type]
            model.predict(X), model.predict(X[:1]), model.set_params(tol=1e-9).predict(X[:1])
        SVC(kernel=kernel, tol=1e-7, warm_start=True).fit(X, y).fit(X, y).predict(X[:1])
        SVC(kernel=Tasks() * make_kernel(kernel) + 1, tol=1e-9 if n_features > 4 else 0.1).fit(
            X, y
        ).predict(X)
        grid = {"C": [1e4, 1e5], "gamma": [0.001, 0.01]}
        SVMSearchCV(SVC(kernel=kernel), grid, cv=2).fit(X, y)


def _other_models(dtype: type) -> None:
    X, y = _rows(300, 400, dtype)
    labels = y + (X[:, 3] > 1) * 2
    for rows, options in product(
        (sp.csr_array(X), X[:, :5]), ({}, {"penalty": "l1"}, {"multi_class": "crammer_singer"})
    ):
        LinearSVC(**options).fit(rows, labels)  # type: ignore[arg-type]
    SVC(kernel="precomputed", probability=True, C=1e4).fit(X[:, :5] @ X[:, :5].T, labels)
    X, y = _rows(2 * LARGEST_SMALL, 4, dtype)
    SVC(kernel="precomputed").fit((X @ X.T + 1) ** 2, y)
    SVC(kernel="linear").fit(X + 100, y)
    LinearSVC().fit(_rows(300, 400, dtype)[0], np.arange(300) % FEWEST_FOR_LANES)
    SequenceSVC().fit([X[:100]], [y[:100]])
    keep_columns(X, np.arange(4), X)  # only a long fit with a full cache gets to it
