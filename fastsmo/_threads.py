"""The threads of one fit or prediction, their scratch memory, and BLAS held to one thread."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, cached_property
from typing import Any, Self, TypeVar

import joblib
import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import ThreadpoolController

from fastsmo import _planner as planner

Item = TypeVar("Item")
Result = TypeVar("Result")

CACHE_LINE = 64  # bytes; a vector that straddles two lines takes two loads
SHORTEST_ALIGNED = 1536  # elements; aligning a shorter buffer costs more than it saves
LARGEST_GROWTH = 2**25  # bytes; a smaller buffer that is outgrown gets room to grow again

_FIRST_ENVIRONMENT = dict(os.environ)  # about as the libraries read it, and before Dask changes it
_FIRST_LIMIT = _FIRST_ENVIRONMENT.get("OMP_NUM_THREADS", "").split(",")[0].strip()
_cores = cache(joblib.cpu_count)
_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def count_threads(n_jobs: int | None) -> int:
    """`n_jobs` as in joblib, except that None means this process's share of the cores."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    limits = [_cores(), *_library_limits()]
    if (variable := os.environ.get("NUMBA_NUM_THREADS", "")).isdigit():
        limits.append(int(variable))
    with suppress(ValueError):  # unless Numba's threads have started: asking would start them
        numba.threading_layer()
        limits.append(numba.get_num_threads())
    return max(1, min(limits))


def _library_limits() -> Iterator[int]:
    """OpenMP's and BLAS's, from the environment as they loaded, or from threadpoolctl."""
    libraries = _controller().lib_controllers
    if _FIRST_LIMIT.isdigit() and not any(one.user_api == "openmp" for one in libraries):
        yield int(_FIRST_LIMIT)
    with _hold.lock:
        counts = _hold.counts if _hold.n_holders else [one.num_threads for one in libraries]
    for library, count in zip(libraries, counts, strict=True):
        if library.user_api == "openmp":
            yield library.num_threads
        elif _FIRST_ENVIRONMENT.get(f"{library.internal_api.upper()}_NUM_THREADS") != str(count):
            yield count or _cores()  # a variable that names this BLAS is meant for it alone


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray:
    if size < SHORTEST_ALIGNED:
        return np.empty(size, dtype)
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


class Workers:
    """Runs tasks on up to `n_threads` threads, the caller's included.

    A task may call `map` itself, and is then helped by whichever threads are idle. No thread
    outlives the `with` block, so a fork or a Ctrl-C leaves nothing behind.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._n_jobs, self._n_helping = n_jobs, 0
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None
        self._has_ended = False
        self._local = threading.local()
        self._workspaces: list[dict] = []
        self._borrowed: dict[Callable, Any] = {}
        self._vacancies: threading.Semaphore | None = None

    @cached_property
    def n_threads(self) -> int:
        return count_threads(self._n_jobs)

    @property
    def n_idle(self) -> int:
        return max(0, self.n_threads - 1 - self._n_helping)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._has_ended = True
            self._pool.shutdown()
            for thread in threading.enumerate():  # Ctrl-C can keep the pool from listing a thread
                if thread.name.startswith(f"fastsmo-{id(self)}"):
                    thread.join()
        for resource in self._borrowed.values():
            resource.close()

    def borrow(self, kind: Callable[[], Result]) -> Result:
        """This call's one resource of a kind, which is closed when the call ends."""
        with self._lock:
            if kind not in self._borrowed:
                self._borrowed[kind] = kind()
            return self._borrowed[kind]

    def check(self) -> None:
        """Stops a thread whose caller has left, as after Ctrl-C. Long tasks call this often."""
        if self._has_ended:
            raise CancelledError

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], *, in_turn: bool = False
    ) -> list[Result]:
        """The tasks' results in order. `in_turn` runs one at a time, helped by all threads."""
        if len(items) == 1:
            self.check()
            return [task(items[0])]
        results: list[Any] = [None] * len(items)
        errors: dict[int, Exception] = {}
        queue = enumerate(items)

        def drain() -> None:
            for index, item in queue:
                try:
                    self.check()
                    results[index] = task(item)
                except Exception as error:
                    errors[index] = error
                if errors:
                    break

        def help_out() -> None:
            try:
                drain()
            finally:
                self._add_idle(1)

        with self._lock:
            n_helpers = 0 if in_turn else min(self.n_idle, max(0, len(items) - 1))
            self._n_helping += n_helpers
            if n_helpers and self._pool is None:
                self._pool = ThreadPoolExecutor(2 * self.n_threads, f"fastsmo-{id(self)}")
        helpers = [self._pool.submit(help_out) for _ in range(n_helpers) if self._pool]
        drain()
        if helpers:
            self._add_idle(1)  # while this thread waits, another may work in its place
            for helper in helpers:
                if helper.cancel():
                    self._add_idle(1)
                else:
                    helper.result()
            self._add_idle(-1)
        if errors:
            raise errors[min(errors)]
        return results

    def spans(self, length: int, seconds: float, multiple: int = 1) -> list[slice]:
        """Cuts a job on `length` items, expected to take `seconds` in all, into tasks."""
        return planner.split(length, seconds, self, multiple)

    def limit_workspaces(self, count: int) -> None:
        self._vacancies = threading.Semaphore(count)

    @contextmanager
    def workspace(self) -> Iterator[None]:
        """Large scratch memory, of which all threads share a few. Waits until one is free."""
        with self._vacancies or nullcontext():
            with self._lock:
                self._local.workspace = self._workspaces.pop() if self._workspaces else {}
            try:
                yield
            finally:
                self._workspaces.append(self._local.__dict__.pop("workspace"))

    def scratch(self, name: str, size: int, dtype: DTypeLike) -> NDArray:
        """This thread's uninitialised buffer. Reuse matters: fresh pages cost more than tiles."""
        kept: dict[Any, NDArray] = self._local.__dict__.get("workspace", self._local.__dict__)
        key = name, dtype
        if key not in kept or len(kept[key]) < size:
            spare = (
                LARGEST_GROWTH // np.dtype(dtype).itemsize if kept.pop(key, None) is not None else 0
            )
            kept[key] = aligned_empty(max(size, min(2 * size, spare)), dtype)
        return kept[key][:size]

    def release(self) -> None:
        """Frees all threads' scratch memory."""
        self._local, self._workspaces = threading.local(), []

    def _add_idle(self, count: int) -> None:
        with self._lock:
            self._n_helping -= count


class _Hold:
    def __init__(self) -> None:
        self.lock, self.n_holders = threading.Lock(), 0
        self.limit: Any = None
        self.counts: list[int] = []  # each library's threads, before the hold

    def reset(self) -> None:
        """A forked child has none of the threads that held the limit or the lock."""
        if self.n_holders:
            self.limit.restore_original_limits()
        self.lock, self.n_holders = threading.Lock(), 0


_hold = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.reset)


@contextmanager
def serial_blas() -> Iterator[None]:
    with _hold.lock:
        if _hold.n_holders == 0:
            _hold.counts = [library.num_threads for library in _controller().lib_controllers]
            _hold.limit = _controller().limit(limits=1, user_api="blas")
            # From threadpoolctl 3.8, one thread owns OpenBLAS's limit until it leaves a `with`.
            # Another thread may be the one to put it back.
            with _controller().limit():
                pass
        _hold.n_holders += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.n_holders -= 1
            if _hold.n_holders == 0:
                with _hold.limit:  # leaving it restores the limits
                    pass
