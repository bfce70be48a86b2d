"""Writing a file so that it is whole, or as it was."""

import hashlib
import os
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place once the block has ended well."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.tmp")
    try:
        with _create(draft) as file:
            try:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                _close_on_windows(file)
                os.replace(draft, target)
            except BaseException:
                _close_on_windows(file)
                draft.unlink(missing_ok=True)
                raise
    except OSError as fault:
        raise type(fault)(fault.errno, fault.strerror or str(fault), os.fspath(path)) from None


def _create(draft: Path) -> BinaryIO:
    """A new, locked file. It waits for a writer that is alive, and removes a dead one's draft."""
    while True:
        try:
            file: BinaryIO = open(draft, "xb")  # noqa: SIM115
        except FileExistsError:
            with suppress(FileNotFoundError), open(draft, "rb") as old:
                if _lock(old, draft):
                    _close_on_windows(old)
                    draft.unlink()
            if draft.is_symlink():
                raise
            continue
        if _lock(file, draft):
            return file
        file.close()


def _lock(file: BinaryIO, path: Path) -> bool:
    """Waits for the file's lock. False if it is no longer at `path` by then."""
    if sys.platform != "win32":  # there, nobody can remove a file that is open
        import fcntl

        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _close_on_windows(file: BinaryIO) -> None:
    if sys.platform == "win32":
        file.close()


def check_uncompressed(archive: zipfile.ZipFile, size: int) -> None:
    """So that reading it takes no more memory than its `size`."""
    members = archive.infolist()
    if any(one.compress_type for one in members) or size < sum(
        max(one.file_size, one.compress_size) for one in members
    ):
        raise ValueError("its arrays are compressed, or larger than the file")
