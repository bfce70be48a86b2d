"""Kernels that run in compiled tiles, and the columns that they read."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastsmo._compiled.kernels import HARMONIC, MINIMUM
from fastsmo._compiled.samples import Transform
from fastsmo._matrix import Matrix, stored_values
from fastsmo._operators.computed import Evaluator
from fastsmo._operators.formula import TERMS
from fastsmo._operators.layout import Layout
from fastsmo._operators.tiles import Tiles
from fastsmo.kernels._base import Kernel
from fastsmo.kernels._scale import Moments


def positions(columns: Any, n_features: int, names: NDArray | None) -> list[int] | slice | None:
    """`columns` as a slice or as positions, in rising order."""
    if columns is None:
        return None
    if isinstance(columns, slice) and not any(
        isinstance(end, str) for end in (columns.start, columns.stop)
    ):
        found = range(n_features)[columns]
        if len(found) and found.step == 1:
            return slice(found.start, found.stop)
        columns = found
    elif isinstance(columns, slice):
        raise ValueError(f"columns={columns!r} must be a slice of positions. Give names as a list.")
    given = np.atleast_1d(
        columns if isinstance(columns, str | int) else np.array(list(columns), object)
    ).tolist()
    if len(given) == n_features and all(isinstance(one, bool | np.bool_) for one in given):
        given = np.flatnonzero(given).tolist()
    places: dict[Any, int] = {} if names is None else {name: at for at, name in enumerate(names)}
    chosen = [places.get(one) if isinstance(one, str) else one for one in given]
    for one, place in zip(given, chosen, strict=True):
        if isinstance(place, bool) or not (
            isinstance(place, int | np.integer) and -n_features <= place < n_features
        ):
            hint = ", with no names" if names is None and isinstance(one, str) else ""
            raise ValueError(
                f"The kernel asks for column {one!r}, but X has {n_features} columns{hint}, "
                "and not that."
            )
    unique = sorted({int(place) % n_features for place in chosen})  # type: ignore[arg-type]
    if len(unique) < max(1, len(given)):
        raise ValueError(f"columns={columns!r} must name at least one column of X, and none twice.")
    return unique


@dataclass(eq=False, repr=False)
class TiledKernel(Kernel, metaclass=ABCMeta):
    """A function of one sum over the features that two rows share, and of each row's own sum."""

    columns: Any = field(default=None, kw_only=True)
    term: ClassVar[int | None] = None  # what is summed over the features, if not the product
    may_shift: ClassVar[bool] = True  # whether `transform` allows for another origin

    @property
    def distance(self) -> Any:
        """One feature's share of the distance that gamma scales. None is the squared difference."""
        return None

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
        kernel.columns = positions(self.columns, X.shape[1], names)
        if (gamma := getattr(self, "gamma", None)) is None:
            return kernel
        if gamma == "scale":
            kernel.check_rows(X)
            moments = Moments.of(kernel.own_columns(X), self.distance)
            if earlier is not None and earlier.has_moments:
                moments = Moments(*earlier.moments_).join(moments, self.distance)
            kernel.moments_, spread = tuple(moments), moments.spread * kernel.width(X)
            gamma = 1.0 if spread <= 0 else 1 / spread
            if not 0 < gamma < np.inf:
                raise self.overflow_error()
        kernel.gamma = 1 / kernel.width(X) if gamma == "auto" else float(gamma)
        return kernel

    def own_columns(self, X: Matrix) -> Matrix:
        return X if self.columns is None else X[:, self.columns]

    def width(self, X: Matrix) -> int:
        if isinstance(self.columns, slice):
            return self.columns.stop - self.columns.start
        return X.shape[1] if self.columns is None else len(self.columns)

    def check_rows(self, X: Matrix) -> None:
        if (
            self.term in (MINIMUM, HARMONIC)
            and (least := stored_values(self.own_columns(X)).min(initial=0)) < 0
        ):
            raise ValueError(
                f"Negative values in data: the {self.title} kernel takes only counts or shares, "
                f'but X has {least:.3g}. Scale it with MinMaxScaler(clip=True), or use "laplacian".'
            )

    def evaluator(self, X: Matrix) -> Evaluator:
        self.check_rows(X)
        return Tiles(self, Layout.of(X, self.columns, may_shift=self.may_shift))

    def on_arrays(self, rows: Any, vectors: Any) -> Any:
        if self.columns is not None:
            chosen = np.arange(vectors.shape[1])[self.columns]
            rows, vectors = rows.take(chosen, axis=1), vectors.take(chosen, axis=1)
        scale, norm_weight, _, constant, is_l1 = self.transform(0.0)
        if self.is_local and self.may_shift:
            origin = np.median(vectors[:: 1 + len(vectors) // 64], axis=0)
            rows, vectors = rows - origin, vectors - origin
        v, w = rows * scale, vectors * scale
        of_v, of_w = (abs(own) if is_l1 else own * own for own in (v, w))
        norms = of_v.sum(axis=1, keepdims=True), of_w.sum(axis=1)
        offsets = [norm * norm_weight + constant for norm in norms]
        own = (norm + 2 * offset for norm, offset in zip(norms, offsets, strict=True))
        sums = v @ w.T if self.term is None else _sum_terms(self.term, v, w)
        return self.formula(sums + offsets[0] + offsets[1], *own)


def _sum_terms(term: int, v: Any, w: NDArray) -> Any:
    """A row at a time, as all at once would take rows × vectors × features of memory."""
    return v.map_rows(lambda row: TERMS[term](np, row, w).sum(axis=1))
