"""A GPU beside all the cores of the same machine, with transfers counted."""

import importlib
import importlib.util
import time
from functools import lru_cache

import numpy as np
import pytest
from joblib.externals.loky import ProcessPoolExecutor

import fastsmo
from benchmarks import real
from benchmarks.conftest import best_time
from fastsmo._operators.gpu import import_cupy
from tests import samples

# Each case: its data, training rows, estimator, parameters, and targets for fit and predict.
CASES = {
    "fashion": ("fashion", 60_000, "SVC", {"C": 10}, (4, 5)),
    "noisy labels": ("blobs", 500_000, "SVC", {}, (4, 5)),
    "adult": ("adult", 27_000, "SVC", {}, (1, 1)),
    "shuttle": ("shuttle", 50_000, "SVC", {"C": 10}, (1, 1)),
    "shuttle, OneClassSVM": ("shuttle", 40_000, "OneClassSVM", {"nu": 0.05}, (1, 1)),
    "diamonds, SVR": ("diamonds", 30_000, "SVR", {"C": 10}, (1, 1)),
    "two features": ("plane", 30_000, "SVC", {}, (1, 1)),
    "two features, more rows": ("plane", 200_000, "SVC", {}, (1, 1)),
}
PEERS = {"ThunderSVM": "thundersvm", "cuML": "cuml.svm"}
PATIENCE_SECONDS = 90  # for a peer's process


@pytest.fixture(autouse=True)
def _gpu():
    try:
        import_cupy()
    except (ImportError, RuntimeError):
        pytest.skip("needs CuPy and a real GPU")


@lru_cache(maxsize=1)
def generated(n_rows, n_features):
    X, y = samples.blobs(n_rows + n_rows // 10, n_features, separation=3)
    return X[:n_rows], y[:n_rows], X[n_rows:]


def rows_of(request, case):
    """Training rows and targets, and other rows."""
    name, n_rows = CASES[case][:2]
    if name in ("blobs", "plane"):
        return generated(n_rows, 54 if name == "blobs" else 2)
    return real.load(request.getfixturevalue("folder"), name, n_rows, 10_000)[:3]


@pytest.mark.parametrize("case", CASES)
def test_gpu(request, race, target, case):
    (X, y, rows), (_, _, name, params, goals) = rows_of(request, case), CASES[case]
    gpu, cpu = (getattr(fastsmo, name)(device=device, **params) for device in ("cuda", "cpu"))
    title = f"{case} ({len(y):,} rows) on a GPU"
    ratio = race(f"{title}: fit", lambda: gpu.fit(X, y), CPU=lambda: cpu.fit(X, y))
    target(f"{title}: fit", ratio, "x", at_least=goals[0])
    assert np.mean(np.abs(gpu.predict(rows) - cpu.predict(rows)) < 0.01) > 0.998
    ours, theirs = best_time(lambda: gpu.predict(rows)), best_time(lambda: cpu.predict(rows))
    target(f"{title}: predict, {ours:.2g} s", theirs / ours, "x", at_least=goals[1])


def time_peer(module, params, X, y):
    model = importlib.import_module(module).SVC(gamma=1 / (X.shape[1] * X.var()), **params)
    model.fit(X[:1000], y[:1000])
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("case", ["fashion", "noisy labels"])
def test_gpu_peers(request, race, target, case, peer):
    """All stop at a KKT gap of 1e-3. A peer has a process of its own, as it may keep the card."""
    if importlib.util.find_spec(PEERS[peer].split(".")[0]) is None:
        pytest.skip(f"needs {peer}")
    (X, y, _), params, pool = rows_of(request, case), CASES[case][3], ProcessPoolExecutor(1)
    try:
        seconds = pool.submit(time_peer, PEERS[peer], params, X, y).result(PATIENCE_SECONDS)
    finally:
        pool.shutdown(kill_workers=True)
    model, title = fastsmo.SVC(device="cuda", **params), f"{case} on a GPU: fit, beside {peer}"
    target(title, race(title, lambda: model.fit(X, y), **{peer: seconds}), "x", at_least=2)
