"""The linear kernel's matrix, used by way of its weights: K β is X (Xᵀβ)."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._compiled.block_rows import BlockRows, Source
from fastsmo._compiled.samples import Rows
from fastsmo._compiled.tiles import Weights
from fastsmo._matrix import (
    Matrix,
    as_dense,
    cut,
    narrow,
    read_only,
    rows_of,
    spread_evenly,
    take_rows,
    used_columns,
    widen,
)
from fastsmo._operators.base import Operator
from fastsmo._operators.design import PIECE_ENTRIES, RowDesign
from fastsmo._operators.prediction import Sums, in_batches
from fastsmo._operators.tiles import Tiles
from fastsmo._threads import Workers

NEAR_ORIGIN = 4.0  # its squared length, beside a row's squared distance from it
DENSE_ENTRIES = 2**23  # up to 64 MB, sparse weights predict from a dense copy


class LinearTiles(Tiles):
    is_linear = True

    @property
    def origin(self) -> object:  # type: ignore[override]
        return None if self.transform.origin_weight else self.layout.origin_row

    def exact_operator(self, X: Matrix, workers: Workers) -> Operator:
        return LinearOperator(self, X, workers)


class LinearOperator(Operator):
    """A product costs a pass over the rows, and not one for each pair.

    K(x, z) is x·z plus an offset for each. The rows are the user's own, unless a copy that is
    measured from the origin has far fewer values or far more digits.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, tiles: Tiles, X: Matrix, workers: Workers) -> None:
        self.tiles, self.X, self.origin, layout = tiles, X, tiles.origin, tiles.layout
        self._computed: Operator | None = None
        everything = np.arange(X.shape[0])
        distance = np.median(tiles.encode(X, spread_evenly(X.shape[0], 64), workers).norms)
        with np.errstate(over="ignore", invalid="ignore"):  # the errors tell of an overflow
            if layout.squared_origin > NEAR_ORIGIN * distance * layout.is_full:
                samples = tiles.encode(X, everything, workers)
                values = read_only(samples.values), read_only(samples.features)
                ends = samples.starts[:, 0].copy(), samples.starts[:, -1].copy()
                self.rows, self.width = (
                    Rows(*values, *ends, layout.is_full),
                    layout.frame.bounds[-1],
                )
                self.offsets, extent = samples.offsets, tiles.extent(samples)
                self.diagonal = samples.norms + 2 * self.offsets
            else:
                self.rows, self.width = rows_of(narrow(X, layout.columns)), layout.n_features
                design, self.offsets = self.features(everything, workers), np.zeros(len(everything))
                if self.origin and layout.squared_origin:
                    self.offsets = layout.squared_origin / 2 - design.dot(
                        np.append(layout.origin, 0)
                    )
                self.diagonal = design.norms + 2 * self.offsets
                extent = design.norms + layout.squared_origin
            self.row_error, self.column_error = tiles.kernel.rounding(extent, layout.sum_growth)
            self.column_error *= np.finfo(np.float64).eps

    def features(self, rows: NDArray, workers: Workers) -> RowDesign:
        return RowDesign(take_rows(self.rows, rows), int(self.width), 0.0, workers)

    def matvec(
        self, rows: NDArray, weights: NDArray, columns: NDArray, workers: Workers
    ) -> NDArray:
        total, sums = self.features(rows, workers).combine(weights), np.empty(len(columns))
        constant = (weights * self.offsets[rows]).sum()
        for span in cut(len(columns), 1 + len(columns) // PIECE_ENTRIES):
            offsets = constant + weights.sum() * self.offsets[columns[span]]
            sums[span] = self.features(columns[span], workers).dot(total) + offsets
        return sums

    def matmat(
        self, rows: NDArray, weights: Weights, columns: NDArray, workers: Workers
    ) -> NDArray:
        values, own = weights.values, rows[weights.positions]
        runs = (slice(*ends) for ends in pairwise(weights.starts))
        return np.array([self.matvec(own[run], values[run], columns, workers) for run in runs])

    def block_source(self, members: NDArray, rows: BlockRows, workers: Workers) -> Source:
        block = self.tiles.operator(self.X[members], workers)
        return block.block_source(np.arange(len(members)), rows, workers)

    def for_batches(self, workers: Workers) -> Operator | None:
        if not (self.tiles.is_expensive or self._computed):
            self._computed = self.tiles.operator(self.X, workers)
        return self._computed


class LinearSums(Sums):
    """coefficients @ (vectors - origin). Where Σβ = 0 the origin cancels, but saves digits."""

    def __init__(
        self, coefficients: sp.csr_array, vectors: Matrix, origin: sp.csr_array | None
    ) -> None:
        self.is_sparse, self.n_features = sp.issparse(vectors), vectors.shape[1]
        if origin is not None and self.is_sparse:
            vectors = vectors - origin[np.zeros(vectors.shape[0], np.intp)]
        elif origin is not None:
            vectors = vectors - origin.toarray()
        self.columns = used_columns(vectors)
        weights = (coefficients @ narrow(vectors, self.columns)).T
        is_large = sp.issparse(weights) and np.prod(weights.shape) > DENSE_ENTRIES
        self.weights = (
            sp.csr_array(weights) if is_large else np.ascontiguousarray(as_dense(weights))
        )

    def coef(self) -> Matrix:
        """(machines, features), sparse if the vectors are."""
        coef = sp.csr_array(self.weights.T) if self.is_sparse else self.weights.T.copy()
        return widen(coef, self.columns, self.n_features)

    def sums(self, X: Matrix, *_: object) -> NDArray:
        return linear_scores(narrow(X, self.columns), self.weights).T


def linear_scores(X: Matrix, weights: Matrix) -> NDArray:
    """X @ weights, dense and in float64."""
    with np.errstate(over="ignore", invalid="ignore"):
        if X.dtype == np.float64 or sp.issparse(X):
            return as_dense(X @ weights)
        return in_batches(X, X.shape[1], lambda rows: rows @ weights)  # each is copied to float64
