"""What every kernel does, and how one that runs in compiled tiles does it."""

import copy
from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.samples import Transform
from fastsmo._constraints import CONSTRAINTS
from fastsmo._matrix import Matrix
from fastsmo._operators.base import Operator
from fastsmo._operators.computed import Evaluator
from fastsmo._operators.layout import Layout
from fastsmo._operators.prediction import ComputedSums, Sums
from fastsmo._operators.tiles import Tiles
from fastsmo._planner import choose_operator
from fastsmo._sklearn import Estimator
from fastsmo._threads import Workers
from fastsmo.kernels._scale import Moments


class Kernel(Estimator):
    """The base of all kernels. To write your own, subclass `DotProductKernel`."""

    constraints = CONSTRAINTS
    name: ClassVar[str] = ""  # by which an estimator knows it
    shape_names: ClassVar[tuple[str, ...]] = ()  # the estimator's parameters that go with the name
    has_vectors: ClassVar[bool] = True  # rows are feature vectors, and a model keeps some of them
    is_linear = False
    is_local = False  # it falls from 1 to 0 with a distance, as fast as `gamma` says

    @property
    def is_psd(self) -> bool:
        """Whether its matrices are sure to be positive semi-definite."""
        return False

    @property
    def depends_on_rows(self) -> bool:
        """Whether `fitted` gives another kernel for other rows."""
        return False

    @property
    def has_moments(self) -> bool:
        """Whether it is fitted, and remembers what gamma="scale" needs of the rows."""
        return "moments_" in vars(self)

    def fitted(self, X: Any, names: NDArray | None = None, earlier: Any = None) -> Self:
        """A copy with all that depends on the training rows worked out.

        `names` are those of the columns. In a stream, `earlier` was fitted on the rows before X.
        """
        self.check_parameters()
        if earlier is not None and type(earlier) is not type(self):
            raise ValueError("The kernel has changed since the model was fitted. Call fit.")
        return copy.copy(self)

    def centred(self) -> "Kernel":
        """A kernel that gives the same model where Σβ = 0, and may round less."""
        return self

    def evaluator(self, X: Matrix) -> Evaluator:
        """Computes its values in float64, for rows like those of X."""
        raise NotImplementedError

    def operator(
        self, X: Matrix, sizes: NDArray, tol: float, cache_bytes: float, workers: Workers
    ) -> Operator:
        """Its matrix on X, for problems with these numbers of variables."""
        return choose_operator(self, X, sizes, tol, workers)

    def exact_operator(self, X: Matrix, cache_bytes: float, workers: Workers) -> Operator:
        """Its matrix on X, for a few products in float64."""
        if self.has_vectors:
            return self.evaluator(X).exact_operator(X, workers)
        return self.operator(X, np.zeros(1), 0.0, cache_bytes, workers)

    def sums(
        self, vectors: Matrix, support: NDArray, coefficients: sp.csr_array, tol: float, origin: Any
    ) -> Sums:
        """What predicts with these support vectors."""
        return ComputedSums(self.evaluator(vectors), vectors, coefficients, tol)

    def on_arrays(self, rows: Any, vectors: NDArray) -> Any:
        """Its matrix from NumPy's operations alone, so that `rows` may be an ONNX graph's value."""
        raise ValueError(f"A {self.title} kernel cannot be exported, as the model holds no rows.")

    def overflow_error(self) -> ValueError:
        lower = " or ".join(name for name in ("gamma", "degree") if name in self.shape_names)
        return ValueError(
            f"The dual coefficients or intercepts are not finite: the {self.title} kernel "
            f"overflows on this data. Scale the features{', or lower ' * bool(lower)}{lower}."
        )

    @property
    def title(self) -> str:
        return self.name or type(self).__name__

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.settings == other.settings  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self.settings)

    @property
    def settings(self) -> tuple:
        return _hashable(self.get_params(deep=False).values())


def _hashable(value: Any) -> Any:
    if isinstance(value, slice):
        return "slice", value.start, value.stop, value.step
    return (
        tuple(map(_hashable, value)) if np.iterable(value) and not isinstance(value, str) else value
    )


class TiledKernel(Kernel, metaclass=ABCMeta):
    """A function of one sum over the features that two rows share, and of each row's own sum."""

    gamma: Any
    moments_: tuple | None = None  # of the rows so far, behind gamma="scale"

    @abstractmethod
    def transform(self, squared_origin: float) -> Transform:
        """How rows become samples, for which the argument is v·w + offset(v) + offset(w)."""

    @abstractmethod
    def formula(self, t: Any, a: Any, b: Any) -> Any:
        """The value for the argument `t`. `a` and `b` are each row's argument with itself."""

    @abstractmethod
    def rounding(self, extent: NDArray, growth: float) -> tuple[NDArray, NDArray]:
        """Factors r and c, such that K(i, j) is off by about r[i] * c[j] units of rounding.

        The terms of an argument add up to at most sqrt(extent[i] * extent[j]) in size, and summing
        them multiplies the error by `growth`.
        """

    @property
    def depends_on_rows(self) -> bool:
        return getattr(self, "gamma", None) == "scale"

    def fitted(self, X: Any, names: NDArray | None = None, earlier: Any = None) -> Self:
        kernel = super().fitted(X, names, earlier)
        if self.depends_on_rows:
            moments = Moments.of(X)
            if earlier is not None and earlier.moments_:
                moments = Moments(*earlier.moments_).join(moments)
            kernel.moments_ = tuple(moments)
            kernel.gamma = 1.0 if moments.variance <= 0 else 1 / (X.shape[1] * moments.variance)
            if not 0 < kernel.gamma < np.inf:
                raise self.overflow_error()
        elif hasattr(self, "gamma"):
            kernel.gamma = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        return kernel

    def evaluator(self, X: Matrix) -> Evaluator:
        return Tiles(self, Layout.of(X))

    def on_arrays(self, rows: Any, vectors: NDArray) -> Any:
        scale, norm_weight, _, constant = self.transform(0.0)
        origin = np.median(vectors[:: 1 + len(vectors) // 64], axis=0) if self.is_local else 0.0
        v, w = (rows - origin) * scale, (vectors - origin) * scale
        norms = (v * v).sum(axis=1, keepdims=True), (w * w).sum(axis=1)
        offsets = [norm * norm_weight + constant for norm in norms]
        own = (norm + 2 * offset for norm, offset in zip(norms, offsets, strict=True))
        return self.formula(v @ w.T + offsets[0] + offsets[1], *own)
