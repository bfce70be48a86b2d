"""Threads, forks, interrupts, and the compile cache."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info

import fastsmo
from fastsmo import SVC, SVR, LinearSVC
from fastsmo._threads import Workers
from tests import samples

X, y = samples.blobs(3000, 80, 3)
MODELS = [SVC(probability=True), SVR(), SVC(kernel="linear", multiclass="ovr"), LinearSVC()]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def answers(model):
    model = clone(model).fit(X, y)
    methods = "predict_proba", "decision_function", "predict"
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X[:200])


def run_python(code, cwd, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_every_run_gives_the_same_model_on_any_number_of_threads():
    blas, expected = threadpool_info(), [answers(model) for model in MODELS]
    others = [clone(model).set_params(n_jobs=n) for n in (1, 3) for model in MODELS]
    with ThreadPoolExecutor(4) as pool:
        for actual, wanted in zip(pool.map(answers, others), expected * 2, strict=True):
            assert_array_equal(actual, wanted)
    assert threadpool_info() == blas


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = [answers(model) for model in MODELS[1::2]]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.map_async(answers, [MODELS[3]]).get(120)[0], expected[1])
        assert_array_equal(pool.map_async(answers, [MODELS[1]]).get(120)[0], expected[0])


@posix_only
@pytest.mark.parametrize("model", MODELS)
def test_ctrl_c_leaves_no_thread_and_the_next_fit_works(model, monkeypatch):
    expected, before, check, calls = answers(model), threading.active_count(), Workers.check, []

    def interrupting(workers):
        calls.append(None)
        if len(calls) == 6:
            os.kill(os.getpid(), signal.SIGINT)
        check(workers)

    model = clone(model).set_params(n_jobs=2)
    with monkeypatch.context() as patch, samples.hearing_ctrl_c():
        patch.setattr(Workers, "check", interrupting)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    assert threading.active_count() == before
    assert not hasattr(model, "intercept_")
    assert_array_equal(answers(model), expected)


def test_workers_share_a_cold_compile_cache_and_the_cores(tmp_path):
    code = """
import joblib
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from fastsmo import SVC
from fastsmo._compiled.batch import solve_all
from fastsmo._threads import count_threads

search = GridSearchCV(SVC(), {"C": [1, 2]}, n_jobs=2).fit(*load_iris(return_X_y=True))
(share,) = joblib.Parallel(2)([joblib.delayed(count_threads)(None)])
is_shared = share <= max(1, joblib.cpu_count() // 2)
print(search.best_score_ > 0.9, len(solve_all.stats.cache_misses), is_shared)
"""
    root = Path(fastsmo.__file__).parents[1]
    assert run_python(code, root, NUMBA_CACHE_DIR=str(tmp_path)) == "True 0 True"


@posix_only
def test_an_install_with_no_writable_folder(tmp_path):
    """Files stand where the cache's folders would go, which stops even root."""
    package = tmp_path / "fastsmo"
    shutil.copytree(
        Path(fastsmo.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "_compiled" / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    code = "import fastsmo; print(fastsmo.LinearSVC().fit([[0], [2]], [0, 1]).predict([[3]]))"
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "below"))
    assert run_python(code, tmp_path, **folders) == str(np.array([1]))
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_compile_cache_survives_damage_and_never_runs_old_code(tmp_path):
    package = tmp_path / "fastsmo"
    shutil.copytree(
        Path(fastsmo.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    code = """
import numpy as np
from fastsmo._compiled.summaries import mean_and_variance as f
print(f(np.array([1.0, 3.0]), 0, 0.0)[0], len(f.stats.cache_hits))
"""
    folder = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_python(code, tmp_path, **folder) == "2.0 0"
    (stored,) = (tmp_path / "cache").rglob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:-99])
    assert [run_python(code, tmp_path, **folder) for _ in range(2)] == ["2.0 0", "2.0 1"]

    source = package / "_compiled" / "summaries.py"
    source.write_text(source.read_text().replace("return centre + shift,", "return 7.0,"))
    full_disk = "import pathlib; pathlib.Path.write_bytes = lambda *_: open('/no/such/folder')"
    for first_line in full_disk, "":
        assert run_python(first_line + code, tmp_path, **folder) == "7.0 0"


def test_a_long_compilation_says_so_once(tmp_path):
    shutil.copytree(
        Path(fastsmo.__file__).parent, tmp_path / "fastsmo", ignore=shutil.ignore_patterns("*.nbc")
    )
    code = """
import contextlib, io, fastsmo
fastsmo._compiled.jit.PATIENCE = 0.05
with contextlib.redirect_stderr(io.StringIO()) as heard:
    fastsmo.LinearSVC().fit([[0], [2]], [0, 1])
print(heard.getvalue().count("is compiling"))
"""
    assert [run_python(code, tmp_path, NUMBA_CACHE_DIR="") for _ in range(2)] == ["1", "0"]


def test_nothing_compiles_after_fastsmo_compile():
    root = Path(fastsmo.__file__).parents[1]
    code = """
import numpy as np, scipy.sparse as sp, fastsmo as f
from tests import samples
X, y = samples.documents(2000, n_classes=3)
for model in f.NuSVC(kernel="minmax"), f.SVR(), f.OneClassSVM(), f.LinearSVR(), f.NystroemSVC():
    model.fit(X.astype(np.float32), y).predict(X[:20].toarray())
f.SequenceSVC().fit(*samples.chains())
print(f._compiled.jit.seconds_compiling())
"""
    assert "compiled code is in" in run_python(
        "from fastsmo.cli import main; main(['compile'])", root
    )
    assert run_python(code, root) == "0.0"
