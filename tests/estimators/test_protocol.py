"""scikit-learn's own checks, and its tools around an estimator."""

import contextlib
import pickle

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score, learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsmo import (
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    NystroemSVC,
    NystroemSVR,
    OneClassSVM,
    SVMSearchCV,
)
from tests import samples

ESTIMATORS = [
    SVC(),
    NuSVC(),
    SVR(),
    NuSVR(),
    OneClassSVM(),
    LinearSVC(),
    LinearSVR(),
    NystroemSVC(),
    NystroemSVR(),
]


def expected_failures(estimator):
    """Each of these fails for scikit-learn's own counterpart too."""
    reason = "it asks for 1e-7, which is tighter than tol, and gamma='scale' ignores weights"
    infeasible = {"check_class_weight_classifiers": "its class weights make nu infeasible"}
    infeasible["check_classifier_multioutput"] = "one of its labels is too rare for nu=0.5"
    return (infeasible if isinstance(estimator, NuSVC) else {}) | {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:.*identity")
@parametrize_with_checks(
    [
        *ESTIMATORS,
        SVC(multiclass="ovr"),
        SVR(kernel="precomputed"),
        SVMSearchCV(SVC(), {"C": [0.1, 1]}, cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_finds_what_libsvm_finds():
    X, y = samples.blobs(200, 4, 3)
    grid = {"svc__C": [0.1, 10], "svc__gamma": [0.01, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(tol=1e-6)), grid).fit(X, y)
        for kind in (SVC, svm.SVC)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_other_tools_get_what_they_get_from_libsvm():
    X, y = samples.blobs(200, 6, 3)
    results = [
        (
            learning_curve(kind(tol=1e-7), X, y, cv=3)[2],
            CalibratedClassifierCV(kind(tol=1e-7), ensemble=False).fit(X, y).predict_proba(X),
            RFE(kind(kernel="linear"), n_features_to_select=2).fit(X, y).ranking_,
            cross_val_score(kind(kernel="precomputed", tol=1e-7), X @ X.T, y),
        )
        for kind in (SVC, svm.SVC)
    ]
    for ours, theirs in zip(*results, strict=True):
        assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("model", ESTIMATORS)
def test_pickle_and_joblib(model, tmp_path):
    X, y = samples.blobs(1500, 4, separation=3)
    expected = model.fit(X, y).predict(X)
    joblib.dump(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert_array_equal(copy.predict(X), expected)


@pytest.mark.parametrize("model", [SVC(), LinearSVC()])
def test_only_verbose_prints(model, capfd):
    X, y = samples.blobs(90, 3, 3)
    model.fit(X, y)
    assert capfd.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X, y)
    shown = capfd.readouterr().err
    assert "3/3" in shown
    assert ("gap=" in shown) == isinstance(model, SVC)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "name", ["support_vectors_", "dual_coef_", "intercept_", "offset_", "coef_"]
)
def test_an_edit_is_refused_or_changes_nothing(name, storage):
    X = storage(samples.blobs(50)[0] + 1)
    model = OneClassSVM(kernel="linear" if name == "coef_" else "rbf").fit(X)
    expected, values = model.score_samples(X), getattr(model, name)
    with contextlib.suppress(ValueError):
        values *= 2
    for copy in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.score_samples(X), expected)


def test_a_sparse_coef_works_like_any_matrix():
    X, y = samples.documents(100)
    model = SVC(kernel="linear").fit(X, y)
    assert_array_equal(abs(model.coef_).toarray(), np.abs(model.coef_.toarray()))
    assert abs(model.support_vectors_).max() == X[model.support_].max()
    assert 0 < SelectFromModel(model).fit_transform(X, y).shape[1] < X.shape[1]


def test_coef_is_read_only_and_linear_only():
    X, y = samples.blobs(50)
    assert not hasattr(SVC().fit(X, y), "coef_")
    with pytest.raises(ValueError, match="read-only"):
        SVC(kernel="linear").fit(X, y).coef_[0, 0] = np.pi
