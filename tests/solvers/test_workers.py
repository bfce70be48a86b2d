import os
import subprocess
import sys
import threading

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastsmo._threads import Workers, count_threads, serial_blas


@pytest.fixture
def no_limits(monkeypatch):
    for name in "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)


@pytest.mark.usefixtures("no_limits")
def test_default_is_all_cores():
    assert count_threads(None) == count_threads(-1) == joblib.cpu_count()
    assert count_threads(3) == 3


@pytest.mark.parametrize(
    ("code", "environment", "is_limited"),
    [
        ("", {"NUMBA_NUM_THREADS": "1"}, True),
        ("", {"OMP_NUM_THREADS": "1,4"}, True),
        ("", {"OPENBLAS_NUM_THREADS": "1"}, False),
        ("import numba; numba.set_num_threads(1)", {}, True),
        ("import os; os.environ['OMP_NUM_THREADS'] = '1'  # as a Dask client does", {}, False),
    ],
)
def test_default_follows_the_settings_that_libraries_follow(code, environment, is_limited):
    script = f"from fastsmo._threads import count_threads\n{code}\nprint(count_threads(None))"
    free = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    found = subprocess.check_output([sys.executable, "-c", script], env=free | environment)
    assert int(found) == (1 if is_limited else joblib.cpu_count())


@pytest.mark.parametrize("api", [None, "blas", "openmp"])
def test_default_follows_threadpoolctl_but_not_our_own_hold_on_blas(api):
    before = count_threads(None)
    with threadpool_limits(1, api):
        assert count_threads(None) == 1
    with serial_blas():
        assert count_threads(None) == before


def test_nested_tasks_keep_their_order():
    with Workers(3) as workers:
        table = workers.map(lambda a: workers.map(lambda b: a * b, range(20)), range(20))
    assert table == [[a * b for b in range(20)] for a in range(20)]


def test_an_error_ends_only_its_own_map():
    with Workers(3) as workers:
        with pytest.raises(ZeroDivisionError):
            workers.map(lambda number: 1 / number, [1, 0, 2, 0] * 5)
        assert workers.map(abs, [-1, -2, -3]) == [1, 2, 3]


def test_a_helpers_error_reaches_the_caller_and_no_thread_is_left():
    both_working, before = threading.Barrier(2, timeout=30), threading.active_count()

    def task(_):
        both_working.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("from the helper")

    with pytest.raises(KeyError, match="from the helper"), Workers(2) as workers:
        workers.map(task, range(2))
    assert threading.active_count() == before


def test_blas_gets_its_threads_back_when_another_thread_ends_last():
    before, has_entered, may_leave = threadpool_info(), threading.Event(), threading.Event()

    def hold():
        with serial_blas():
            has_entered.set()
            may_leave.wait(30)

    with serial_blas():
        (other := threading.Thread(target=hold)).start()
        has_entered.wait(30)
    assert {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"} <= {1}
    may_leave.set()
    other.join()
    assert threadpool_info() == before
