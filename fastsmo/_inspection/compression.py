"""A smaller model: fewer vectors, whose coefficients are refitted to the original's values."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import model_of, rows_for, with_model
from fastsmo._inspection.pipelines import unwrap_kernel_model
from fastsmo._matrix import Matrix, spread_evenly, stack
from fastsmo._operators.computed import ComputedOperator
from fastsmo._operators.landmarks import REDUNDANT, LandmarkDesign
from fastsmo._operators.layout import Layout
from fastsmo._solvers.linear.systems import solve_explicit
from fastsmo._threads import Workers, serial_blas
from fastsmo._training import multiclass
from fastsmo._training.model import KernelDecision, Model, Report

CANDIDATES_PER_VECTOR, FEWEST_CANDIDATES = 4, 1000  # the choice takes candidates × vectors² steps
PICKS_PER_ROUND = 32  # are drawn from the best few, which turns those steps into matrix products
RIDGE = 1e-6  # for each row, on the function's norm: it only matters where X has no rows
FAR = 3.0  # times a typical value: a class's rows beyond this hardly count in the refit


def compress(model: Any, X: Any, max_vectors: int, dtype: DTypeLike = np.float64) -> Any:
    """Make a model with fewer support vectors, and nearly the same predictions.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted estimator with a built-in kernel, alone or at the end of a pipeline.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Rows like those to be predicted, such as the training rows. No labels are needed.
    max_vectors : int
        The most vectors to keep. Prediction time is about proportional to it.
    dtype : {np.float64, np.float32}, default=np.float64
        How the vectors are stored. float32 halves their size.

    Returns
    -------
    estimator or Pipeline
        A new model of the same class, which predicts, saves and exports like any other. It is no
        longer the optimum of a problem, so `diagnose` and `partial_fit` refuse it.
    """
    svm, rows = unwrap_kernel_model(model, X, "compress")
    if not svm.kernel_.has_vectors:
        raise ValueError("compress needs a built-in kernel, as it computes new kernel values.")
    if not (isinstance(max_vectors, Integral) and max_vectors > 0):
        raise ValueError(f"max_vectors must be a positive whole number, but is {max_vectors!r}.")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, but is {np.dtype(dtype)}.")
    rows, svm = rows_for(svm, rows, reset=False), copy.deepcopy(svm)
    original = model_of(svm)
    if (exact := original.decision).any_width:  # its vectors have nothing beyond their own width
        rows = rows[:, : svm.n_features_in_]
    with np.errstate(over="ignore"):
        fitted = replace(exact, vectors=exact.vectors.astype(dtype))
    if fitted.kernel.is_linear and len(fitted.intercept) <= min(max_vectors, len(fitted.support)):
        fitted = _as_weights(original, rows, dtype)
    elif len(fitted.support) > max_vectors or not _rounds_harmlessly(exact, fitted, rows):
        with Workers(svm.n_jobs) as workers, serial_blas():
            fitted = _reduce(original, fitted, rows, min(max_vectors, len(fitted.support)), workers)
    report = Report(*original.report[:4])  # the rest is about the optimum
    smaller = with_model(svm, Model(fitted, original.coding, report))
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return Pipeline([*copy.deepcopy(model.steps[:-1]), (model.steps[-1][0], smaller)])
    return smaller


def _rounds_harmlessly(exact: KernelDecision, rounded: KernelDecision, rows: Matrix) -> bool:
    probe, workers = rows[spread_evenly(rows.shape[0], 256)], Workers()
    first, second = (own.decisions(probe, workers).exact() for own in (exact, rounded))
    return bool(np.abs(first - second).max() < 10 * exact.tol)


def _as_weights(original: Model, rows: Matrix, dtype: DTypeLike) -> KernelDecision:
    """A linear machine is exactly one vector: its weights."""
    model, n_classes = original.decision, original.coding.n_classes
    machines = np.arange(len(model.intercept))
    labels = machines % n_classes
    if n_classes > 2 and original.coding.is_paired:
        labels = multiclass.class_pairs(n_classes)[0]
    parts = model.support[machines], labels, model.coef.astype(dtype)
    identity = sp.eye_array(len(machines), format="csr")
    small = KernelDecision(model.kernel, *parts, identity, model.intercept.copy(), model.tol)
    small = replace(small, any_width=model.any_width, base_in_doubt=model.base_in_doubt)
    if dtype != np.float64:  # the weights' rounding then counts only from the rows' middle
        middle = Layout.of(rows).origin_row()
        small.intercept[:] += model.weights_at(middle) - small.weights_at(middle)
    return small


def _reduce(
    original: Model, model: KernelDecision, rows: Matrix, size: int, workers: Workers
) -> KernelDecision:
    n_vectors, both = len(model.support), stack([model.vectors, rows])
    operator = ComputedOperator(model.kernel.evaluator(both), both, workers)
    exact, coding = original.decision, original.coding
    chosen = _choose(operator, exact, size, workers)
    n_machines, pairs, predicted = len(model.intercept), None, np.zeros(0)
    if coding.n_classes > 2 and coding.is_paired:  # a pair has its own vectors and rows
        pairs = np.column_stack(multiclass.class_pairs(coding.n_classes))
        predicted = original.answer(coding.indices, rows, workers)
    coefficients, intercept = np.zeros((n_machines, len(chosen))), model.intercept.copy()

    def refit(machine: int) -> None:
        own, near = np.arange(len(chosen)), np.arange(rows.shape[0])
        if pairs is not None:
            own = np.flatnonzero(np.isin(model.labels[chosen], pairs[machine]))
            near = np.flatnonzero(np.isin(predicted, pairs[machine]))
        terms = exact.coefficients[[machine]]
        if terms.nnz == 0:
            return
        near = np.concatenate(
            [terms.indices[: 0 if len(near) > len(own) else None], n_vectors + near]
        )
        single = replace(exact, coefficients=terms, intercept=intercept[[machine]])
        values = single.decisions(both[near], workers).exact()[0]
        weights = np.ones(len(near))
        if not coding.is_regression:  # labels are decided where the values are near zero
            weights /= 1 + (FAR * values / (np.abs(values).mean() or 1.0)) ** 2
        intercept[machine] = mean = np.average(values, weights=weights)
        if len(own):
            design = LandmarkDesign(operator, near, chosen[own], model.kernel.is_psd, workers)
            terms = _least_squares(design, values - mean, weights)
            coefficients[machine, own[design.order]] = terms[:-1]
            intercept[machine] += terms[-1]

    workers.map(refit, range(n_machines))
    kept = {name: getattr(model, name)[chosen] for name in ("support", "labels", "vectors")}
    return replace(
        model, **kept, coefficients=sp.csr_array(coefficients), intercept=intercept, origin=None
    )


def _least_squares(design: LandmarkDesign, values: NDArray, weights: NDArray) -> NDArray:
    size = min(1.0, np.abs(design.operator.diagonal[design.landmarks]).sum() / design.width)
    penalty = np.full(design.width, RIDGE * weights.mean() * size)
    hessian = design.outer(np.arange(len(values)), weights)
    return design.whitening @ solve_explicit(hessian, penalty, design.combine(weights * values))


def _choose(
    operator: ComputedOperator, model: KernelDecision, size: int, workers: Workers
) -> NDArray:
    """The vectors that, one after another, add most to the part of w that they span.

    This is a Cholesky factorisation, pivoted on each candidate's unexplained value f² / K(x, x).
    """
    n_candidates = max(FEWEST_CANDIDATES, CANDIDATES_PER_VECTOR * size)
    candidates = spread_evenly(len(model.support), n_candidates)
    values = model.decisions(operator.X[candidates], workers).exact() - model.intercept[:, None]
    left = operator.diagonal[candidates]
    least = REDUNDANT * np.abs(left).max()
    squared = None
    if not model.kernel.is_psd:  # K Kᵀ is, and makes this a least-squares choice among K's columns
        squared = operator.entries(candidates, candidates, workers)
        values, squared = values @ squared, squared @ squared
        left, least = squared.diagonal().copy(), REDUNDANT**1.5 * squared.diagonal().max()
    factor = np.empty((size, len(candidates)))
    chosen: list[int] = []
    while len(chosen) < size and (left > least).any():
        gains = np.where(
            left > least, np.square(values).sum(axis=0) / np.maximum(left, least), -1.0
        )
        best, first = np.argsort(-gains)[: 2 * PICKS_PER_ROUND], len(chosen)
        if squared is None:
            rows = operator.entries(candidates[best], candidates, workers)
        rows = (rows if squared is None else squared[best]) - factor[:first, best].T @ factor[
            :first
        ]
        for _ in range(min(PICKS_PER_ROUND, size - first, 1 + first // 4)):
            gains = np.square(values[:, best]).sum(axis=0) / np.maximum(left[best], least)
            at = np.where(left[best] > least, gains, -1.0).argmax()
            if not left[pivot := best[at]] > least:
                break
            recent, root = factor[first : len(chosen)], np.sqrt(left[pivot])
            line = factor[len(chosen)] = (rows[at] - recent[:, pivot] @ recent) / root
            values -= np.outer(values[:, pivot] / root, line)
            left -= line**2
            left[pivot] = 0.0
            chosen.append(pivot)
    return np.sort(candidates[chosen])
