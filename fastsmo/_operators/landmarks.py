"""Nyström's features, K(x, landmarks) L⁻ᵀ with L Lᵀ = K(landmarks, landmarks), never held whole.

See Williams and Seeger, "Using the Nyström method to speed up kernel machines" (2001).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from fastsmo._matrix import cut, padded
from fastsmo._operators.design import MOST_PARTS, PIECE_ENTRIES, Design
from fastsmo._threads import Workers

# A landmark that the others explain to this share adds only rounding, and gets no weight.
REDUNDANT = 1e-8
HELD_BYTES = 2**29  # up to this size, the kernel values are computed once and kept


def _by_cholesky(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """The landmarks that are not redundant, and L⁻ᵀ. Each is measured against its own length."""
    lengths = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    lengths[lengths.argmax()] *= 0.999  # so that an outlier comes first, and gets one feature
    lengths[lengths == 0] = np.inf
    factor, pivots, rank, _ = lapack.dpstrf(matrix / lengths / lengths[:, None], REDUNDANT)
    order = pivots[:rank] - 1
    inverse = lapack.dtrtri(np.triu(factor[:rank, :rank]))[0] if rank else np.zeros((0, 0))
    return order, inverse / lengths[order, None]


def _by_eigenvalues(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """The same where eigenvalues may be negative. Their sizes serve, so none is dropped."""
    values, vectors = np.linalg.eigh(matrix)
    sizes = np.where(np.abs(values) > REDUNDANT * np.abs(values).max(), np.abs(values), np.inf)
    return np.arange(len(matrix)), vectors / np.sqrt(sizes)


class LandmarkDesign(Design):
    """The rows `rows` of a float64 `ComputedOperator`, as features over its rows `landmarks`."""

    def __init__(
        self, operator: Any, rows: NDArray, landmarks: NDArray, is_psd: bool, workers: Workers
    ) -> None:
        self.operator, self.rows, self.workers, self.n_rows = operator, rows, workers, len(rows)
        among = operator.entries(landmarks, landmarks, workers)
        self.order, whitening = (_by_cholesky if is_psd else _by_eigenvalues)(among)
        rank = len(self.order)
        self.landmarks, self.width = landmarks[self.order], rank + 1
        # From kernel values and a constant, to features and the same constant.
        self.whitening = np.eye(self.width)
        self.whitening[:-1, :-1] = whitening
        self._held = None
        if 0 < 8 * len(rows) * padded(rank) <= HELD_BYTES:
            self._held = operator.entries(rows, self.landmarks, workers)

    def dot(self, weights: NDArray) -> NDArray:
        terms = self.whitening @ weights
        if (held := self._held) is None:
            return (
                self.operator.matvec(self.landmarks, terms[:-1], self.rows, self.workers)
                + terms[-1]
            )
        return (
            np.concatenate(self.workers.map(lambda s: held[s] @ terms[:-1], self._parts))
            + terms[-1]
        )

    def combine(self, factors: NDArray) -> NDArray:
        if (held := self._held) is None:
            used = np.flatnonzero(factors)
            sums = self.operator.matvec(
                self.rows[used], factors[used], self.landmarks, self.workers
            )
        else:
            sums = np.sum(self.workers.map(lambda s: factors[s] @ held[s], self._parts), axis=0)
        return np.append(sums, factors.sum()) @ self.whitening

    def dense(self, rows: NDArray, factors: NDArray) -> NDArray:
        """Before whitening, which `outer` applies to the rows or to their sum."""
        length = padded(self.width)
        piece = self.workers.scratch("dense", len(rows) * length, np.float64).reshape(-1, length)
        if self._held is None:
            places = np.arange(len(rows))
            self.operator.write(piece, places, self.rows[rows], self.landmarks, self.workers)
        else:
            piece[:, : self.width - 1] = self._held[rows]
        piece = piece[:, : self.width]
        piece[:, -1] = 1.0
        piece *= factors[:, None]
        return piece

    def outer(self, rows: NDArray, factors: NDArray) -> NDArray:
        if len(rows) > self.width:
            return self.whitening.T @ super().outer(rows, factors) @ self.whitening
        features = self.dense(rows, np.sqrt(factors)) @ self.whitening
        return features.T @ features

    @property
    def _parts(self) -> list[slice]:
        return cut(self.n_rows, min(MOST_PARTS, 1 + self.n_rows * self.width // PIECE_ENTRIES))
