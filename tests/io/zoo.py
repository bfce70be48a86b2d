"""A fitted model of every kind that can leave Python."""

from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import fastsmo as f
from tests import samples

X, y = samples.blobs(160, 4, 4, separation=2.5)
X = X.astype(np.float32).astype(float)
ROWS, TRAIN, y = X[100:], X[:100], y[:100]
WORDS, TARGET = np.array(["a", "bb", "ccc", "d"], object)[y], TRAIN[:, 0] + np.sin(TRAIN[:, 1])

RECIPES = {
    "SVC": (f.SVC(), y),
    "two classes": (f.SVC(kernel="poly", coef0=1, C=np.inf), y > 1),
    "pairs": (
        f.SVC(decision_function_shape="ovo", kernel="sigmoid", gamma=np.float32(0.1)),
        y * 2.0,
    ),
    "words": (f.SVC(break_ties=True, class_weight={"a": 2}), WORDS),
    "dag": (f.SVC(multiclass="dag"), y),
    "ovr": (f.SVC(multiclass="ovr", kernel="linear"), y),
    "probabilities": (f.SVC(probability=True, random_state=np.random.RandomState(0)), y),
    "two probabilities": (f.NuSVC(probability=True), y % 2),
    "ovr probabilities": (f.SVC(probability=True, multiclass="ovr"), y),
    "silent class": (f.SVC(probability=True, class_weight={1: 0}), y),
    "weighted probabilities": (f.SVC(probability=True, class_weight={1: 9}), y),
    "NuSVC": (f.NuSVC(), y),
    "SVR": (f.SVR(), TARGET),
    "flat": (f.SVR(epsilon=100), TARGET),
    "NuSVR": (f.NuSVR(kernel="linear"), TARGET),
    "OneClassSVM": (f.OneClassSVM(), None),
    "LinearSVC": (f.LinearSVC(), WORDS),
    "no intercept": (f.LinearSVC(fit_intercept=False), y > 1),
    "LinearSVR": (f.LinearSVR(), TARGET),
    "NystroemSVC": (f.NystroemSVC(n_components=20), y),
    "NystroemSVR": (f.NystroemSVR(n_components=20), TARGET),
    "labels": (f.SVC(probability=True), np.c_[y > 1, y == 0, y > 9]),
    "outputs": (f.SVR(), np.c_[TARGET, np.where(y, TRAIN[:, 2], np.nan)]),
    "linear labels": (f.LinearSVC(), np.c_[y > 1, y == 0].astype(int)),
    "linear outputs": (f.LinearSVR(), np.c_[TARGET, y]),
    "linear probabilities": (f.LinearSVC(probability=True), y),
    "sum": (f.SVC(kernel=f.kernels.RBF(columns=[0, 1]) + 2 * f.kernels.Cosine()), y),
    "standard": (make_pipeline(StandardScaler(), f.SVC()), y),
    "min-max": (make_pipeline(MinMaxScaler((-1, 2), clip=True), f.SVR()), TARGET),
    "max-abs": (make_pipeline(MaxAbsScaler(), f.LinearSVC()), y),
}
OTHERS = {
    "sparse": lambda: f.SVC().fit(sp.csr_matrix(TRAIN), y),
    "float32 scaler": lambda: make_pipeline(MinMaxScaler(), MaxAbsScaler(), f.SVC()).fit(
        TRAIN.astype(np.float32), y
    ),
    "far origin": lambda: f.SVC(kernel="linear").fit(TRAIN + 3, y),
    "sparsified": lambda: f.LinearSVR().fit(TRAIN, TARGET).sparsify(),
    "compressed": lambda: f.compress(fitted("SVC"), TRAIN, 30, np.float32),
    "streamed": lambda: f.SVC().fit(TRAIN[:50], y[:50]).partial_fit(TRAIN[50:], y[50:]),
    "frame": lambda: make_pipeline(StandardScaler().set_output(transform="pandas"), f.SVC()).fit(
        rows("frame", TRAIN), y
    ),
}
NAMES = [*RECIPES, *OTHERS]


@cache
def fitted(name):
    return (
        OTHERS[name]() if name in OTHERS else clone(RECIPES[name][0]).fit(TRAIN, RECIPES[name][1])
    )


def rows(name, values=ROWS):
    return pd.DataFrame(values).add_prefix("x") if name == "frame" else values


def answers(model, X):
    if isinstance(model, f.SequenceSVC):
        return {"predict": model.predict([X])[0]}
    methods = "predict", "predict_proba", "decision_function"
    return {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}
