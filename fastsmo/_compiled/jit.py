"""The `@njit` settings that all compiled code shares, and its cache. No other module uses Numba's
private names.

Numba's own cache watches only a function's own file, and writes an index and its data apart, so it
can run stale code. Here one file holds one compiled function. Its name is a hash of all that the
code depends on, and it starts with a hash of its contents.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import njit
from numba.core import compiler, serialize
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers pass in all memory, so reference counts (`_nrt`) would be atomic operations for nothing.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
SOURCES = Path(__file__).parent
IN_TREE = SOURCES / "__pycache__"
HASH_BYTES = 32


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


VERSION = _hash(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.py")))).hex()[:12]


def folders() -> list[Path]:
    """Where to look, in order. All but the last are read-only."""
    chosen = [Path(numba.config.CACHE_DIR, "fastsmo")] if numba.config.CACHE_DIR else []
    found = []
    for folder in *chosen, IN_TREE, Path(user_cache_dir("fastsmo", False)):
        found.append(folder)
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                break
    return found


class DiskCache:
    """What a Numba dispatcher asks of its cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    @property
    def cache_path(self) -> str:
        return str(folders()[-1])

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                if data[:HASH_BYTES] == _hash(data[HASH_BYTES:]):
                    rebuild = compiler.CompileResult._rebuild  # noqa: SLF001 - Numba has no public way
                    return rebuild(context, *pickle.loads(data[HASH_BYTES:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        data = serialize.dumps(result._reduce())  # noqa: SLF001 - the inverse of `_rebuild`
        folder = folders()[-1]
        with suppress(OSError):  # a full disk only costs the next process a compilation
            (folder / self._file_name(signature, result.codegen)).write_bytes(_hash(data) + data)
            for path in folder.glob("*.nbc") if folder == IN_TREE else ():
                if VERSION not in path.name:
                    path.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        setting = numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK
        key = repr((tuple(map(str, signature)), codegen.magic_tuple(), setting))
        return f"{self.name}-{VERSION}-{_hash(key.encode()).hex()[:24]}.nbc"


def compiled(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher: Any = njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = DiskCache(function)  # noqa: SLF001 - a cache cannot be passed in
    return dispatcher


def internal(function: Function) -> Function:
    """A function that only compiled code calls, which spares compiling a Python wrapper."""
    return njit(no_cpython_wrapper=True, **OPTIONS)(function)


def inlined(function: Function) -> Function:
    """An internal function in a hot loop, where a call would cost more than the work."""
    return njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)


def pasted(function: Function) -> Function:
    """An internal function around large ones, which each bias of calls would compile again."""
    return njit(no_cpython_wrapper=True, inline="always", **OPTIONS)(function)


def shared(function: Function) -> Function:
    """A plain Python function that compiled code may call too."""
    return register_jitable(**OPTIONS)(function)


def summing(function: Function) -> Function:
    """An internal function whose sums may be reordered, so that LLVM can vectorise them."""
    return njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **OPTIONS)(function)
