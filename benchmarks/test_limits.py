"""Memory, start-up, growth and Ctrl-C."""

import _thread
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.model_selection import LeaveOneOut

import fastsmo
from benchmarks.conftest import best_time
from fastsmo import SVC, LinearSVC, NystroemSVC
from tests import samples
from tests.samples import peak_megabytes

IRIS = """
from sklearn.datasets import load_iris
from {} import SVC
SVC().fit(*load_iris(return_X_y=True))
"""
FIRST_SCRIPT = """
import numpy as np, scipy.sparse as sp
from fastsmo import SVC, LinearSVC, SVMSearchCV
X = np.random.default_rng(0).normal(size=(3000, 20))
y = X[:, 0] * X[:, 1] > 0
for rows in X, X.astype(np.float32), sp.csr_array(X):
    for model in SVC(), LinearSVC():
        model.fit(rows, y).predict(rows)
SVC(probability=True).fit(X, y).predict_proba(X)
SVMSearchCV(SVC(), {"C": [1, 10]}).fit(X[:500], y[:500])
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


@pytest.mark.long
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


def in_a_fresh_copy(folder):
    """Runs scripts on a copy of the package, which has compiled nothing."""
    package = Path(fastsmo.__file__).parent
    shutil.copytree(package, folder / "fastsmo", ignore=shutil.ignore_patterns("*.nbc"))
    return lambda code: timed(
        lambda: subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    )


@pytest.mark.long
def test_start(target, tmp_path):
    run = in_a_fresh_copy(tmp_path)

    def script(module):
        return run(IRIS.format(module))

    first, ours, theirs = (
        script("fastsmo"),
        *(min(script(m) for _ in range(3)) for m in ("fastsmo", "sklearn.svm")),
    )
    target("compiling for the first fit ever", first - ours, "s", at_most=15)
    target("a new process that fits iris, against scikit-learn", ours / theirs, "x", at_most=2)


@pytest.mark.long
def test_a_first_script(target, tmp_path):
    seconds = in_a_fresh_copy(tmp_path)(FIRST_SCRIPT)
    target("a first script, with an empty compile cache", seconds, "s", at_most=20)


def test_all_threads(target):
    n_cores, (X, y) = min(8, joblib.cpu_count()), samples.blobs(12_000, 200, 4, separation=3)
    one, many = (best_time(partial(SVC(n_jobs=n).fit(X, y).fit, X, y)) for n in (1, n_cores))
    target(
        f"{n_cores} threads against one, on 12,000 x 200",
        one / many,
        "x",
        at_least=n_cores ** (2 / 3),
    )


def test_memory_of_a_kernel_function(limit):
    X, y = samples.blobs(20_000, 5, separation=4)
    model = SVC(kernel=lambda A, B: (A @ B.T / 5 + 1) ** 2, cache_size=100)
    model.fit(X[:4000], y[:4000])
    used = peak_megabytes(lambda: model.fit(X, y), warm_up=False)
    limit("a kernel function on 20,000 rows, cache_size=100", used, "MB", at_most=250)


def test_ten_times_the_sequences(target):
    model, (X, y) = fastsmo.SequenceSVC(C=0.1), samples.chains(30_000, 12, 10, 20)
    model.fit(X[:300], y[:300])
    tenth, whole = (timed(partial(model.fit, X[:n], y[:n])) for n in (3000, 30_000))
    target("SequenceSVC: time from 3,000 sequences to 30,000", whole / tenth, "x", at_most=15)


def test_memory_of_leave_one_out(limit):
    (X, y), model = samples.blobs(6000, 5, separation=5), SVC(gamma=0.2)
    work = partial(fastsmo.model_selection.cross_val_predict, model, X, y, cv=LeaveOneOut())
    model.fit(X, y)
    limit("leave-one-out on 6,000 rows", peak_megabytes(work, warm_up=False), "MB", at_most=300)


@pytest.mark.long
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
