"""A y of several columns gives what one model for each column gives."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score

import fastsmo as f
from tests import samples

X = samples.blobs(150, 4)[0]
OUTPUTS = np.c_[np.sin(X[:, 0]), X[:, 1] * X[:, 2], 3 * X[:, 3] + 100]
LABELS = OUTPUTS > [0, 0.3, 101]
IS_UNKNOWN = np.random.default_rng(0).random(OUTPUTS.shape) < [0, 0.2, 0.6]
KERNEL, TIGHT = {"gamma": 0.3, "tol": 1e-8}, {"tol": 1e-9}
MODELS = [
    f.SVC(**KERNEL, class_weight="balanced"),
    f.SVC(**KERNEL, probability=True),
    f.NuSVC(**KERNEL, nu=0.3),
    f.SVR(**KERNEL),
    f.NuSVR(**KERNEL),
    f.LinearSVC(**TIGHT, class_weight="balanced", probability=True),
    f.LinearSVC(**TIGHT, penalty="l1"),
    f.LinearSVC(**TIGHT, multi_class="crammer_singer"),
    f.LinearSVR(**TIGHT),
]


def gappy(model):
    return np.where(IS_UNKNOWN, np.nan, LABELS if is_classifier(model) else OUTPUTS)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_each_column_is_its_own_model(model, storage):
    Y, weights = gappy(model), 1.0 + np.arange(150) % 3
    joint = clone(model).fit(storage(X), Y, weights)
    for at, known in enumerate(~IS_UNKNOWN.T):
        alone = clone(model).fit(X[known], Y[known, at], weights[known])
        assert_allclose(joint.predict(X)[:, at], alone.predict(X), atol=1e-3)
        if is_classifier(model):
            assert_allclose(
                joint.decision_function(X)[:, at], alone.decision_function(X), atol=1e-3
            )
        if hasattr(model, "predict_proba"):
            assert_allclose(joint.predict_proba(X)[:, at], alone.predict_proba(X)[:, 1], atol=0.01)


@pytest.mark.parametrize("model", [f.NystroemSVC(gamma=0.3), f.NystroemSVR(gamma=0.3)])
def test_nystroem(model):
    Y, method = gappy(model), "decision_function" if is_classifier(model) else "predict"
    joint = clone(model).set_params(tol=1e-8).fit(X, Y)
    alone = clone(joint).fit(X[~IS_UNKNOWN[:, 2]], Y[~IS_UNKNOWN[:, 2], 2])
    assert_allclose(getattr(joint, method)(X)[:, 2], getattr(alone, method)(X), atol=0.01)


def test_gamma_comes_from_all_the_rows():
    assert f.SVC().fit(X, gappy(f.SVC())).kernel_.gamma == pytest.approx(1 / (4 * X.var()))


def test_large_columns_are_certified():
    rows = samples.blobs(2500, 80)[0]
    model = f.SVC().fit(rows, rows[:, :3] > 0)
    alone = f.SVC().fit(rows, rows[:, 2] > 0)
    assert model.kkt_gap_.max() <= 1e-3
    assert_allclose(model.decision_function(rows)[:, 2], alone.decision_function(rows), atol=5e-3)


@pytest.mark.parametrize("hold", [sp.csr_matrix, pd.DataFrame, np.ndarray.tolist])
def test_labels_as_users_hold_them(hold):
    expected = f.SVC().fit(X, LABELS).predict(X)
    assert expected.dtype == bool
    assert_array_equal(f.SVC().fit(X, hold(LABELS)).predict(X), expected)


def test_a_data_frames_missing_values_are_unknown():
    frame = pd.DataFrame(Y := gappy(f.SVC())).astype("Int64")
    assert_array_equal(f.SVC().fit(X, frame).predict(X), f.SVC().fit(X, Y).predict(X))


@pytest.mark.parametrize("model", [f.SVC(probability=True), f.LinearSVC(probability=True)])
def test_a_label_that_never_varies_is_constant(model):
    Y = np.c_[LABELS[:, 0], np.zeros(150), np.ones(150)]
    assert_array_equal(model.fit(X, Y).predict(X)[:, 1:], Y[:, 1:])
    assert_allclose(model.predict_proba(X)[:, 1:], Y[:, 1:], atol=1e-9)


def test_scores_leave_out_what_is_unknown():
    labels, outputs = (model.fit(X, gappy(model)) for model in (f.SVC(), f.SVR()))
    is_right = ((labels.predict(X) == LABELS) | IS_UNKNOWN).all(axis=1)
    assert labels.score(X, gappy(labels)) == pytest.approx(is_right.mean())
    scores = [
        r2_score(OUTPUTS[k, at], outputs.predict(X)[k, at]) for at, k in enumerate(~IS_UNKNOWN.T)
    ]
    assert outputs.score(X, gappy(outputs)) == pytest.approx(np.mean(scores))


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda: f.SVC().fit(X, 2 * LABELS), "must hold 0, 1 or NaN"),
        (lambda: f.SVC().fit(X, np.where(LABELS, "a", "b")), "must hold numbers"),
        (lambda: f.SVR().fit(X, OUTPUTS * [1, np.nan, 1]), "Column 1 of y is NaN"),
        (lambda: f.SVR().fit(X, OUTPUTS * np.inf), "infinity"),
        (lambda: f.SVR().fit(X, OUTPUTS[1:]), "inconsistent numbers"),
        (lambda: f.SVR().partial_fit(X, OUTPUTS), "one column"),
        (lambda: f.diagnose(f.SVR().fit(X, OUTPUTS), X, OUTPUTS), "one column"),
        (lambda: f.io.write_libsvm_model(f.SVR().fit(X, OUTPUTS), "unused"), "several columns"),
    ],
)
def test_mistakes_are_named(work, cause):
    with pytest.raises(ValueError, match=cause):
        work()
