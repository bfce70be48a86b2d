"""Memory, start-up, growth and Ctrl-C."""

import _thread
import os
import subprocess
import sys
import threading
import time
from functools import partial

import joblib
import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.conftest import best_time
from fastsmo import SVC, LinearSVC, NystroemSVC
from tests import samples
from tests.samples import peak_megabytes

IRIS = """
from sklearn.datasets import load_iris
from {} import SVC
SVC().fit(*load_iris(return_X_y=True))
"""


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@pytest.mark.parametrize("n_features", [10, 300])
def test_memory_of_a_fit(limit, n_features):
    X, y = samples.blobs(15_000, n_features, separation=3)
    allowed = 64 * 2**20 / 1e6 + 2 * X.nbytes / 1e6 + 100
    used = peak_megabytes(lambda: SVC(cache_size=64).fit(X, y))
    limit(f"fit of 15,000 x {n_features}, cache_size=64", used, "MB", at_most=allowed)


def test_memory_of_predicting_a_million_rows(limit):
    X, y = samples.blobs(2000, 20, 5)
    model, rows = SVC().fit(X, y), np.tile(X, (500, 1))
    limit(
        "predict on a million rows", peak_megabytes(lambda: model.predict(rows)), "MB", at_most=100
    )


def test_memory_of_a_huge_sparse_linear_fit(limit):
    random, n_rows = np.random.default_rng(0), 500_000
    features = (np.arange(50) * 20_000 + random.integers(20_000, size=(n_rows, 50))).astype(
        np.int32
    )
    starts = np.arange(n_rows + 1, dtype=np.int32) * 50
    X = sp.csr_array(
        (random.normal(0, 0.15, features.size), features.ravel(), starts), (n_rows, 10**6)
    )
    y, size = X @ random.normal(size=10**6) > 0, (X.data.nbytes + X.indices.nbytes) / 1e6
    LinearSVC().fit(X[:5000], y[:5000])
    used = peak_megabytes(lambda: LinearSVC().fit(X, y), warm_up=False)
    limit("LinearSVC on 500,000 x 1,000,000, 50 values a row", used, "MB", at_most=2 * size)


def test_nystroem_on_a_million_rows(limit, target):
    X, y = samples.blobs(10**6, 20)
    NystroemSVC().fit(X[:2000], y[:2000])
    tenth, times = timed(lambda: NystroemSVC().fit(X[:100_000], y[:100_000])), []
    used = peak_megabytes(
        lambda: times.append(timed(lambda: NystroemSVC().fit(X, y))), warm_up=False
    )
    limit("NystroemSVC on 1,000,000 x 20", used, "MB", at_most=1000)
    target(
        f"NystroemSVC: time from 100,000 rows to a million ({times[0]:.0f} s)",
        times[0] / tenth,
        "x",
        at_most=12,
    )


def test_start(target, tmp_path):
    def script(module):
        command, cache = (
            [sys.executable, "-c", IRIS.format(module)],
            {"NUMBA_CACHE_DIR": str(tmp_path)},
        )
        return timed(lambda: subprocess.run(command, env=os.environ | cache, check=True))

    first, ours, theirs = (
        script("fastsmo"),
        *(min(script(m) for _ in range(3)) for m in ("fastsmo", "sklearn.svm")),
    )
    target("compiling for the first fit ever", first - ours, "s", at_most=15)
    target("a new process that fits iris, against scikit-learn", ours / theirs, "x", at_most=2)


def test_growth_and_threads(target):
    X, y = samples.blobs(200_000, 4, separation=3)
    model = SVC().fit(X[:20_000], y[:20_000])
    small = best_time(lambda: model.fit(X[:20_000], y[:20_000])) / (20_000 * len(model.support_))
    # The two take turns, so that a busy spell on the machine does not fall on one of them.
    runs = [[timed(partial(SVC(n_jobs=n).fit, X, y)) for n in (1, 2)] for _ in range(3)]
    one, two = np.min(runs, axis=0)
    growth = two / (200_000 * len(model.fit(X, y).support_)) / small
    target("time for each vector x row, at 200,000 rows against 20,000", growth, "x", at_most=1)
    if joblib.cpu_count() > 1:
        target("two threads against one, on 200,000 rows", one / two, "x", at_least=1.7)


def test_probabilities_cost_little(target):
    X, y = samples.blobs(15_000, 20, 3, separation=2.5)
    plain, calibrated = SVC().fit(X, y), SVC(probability=True).fit(X, y)
    ratio = best_time(lambda: calibrated.fit(X, y)) / best_time(lambda: plain.fit(X, y))
    target("a fit with probabilities against a plain one", ratio, "x", at_most=3)


@pytest.mark.parametrize("job", ["fit", "predict"])
def test_ctrl_c(target, job):
    X, y = samples.blobs(60_000, 300)
    model, given = SVC().fit(X[:8000], y[:8000]), (X, y)[: 1 + (job == "fit")]
    model.predict(X[:100])
    with samples.hearing_ctrl_c(), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        start = time.perf_counter()
        threading.Timer(1, _thread.interrupt_main).start()
        while True:  # however quick the job is, the signal arrives within it
            getattr(model, job)(*given)
    target(f"Ctrl-C during {job}", time.perf_counter() - start - 1, "s", at_most=0.5)
