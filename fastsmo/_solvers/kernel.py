"""A built-in kernel, and how it is folded into the samples that tiles multiply."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled import kernels
from fastsmo._compiled.kernels import KernelFunction
from fastsmo._compiled.samples import Folding

KINDS = {
    "linear": kernels.LINEAR,
    "poly": kernels.POLY,
    "rbf": kernels.RBF,
    "sigmoid": kernels.SIGMOID,
}
LOG2_E = 1 / math.log(2)
# Past these offsets, rounding puts more than about 1e-4 and 1e-11 on an RBF exponent.
FAR_OFFSET = {np.dtype(np.float32): -1e3, np.dtype(np.float64): -1e5}


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    # Where Σβ = 0, the linear kernel may be taken about any origin: only the intercept moves.
    centred: bool = False

    @property
    def is_psd(self) -> bool:
        return self.name != "sigmoid" and (self.name != "poly" or self.coef0 >= 0)

    def function(self, dtype: np.dtype) -> KernelFunction:
        far = FAR_OFFSET[dtype] if self.name == "rbf" else -np.inf
        return KernelFunction(KINDS[self.name], int(self.degree), far)

    def folding(self, squared_origin: float) -> Folding:
        """The samples for which the kernel's argument is v.w + offset(v) + offset(w)."""
        if self.name == "rbf":  # -γ|x - z|² log2(e) = v.w - |v|²/2 - |w|²/2
            return Folding(math.sqrt(2 * self.gamma * LOG2_E), norm_weight=-0.5)
        if self.centred:
            return Folding(1.0)
        gamma, coef0 = (1.0, 0.0) if self.name == "linear" else (self.gamma, self.coef0)
        if self.name == "sigmoid":  # tanh is computed from a power of two
            gamma, coef0 = 2 * LOG2_E * gamma, 2 * LOG2_E * coef0
        # γ x.z + c = v.w + √γ v.o + √γ w.o + γ o.o + c, for the origin o
        scale = math.sqrt(gamma)
        return Folding(scale, origin_weight=scale, constant=(gamma * squared_origin + coef0) / 2)

    def rounding(self, extent: NDArray, sum_growth: float) -> tuple[NDArray, NDArray]:
        """Factors a and b, such that K(i, j) is off by about a[i] * b[j] units of rounding.

        The terms of an argument add up to at most sqrt(extent[i] * extent[j]) in size, and summing
        them multiplies the error by `sum_growth`.
        """
        if self.name == "rbf":  # K(i, j) vanishes unless the two extents are alike
            return np.ones(len(extent)), 2 + 0.5 * sum_growth * extent
        if self.name == "sigmoid":
            size = np.sqrt(1 + extent)
            return size, sum_growth * size
        degree = self.degree if self.name == "poly" else 1
        size = extent ** (degree / 2)
        return size, degree * sum_growth * size
