"""Newton's linear systems, (I + curvature) step = -gradient: factorised, or by iteration."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from fastsmo._solvers.linear.design import Design

WIDEST_EXPLICIT = 2048  # unknowns; such a Hessian takes 32 MB, and 0.1 s to factorise
ITERATION_TOL = 0.03  # Newton's next step mends the rest
MOST_ITERATIONS = 500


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
            diagonal += jitter * np.abs(diagonal) + 1e-300
            jitter *= 100
    raise too_large()


def too_large() -> ValueError:
    return ValueError("The values of X, y or C are so large that they overflow. Scale them down.")


def solve_explicit(curvature: NDArray, penalty: NDArray, vector: NDArray) -> NDArray:
    """Solves (diag(penalty) + curvature) x = vector, and overwrites `curvature`."""
    np.einsum("ii->i", curvature)[:] += penalty
    return cho_solve((factorise(curvature).T, False), vector, check_finite=False)


def solve_implicit(
    curve: Callable[[NDArray], NDArray], diagonal: NDArray, penalty: NDArray, vector: NDArray
) -> NDArray:
    """The same, roughly, by conjugate gradients. `diagonal` is the curvature's."""
    scale = 1 / np.sqrt(penalty + diagonal)
    system = LinearOperator(
        (len(vector), len(vector)),
        lambda x: scale * (penalty * scale * x + curve(scale * x)),
        dtype=float,
    )
    return scale * cg(system, scale * vector, rtol=ITERATION_TOL, maxiter=MOST_ITERATIONS)[0]
