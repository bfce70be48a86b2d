"""The `@njit` settings that all compiled code shares. No other module uses Numba's private names.

Numba optimises every function, makes machine code of it, and then does both again inside each of
its callers. Here only the functions that Python calls become machine code, and they call each other
by name.

Numba's own cache watches only a function's own file, and writes an index and its data apart, so it
can run stale code. Here one file holds one compiled function. Its name is a hash of all that the
code depends on, and it starts with a hash of its contents.
"""

import gc
import hashlib
import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import njit
from numba.core import codegen, compiler, event, serialize
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers pass in all memory, so reference counts (`_nrt`) would be atomic operations for nothing.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
UNINHERITED = {"forceinline": False, "fastmath": False}  # or its first caller would decide
SOURCES = Path(__file__).parent
IN_TREE = SOURCES / "__pycache__"
HASH_BYTES = 32
PATIENCE = 1.0  # seconds of compiling, after which the user is told
NOTICE = "fastsmo is compiling for this machine. Later runs will reuse the result."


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
        self.origin = function.__module__, function.__name__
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
                    callees, parts = pickle.loads(data[HASH_BYTES:])
                    for module, function, types in callees:
                        getattr(importlib.import_module(module), function).compile(types)
                    result = compiler.CompileResult._rebuild(context, *parts)  # noqa: SLF001 - Numba has no public way

                    result.library.entry = *self.origin, tuple(signature)
                    return result
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        parts = result._reduce()  # noqa: SLF001 - the inverse of `_rebuild`
        data, folder = serialize.dumps((result.library.callees, parts)), folders()[-1]
        with suppress(OSError):  # a full disk only costs the next process a compilation
            (folder / self._file_name(signature, result.codegen)).write_bytes(_hash(data) + data)
            for path in folder.glob("*.nbc") if folder == IN_TREE else ():
                if VERSION not in path.name:
                    path.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        setting = numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK
        key = repr((tuple(map(str, signature)), codegen.magic_tuple(), setting))
        return f"{self.name}-{VERSION}-{_hash(key.encode()).hex()[:24]}.nbc"


class _Library(codegen.JITCodeLibrary):
    """The code of one function."""

    entry: tuple | None = None  # module, name and argument types, if Python can call it
    callees: frozenset = frozenset()  # the entries that must be loaded before it
    _final_module: Any

    def add_linking_library(self, library: Any) -> None:
        if entry := getattr(library, "entry", None):
            self.callees |= {entry}
        else:
            self.callees |= getattr(library, "callees", frozenset())
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """The passes over an entry's final module do all that these would."""
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        if self.entry:
            return super()._optimize_final_module()
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # so no machine code is made
                self._shared_module.get_function(function.name).linkage = "linkonce_odr"
        return None


class _Compiler(compiler.Compiler):
    def _compile_bytecode(self) -> Any:
        state, identity = self.state, self.state.func_id
        state.library = _Library(state.targetctx.codegen(), identity.func_name)
        state.library.enable_object_caching()
        if not state.flags.no_cpython_wrapper:
            state.library.entry = identity.modname, identity.func_name, tuple(state.args)
            identity.unique_id = 0  # so that its symbol is the same in every process
        with _notice.compiling():
            return super()._compile_bytecode()


class _Notice(event.Listener):
    """Says once that compiling is what takes the time. Numba compiles in one thread at a time."""

    seconds, has_spoken = 0.0, False
    _since: float | None = None

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """The garbage collector rests too, as it would take a fifth of the time."""
        earlier, collects = self._since, gc.isenabled()
        self._since = time.perf_counter() if earlier is None else earlier
        gc.disable()
        try:
            yield
        finally:
            if earlier is None:
                self.seconds, self._since = self.seconds + time.perf_counter() - self._since, None
            if collects:
                gc.enable()

    def on_start(self, _: Any) -> None:
        if self._since is None or self.has_spoken:
            return
        if self.seconds + time.perf_counter() - self._since > PATIENCE:
            self.has_spoken = True
            print(NOTICE, file=sys.stderr, flush=True)

    on_end = on_start


event.register("numba:run_pass", _notice := _Notice())
OPTIONS["pipeline_class"] = _Compiler
INTERNAL = OPTIONS | {"no_cpython_wrapper": True}


def compiled(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher: Any = njit(nogil=True, **UNINHERITED, **OPTIONS)(function)
    dispatcher._cache = DiskCache(function)  # noqa: SLF001 - a cache cannot be passed in
    return dispatcher


def internal(function: Function) -> Function:
    """A function that only compiled code calls, which spares compiling a Python wrapper."""
    return njit(**INTERNAL)(function)


def inlined(function: Function) -> Function:
    """An internal function in a hot loop, where a call would cost more than the work."""
    return njit(forceinline=True, **INTERNAL)(function)


def pasted(function: Function) -> Function:
    """An internal function around large ones, which each level of calls would compile again."""
    return njit(inline="always", **INTERNAL)(function)


def shared(function: Function) -> Function:
    """A plain Python function that compiled code may call too."""
    return register_jitable(**INTERNAL)(function)


def summing(function: Function) -> Function:
    """An internal function whose sums may be reordered, so that LLVM can vectorise them."""
    return njit(fastmath={"reassoc", "contract"}, **INTERNAL)(function)


def has_avx512() -> bool:
    """Whether code is compiled for 32 registers of 64 bytes."""
    features = numba.config.CPU_FEATURES
    return "+avx512f" in (codegen.get_host_cpu_features() if features is None else features)


def seconds_compiling() -> float:
    return _notice.seconds
