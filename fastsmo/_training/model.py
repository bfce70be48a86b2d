"""A fitted model: all that prediction, files, plots, diagnostics and compression see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._matrix import MOST_FEATURES, Matrix, as_dense, with_width
from fastsmo._operators.linear import linear_scores
from fastsmo._operators.prediction import in_batches
from fastsmo._solvers.problem import Stop
from fastsmo._threads import Workers
from fastsmo._training.codings import Decisions
from fastsmo._training.machines import Machines
from fastsmo.kernels import Kernel
from fastsmo.kernels._device import on_device

HISTORY_POINTS = 100


@dataclass(frozen=True, eq=False)
class LinearDecision:
    """Machine m gives coef[m]·x + intercept[m]."""

    coef: Matrix
    intercept: NDArray | float

    @property
    def width(self) -> int:
        """How many values prediction holds for each row."""
        return self.coef.shape[0]

    def with_constant(self, bias: float) -> NDArray:
        """The weights, and last that of a constant feature of this size."""
        constant = np.broadcast_to(self.intercept / (bias or np.inf), self.width)
        return np.column_stack([as_dense(self.coef), constant])

    def decisions(self, X: Matrix, workers: Workers) -> Decisions:
        return Decisions(_finite(linear_scores(X, self.coef.T) + self.intercept).T, workers)


@dataclass(frozen=True, eq=False)
class KernelDecision:
    """Machine m gives Σ coefficients[m, i] K(vectors[i], x) + intercept[m]."""

    kernel: Kernel
    support: NDArray  # the vectors' rows in the training set
    labels: NDArray  # their classes, rising; all zero if there are no classes
    vectors: Matrix  # empty, unless the kernel `has_vectors`
    coefficients: sp.csr_array
    intercept: NDArray
    tol: float  # decision values are within a quarter of this
    origin: sp.csr_array | None = None  # one row, from which a linear kernel's vectors are measured
    any_width: bool = False  # as a LIBSVM model does, it takes features that it lacks as zero
    base_in_doubt: bool = False  # whether its file may have counted features from 0

    @classmethod
    def of(
        cls, kernel: Kernel, X: Matrix, labels: NDArray, machines: Machines, tol: float
    ) -> "KernelDecision":
        support, coefficients = machines.matrix(labels)
        vectors = X[support].astype(float, copy=False) if kernel.has_vectors else np.zeros((0, 0))
        intercept, tol = machines.intercepts.copy(), tol * float(machines.tol_scales.min())
        return cls(kernel, support, labels[support], vectors, coefficients, intercept, tol)

    def about(self, origin: Callable[[], sp.csr_array] | None) -> "KernelDecision":
        """This function, which was fitted on rows less an operator's origin, for the rows."""
        if origin is None or (row := origin()).nnz == 0:
            return self
        moved = replace(self, origin=row, intercept=self.intercept.copy())
        moved.intercept[:] -= moved.weights_at(row)
        return moved

    def weights_at(self, row: sp.csr_array) -> NDArray:
        return self.sums.sums(row)[:, 0]

    @property
    def coef(self) -> Matrix:
        """The linear kernel's weights: (machines, features), sparse if the vectors are."""
        return self.sums.coef()

    @cached_property
    def width(self) -> int:
        return max(len(self.intercept), 0 if self.kernel.has_vectors else len(self.support))

    @cached_property
    def sums(self) -> Any:
        parts = self.vectors, self.support, self.coefficients, self.tol / 4, self.origin
        return self.kernel.sums(*parts)

    @cached_property
    def widest(self) -> "KernelDecision":
        """The same for rows with all the features that there can be. It must be sparse."""
        return replace(self, vectors=with_width(self.vectors, MOST_FEATURES))

    @cached_property
    def on_gpu(self) -> "KernelDecision":
        return replace(self, kernel=on_device(self.kernel, "cuda"))

    def decisions(self, X: Matrix, workers: Workers) -> Decisions:
        if len(self.support) == 0:
            return Decisions(np.tile(self.intercept[:, None], X.shape[0]), workers)
        is_wider = self.any_width and X.shape[1] > self.vectors.shape[1]
        return _OnDemand(self.widest if is_wider else self, X, workers)


class _OnDemand(Decisions):
    """Computes only the values that a coding asks for, and only as exactly."""

    def __init__(self, decision: KernelDecision, X: Matrix, workers: Workers) -> None:
        self.sums, self.intercept = decision.sums, decision.intercept
        self.X, self.workers = X, workers

    def exact(self) -> NDArray:
        return _finite(self.sums.sums(self.X, self.workers, None) + self.intercept[:, None])

    def rough(self) -> NDArray:
        return _finite(
            self.sums.sums(self.X, self.workers, -self.intercept) + self.intercept[:, None]
        )

    def chooser(self) -> tuple[Callable[[Any], Any], Any]:
        sum_of = self.sums.chooser(self.X, self.workers, -self.intercept)
        zeros = np.zeros(self.X.shape[0], np.intp)
        return lambda machines: _finite(sum_of(machines) + self.intercept[machines]), zeros


def _finite(values: NDArray) -> NDArray:
    if not np.isfinite(values).all():
        raise ValueError(
            "The decision values of these rows overflow. Scale them like the training rows."
        )
    return values


class Shortfall(NamedTuple):
    """The worst problem that did not converge."""

    stop: Stop
    gap: float
    n_steps: int
    tol_scale: float


class Report(NamedTuple):
    """How the fit went. A model that is not the optimum of one lacks some or all of this."""

    n_iter: Any = None
    fit_status: int | None = None
    training_shape: tuple | None = None
    cost: float | None = None  # C
    kkt_gap: NDArray | None = None
    objective: NDArray | None = None
    gap_history: NDArray | None = None
    bounded: NDArray | None = None  # whether each support vector is at a bound, in any machine
    # The rest is for warnings and warm starts, and is not stored.
    duals: list | None = None  # of each linear problem
    shortfall: Shortfall | None = None
    is_identity: bool = False  # whether the kernel matrix all but is

    @classmethod
    def of(cls, machines: Machines, cost: float) -> "Report":
        steps, shortfall = np.minimum(machines.n_steps, 2**31 - 1).astype(np.int32), None
        if len(short := machines.stops.nonzero()[0]):
            at = short[machines.gaps[short].argmax()]
            stop = Stop(machines.stops[at])
            shortfall = Shortfall(stop, machines.gaps[at], steps[at], machines.tol_scales[at])
        history = machines.history[:: -(len(machines.history) // HISTORY_POINTS + 1)][::-1].copy()
        figures = machines.gaps, machines.objectives, history
        return cls(steps, int(len(short) > 0), None, float(cost), *figures, shortfall=shortfall)


class Kept(NamedTuple):
    """Facts about the rows that a stream keeps. The support vectors come first, in order."""

    targets: NDArray
    weights: NDArray
    counts: NDArray  # how many rows of the stream each one stands for
    positions: NDArray  # in the stream

    def join(self, other: "Kept") -> "Kept":
        return Kept(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class Model:
    decision: Any  # a `KernelDecision`, or a `LinearDecision`
    coding: Any
    report: Report
    kept: Kept | None = None  # None where it cannot learn any more
    reserve: Matrix | None = None  # the kept rows that are not support vectors

    def predict(self, X: Matrix, workers: Workers) -> NDArray:
        return self.answer(self.coding.predict, X, workers)

    def scores(self, X: Matrix, workers: Workers) -> NDArray:
        return self.answer(self.coding.scores, X, workers)

    def probabilities(self, X: Matrix, workers: Workers) -> NDArray:
        return self.answer(lambda decisions: decisions.probabilities(self.coding), X, workers)

    def answer(self, rule: Callable[[Decisions], NDArray], X: Matrix, workers: Workers) -> NDArray:
        decision = self.decision
        return in_batches(X, decision.width, lambda rows: rule(decision.decisions(rows, workers)))
