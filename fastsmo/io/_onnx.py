"""Models as ONNX graphs of standard operators, which compute in float64.

ONNX's own SVM operators work in float32 and only vote, so they cannot give one-vs-rest, a DAG or
Nyström's models, nor the same labels near a boundary.
"""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from fastsmo._estimators.base import model_of
from fastsmo._matrix import as_dense
from fastsmo._training import multiclass
from fastsmo._training.codings import Classes, Decisions
from fastsmo._training.model import LinearDecision
from fastsmo._training.multiclass import LEAST_CHANCE
from fastsmo.io._graph import Value

MOST_ENTRIES = 250 * 10**6  # float64 constants that fit in ONNX's limit of 2 GB


def outputs_of(svm: Any, rows: Value) -> dict[str, Value]:
    """`rows` are float64."""
    coding = model_of(svm).coding
    decisions = _GraphDecisions(_values(model_of(svm).decision, rows).T)
    if is_regressor(svm):
        return {"prediction": coding.predict(decisions).astype(np.float32)}
    outputs = {"prediction": coding.predict(decisions)}
    if getattr(coding, "has_probabilities", False):
        outputs["probabilities"] = decisions.probabilities(coding).astype(np.float32)
    return outputs | {"scores": coding.scores(decisions).astype(np.float32)}


def _values(decision: Any, rows: Value) -> Value:
    """(rows, machines)."""
    if isinstance(decision, LinearDecision) or decision.kernel.is_linear:
        return rows @ _dense(decision.coef).T + np.atleast_1d(decision.intercept)
    if len(decision.support) == 0 and decision.kernel.has_vectors:
        no_weights = np.zeros((decision.vectors.shape[1], len(decision.intercept)))
        return rows @ no_weights + decision.intercept
    matrix = decision.kernel.on_arrays(rows, _dense(decision.vectors))
    return matrix @ _dense(decision.coefficients).T + decision.intercept


class _GraphDecisions(Decisions):
    chances: Value | None = None

    def look_up(self, table: np.ndarray, indices: Value) -> Value:
        return indices.graph.constant(table).take(indices)

    def probabilities(self, coding: Classes) -> Value:
        self.chances = self.chances or _probabilities(self.values.T, coding)
        return self.chances


def _dense(matrix: Any) -> np.ndarray:
    if np.prod(matrix.shape) > MOST_ENTRIES:
        raise ValueError(
            f"A dense {matrix.shape} matrix is past ONNX's limit of 2 GB. Use fastsmo.compress."
        )
    return as_dense(matrix).astype(float)


def _probabilities(values: Value, coding: Classes) -> Value:
    (slopes, offsets), live = coding.sigmoids.T, coding.live
    logits = values * slopes + offsets
    if coding.n_outputs:
        return _sigmoid(logits)
    if np.count_nonzero(live) == 1:
        return values @ np.zeros((len(slopes), len(live))) + live.astype(float)
    if len(live) == 2:
        return _sigmoid(logits * np.array([-1.0, 1.0]))
    if coding.is_paired:
        first, second = multiclass.class_pairs(len(live))
        wins = _sigmoid(logits.take(np.flatnonzero(live[first] & live[second]), axis=1))
        chances = _couple(wins.apply("Clip", LEAST_CHANCE, 1 - LEAST_CHANCE), int(live.sum()))
    else:
        chances = _sigmoid(logits.take(np.flatnonzero(live), axis=1))
    return (chances / chances.sum(1, keepdims=True)) @ np.eye(len(live))[live]


def _sigmoid(logits: Value) -> Value:
    """Runtimes approximate their own, which is too coarse for the coupling."""
    return ((logits.apply("Clip", -600.0, 600.0) * -1.0).apply("Exp") + 1.0).apply("Reciprocal")


def _couple(wins: Value, n_classes: int) -> Value:
    """`multiclass.couple`, with Gauss-Jordan elimination written out, as ONNX has no solver."""
    first, second = multiclass.class_pairs(n_classes)
    pair_of, sign = np.zeros((2, n_classes, n_classes), np.int64)
    pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
    sign[second, first], sign[first, second] = 1, -1
    beaten = wins.take(pair_of, axis=1) * sign.astype(float) + (sign < 0).astype(float)
    identity, squares = np.eye(n_classes), (beaten * beaten).sum(2, keepdims=True)
    system = squares * identity - beaten * beaten.apply("Transpose", perm=[0, 2, 1]) + 1.0
    system = system.apply("Concat", squares * 0.0 + 1.0, axis=2)
    for at in range(n_classes):
        row, column = system.take([at], axis=1), system.take([at], axis=2)
        system = system - (column - identity[:, [at]]) * (row / row.take([at], axis=2))
    return system.take(n_classes, axis=2).apply("Max", 0.0)
