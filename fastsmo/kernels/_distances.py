"""Kernels that fall with a distance."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import HARMONIC, LOG2_E, OVERLAP, TINY
from fastsmo._compiled.samples import Transform
from fastsmo._docstrings import documented
from fastsmo._matrix import Matrix
from fastsmo.kernels._scale import natural_gamma
from fastsmo.kernels._tiled import TiledKernel


@dataclass(eq=False, repr=False)
class _Exponential(TiledKernel):
    """exp(-γ d), where the distance is d(x, z) = S(x, x) + S(z, z) - 2 S(x, z) for a sum S."""

    gamma: Any = "scale"
    shape_names, is_local, is_psd = ("gamma",), True, True

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return np.exp2(t)

    def transform(self, squared_origin: float) -> Transform:
        """-γ d log2(e) = S(v, w) - S(v, v) / 2 - S(w, w) / 2."""
        scale, is_l1 = 2 * self.gamma * LOG2_E, self.term is not None
        return Transform(scale if is_l1 else math.sqrt(scale), norm_weight=-0.5, is_l1=is_l1)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        return np.ones(len(extent)), 2 + 0.5 * growth * extent  # K(i, j) ≈ 0 unless both are alike

    def suggest_gamma(self, X: Matrix) -> float:
        return replace(self, gamma="scale").fitted(X).gamma


@documented
class RBF(_Exponential):
    """``exp(-gamma * ‖x - z‖²)``.

    Parameters
    ----------
    {gamma}
    {columns}
    """

    name = "rbf"

    def suggest_gamma(self, X: Matrix) -> float:
        return natural_gamma(self.own_columns(X))


@documented
class Laplacian(_Exponential):
    """``exp(-gamma * Σ|x - z|)``.

    Parameters
    ----------
    {gamma}
    {columns}
    """

    name, term = "laplacian", OVERLAP
    distance = staticmethod(lambda x, z: abs(x - z))


@documented
class Chi2(_Exponential):
    """``exp(-gamma * Σ (x - z)² / (x + z))``, for histograms. No value may be negative.

    Parameters
    ----------
    {gamma}
    {columns}
    """

    name, term, may_shift = "chi2", HARMONIC, False
    distance = staticmethod(lambda x, z: (x - z) ** 2 / (x + z + TINY))
