"""The first NVIDIA GPU, through CuPy, for the length of one fit or prediction."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_CALLERS = 4  # at a time, which bounds the memory


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise ImportError(
            'device="cuda" needs CuPy: pip install cupy-cuda12x, or cupy-cuda13x for CUDA 13.'
        ) from None
    try:
        if cupy.cuda.runtime.getDeviceCount():
            return cupy
        cause = "there is none"
    except RuntimeError as fault:
        cause = str(fault)
    raise RuntimeError(f'device="cuda" found no GPU: {cause}. Use device="cpu".')


def uses_tf32() -> bool:
    """Whether the user has asked for float32 products that keep only three digits."""
    return any(os.getenv(name, "0") != "0" for name in ("CUPY_TF32", "NVIDIA_TF32_OVERRIDE"))


class _Copy:
    def __init__(self, original: NDArray) -> None:
        self.lock, self.array = threading.Lock(), None
        self.original = weakref.ref(original, lambda _: setattr(self, "array", None))


class GPU:
    """All threads share one stream, so their work is done in the order that they ask for it."""

    def __init__(self) -> None:
        self.cupy = import_cupy()
        self._copies: dict[int, _Copy] = {}
        self._lock, self._vacancies = threading.Lock(), threading.Semaphore(MOST_CALLERS)

    @contextmanager
    def current(self) -> Iterator[None]:
        """CuPy's choice of a card and a stream holds only in the thread that made it."""
        with self.cupy.cuda.Device(0), self.cupy.cuda.Stream.null:
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._vacancies, self.current(), np.errstate(all="ignore"):
            try:
                yield
            except MemoryError as fault:
                raise MemoryError(
                    f'The data does not fit on the GPU. Use device="cpu". {fault}'
                ) from None

    def copy_of(self, original: NDArray, make: Callable[[], Any]) -> Any:
        """What `make` puts on the card. It stays there for as long as `original` lives."""
        with self._lock:
            copy = self._copies.get(id(original))
            if copy is None or copy.original() is not original:
                copy = self._copies[id(original)] = _Copy(original)
        with copy.lock:
            if copy.array is None:
                copy.array = make()
            return copy.array

    def download(self, array: Any) -> NDArray:
        """To pinned memory, which the card writes several times as fast."""
        memory = self.cupy.cuda.alloc_pinned_memory(array.nbytes)
        out = np.frombuffer(memory, array.dtype, array.size).reshape(array.shape)
        return self.cupy.asnumpy(array, out=out)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.array = None
        with self.current():
            self.cupy.get_default_memory_pool().free_all_blocks()
