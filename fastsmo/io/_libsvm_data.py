"""Rows in LIBSVM's text format."""

import bz2
import gzip
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._estimators.validation import check_width
from fastsmo.io._files import PathLike

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def read_lines(path: PathLike) -> list[str]:
    with OPENERS.get(Path(path).suffix, open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            return file.readlines()
        except (OSError, EOFError, zlib.error) as fault:
            raise ValueError(f"it cannot be unpacked: {fault}") from None


def parse_rows(lines: list[str], first_line: int = 1) -> tuple[sp.csr_matrix, NDArray]:
    """The rows and their labels. Column j is feature j. An error names the first bad line."""
    try:
        return _parse(lines)
    except (ValueError, OverflowError) as error:
        fault = error
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _parse(lines[:half])
            lines, first_line = lines[half:], first_line + half
        except (ValueError, OverflowError) as error:
            lines, fault = lines[:half], error
    raise ValueError(f"line {first_line}: {fault}")


def _parse(lines: list[str]) -> tuple[sp.csr_matrix, NDArray]:
    from sklearn.datasets import load_svmlight_file  # its package is slow to import

    X, y = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    check_width(X.shape[1] - 1)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("it contains NaN or infinity")
    return X, y
