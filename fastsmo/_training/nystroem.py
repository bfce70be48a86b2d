"""Fitting a linear problem on Nyström's features, as a kernel model on the landmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from fastsmo._matrix import Matrix
from fastsmo._operators.computed import ComputedOperator
from fastsmo._operators.landmarks import LandmarkDesign
from fastsmo._planner import checked
from fastsmo._solvers.spread import median_and_spread
from fastsmo._threads import serial_blas
from fastsmo._training.codings import Targets
from fastsmo._training.linear import LinearSpecification
from fastsmo._training.model import KernelDecision, Model
from fastsmo.kernels import Kernel

DECISION_TOL = 1e-3  # as for the exact estimators by default


@dataclass(frozen=True, kw_only=True)
class NystroemSpecification(LinearSpecification):
    kernel: Kernel
    n_components: int
    seed: Any
    names: NDArray | None = None  # of the columns

    def path(
        self, X: Matrix, targets: Targets, costs: Sequence[float], start: Model | None = None
    ) -> Iterator[Model]:
        kernel, workers = self.kernel.fitted(X, self.names), self.workers
        if kernel.is_learned:
            raise ValueError("A Nyström model cannot fit the kernel Learned. Give it a plain sum.")
        rows, labels = np.flatnonzero(targets.weights), targets.coding.groups(targets.values)
        landmarks = check_random_state(self.seed or 0).permutation(rows)[: self.n_components]
        landmarks = landmarks[np.lexsort([landmarks, labels[landmarks]])]
        with serial_blas():
            operator = checked(ComputedOperator(kernel.centred().evaluator(X), X, workers), kernel)
            design = LandmarkDesign(operator, rows, landmarks, kernel.is_psd, workers)
        own, shifts, unit, solved = targets.take(rows), np.zeros(1), 1.0, None
        if self.epsilon is not None:  # the intercept is penalised, so it starts from the median
            shifts = np.array([*map(_median, parts := own.parts())])
            unit = min(1.0, *(median_and_spread(part.values)[1] for part in parts))
            own = own._replace(values=own.values - shifts)
        vectors = landmarks, labels[landmarks], X[landmarks].astype(float)
        for C in costs:
            solved, report = replace(self, C=C, keeps_duals=len(costs) > 1).solve(
                design, own, solved
            )
            terms = solved.weights @ design.whitening.T
            coefficients = np.zeros((len(terms), len(landmarks)))
            coefficients[:, design.order] = terms[:, :-1]
            function = sp.csr_array(coefficients), terms[:, -1] + shifts, DECISION_TOL * unit
            decision = KernelDecision(kernel, *vectors, *function).about(operator.origin)
            yield Model(decision, targets.coding, report)


def _median(targets: Targets) -> float:
    return float(np.quantile(targets.values, 0.5, weights=targets.weights, method="inverted_cdf"))
