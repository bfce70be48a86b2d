"""Kernels that are functions of the dot product."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.samples import Transform
from fastsmo._docstrings import documented
from fastsmo._matrix import Matrix
from fastsmo._operators.computed import Evaluator
from fastsmo._operators.layout import Layout
from fastsmo._operators.linear import LinearSums, LinearTiles
from fastsmo._operators.prediction import Sums
from fastsmo.kernels._base import Kernel
from fastsmo.kernels._tiled import TiledKernel

GRID = np.linspace(-1, 1, 9)[:, None]
NUDGE = 1e-6


@documented
@dataclass(eq=False, repr=False)
class DotProductKernel(TiledKernel):
    """The base of kernels of the form ``function(gamma * x·z + coef0)``.

    A subclass writes `function` with ``+ - * /``, whole powers, and NumPy's `exp`, `exp2`, `tanh`,
    `sqrt`, `abs`, `minimum` and `maximum`. It then runs in compiled tiles, and exports to ONNX.

    Parameters
    ----------
    {gamma}
    coef0 : float, default=0.0
    {columns}
    """

    gamma: Any = "scale"
    coef0: float = 0.0
    shape_names: ClassVar[tuple[str, ...]] = ("gamma", "coef0")

    @abstractmethod
    def function(self, t: Any) -> Any: ...

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return self.function(t)

    def transform(self, squared_origin: float) -> Transform:
        return _affine(self.gamma, self.coef0, squared_origin)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        """The function's size and slope are probed over all the arguments that a row can have."""
        values, nudged = (self.function((GRID + shift) * extent) for shift in (0.0, NUDGE))
        size = np.sqrt((np.abs(values) + np.abs(nudged - values) / NUDGE).max(axis=0))
        return size, growth * size


def _affine(gamma: float, coef0: float, squared_origin: float) -> Transform:
    """γ x·z + c = v·w + √γ v·o + √γ w·o + γ o·o + c, for the origin o and v = √γ (x - o)."""
    scale = math.sqrt(gamma)
    return Transform(scale, origin_weight=scale, constant=(gamma * squared_origin + coef0) / 2)


@documented
@dataclass(eq=False, repr=False)
class Polynomial(DotProductKernel):
    """``(gamma * x·z + coef0) ** degree``.

    Parameters
    ----------
    {gamma}
    coef0 : float, default=0.0
    degree : int, default=3
    {columns}
    """

    degree: int = 3
    name, shape_names = "poly", ("degree", "gamma", "coef0")

    @property
    def is_psd(self) -> bool:
        return self.coef0 >= 0

    def function(self, t: Any) -> Any:
        return t ** int(self.degree)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        size = extent ** (self.degree / 2)
        return size, self.degree * growth * size


@documented
class Sigmoid(DotProductKernel):
    """``tanh(gamma * x·z + coef0)``. Its problems can have several optima.

    Parameters
    ----------
    {gamma}
    coef0 : float, default=0.0
    {columns}
    """

    name = "sigmoid"

    def function(self, t: Any) -> Any:
        return np.tanh(t)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        size = np.sqrt(1 + 3 * extent)
        return size, growth * size


@documented
@dataclass(eq=False, repr=False)
class Linear(TiledKernel):
    """``x·z``. On all the columns, its model has `coef_`, and predicts from it.

    Parameters
    ----------
    {columns}
    """

    name, is_psd = "linear", True

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.columns is None

    def formula(self, t: Any, a: Any, b: Any) -> Any:
        return t

    def transform(self, squared_origin: float) -> Transform:
        return _affine(1.0, 0.0, squared_origin)

    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        return (size := np.sqrt(extent)), growth * size

    def centred(self) -> Kernel:
        return _CentredLinear() if self.is_linear else self

    def evaluator(self, X: Matrix) -> Evaluator:
        return LinearTiles(self, Layout.of(X)) if self.is_linear else super().evaluator(X)

    def sums(
        self, vectors: Matrix, support: NDArray, coefficients: sp.csr_array, tol: float, origin: Any
    ) -> Sums:
        if not self.is_linear:
            return super().sums(vectors, support, coefficients, tol, origin)
        return LinearSums(coefficients, vectors, origin)


class _CentredLinear(Linear):
    """Taken about the data's own origin, which moves only the intercept."""

    def transform(self, squared_origin: float) -> Transform:
        return Transform(1.0)
