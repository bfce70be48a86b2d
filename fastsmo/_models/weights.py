"""The weights of the features that a linear kernel's vectors add up to."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._models.batches import in_batches
from fastsmo._solvers.matrix import Matrix, as_dense, narrow, used_columns, widen

DENSE_ENTRIES = 2**23  # up to 64 MB, sparse weights predict from a dense copy


class LinearWeights:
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

    def scores(self, X: Matrix) -> NDArray:
        """(rows, machines)."""
        return linear_scores(narrow(X, self.columns), self.weights)


def linear_scores(X: Matrix, weights: Matrix) -> NDArray:
    """X @ weights, dense and in float64."""
    with np.errstate(over="ignore", invalid="ignore"):
        if X.dtype == np.float64 or sp.issparse(X):
            return as_dense(X @ weights)
        return in_batches(X, X.shape[1], lambda rows: rows @ weights)  # each is copied to float64
