"""A smaller model: fewer vectors, whose coefficients are refitted to the original's values."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from fastsmo._inspection.pipelines import unwrap_kernel_model
from fastsmo._models import multiclass
from fastsmo._models.batches import in_batches
from fastsmo._models.model import KernelModel
from fastsmo._models.reserve import stack
from fastsmo._solvers.gram import ComputedGram
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.linear.blas import serial_blas
from fastsmo._solvers.linear.landmarks import REDUNDANT, LandmarkDesign
from fastsmo._solvers.linear.systems import solve_explicit
from fastsmo._solvers.matrix import Matrix, spread_evenly
from fastsmo._solvers.tiling import padded
from fastsmo._solvers.workers import Workers

CANDIDATES_PER_VECTOR, FEWEST_CANDIDATES = 4, 1000  # the choice takes candidates × vectors² steps
PICKS_PER_ROUND = 32  # are drawn from the best few, which turns those steps into matrix products
RIDGE = 1e-6  # for each row, on the function's norm: it only matters where X has no rows
FAR = 3.0  # times a typical value: a class's rows beyond this hardly count in the refit
OF_THE_OPTIMUM = ("kkt_gap_", "objective_", "gap_history_", "_is_bounded", "_kept", "_reserve")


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
    if svm._model.kernel is None:
        raise ValueError("compress needs a built-in kernel, as it computes new kernel values.")
    if not (isinstance(max_vectors, Integral) and max_vectors > 0):
        raise ValueError(f"max_vectors must be a positive whole number, but is {max_vectors!r}.")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, but is {np.dtype(dtype)}.")
    rows, svm = svm._rows_to_predict(rows), copy.copy(svm)
    if svm._takes_any_width:  # its vectors have nothing beyond their own width
        rows = rows[:, : svm.n_features_in_]
    smaller = copy.deepcopy(svm)
    with np.errstate(over="ignore"):
        fitted = replace(smaller._model, vectors=smaller._model.vectors.astype(dtype))
    if fitted.is_linear and len(fitted.intercept) <= min(max_vectors, len(fitted.support)):
        fitted = _as_weights(svm, rows, dtype)
    elif len(fitted.support) > max_vectors or not _rounds_harmlessly(svm._model, fitted, rows):
        with Workers(svm.n_jobs) as workers, serial_blas():
            fitted = _reduce(svm, fitted, rows, min(max_vectors, len(fitted.support)), workers)
    for name in OF_THE_OPTIMUM:
        vars(smaller).pop(name, None)
    smaller._adopt(fitted)
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return Pipeline([*copy.deepcopy(model.steps[:-1]), (model.steps[-1][0], smaller)])
    return smaller


def _rounds_harmlessly(exact: KernelModel, rounded: KernelModel, rows: Matrix) -> bool:
    probe, workers = rows[spread_evenly(rows.shape[0], 256)], Workers()
    return bool(
        np.abs(exact.decide(probe, workers) - rounded.decide(probe, workers)).max() < 10 * exact.tol
    )


def _as_weights(svm: Any, rows: Matrix, dtype: DTypeLike) -> KernelModel:
    """A linear machine is exactly one vector: its weights."""
    model, n_classes = svm._model, len(svm.n_support_)
    machines = np.arange(len(model.intercept))
    labels = machines % n_classes
    if n_classes > 2 and getattr(svm, "_paired", False):
        labels = multiclass.class_pairs(n_classes)[0]
    parts = model.support[machines], labels, model.coef.astype(dtype)
    identity = sp.eye_array(len(machines), format="csr")
    small = KernelModel(model.kernel, *parts, identity, model.intercept.copy(), model.tol)
    if dtype != np.float64:  # the weights' rounding then counts only from the rows' middle
        middle = Layout.of(rows).origin_row()
        small.intercept[:] += model.weights_at(middle) - small.weights_at(middle)
    return small


def _reduce(svm: Any, model: KernelModel, rows: Matrix, size: int, workers: Workers) -> KernelModel:
    assert model.kernel
    n_vectors, both = len(model.support), stack([model.vectors, rows])
    layout, kernel = Layout.of(both), replace(model.kernel, centred=False)
    gram = ComputedGram(both, layout, kernel, np.float64, workers)
    chosen = _choose(gram, svm._model, size, workers)
    n_classes = len(svm.n_support_)
    n_machines, pairs, predicted = len(model.intercept), None, np.zeros(0)
    if n_classes > 2 and getattr(svm, "_paired", False):  # a pair has its own vectors and rows
        pairs = np.column_stack(multiclass.class_pairs(n_classes))
        predicted = in_batches(rows, svm._width(), lambda batch: svm._labels(batch, workers))
    coefficients, intercept = np.zeros((n_machines, len(chosen))), model.intercept.copy()

    def refit(machine: int) -> None:
        own, near = np.arange(len(chosen)), np.arange(rows.shape[0])
        if pairs is not None:
            own = np.flatnonzero(np.isin(model.labels[chosen], pairs[machine]))
            near = np.flatnonzero(np.isin(predicted, pairs[machine]))
        terms = svm._model.coefficients[[machine]]
        if terms.nnz == 0:
            return
        near = np.concatenate(
            [terms.indices[: 0 if len(near) > len(own) else None], n_vectors + near]
        )
        single = replace(svm._model, coefficients=terms, intercept=intercept[[machine]])
        values = single.decide(both[near], workers)[0]
        weights = np.ones(len(near))
        if not is_regressor(svm):  # labels are decided where the values are near zero
            weights /= 1 + (FAR * values / (np.abs(values).mean() or 1.0)) ** 2
        coefficients[machine, own], intercept[machine] = _least_squares(
            gram, near, chosen[own], values, weights
        )

    workers.map(refit, range(n_machines))
    parts = model.support[chosen], model.labels[chosen], model.vectors[chosen]
    return KernelModel(model.kernel, *parts, sp.csr_array(coefficients), intercept, model.tol)


def _least_squares(
    gram: ComputedGram, rows: NDArray, vectors: NDArray, values: NDArray, weights: NDArray
) -> tuple[NDArray, float]:
    coefficients, mean = np.zeros(len(vectors)), float(np.average(values, weights=weights))
    if len(vectors) == 0:
        return coefficients, mean
    design = LandmarkDesign(gram, rows, vectors)
    penalty = np.full(
        design.width, RIDGE * weights.mean() * min(1.0, np.abs(gram.diagonal[vectors]).mean())
    )
    hessian = design.outer(np.arange(len(rows)), weights)
    terms = design.whitening @ solve_explicit(
        hessian, penalty, design.combine(weights * (values - mean))
    )
    coefficients[design.order] = terms[:-1]
    return coefficients, mean + terms[-1]


def _choose(gram: ComputedGram, model: KernelModel, size: int, workers: Workers) -> NDArray:
    """The vectors that, one after another, add most to the part of w that they span.

    This is a Cholesky factorisation, pivoted on each candidate's unexplained value f² / K(x, x).
    """
    n_candidates = max(FEWEST_CANDIDATES, CANDIDATES_PER_VECTOR * size)
    candidates = spread_evenly(len(model.support), n_candidates)
    values = model.decide(gram.X[candidates], workers) - model.intercept[:, None]
    left, least = gram.diagonal[candidates], REDUNDANT * np.abs(gram.diagonal[candidates]).max()
    squared = None
    if not gram.kernel.is_psd:  # K Kᵀ is, and makes this a least-squares choice among K's columns
        squared = np.empty((len(candidates), padded(len(candidates))))
        gram.write(squared, np.arange(len(candidates)), candidates, candidates)
        squared = squared[:, : len(candidates)]
        values, squared = values @ squared, squared @ squared
        left, least = squared.diagonal().copy(), REDUNDANT**1.5 * squared.diagonal().max()
    factor = np.empty((size, len(candidates)))
    chosen: list[int] = []
    while len(chosen) < size and (left > least).any():
        gains = np.where(
            left > least, np.square(values).sum(axis=0) / np.maximum(left, least), -1.0
        )
        best, first = np.argsort(-gains)[: 2 * PICKS_PER_ROUND], len(chosen)
        rows = np.empty((len(best), padded(len(candidates))))
        if squared is None:
            gram.write(rows, np.arange(len(best)), candidates[best], candidates)
        else:
            rows = squared[best]
        rows = rows[:, : len(candidates)] - factor[:first, best].T @ factor[:first]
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
