"""Models as ONNX graphs of standard operators, which compute in float64.

ONNX's own SVM operators work in float32 and only vote, so they cannot give one-vs-rest, a DAG or
Nyström's models, nor the same labels near a boundary.
"""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.preprocessing import MinMaxScaler

from fastsmo._models import multiclass
from fastsmo._models.model import KernelModel
from fastsmo._models.probability import LEAST_CHANCE
from fastsmo._solvers.matrix import as_dense
from fastsmo.io._graph import Graph, Value
from fastsmo.io._steps import split_steps

MOST_ENTRIES = 250 * 10**6  # float64 constants that fit in ONNX's limit of 2 GB


def to_onnx(model: Any) -> Any:
    """Convert a fitted model to ONNX. Needs the `onnx` extra.

    Parameters
    ----------
    model : estimator or Pipeline
        What `fastsmo.save` takes, but for a precomputed kernel.

    Returns
    -------
    onnx.ModelProto
        Its input "X" is float32, of shape (n_samples, n_features). Its outputs are "prediction",
        then "probabilities" if the model has them, then "scores" if it has a `decision_function`.
    """
    scalers, svm = split_steps(model)
    graph = Graph(svm.n_features_in_)
    rows = graph.rows
    for scaler in scalers:
        rows = _scaled(rows, scaler)
    fitted: KernelModel | None = getattr(svm, "_model", None)
    if fitted is None or fitted.is_linear:
        coef = svm.coef_ if fitted is None else fitted.coef
        intercept = svm.intercept_ if fitted is None else fitted.intercept
        values = rows @ np.atleast_2d(_dense(coef)).T + np.atleast_1d(intercept)
    else:
        values = _kernel_values(rows, fitted) @ _dense(fitted.coefficients).T + fitted.intercept
    if is_classifier(svm):
        return graph.finish(type(svm).__name__, _classify(values, svm))
    score = values.column(0)
    if is_regressor(svm):
        return graph.finish(type(svm).__name__, {"prediction": score.cast(np.float32)})
    label = graph.constant([-1, 1]).take(score.above(0.0).cast(np.int64))
    return graph.finish(type(svm).__name__, {"prediction": label, "scores": score.cast(np.float32)})


def _dense(matrix: Any) -> np.ndarray:
    if np.prod(matrix.shape) > MOST_ENTRIES:
        raise ValueError(
            f"A dense {matrix.shape} matrix is past ONNX's limit of 2 GB. Use fastsmo.compress."
        )
    return as_dense(matrix).astype(float)


def _scaled(rows: Value, scaler: Any) -> Value:
    if isinstance(scaler, MinMaxScaler):
        rows = rows * scaler.scale_.astype(float) + scaler.min_.astype(float)
    else:
        rows = rows - scaler.mean_.astype(float) if getattr(scaler, "with_mean", False) else rows
        rows = rows if scaler.scale_ is None else rows / scaler.scale_.astype(float)
    low, high = getattr(scaler, "feature_range", (-1, 1))
    return rows.apply("Clip", float(low), float(high)) if getattr(scaler, "clip", False) else rows


def _kernel_values(rows: Value, model: KernelModel) -> Value:
    if (kernel := model.kernel) is None:
        raise ValueError("A precomputed kernel cannot be exported, as the model holds no rows.")
    # A model with no vectors gets no columns here, and runtimes disagree about those.
    if len(model.support) == 0:
        return rows @ np.zeros((model.vectors.shape[1], 0))
    vectors = _dense(model.vectors)
    if kernel.name == "rbf":
        origin = np.median(vectors[:: 1 + len(vectors) // 64], axis=0)
        rows, vectors = rows - origin, vectors - origin
        distances = (rows * rows).sum(1) + np.square(vectors).sum(axis=1) - rows @ (2 * vectors.T)
        return (distances * -kernel.gamma).apply("Exp")
    argument = rows @ (kernel.gamma * vectors.T) + kernel.coef0
    return (
        argument.apply("Pow", float(kernel.degree))
        if kernel.name == "poly"
        else argument.apply("Tanh")
    )


def _classify(values: Value, svm: Any) -> dict[str, Value]:
    n_classes, scores = len(svm.classes_), values
    if n_classes <= 2:  # an imported model may have one class, and then a value of zero
        scores = values.column(0)
        best = scores.above(0.0).cast(np.int64)
    elif getattr(svm, "_paired", False):
        signs, losses = multiclass.incidence(n_classes).T.toarray(), np.arange(float(n_classes))
        confidence = values @ signs
        ranked = values.apply("GreaterOrEqual", 0.0).cast(float) @ signs + losses
        ranked += confidence / ((confidence.apply("Abs") + 1.0) * 3.0)
        scores = ranked if svm.decision_function_shape == "ovr" else values
        votes = values.above(0.0).cast(float) @ signs + (losses + svm._tie_bonus())
        best = (
            _walk_dag(values, n_classes)
            if svm.multiclass == "dag"
            else (ranked if svm.break_ties else votes).argmax()
        )
    else:
        best = values.argmax()
    outputs = {}
    if getattr(svm, "probability", False) and len(svm.probA_):
        chances = _probabilities(values, svm)
        outputs["probabilities"] = chances.cast(np.float32)
        best = chances.argmax() if svm._predicts_by_probability() else best
    label = values.graph.constant(svm.classes_).take(best)
    return {"prediction": label, **outputs, "scores": scores.cast(np.float32)}


def _walk_dag(values: Value, n_classes: int) -> Value:
    first = (values @ np.zeros((n_classes * (n_classes - 1) // 2, 1))).cast(np.int64)
    for distance in range(n_classes - 1, 0, -1):
        starts = np.arange(n_classes - distance)
        pairs = values.graph.constant(multiclass.pair_index(starts, starts + distance, n_classes))
        own = values.apply("GatherElements", pairs.take(first), axis=1)
        first += own.apply("LessOrEqual", 0.0).cast(np.int64)
    return first.column(0)


def _probabilities(values: Value, svm: Any) -> Value:
    (slopes, offsets), live = svm._sigmoids().T, svm._live
    logits = values * slopes + offsets
    if np.count_nonzero(live) == 1:
        return values @ np.zeros((len(slopes), len(live))) + live.astype(float)
    if len(live) == 2:
        return _sigmoid(logits * np.array([-1.0, 1.0]))
    if svm._paired:
        first, second = multiclass.class_pairs(len(live))
        wins = _sigmoid(logits.take(np.flatnonzero(live[first] & live[second]), axis=1))
        chances = _couple(wins.apply("Clip", LEAST_CHANCE, 1 - LEAST_CHANCE), int(live.sum()))
    else:
        chances = _sigmoid(logits.take(np.flatnonzero(live), axis=1))
    return (chances / chances.sum(1)) @ np.eye(len(live))[live]


def _sigmoid(logits: Value) -> Value:
    """Runtimes approximate their own, which is too coarse for the coupling."""
    return ((logits.apply("Clip", -600.0, 600.0) * -1.0).apply("Exp") + 1.0).apply("Reciprocal")


def _couple(wins: Value, n_classes: int) -> Value:
    """`probability.couple`, with Gauss-Jordan elimination written out, as ONNX has no solver."""
    first, second = multiclass.class_pairs(n_classes)
    pair_of, sign = np.zeros((2, n_classes, n_classes), np.int64)
    pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
    sign[second, first], sign[first, second] = 1, -1
    beaten = wins.take(pair_of, axis=1) * sign.astype(float) + (sign < 0).astype(float)
    identity, squares = np.eye(n_classes), (beaten * beaten).sum(2)
    system = squares * identity - beaten * beaten.apply("Transpose", perm=[0, 2, 1]) + 1.0
    system = system.apply("Concat", squares * 0.0 + 1.0, axis=2)
    for at in range(n_classes):
        row, column = system.take([at], axis=1), system.take([at], axis=2)
        system -= (column - identity[:, [at]]) * (row / row.take([at], axis=2))
    return system.take(n_classes, axis=2).apply("Max", 0.0)
