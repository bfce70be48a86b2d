import time
import warnings
from functools import partial
from pathlib import Path

import pytest

ENOUGH_SECONDS, MOST_RUNS = 0.5, 5  # a job is repeated until it reaches either


def best_time(work):
    times = []
    while sum(times) < ENOUGH_SECONDS and len(times) < MOST_RUNS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture
def race(benchmark, record_property):
    """Times fastsmo once it has compiled, then each peer. Returns the speed-up over the fastest.

    A peer is a function, or a time that was measured elsewhere.
    """

    def run(name, ours, **peers):
        start = time.perf_counter()
        ours()
        rounds = int(min(MOST_RUNS, 1 + 2 * ENOUGH_SECONDS // (time.perf_counter() - start)))
        benchmark.pedantic(ours, rounds=rounds)
        seconds = benchmark.stats.stats.min
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            times = {
                peer: best_time(work) if callable(work) else work for peer, work in peers.items()
            }
        benchmark.extra_info.update(name=name, peers=times)
        fastest = min(times, key=times.get, default="")
        theirs = times.get(fastest, float("inf"))
        record_property("race", (theirs / seconds, name, seconds, fastest, theirs))
        return theirs / seconds

    return run


@pytest.fixture
def limit(record_property):
    """Records a figure, and fails if it is past its limit. For memory, and for answers."""

    def check(*figure, **bounds):
        assert _record(record_property, *figure, **bounds)

    return check


@pytest.fixture
def target(record_property):
    """Records a timing, and marks it if it misses its target. That depends on the machine."""
    return partial(_record, record_property)


def _record(record_property, name, value, unit, *, at_most=float("inf"), at_least=0):
    holds = at_least <= value <= at_most
    bound = f"at least {at_least:g}" if at_least else f"at most {at_most:.4g}"
    line = f"{name:62} {value:9.3g} {unit:3} ({bound})"
    record_property("figure", line if holds else f"{line}  MISSED")
    return holds


@pytest.fixture(scope="session")
def folder(request):
    if (path := request.config.getoption("--benchmark-data")) is None:
        pytest.skip("needs --benchmark-data")
    return Path(request.config.invocation_params.dir, path)
