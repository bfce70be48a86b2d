"""Folds that each lack only a few rows, and so differ little from one fit on all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._operators.base import Operator, weights_of
from fastsmo._solvers.decomposition import Settings
from fastsmo._training.codings import Targets
from fastsmo._training.fit import Specification, solve
from fastsmo._training.warm_starts import FoldWarmStart
from fastsmo.model_selection._study import Fold

FEWEST_FOLDS, LEAST_SHARE = 20, 0.95  # of the rows, in each fold
MOST_VALUES = 2**20  # machines × rows


def lack_few_rows(folds: Sequence[Fold], n_rows: int, n_machines: int) -> bool:
    is_worth_it = len(folds) >= FEWEST_FOLDS and n_machines * n_rows <= MOST_VALUES
    return is_worth_it and all(
        fold.y is folds[0].y and len(fold.train) >= LEAST_SHARE * n_rows for fold in folds
    )


@dataclass(frozen=True)
class FullSolution:
    targets: Targets
    operator: Operator  # in float64
    coefficients: NDArray  # (machines, rows)
    outputs: NDArray  # their products with K
    intercepts: NDArray
    can_stay: bool  # whether it is also the solution without the rows that support nothing
    settings: Settings

    @classmethod
    def of(
        cls, operator: Operator, targets: Targets, spec: Specification, is_balanced: bool
    ) -> "FullSolution":
        problems, workers, n_rows = targets.problems(), spec.settings.workers, len(targets.weights)
        machines = solve(operator, problems, spec.formulation, spec.settings)
        (support, matrix), double = machines.matrix(), operator.in_double(workers)
        coefficients = np.zeros((len(problems.sizes), n_rows))
        coefficients[:, support] = matrix.toarray()
        outputs = double.matmat(support, weights_of(matrix), np.arange(n_rows), workers)
        # With no free vector, any row may set the intercept.
        is_free = coefficients != 0
        is_free[:, machines.bounded] = False
        can_stay = spec.formulation.ignores_idle_rows and not (is_balanced or spec.random)
        can_stay = can_stay and is_free.any(axis=1).all() and not machines.stops.any()
        return cls(
            targets, double, coefficients, outputs, machines.intercepts, can_stay, spec.settings
        )

    def is_unchanged_by(self, train: NDArray) -> bool:
        """Whether training on these rows gives this very solution."""
        counts = np.bincount(train, minlength=self.outputs.shape[1])
        return bool(self.can_stay and not self.coefficients[:, counts != 1].any())

    def values(self, rows: NDArray) -> NDArray:
        """(rows, machines)."""
        return self.outputs[:, rows].T + self.intercepts

    def start(self, folds: Sequence[Targets]) -> FoldWarmStart:
        """For these folds' problems, end to end."""
        gone = np.vstack([self.coefficients * (own.weights == 0) for own in folds])
        rows, everywhere = np.flatnonzero(gone.any(axis=0)), np.arange(gone.shape[1])
        terms, repeats = weights_of(sp.csr_array(gone[:, rows])), (len(folds), 1)
        change = self.operator.matmat(rows, terms, everywhere, self.settings.workers)
        coefficients, outputs = (np.tile(own, repeats) for own in (self.coefficients, self.outputs))
        return FoldWarmStart(coefficients - gone, outputs - change)
