"""The `@njit` settings that all compiled code shares."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

from fastsmo._compiled.cache import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers pass in all memory, so reference counts (`_nrt`) would be atomic operations for nothing.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher: Any = njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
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
