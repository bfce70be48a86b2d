import os

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RandomizedSearchCV,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fastsmo import (
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    NystroemSVC,
    NystroemSVR,
    SVMSearchCV,
)
from fastsmo._operators.computed import Evaluator
from fastsmo.model_selection import _path as path
from tests import naive, samples

X, y = samples.blobs(240, 5, 3)
WIDE, FRAME = samples.blobs(1700, 90), pd.DataFrame(X).add_prefix("x")
GRID = {"C": [10, 0.1, 1], "gamma": [0.01, "scale"]}
PIPELINE = make_pipeline(StandardScaler(), SelectKBest(k=2), SVC(tol=1e-6))
STEPS = {
    "standardscaler": [StandardScaler(), MinMaxScaler()],
    "selectkbest__k": [1, 4],
    "svc__C": [0.3, 3],
}


def n_vectors(model, X, y):
    return -len(model[-1].support_) + 0 * len(model.predict(X))


SEARCHES = {
    "classes": (SVC(tol=1e-6, class_weight="balanced"), GRID, (X, y), {}),
    "frame, strings": (
        SVC(tol=1e-6),
        GRID,
        (FRAME, np.array(list("abc"))[y]),
        {"scoring": "f1_macro"},
    ),
    "nu": (NuSVC(tol=1e-6), {"nu": [0.7, 0.9], "multiclass": ["ovo", "dag"]}, (X, y), {}),
    "probabilities": (
        SVC(probability=True, tol=1e-6),
        {"C": [1]},
        (X, y),
        {"scoring": "roc_auc_ovr"},
    ),
    "probabilities, shuffled rows": (
        SVC(probability=True, tol=1e-6),
        {"C": [0.1, 1]},
        samples.blobs(90, 5, 3),
        {"scoring": "neg_log_loss", "cv": ShuffleSplit(2, test_size=0.4, random_state=0)},
    ),
    "regression": (
        SVR(tol=1e-6),
        GRID | {"epsilon": [0.1, 0.5]},
        samples.curve(),
        {"cv": ShuffleSplit(3, random_state=0)},
    ),
    "nu regression": (
        NuSVR(tol=1e-6),
        [{"kernel": ["linear"]}, {"kernel": ["poly"], "degree": [1, 2]}],
        samples.curve(),
        {},
    ),
    "linear methods": (SVC(kernel="linear"), {"C": [0.01, 1]}, samples.blobs(4500, 4, 3), {}),
    "no vectors": (SVR(epsilon=1e3), {"C": [1, 10]}, samples.curve(), {}),
    "text": (SVC(tol=1e-6), {"C": [1, 10], "kernel": ["linear", "rbf"]}, samples.documents(), {}),
    "expensive entries": (SVC(), {"C": [0.5, 5], "gamma": [0.003, 0.03]}, WIDE, {"cv": 3}),
    "expensive entries, shuffled classes": (
        SVC(tol=1e-6),
        {"C": [0.5, 5], "kernel": ["poly", "rbf", "linear"]},
        samples.blobs(300, 90, 4, separation=4),
        {"cv": ShuffleSplit(3, test_size=0.3, random_state=0)},
    ),
    "expensive entries, far apart gammas": (
        SVC(),
        {"gamma": [0, 0.01, 1e6, 1e-44]},
        WIDE,
        {"cv": 2},
    ),
    "no room": (SVC(cache_size=2), {"C": [0.5, 5]}, WIDE, {"cv": 3}),
    "precomputed": (
        SVC(kernel="precomputed", tol=1e-6),
        {"C": [0.1, 1]},
        (naive.kernel("rbf", X, X, 0.2), y),
        {},
    ),
    "pipeline": (PIPELINE, STEPS, (FRAME, y), {}),
    "own scorer": (PIPELINE, {"svc__C": [0.3, 3]}, (FRAME, y), {"scoring": n_vectors}),
    "two scores": (
        SVC(tol=1e-6),
        GRID,
        (X, y > 0),
        {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"},
    ),
    "another library's": (LogisticRegression(), {"C": [1e-3, 1]}, (X, y), {"n_jobs": 2}),
    "no targets": (KMeans(random_state=0), {"n_clusters": [2, 3]}, (X, None), {}),
    "training scores": (PIPELINE, {"svc__C": [0.1, 9]}, (X, y), {"return_train_score": True}),
    "linear": (LinearSVC(tol=1e-8), {"C": [9, 1e-3, 0.1], "penalty": ["l1", "l2"]}, (X, y), {}),
    "linear, text": (
        LinearSVC(),
        {"C": [1, 0.01, 10]},
        samples.documents(),
        {"scoring": "roc_auc"},
    ),
    "linear regression": (
        LinearSVR(),
        {"C": [1e-3, 1]},
        samples.curve(),
        {"return_train_score": True},
    ),
    "linear, own scorer": (
        make_pipeline(StandardScaler(), LinearSVC(multi_class="crammer_singer")),
        {"linearsvc__C": [0.01, 1]},
        (FRAME, y),
        {"scoring": lambda model, X, y: model.score(X, y) + np.abs(model[-1].coef_).sum()},
    ),
    "Nystroem": (NystroemSVC(n_components=30), GRID, (X, y), {}),
    "Nystroem regression": (NystroemSVR(n_components=30, tol=1e-6), GRID, samples.curve(), {}),
    "labels": (SVC(tol=1e-6), GRID, (X, np.c_[y == 0, X[:, 0] > 0]), {"scoring": "roc_auc"}),
    "outputs": (SVR(tol=1e-6), GRID, (X, np.where(X[:, :2] > 1, np.nan, X[:, 2:4])), {}),
    "repeated rows": (
        SVR(tol=1e-6),
        GRID,
        samples.curve(),
        {"cv": [(np.r_[0:200, 0:50], np.r_[200:300])]},
    ),
}


def assert_same(ours, theirs):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for name in (
        name for name in theirs.cv_results_ if name.startswith(("mean_test", "mean_train"))
    ):
        assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=3e-3)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=3e-3)


@pytest.mark.filterwarnings("ignore:The RBF kernel is all but", "ignore:epsilon")
@pytest.mark.parametrize("name", SEARCHES)
def test_it_finds_what_a_grid_search_finds(name):
    estimator, grid, data, options = SEARCHES[name]
    ours, theirs = (
        kind(estimator, grid, **options).fit(*data) for kind in (SVMSearchCV, GridSearchCV)
    )
    assert_same(ours, theirs)
    assert ours.best_index_ == theirs.best_index_
    assert_array_equal(ours.predict(data[0]), theirs.predict(data[0]))
    assert ours.score(*data) == theirs.score(*data)


@pytest.mark.parametrize("model", [SVC(tol=1e-6), PIPELINE])
def test_groups_and_weights(model):
    prefix = "svc__" * (model is PIPELINE)
    given = {"groups": np.arange(240) % 7, f"{prefix}sample_weight": np.arange(240) % 4}
    grid = {f"{prefix}C": [0.1, 1]}
    assert_same(
        *(
            kind(model, grid, cv=GroupKFold(3)).fit(X, y, **given)
            for kind in (SVMSearchCV, GridSearchCV)
        )
    )


class Reweighting(SVC):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, 1 + 30 * (y == 0))


def own_attributes(model, X, y):
    return model.shape_fit_[0] + model.support_[:5].sum() + model.support_.max()


@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, random_state=0), [(np.r_[0:99, 0:9], [200])]])
@pytest.mark.parametrize(("model", "scoring"), [(Reweighting(), None), (SVC(), own_attributes)])
def test_subclasses_and_scorers_see_what_they_see_in_a_grid_search(model, scoring, cv):
    options = {"param_grid": {"C": [0.1, 1], "tol": [1e-7]}, "cv": cv, "scoring": scoring}
    assert_same(*(kind(model, **options).fit(X, y) for kind in (SVMSearchCV, GridSearchCV)))


@pytest.mark.parametrize("to_scaler", [None, False, True])
@pytest.mark.parametrize(("to_fit", "to_score"), [(True, False), (False, True), ("other", True)])
@pytest.mark.parametrize("grouped", [False, True])
def test_routed_metadata_reach_only_those_who_ask(grouped, to_fit, to_score, to_scaler):
    given = {"sample_weight": 1 + 20 * (y == 0) * (X[:, 0] > 0)}
    given |= {"other": 1 + 9 * (y == 1)} if to_fit == "other" else {}
    given |= {"groups": np.arange(240) % 7} if grouped else {}
    with config_context(enable_metadata_routing=True):
        model = SVC(tol=1e-6, gamma=0.2).set_fit_request(sample_weight=to_fit)
        model, grid = model.set_score_request(sample_weight=to_score), {"C": [0.1, 1]}
        scorer = None
        if to_scaler is not None:
            scaler = StandardScaler().set_fit_request(sample_weight=to_scaler)
            model, grid = make_pipeline(scaler, model), {"svc__C": [0.1, 1]}
            scorer = get_scorer("accuracy").set_score_request(sample_weight=to_score)
        cv = GroupKFold(3) if grouped else 3
        ours, theirs = (
            k(model, grid, cv=cv, scoring=scorer).fit(X, y, **given)
            for k in (SVMSearchCV, GridSearchCV)
        )
    assert_same(ours, theirs)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))


def test_routing_may_be_on_with_nothing_to_route():
    with config_context(enable_metadata_routing=True):
        grid = {"svc__C": [1]}
        assert_same(*(kind(PIPELINE, grid).fit(X, y) for kind in (SVMSearchCV, GridSearchCV)))


def test_a_path_of_nu_regressors_on_small_targets():
    (X, y), grid = samples.sine(), {"C": [1e-3, 0.1, 1, 10]}
    assert_same(*(kind(NuSVR(), grid).fit(X, y / 1e3) for kind in (SVMSearchCV, GridSearchCV)))


def test_a_count_is_not_taken_for_a_share():
    texts = [f"{colour} only{at}" for at, colour in enumerate(["red", "blue"] * 10)]
    model, grid = make_pipeline(CountVectorizer(), SVC()), {"countvectorizer__max_df": [1, 1.0]}
    search = SVMSearchCV(model, grid).fit(texts, [0, 1] * 10)
    assert_array_equal(search.cv_results_["mean_test_score"], [0.5, 1])


@pytest.mark.parametrize("model", [SVC(kernel="sigmoid"), SVC(kernel="poly", coef0=-1)])
def test_a_kernel_with_many_optima_scores_the_one_that_fit_finds(model):
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.1, 1]}
    ours, theirs = (kind(model, grid).fit(X, y).cv_results_ for kind in (SVMSearchCV, GridSearchCV))
    assert_array_equal(ours["mean_test_score"], theirs["mean_test_score"])


def test_expensive_dot_products_are_computed_once(monkeypatch):
    calls, whole = [], Evaluator.store
    monkeypatch.setattr(Evaluator, "store", lambda *given: calls.append(1) or whole(*given))
    grid = {"C": [1, 10], "gamma": [0.003, 0.01, "scale"], "kernel": ["rbf", "poly", "linear"]}
    SVMSearchCV(SVC(), grid, refit=False).fit(*WIDE)
    assert len(calls) == 1


@pytest.mark.parametrize("room", [1, 200])
def test_a_path_that_is_scored_in_parts_scores_the_same(room, monkeypatch):
    search = SVMSearchCV(SVC(), {"C": [0.01, 0.1, 1, 10, 100]}, scoring="f1_macro")
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    monkeypatch.setattr(path, "BATCH_VALUES", room)
    assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("model", [SVC(), NuSVC(), make_pipeline(StandardScaler(), SVC())])
def test_without_a_grid_it_finds_the_datas_own_scale(model):
    X, y = make_circles(200, noise=0.1, factor=0.4, random_state=0)
    search = SVMSearchCV(model).fit(1e4 * X + [0, 1e6], y)
    assert search.best_score_ > 0.97
    assert "rbf" in search.best_params_.values()
    assert len(search.cv_results_["params"]) > 20


@pytest.mark.parametrize("model", [SVR(), NuSVR()])
@pytest.mark.parametrize("unit", [1e-2, 1e4])
def test_without_a_grid_it_finds_the_targets_scale(model, unit):
    X, y = samples.sine()
    assert SVMSearchCV(model).fit(X, unit * y).best_score_ > 0.95


def test_a_candidate_that_fails_scores_nan():
    with pytest.warns(FitFailedWarning, match="(?s)10 fits failed.*(overflows|'C' parameter)"):
        search = SVMSearchCV(
            SVC(), [{"C": [-1, 1]}, {"kernel": ["poly"], "degree": [900], "gamma": [9]}]
        ).fit(X, y)
    assert_array_equal(np.isnan(search.cv_results_["mean_test_score"]), [True, False, True])
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        SVMSearchCV(SVC(), {"C": [-1]}).fit(X, y)


def test_error_score():
    grid = {"C": [-1, 1]}
    with pytest.warns(FitFailedWarning, match="score -5"):
        assert (
            SVMSearchCV(SVC(), grid, error_score=-5).fit(X, y).cv_results_["mean_test_score"][0]
            == -5
        )
    with pytest.raises(ValueError, match="'C' parameter"):
        SVMSearchCV(SVC(), grid, error_score="raise").fit(X, y)


@pytest.mark.parametrize("grid", [{"C": loguniform(0.1, 10), "gamma": [0.1, 1]}, GRID])
def test_it_draws_what_a_randomized_search_draws(grid):
    ours, theirs = (
        kind(SVC(tol=1e-6), grid, n_iter=4, random_state=3).fit(X, y)
        for kind in (SVMSearchCV, RandomizedSearchCV)
    )
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_same(ours, theirs)


@pytest.mark.parametrize("model", [LinearSVC(), NystroemSVC(n_components=30)])
def test_without_a_grid_it_tunes_the_other_estimators(model):
    assert (
        SVMSearchCV(model).fit(1e3 * X, y).best_score_ > cross_val_score(model, X, y).mean() - 0.02
    )


def test_a_failure_in_one_pair_of_classes_spares_the_other_candidates():
    X, y = samples.blobs(900, 4, 9, separation=5)
    y[y > 5] = 0  # so that nu=0.9 is infeasible for the pairs with class 0
    with pytest.warns(FitFailedWarning, match="nu is infeasible"):
        search = SVMSearchCV(
            NuSVC(), {"nu": [0.3, 0.9]}, cv=[(range(800), range(800, 900))], n_jobs=4
        ).fit(X, y)
    assert search.best_params_ == {"nu": 0.3}


@pytest.mark.filterwarnings("error")
def test_only_the_winners_warnings_are_heard():
    SVMSearchCV(SVC(), [{"max_iter": [1, -1]}, {"gamma": [1e6]}]).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="best candidate"):
        SVMSearchCV(SVC(), {"max_iter": [1]}, refit=False).fit(X, y)


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        (SVMSearchCV(LogisticRegression()), "needs a param_grid"),
        (SVMSearchCV(SVC(), {"c": [1]}), "Invalid parameter"),
    ],
)
def test_mistakes_are_named(search, cause):
    with pytest.raises(ValueError, match=cause):
        search.fit(X, y)


def test_a_dask_cluster_shares_the_work():
    def scorer(model, X, y):
        return {"accuracy": model.score(X, y), "process": os.getpid()}

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        results = SVMSearchCV(SVC(), GRID, scoring=scorer, refit="accuracy").fit(X, y).cv_results_
    local = SVMSearchCV(SVC(), GRID).fit(X, y).cv_results_
    assert_allclose(results["mean_test_accuracy"], local["mean_test_score"])
    processes = {pid for fold in range(5) for pid in results[f"split{fold}_test_process"]}
    assert len(processes - {os.getpid()}) == 2
