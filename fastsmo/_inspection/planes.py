"""The plane in which a model's boundary is drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from fastsmo._inspection.pipelines import unwrap
from fastsmo._solvers.matrix import as_dense, spread_evenly

GRID_SIDE, COARSEST_SIDE, GRID_VALUES = 200, 40, 10**7  # wide rows get a coarser grid
PIECE_VALUES = 2**21
PCA_ROWS = 2000


@dataclass(frozen=True)
class Plane:
    """The rows' own one or two features, or else their first two principal components."""

    model: Any  # takes what `lift` gives
    points: NDArray
    names: list[str]
    lift: Callable[[NDArray], Any]
    n_features: int
    note: str = ""

    @classmethod
    def of(cls, model: Any, X: Any) -> "Plane":
        if len(shape := np.shape(X)) != 2 or shape[1] > 2:
            model, X = unwrap(model, X)
        rows = check_array(X, accept_sparse="csr", dtype=float)
        columns = getattr(X, "columns", None)

        def like_X(values: NDArray) -> Any:
            return values if columns is None else type(X)(values, columns=columns)

        if (n_features := rows.shape[1]) <= 2:
            names = (
                [f"feature {at}" for at in range(n_features)]
                if columns is None
                else [*map(str, columns)]
            )
            return cls(model, as_dense(rows), names, like_X, n_features)
        from sklearn.decomposition import PCA  # its package is slow to import

        solver = "arpack" if sp.issparse(rows) else "randomized"
        pca = PCA(2, svd_solver=solver, random_state=0).fit(
            rows[spread_evenly(rows.shape[0], PCA_ROWS)]
        )
        names = [
            f"principal component {at + 1} ({share:.0%} of the variance)"
            for at, share in enumerate(pca.explained_variance_ratio_)
        ]
        note = f"{n_features:,} features projected by PCA; regions are those in that plane"
        return cls(
            model,
            pca.transform(rows),
            names,
            lambda p: like_X(pca.inverse_transform(p)),
            n_features,
            note,
        )

    def grid(self) -> list[NDArray]:
        side = int(np.clip(np.sqrt(GRID_VALUES / self.n_features), COARSEST_SIDE, GRID_SIDE))
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        rim = 0.08 * np.where(high > low, high - low, 1.0)
        return list(np.meshgrid(*np.linspace(low - rim, high + rim, side).T))

    def evaluate(self, method: str, grid: list[NDArray]) -> NDArray:
        points = np.column_stack([axis.ravel() for axis in grid])
        pieces = np.array_split(
            points, min(len(points), 1 + len(points) * self.n_features // PIECE_VALUES)
        )
        values = np.concatenate([getattr(self.model, method)(self.lift(piece)) for piece in pieces])
        return values.reshape(grid[0].shape)
