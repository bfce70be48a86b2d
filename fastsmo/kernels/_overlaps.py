"""Kernels that measure how much two rows have in common, from zero."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import MINIMUM
from fastsmo._compiled.samples import Transform
from fastsmo._docstrings import documented
from fastsmo._planner import SINGLE_RANGE
from fastsmo.kernels._tiled import TiledKernel

NOTHING = 1e-300  # keeps 0 / 0 away; in float32 it becomes the smallest normal number


class _Overlap(TiledKernel):
    may_shift, is_psd = False, True

    def transform(self, squared_origin: float) -> Transform:
        return Transform(1.0, is_l1=self.term is not None)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        """A ratio rounds alike at any size, until its terms leave float32's range."""
        is_in_range = (extent == 0) | (np.abs(np.log(extent)) < np.log(SINGLE_RANGE))
        size = np.where(np.isfinite(extent * extent), 1.0, np.inf)
        return size, 3 * growth * np.where(is_in_range, 1.0, 1e4)


@documented
class Tanimoto(_Overlap):
    """``x·z / (‖x‖² + ‖z‖² - x·z)``, for fingerprints. Two empty rows have the value 1.

    Parameters
    ----------
    {columns}
    """

    name = "tanimoto"

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return (t + NOTHING) / (a + b - t + NOTHING)


@documented
class MinMax(_Overlap):
    """``Σ min(x, z) / Σ max(x, z)``, for counts. Two empty rows have the value 1.

    Parameters
    ----------
    {columns}
    """

    name, term, formula = "minmax", MINIMUM, Tanimoto.formula


@documented
class Cosine(_Overlap):
    """``x·z / (‖x‖ ‖z‖)``. An empty row has the value 0 with any row.

    Parameters
    ----------
    {columns}
    """

    name = "cosine"

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return t / np.sqrt(a * b + NOTHING)


@documented
class Intersection(_Overlap):
    """``Σ min(x, z)``, for histograms. No value may be negative.

    Parameters
    ----------
    {columns}
    """

    name, term = "intersection", MINIMUM

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return t

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        return (size := np.sqrt(extent)), growth * size
