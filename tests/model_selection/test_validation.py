"""Each function against scikit-learn's, on the same estimator."""

import _thread
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, SVR, LinearSVC, NuSVC, NuSVR, NystroemSVC
from fastsmo import model_selection as ours
from fastsmo.model_selection import _path, _validation
from tests import samples

X, y = samples.blobs(90, 5, 3, separation=2)
TARGET, WEIGHTS, GROUPS = np.sin(X[:, 0]) + X[:, 1], 1.0 * (np.arange(90) % 4), np.arange(90) % 7
EXACT = {"tol": 1e-8}
FIXED, LOO = EXACT | {"gamma": 0.2}, {"cv": LeaveOneOut()}
CASES = {
    "classes": (SVC(**EXACT, class_weight="balanced"), X, y, {}),
    "frame, strings": (
        SVC(**EXACT),
        pd.DataFrame(X).add_prefix("x"),
        pd.Series(y).map("c{}".format),
        {},
    ),
    "lists": (SVC(**EXACT), X.tolist(), (y > 0).tolist(), {}),
    "groups": (SVC(**FIXED), X, y, {"groups": GROUPS, "cv": GroupKFold(3)}),
    "weights": (SVC(**FIXED), X, y, {"params": {"sample_weight": WEIGHTS}}),
    "pipeline": (
        make_pipeline(StandardScaler(), SelectKBest(k=2), SVC(**EXACT)),
        X,
        y,
        {"params": {"svc__sample_weight": WEIGHTS}},
    ),
    "text": (SVC(**EXACT, kernel="linear"), *samples.documents(80), {}),
    "regression": (SVR(**FIXED), X, TARGET, {}),
    "labels": (SVC(**FIXED), X, np.c_[y == 0, X[:, 0] > 0, y == 1].astype(int), {}),
    "linear": (LinearSVC(**EXACT), X, y, {}),
    "Nystroem": (NystroemSVC(**EXACT, n_components=20), X, y, {}),
    "another library's": (Ridge(), X, TARGET, {}),
    "several optima": (SVC(kernel="sigmoid"), X, y, {}),
}
LEFT_OUT = {
    "two classes": (SVC(**FIXED), X, y > 0, LOO),
    "three classes": (SVC(**FIXED, C=10), X, y, LOO),
    "no free vector": (SVC(**FIXED, C=1e-3), X, y > 0, LOO),
    "scale": (SVC(**EXACT), X, y, LOO),
    "balanced": (SVC(**FIXED, class_weight="balanced"), X, y > 0, LOO),
    "weighted": (SVC(**FIXED), X, y, LOO | {"params": {"sample_weight": WEIGHTS}}),
    "tube": (SVR(**FIXED, epsilon=0.3), X, TARGET, LOO),
    "nu": (NuSVC(**FIXED), X, y, LOO),
    "nu tube": (NuSVR(**FIXED), X, TARGET, LOO),
    "pairs of rows": (SVC(**FIXED), X, y, {"cv": KFold(45)}),
    "outputs": (SVR(**FIXED, epsilon=0.3), X, np.c_[TARGET, X[:, 2]], LOO),
}


def both(name, model, X, y, options, **more):
    return [getattr(module, name)(model, X, y, **options | more) for module in (ours, theirs)]


@pytest.mark.parametrize("case", [*CASES.values(), *LEFT_OUT.values()], ids=[*CASES, *LEFT_OUT])
def test_predictions(case):
    method = "decision_function" if hasattr(case[0], "decision_function") else "predict"
    assert_allclose(*both("cross_val_predict", *case, method=method), atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_scores_and_permutations(name):
    assert_allclose(*both("cross_val_score", *CASES[name]), atol=1e-5)
    results = both("permutation_test_score", *CASES[name], n_permutations=4, random_state=5)
    for actual, expected in zip(*results, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("model", [SVC(**FIXED, probability=True), LinearSVC(probability=True)])
@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba"])
def test_probabilities(model, method):
    assert_allclose(*both("cross_val_predict", model, X, y, {}, method=method), atol=0.03)


@pytest.mark.parametrize(
    "scoring",
    [["accuracy", "f1_macro"], {"a": "accuracy", "n": lambda model, X, y: len(model.support_)}],
)
@pytest.mark.parametrize("keeps", [False, True])
def test_several_scorers(scoring, keeps):
    options = {"scoring": scoring, "cv": ShuffleSplit(3, random_state=0), "return_estimator": keeps}
    options |= {"return_train_score": True, "return_indices": True}
    actual, expected = both("cross_validate", SVC(**EXACT), X, y, options)
    assert actual.keys() == expected.keys()
    assert_array_equal(actual["indices"]["test"], expected["indices"]["test"])
    for key in (key for key in expected if key.startswith(("test_", "train_"))):
        assert_allclose(actual[key], expected[key])


class NoisyInTraining(StandardScaler):
    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X) + np.sin(100 * X)


def test_training_scores_go_through_transform():
    model = make_pipeline(NoisyInTraining(), SVR(**EXACT))
    results = both("cross_validate", model, X, TARGET, {"return_train_score": True})
    assert_allclose(*(own["train_score"] for own in results), atol=1e-5)


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
def test_folds_that_lack_a_class(cv):
    labels, model = np.where(np.arange(90) == 0, 7, y), SVC(**FIXED)
    assert_array_equal(*both("cross_val_predict", model, X, labels, {"cv": cv}))
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        results = both(
            "cross_val_predict", model, X, labels, {"cv": cv}, method="decision_function"
        )
    assert_allclose(*results, atol=1e-4)


@pytest.mark.parametrize("dtype", [str, object])
def test_named_classes_where_a_fold_lacks_the_first(dtype):
    names = np.where(np.arange(90) == 0, "a", np.array(["d", "c", "b"])[y]).astype(dtype)
    model = SVC(**FIXED, class_weight={"c": 5})
    assert_array_equal(*both("cross_val_predict", model, X, names, {"cv": KFold(5)}))


def test_a_fold_that_fails_spares_the_others():
    rare = np.arange(90) < 9
    with pytest.warns(FitFailedWarning, match="1 fits failed"):
        assert_allclose(*both("cross_val_score", SVC(**FIXED), X, rare, {"cv": KFold(5)}))
    with pytest.warns(FitFailedWarning, match="nu is infeasible"):
        scores = ours.cross_val_score(NuSVC(gamma=1, nu=0.3), X, np.arange(90) < 20, cv=KFold(5))
    assert_array_equal(np.isnan(scores), [True, False, False, False, False])
    with pytest.raises(ValueError, match="greater than one"):
        ours.cross_val_predict(SVC(), X, rare, cv=KFold(5))


def test_nothing_leaks_from_noise():
    noise, labels = np.random.default_rng(0).normal(size=(60, 3000)), np.arange(60) % 2
    model = make_pipeline(SelectKBest(k=20), SVC())
    leaky = ours.cross_val_score(SVC(), model[0].fit_transform(noise, labels), labels)
    assert ours.cross_val_score(model, noise, labels).mean() < 0.65 < 0.85 < leaky.mean()
    assert (
        abs(ours.permutation_test_score(model, noise, labels, n_permutations=9)[1].mean() - 0.5)
        < 0.1
    )


def test_only_support_vectors_are_left_out(monkeypatch):
    model, counts, solve = SVC(gamma=0.2, C=10), [], _path.solve
    monkeypatch.setattr(_path, "solve", lambda *a: counts.append(len(a[1].sizes)) or solve(*a))
    ours.cross_val_predict(model, X, y > 0, **LOO)
    assert sum(counts) == len(model.fit(X, y > 0).support_) < 80


def test_waves_and_workers_change_nothing(monkeypatch):
    def run():
        return ours.permutation_test_score(SVC(**FIXED), X, y, n_permutations=5)[1]

    expected = run()
    with joblib.parallel_config("loky", n_jobs=2):
        assert_array_equal(run(), expected)
    monkeypatch.setattr(_validation, "WAVE_ROWS", 200)
    assert_array_equal(run(), expected)


def test_mistakes_and_shortfalls_are_named():
    with pytest.raises(ValueError, match="partitions"):
        ours.cross_val_predict(SVC(), X, y, cv=ShuffleSplit(3))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        ours.cross_val_score(SVC(), X, y[1:])
    with pytest.warns(ConvergenceWarning, match="5 of the 5 fits"):
        ours.cross_val_score(SVC(max_iter=1), X, y)


def test_progress_and_ctrl_c(capfd):
    ours.permutation_test_score(SVC(), X, y, n_permutations=3, verbose=1)
    assert "20/20" in capfd.readouterr().err
    with samples.hearing_ctrl_c(), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.5, _thread.interrupt_main).start()
        ours.permutation_test_score(SVC(), X, y, n_permutations=10**7)
