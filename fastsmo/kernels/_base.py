"""What every kernel does, and the sums and products of kernels."""

import copy
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from fastsmo._constraints import CONSTRAINTS
from fastsmo._matrix import Matrix, stack
from fastsmo._operators.base import Operator
from fastsmo._operators.blocks import Combination
from fastsmo._operators.computed import Evaluator
from fastsmo._operators.prediction import ComputedSums, Sums
from fastsmo._planner import checked, choose_operator
from fastsmo._sklearn import Estimator
from fastsmo._threads import Workers


class Kernel(Estimator):
    """The base of all kernels. They combine with ``+``, ``*`` and positive numbers."""

    constraints = CONSTRAINTS
    name: ClassVar[str] = ""  # by which an estimator knows it
    shape_names: ClassVar[tuple[str, ...]] = ()  # the estimator's parameters that go with the name
    has_vectors: ClassVar[bool] = True  # rows are feature vectors, and a model keeps some of them
    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel
    is_linear = is_learned = False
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

    def __call__(self, X: Any, Z: Any = None) -> NDArray:
        """The matrix of its values between the rows of X and those of Z, or of X itself."""
        parts = [as_rows(own) for own in (X, Z) if own is not None]
        both, size = stack(parts), parts[0].shape[0]
        kernel = self.fitted(parts[0], getattr(X, "columns", None))
        columns = np.arange(0 if Z is None else size, both.shape[0])
        with Workers(None) as workers:
            operator = checked(kernel.evaluator(both).operator(both, workers), kernel)
            return operator.entries(np.arange(size), columns, workers)

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, _as_kernel(other))

    def __radd__(self, other: Any) -> "Kernel":
        return self if other == 0 else Sum(_as_kernel(other), self)  # `sum` starts from 0

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, _as_kernel(other))

    def __rmul__(self, other: Any) -> "Kernel":
        return Product(_as_kernel(other), self)

    def terms(self) -> list[tuple[float, "Kernel | None"]]:
        """The weights and kernels that add up to it. None is the constant 1."""
        return [(1.0, self)]

    def check_rows(self, X: Matrix) -> None:
        """Raises a `ValueError` if it cannot take these rows."""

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


def as_rows(X: Any) -> Matrix:
    rows = check_array(X, accept_sparse="csr", dtype=float, order="C", copy=sp.issparse(X))
    if sp.issparse(rows):
        rows.check_format()
        rows.sum_duplicates()
    return rows


def _as_kernel(value: Any) -> Kernel:
    if isinstance(value, Kernel):
        return value
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(
            f"A kernel combines only with kernels and positive numbers, not {value!r}."
        )
    return Constant(float(value))


class Composite(Kernel):
    """A kernel that is made of others."""

    @property
    def parts(self) -> list[Kernel]:
        return []

    def with_parts(self, parts: list[Kernel]) -> Self:
        return copy.copy(self)

    @property
    def is_psd(self) -> bool:
        return all(part.is_psd for part in self.parts)

    @property
    def depends_on_rows(self) -> bool:
        return any(part.depends_on_rows for part in self.parts)

    @property
    def has_moments(self) -> bool:
        return any(part.has_moments for part in self.parts)

    @property
    def title(self) -> str:
        return repr(self)

    def fitted(self, X: Any, names: NDArray | None = None, earlier: Any = None) -> Self:
        super().fitted(X, names, earlier)
        for part in self.parts:
            if not isinstance(part, Kernel) or part.is_learned or not part.has_vectors:
                raise ValueError(f"{part!r} cannot be a part of another kernel.")
        before = [*(earlier.parts if earlier else ()), *[None] * len(self.parts)]
        pairs = zip(self.parts, before, strict=False)
        return self.with_parts([part.fitted(X, names, own) for part, own in pairs])

    def check_rows(self, X: Matrix) -> None:
        for part in self.parts:
            part.check_rows(X)

    def evaluator(self, X: Matrix) -> Evaluator:
        terms = self.terms()
        constant = sum(weight for weight, kernel in terms if kernel is None)
        evaluators = [kernel.evaluator(X) for _, kernel in terms if kernel]
        return Combination(evaluators, [weight for weight, kernel in terms if kernel], constant)

    def on_arrays(self, rows: Any, vectors: Any) -> Any:
        terms = (w * (k.on_arrays(rows, vectors) if k else 1.0) for w, k in self.terms())
        return sum(terms, (rows * 0.0).sum(axis=1, keepdims=True) + vectors[:, 0] * 0.0)


@dataclass(eq=False, repr=False)
class Constant(Composite):
    """The same positive value for any two rows. A number in a sum or a product becomes one.

    Parameters
    ----------
    value : float, default=1.0
    """

    value: float = 1.0

    def terms(self) -> list[tuple[float, Kernel | None]]:
        return [(self.value, None)]

    def __repr__(self, *_: Any) -> str:
        return repr(self.value)


@dataclass(eq=False, repr=False)
class Sum(Composite):
    """``k1 + k2``. A search sets their parameters as ``kernel__k1__gamma``.

    Parameters
    ----------
    k1, k2 : Kernel
    """

    k1: Kernel
    k2: Kernel

    @property
    def parts(self) -> list[Kernel]:
        return [self.k1, self.k2]

    def with_parts(self, parts: list[Kernel]) -> Self:
        return type(self)(*parts)

    def terms(self) -> list[tuple[float, Kernel | None]]:
        return self.k1.terms() + self.k2.terms()

    def __repr__(self, *_: Any) -> str:
        return f"{self.k1!r} + {self.k2!r}"


class Product(Sum):
    """``k1 * k2``. A search sets their parameters as ``kernel__k1__gamma``.

    Parameters
    ----------
    k1, k2 : Kernel
    """

    @property
    def _is_scaled(self) -> bool:
        return any(isinstance(part, Constant) for part in self.parts)

    def terms(self) -> list[tuple[float, Kernel | None]]:
        if not self._is_scaled:
            return [(1.0, self)]
        return [(v * w, a or b) for v, a in self.k1.terms() for w, b in self.k2.terms()]

    def evaluator(self, X: Matrix) -> Evaluator:
        if self._is_scaled:
            return super().evaluator(X)
        return Combination([part.evaluator(X) for part in self.parts], None)

    def on_arrays(self, rows: Any, vectors: Any) -> Any:
        return self.k1.on_arrays(rows, vectors) * self.k2.on_arrays(rows, vectors)

    def __repr__(self, *_: Any) -> str:
        return " * ".join(f"({k!r})" if type(k) is Sum else repr(k) for k in self.parts)
