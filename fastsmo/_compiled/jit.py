"""The `@njit` settings that all compiled code shares, and a disk cache that can be trusted."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from numba import config, njit
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()


class _DiskCache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba watches only a function's own file, and would keep stale copies of its callees.
        return super()._index_key(signature, codegen), _DIGEST, config.BOUNDSCHECK

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Processes that compile at the same time can give two signatures the same file.
        loaded = super().load_overload(signature, context)
        return loaded if loaded and loaded.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next process a compilation
            super().save_overload(signature, compiled)


# Callers pass in all memory, so reference counts (`_nrt`) would be atomic operations for nothing.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher: Any = njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _DiskCache(function)
    return dispatcher


def internal(function: Function) -> Function:
    """A function that only compiled code calls, which spares compiling a Python wrapper."""
    return njit(no_cpython_wrapper=True, **OPTIONS)(function)


def inlined(function: Function) -> Function:
    """An internal function in a hot loop, where a call would cost more than the work."""
    return njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)


def pasted(function: Function) -> Function:
    """An internal function around large ones, which each level of calls would compile again."""
    return njit(no_cpython_wrapper=True, inline="always", **OPTIONS)(function)


def summing(function: Function) -> Function:
    """An internal function whose sums may be reordered, so that LLVM can vectorise them."""
    return njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **OPTIONS)(function)
