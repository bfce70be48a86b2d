"""BLAS held to one thread while a fit runs its own, and put back when the last such fit ends."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


class _Hold:
    def __init__(self) -> None:
        self.lock, self.n_holders = threading.Lock(), 0
        self.limit: Any = None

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
            _hold.limit = _controller().limit(limits=1, user_api="blas")
        _hold.n_holders += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.n_holders -= 1
            if _hold.n_holders == 0:
                _hold.limit.restore_original_limits()
