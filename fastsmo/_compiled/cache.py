"""Compiled code on disk, in place of Numba's own cache.

Numba's watches only a function's own file, and writes an index and its data apart, so it can run
stale code. Here one file holds one compiled function. Its name is a hash of all that the code
depends on, and it starts with a hash of its contents.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, serialize
from numba.misc.appdirs import user_cache_dir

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
                    return compiler.CompileResult._rebuild(
                        context, *pickle.loads(data[HASH_BYTES:])
                    )
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        data, folder = serialize.dumps(result._reduce()), folders()[-1]
        with suppress(OSError):  # a full disk only costs the next process a compilation
            (folder / self._file_name(signature, result.codegen)).write_bytes(_hash(data) + data)
            for path in folder.glob("*.nbc") if folder == IN_TREE else ():
                if VERSION not in path.name:
                    path.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        setting = numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK
        key = repr((tuple(map(str, signature)), codegen.magic_tuple(), setting))
        return f"{self.name}-{VERSION}-{_hash(key.encode()).hex()[:24]}.nbc"
