"""`fastsmo demo`: three fits on data that needs no download."""

import time
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.jit import seconds_compiling
from fastsmo._estimators.exact import SVC


def run_demo() -> None:
    from sklearn.datasets import load_digits, make_classification  # slow to import

    data = {
        "generated": make_classification(37_500, 20, n_informative=10, flip_y=0.02, random_state=0),
        "sparse genes": _genes(625, 20_000),
        "digits": load_digits(return_X_y=True),
    }
    lines = [
        f"{'':12} {'training set':>15} {'fit':>8} {'predict':>8} {'accuracy':>9} {'vectors':>8}"
    ]
    for name, (X, y) in data.items():
        is_test, before = np.arange(len(y)) % 5 == 0, -1.0
        while before != (before := seconds_compiling()):  # a run that compiles tells no speed
            line = _run(X[~is_test], y[~is_test], X[is_test], y[is_test])
        lines.append(f"{name:12} {line}")
    print(*lines, sep="\n")


def _run(X: Any, y: NDArray, X_test: Any, y_test: NDArray) -> str:
    start = time.perf_counter()
    model = SVC().fit(X, y)
    fitted = time.perf_counter()
    accuracy = model.score(X_test, y_test)
    times = f"{fitted - start:6.2f} s {time.perf_counter() - fitted:6.2f} s"
    return (
        f"{f'{X.shape[0]:,} x {X.shape[1]:,}':>15} {times} {accuracy:9.1%} {len(model.support_):8,}"
    )


def _genes(n_cells: int, n_genes: int) -> tuple[sp.csr_array, NDArray]:
    """Log counts, about 90% of them zero, of two cell types that differ in one gene in twenty."""
    random = np.random.default_rng(0)
    y, rates = random.integers(2, size=n_cells), np.tile(random.gamma(0.3, 0.4, n_genes), (2, 1))
    rates[1, ::20] *= 2
    rows = [sp.csr_array(np.log1p(random.poisson(rates[[kind]]))) for kind in y]
    return sp.vstack(rows, format="csr"), y
