"""Fitting the models whose problems are linear: on the features, or on Nyström's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsmo._matrix import Matrix, rows_of
from fastsmo._operators.computed import ComputedOperator
from fastsmo._operators.design import Design, RowDesign
from fastsmo._operators.landmarks import LandmarkDesign
from fastsmo._planner import checked
from fastsmo._progress import Progress
from fastsmo._solvers.linear.crammer_singer import JointLoss
from fastsmo._solvers.linear.lasso import minimise_l1
from fastsmo._solvers.linear.loss import Loss, Outcome, RowLoss, Stopping, make_terms
from fastsmo._solvers.linear.methods import minimise
from fastsmo._solvers.spread import median_and_spread
from fastsmo._threads import Workers, serial_blas
from fastsmo._training.codings import Targets
from fastsmo._training.model import KernelDecision, LinearDecision, Model, Report
from fastsmo.kernels import Kernel

DECISION_TOL = 1e-3  # for a Nyström model, as for the exact estimators by default
NEGLIGIBLE_COST = 1e-100  # stands in for zero, which the losses would divide by


@dataclass(frozen=True)
class LinearSpecification:
    C: float
    stopping: Stopping
    workers: Workers
    title: str = ""  # of a progress bar, if one is wanted
    epsilon: float | None = None  # of a regressor
    is_squared: bool = False
    is_l1: bool = False
    is_joint: bool = False  # Crammer and Singer's loss
    bias: float = 0.0  # the constant feature


def _losses(
    design: Design, coding: Any, y: NDArray, costs: NDArray, spec: LinearSpecification
) -> list[Callable[[], Loss]]:
    """A loss for each machine, each made when its turn comes.

    As in LIBLINEAR, with over two classes a class's weight counts only in its own problem.
    """
    if spec.epsilon is not None:
        terms = make_terms(y, costs, epsilon=spec.epsilon, squared=spec.is_squared)
        return [partial(RowLoss, design, terms, costs)]
    labels, class_weights = y, coding.class_weight

    def against_rest(label: int) -> Loss:
        own = labels == label
        weights = class_weights[labels] if len(class_weights) == 2 else 1.0
        weighted = costs * np.where(own, class_weights[label], weights)
        weighted = np.maximum(weighted, NEGLIGIBLE_COST)
        terms = make_terms(np.where(own, 1.0, -1.0), weighted, squared=spec.is_squared)
        return RowLoss(design, terms, weighted)

    positives = [1] if len(class_weights) == 2 else range(len(class_weights))
    return [partial(against_rest, label) for label in positives]


def _solve(
    losses: Sequence[Callable[[], Loss]], method: Callable, spec: LinearSpecification
) -> tuple[NDArray, Report]:
    """The weights of each problem."""

    def run(make_loss: Callable[[], Loss]) -> Outcome:
        outcome = method(make_loss(), goal=spec.stopping)
        progress.finish()
        return outcome

    with serial_blas(), Progress(bool(spec.title), spec.title, len(losses)) as progress:
        weights, n_iter, converged = zip(*spec.workers.map(run, losses), strict=True)
    return np.array(weights), Report(max(n_iter), None if all(converged) else 1)


def fit_nystroem(
    X: Matrix, targets: Targets, kernel: Kernel, landmarks: NDArray, spec: LinearSpecification
) -> Model:
    """A linear problem on Nyström's features, turned into a kernel model on the landmarks."""
    (coding, values, weights), workers = targets, spec.workers
    if kernel.is_learned:
        raise ValueError("A Nyström model cannot fit the kernel Learned. Give it a plain sum.")
    rows, labels = np.flatnonzero(weights), coding.groups(values)
    landmarks = landmarks[np.lexsort([landmarks, labels[landmarks]])]
    operator = checked(ComputedOperator(kernel.centred().evaluator(X), X, workers), kernel)
    design = LandmarkDesign(operator, rows, landmarks, kernel.is_psd, workers)
    y, shift, unit = values[rows], 0.0, 1.0
    if spec.epsilon is not None:  # the intercept is penalised, so it starts from the best constant
        shift = float(np.quantile(y, 0.5, weights=weights[rows], method="inverted_cdf"))
        y, unit = y - shift, min(1.0, median_and_spread(y)[1])
    losses = _losses(design, coding, y, spec.C * weights[rows], spec)
    solution, report = _solve(losses, minimise, spec)
    terms, coefficients = solution @ design.whitening.T, np.zeros((len(losses), len(landmarks)))
    coefficients[:, design.order] = terms[:, :-1]
    parts = landmarks, labels[landmarks], X[landmarks].astype(float), sp.csr_array(coefficients)
    decision = KernelDecision(kernel, *parts, terms[:, -1] + shift, DECISION_TOL * unit)
    return Model(decision.about(operator.origin), coding, report)


def fit_linear(X: Matrix, targets: Targets, spec: LinearSpecification) -> Model:
    coding, values, weights = targets
    rows = np.flatnonzero(weights * coding.class_weight[values] if spec.is_joint else weights)
    design = RowDesign(rows_of(X), X.shape[1], spec.bias, spec.workers).take(rows)
    y, costs = values[rows], spec.C * weights[rows]
    is_joint = spec.is_joint and coding.n_classes > 2
    if is_joint:
        losses: list = [
            partial(JointLoss, design, y, coding.n_classes, costs * coding.class_weight[y])
        ]
    else:  # with two classes, w₁ = -w₀ makes the joint loss a hinge in w₁ - w₀, at 2 C
        losses = _losses(design, coding, y, costs * (1 + spec.is_joint), spec)
    method = partial(minimise_l1, X=X, rows=rows) if spec.is_l1 else minimise
    solution, report = _solve(losses, method, spec)
    solution = solution.reshape(-1, coding.n_classes).T if is_joint else solution
    intercept = spec.bias * solution[:, -1] if spec.bias else 0.0
    return Model(LinearDecision(np.ascontiguousarray(solution[:, :-1]), intercept), coding, report)
