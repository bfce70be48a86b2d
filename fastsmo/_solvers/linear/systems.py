"""Newton's linear systems, (I + curvature) step = -gradient: factorised, or by iteration."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from fastsmo._operators.design import Design
from fastsmo._planner import BLAS_FLOP_SECONDS

WIDEST_EXPLICIT = 2048  # unknowns; such a Hessian takes 32 MB, and 0.1 s to factorise
MOST_DENSE = 2**23  # entries of a dense copy of some rows
ITERATION_TOL = 0.03  # Newton's next step mends the rest
MOST_ITERATIONS = 500

Solver = Callable[[NDArray, NDArray], tuple[NDArray, NDArray]]


class RunningHessian:
    """Σ factor x xᵀ over a set of rows that changes little from one step to the next."""

    def __init__(self, design: Design, factors: NDArray) -> None:
        self.design, self.factors = design, factors
        self._rows = np.zeros(design.n_rows, bool)
        self._sum = np.zeros((design.width, design.width))
        self._peak = np.zeros(design.width)

    def over(self, wanted: NDArray) -> NDArray:
        added, removed = np.flatnonzero(wanted & ~self._rows), np.flatnonzero(self._rows & ~wanted)
        self._rows = wanted.copy()
        if len(added) + len(removed) < np.count_nonzero(wanted):
            for rows, sign in (added, 1.0), (removed, -1.0):
                if len(rows):
                    self._sum += sign * self.design.outer(rows, self.factors[rows])
                    self._peak = np.maximum(self._peak, self._sum.diagonal())
            # What has mostly cancelled is mostly rounding, unless it is small beside the identity.
            if np.all(self._peak < 1e6 * (np.abs(self._sum.diagonal()) + self.factors.mean())):
                return self._sum
        rows = np.flatnonzero(wanted)
        self._sum = self.design.outer(rows, self.factors[rows])
        self._peak = self._sum.diagonal().copy()
        return self._sum


def factorise(matrix: NDArray) -> NDArray:
    """Cholesky's lower factor. The diagonal is raised, in place, until it outweighs rounding."""
    if not np.isfinite(matrix.diagonal()).all():
        raise too_large()
    diagonal, jitter = np.einsum("ii->i", matrix), 1e-14
    while jitter < 1e3:
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            sizes = np.abs(diagonal)
            diagonal += jitter * (sizes + jitter * sizes.max()) + 1e-300
            jitter *= 100
    raise too_large()


def too_large() -> ValueError:
    return ValueError("The values of X, y or C are so large that they overflow. Scale them down.")


def solve_explicit(curvature: NDArray, penalty: NDArray, vector: NDArray) -> NDArray:
    """Solves (diag(penalty) + curvature) x = vector, and overwrites `curvature`."""
    np.einsum("ii->i", curvature)[:] += penalty
    return cho_solve((factorise(curvature).T, False), vector, check_finite=False)


def factorising_seconds(n_rows: int, width: int) -> tuple[float, float]:
    """The time of `factorised` among the features, and among the rows. Infinite if too large."""
    by_features, by_rows = (
        size**2 * (other + size) * BLAS_FLOP_SECONDS if size <= WIDEST_EXPLICIT else np.inf
        for size, other in ((width, n_rows), (n_rows, width))
    )
    return by_features, by_rows if n_rows * width <= MOST_DENSE else np.inf


def factorised(design: Design, factors: NDArray, penalty: NDArray) -> Solver:
    """Solves (diag(penalty) + Σ factor x xᵀ) step = vector + Σ pull x, for any vector and pulls.

    It gives the step, and its score for each row.
    """
    rows = np.arange(design.n_rows)
    if np.argmin(factorising_seconds(design.n_rows, design.width)) == 0:
        factor = factorise(design.outer(rows, factors) + np.diag(penalty)).T, False

        def by_features(vector: NDArray, pulls: NDArray) -> tuple[NDArray, NDArray]:
            step = cho_solve(factor, vector + design.combine(pulls), check_finite=False)
            return step, design.dot(step)

        return by_features
    root = design.dense(rows, np.ones(len(rows))) / np.sqrt(penalty)
    factor = factorise(root @ root.T + np.diag(1 / factors)).T, False

    def by_rows(vector: NDArray, pulls: NDArray) -> tuple[NDArray, NDArray]:
        """The unknowns are what is left of the pulls, pull - factor × score."""
        left = cho_solve(factor, pulls / factors - design.dot(vector / penalty), check_finite=False)
        return (vector + design.combine(left)) / penalty, (pulls - left) / factors

    return by_rows


def solve_implicit(
    curve: Callable[[NDArray], NDArray],
    diagonal: NDArray,
    penalty: NDArray,
    vector: NDArray,
    max_iter: int = MOST_ITERATIONS,
) -> tuple[NDArray, int]:
    """`solve_explicit`, roughly, by conjugate gradients; and how many iterations they took."""
    scale = 1 / np.sqrt(penalty + diagonal)
    system = LinearOperator(
        (len(vector), len(vector)),
        lambda x: scale * (penalty * scale * x + curve(scale * x)),
        dtype=float,
    )
    steps: list = []
    step, _ = cg(
        system, scale * vector, rtol=ITERATION_TOL, maxiter=max_iter, callback=steps.append
    )
    return scale * step, len(steps)
