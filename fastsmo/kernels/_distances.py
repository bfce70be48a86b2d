"""Kernels that fall with a distance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import LOG2_E
from fastsmo._compiled.samples import Transform
from fastsmo._matrix import Matrix
from fastsmo.kernels._base import TiledKernel
from fastsmo.kernels._scale import natural_gamma


@dataclass(eq=False, repr=False)
class RBF(TiledKernel):
    """``exp(-gamma * ‖x - z‖²)``."""

    gamma: Any = "scale"
    name, shape_names, is_local, is_psd = "rbf", ("gamma",), True, True

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return np.exp2(t)

    def transform(self, squared_origin: float) -> Transform:
        """-γ ‖x - z‖² log2(e) = v·w - ‖v‖²/2 - ‖w‖²/2."""
        return Transform(math.sqrt(2 * self.gamma * LOG2_E), norm_weight=-0.5)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        return np.ones(len(extent)), 2 + 0.5 * growth * extent  # K(i, j) ≈ 0 unless both are alike

    def suggest_gamma(self, X: Matrix) -> float:
        return natural_gamma(X)
