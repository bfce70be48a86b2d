import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

import fastsmo
from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, l1_min_c
from tests import naive, samples

PROBLEMS = [
    ("LinearSVC", {}),
    ("LinearSVC", {"loss": "hinge"}),
    ("LinearSVC", {"penalty": "l1"}),
    ("LinearSVC", {"multi_class": "crammer_singer"}),
    ("LinearSVC", {"fit_intercept": False}),
    ("LinearSVC", {"intercept_scaling": 5, "C": 0.1}),
    ("LinearSVR", {}),
    ("LinearSVR", {"epsilon": 0.3}),
    ("LinearSVR", {"loss": "squared_epsilon_insensitive", "epsilon": 0.1}),
]
DATA = {
    "tall": samples.blobs(300, 6, 3),
    "wide": samples.blobs(45, 400, 3),
    "text": samples.documents(300, n_classes=3),
    "tall text": samples.documents(400, 40, n_classes=3),
}


@pytest.mark.filterwarnings("ignore:Liblinear failed")
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(("name", "params"), PROBLEMS)
def test_the_objective_is_liblinears_or_lower(name, params, data):
    X, y = DATA[data]
    weights = np.random.default_rng(0).choice([0.5, 1, 2], len(y))
    if "multi_class" in params:  # LIBLINEAR takes no sample weights there
        weights = None
    ours = getattr(fastsmo, name)(**params).fit(X, y, weights)
    theirs = getattr(svm, name)(**params, tol=1e-6, max_iter=10**5, random_state=0).fit(
        X, y, weights
    )
    mine, peer = (naive.linear_objective(model, X, y, weights) for model in (ours, theirs))
    assert mine <= peer * (1 + 1e-4)
    assert mine >= peer * (1 - 1e-2)
    for attribute in "coef_", "intercept_":
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
    assert type(ours.n_iter_) is int


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 4, 1: 0.5}])
def test_class_weights_mean_what_they_do_in_liblinear(class_weight, multi_class, n_classes):
    X, y = samples.blobs(200, 4, n_classes)
    y[:50] = 0
    params = {"class_weight": class_weight, "multi_class": multi_class, "tol": 1e-7, "C": 0.1}
    ours, theirs = (kind(**params, max_iter=10**6).fit(X, y) for kind in (LinearSVC, svm.LinearSVC))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)


@pytest.mark.parametrize("C", [0.01, 1, 1000])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize(("name", "params"), PROBLEMS)
def test_unscaled_tables_converge_at_default_settings(name, params, load, C):
    X, y = load(return_X_y=True)
    model = getattr(fastsmo, name)(**params | {"C": C})
    usual = naive.linear_objective(model.fit(X, y), X, y)
    best = naive.linear_objective(model.set_params(tol=1e-6, max_iter=5000).fit(X, y), X, y)
    assert usual <= best * (1 + 1e-4)


@pytest.mark.parametrize(("name", "params"), PROBLEMS)
def test_weights_are_copies_and_storage_does_not_matter(name, params):
    X, y = DATA["tall"]
    counts = np.random.default_rng(0).integers(0, 3, len(y))
    weighted = getattr(fastsmo, name)(**params).fit(sp.csr_matrix(X), y, counts)
    repeated = getattr(fastsmo, name)(**params).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.coef_, repeated.coef_, atol=2e-3)


@pytest.mark.parametrize(("name", "params"), PROBLEMS)
def test_stopping_short_warns(name, params):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = getattr(fastsmo, name)(**params, max_iter=1).fit(*DATA["tall"])
    assert model.n_iter_ == 1


@pytest.mark.parametrize(("name", "params"), PROBLEMS)
def test_values_that_overflow_are_refused(name, params):
    X, y = DATA["tall"]
    with pytest.raises(ValueError, match="overflow"):
        getattr(fastsmo, name)(**params).fit(X * 1e200, y)


@pytest.mark.parametrize(
    "params",
    [
        {"penalty": "l1", "loss": "hinge"},
        {"penalty": "l1", "dual": True},
        {"loss": "hinge", "dual": False},
    ],
)
def test_dual_is_checked(params):
    with pytest.raises(ValueError, match="Unsupported set of arguments"):
        LinearSVC(**params).fit(*DATA["tall"])


@pytest.mark.parametrize("model", [LinearSVC(penalty="l1"), LinearSVR()])
def test_sparsify_and_densify(model):
    X, y = DATA["text"]
    coef, expected = model.fit(X, y).coef_, model.predict(X)
    assert sp.issparse(model.sparsify().coef_)
    assert_allclose(model.predict(X), expected)
    assert_array_equal(model.densify().coef_, coef)


@pytest.mark.parametrize("data", DATA)
def test_l1_min_c_is_where_the_first_weight_enters(data):
    X, y = DATA[data]
    C = l1_min_c(X, y, fit_intercept=False)
    assert pytest.approx(svm.l1_min_c(X, y, fit_intercept=False)) == C
    for factor in 0.99, 1.05:
        model = LinearSVC(penalty="l1", C=factor * C, fit_intercept=False).fit(X, y)
        assert model.coef_.any() == (factor > 1)


@pytest.mark.parametrize(
    "data",
    [
        samples.one_hot(3000),
        samples.documents(4200, 4300, 12),
        (samples.blobs(5000, 4, 3)[0] * [1, 300, 0.01, 20] + 50, samples.blobs(5000, 4, 3)[1]),
    ],
)
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_the_linear_kernel_is_exact_with_few_pair_updates(kind, data):
    X, y = data
    model = kind(kernel="linear").fit(X, y)
    coef, vectors = naive.dense(model.coef_), naive.dense(model.support_vectors_)
    centred = vectors - np.median(vectors, axis=0)  # as Σβ = 0, this only saves digits
    assert_allclose(coef, naive.machine_coefficients(model) @ centred, atol=1e-9)
    assert naive.kkt_gap(model, X, y) <= 1e-3
    assert np.max(model.n_iter_) < len(model.support_) / 4


@pytest.mark.parametrize("model", [NuSVC(nu=0.7), NuSVR(), OneClassSVM(), SVC(C=np.inf)])
def test_the_other_forms_take_the_linear_route_too(model):
    X, y = samples.blobs(2500, 4, separation=15)
    assert naive.kkt_gap(model.set_params(kernel="linear").fit(X + 5, y), X + 5, y) <= 1e-3


def test_the_rows_order_does_not_move_an_l1_optimum_that_is_not_unique():
    X, y = np.repeat([[1.0, 3], [2, 1], [3, 3], [4, 1]], 4, axis=0), np.repeat([1, 2, 1, 2], 4)
    orders = (np.random.default_rng(seed).permutation(16) for seed in range(4))
    coefs = [LinearSVC(penalty="l1", tol=1e-12).fit(X[at], y[at]).coef_ for at in orders]
    assert_allclose(coefs, [coefs[0]] * 4, atol=1e-6)


@pytest.mark.parametrize(("name", "params"), PROBLEMS[:3] + PROBLEMS[-2:])
@pytest.mark.parametrize("shape", [(257, 200), (100, 2500), (1500, 30)])
@pytest.mark.parametrize("weight_digits", [0, 5])
def test_stiff_problems_reach_a_general_solvers_optimum(weight_digits, shape, name, params):
    random, (X, y) = np.random.default_rng(0), samples.blobs(*shape, separation=6)
    X += np.linspace(0, 30, len(X))[:, None]
    weights = 10 ** random.uniform(-weight_digits, 0, len(X))
    model = getattr(fastsmo, name)(**params, C=100).fit(X, y, weights)
    assert model.n_iter_ < 500
    found = naive.linear_objective(model, X, y, weights)
    bound = naive.linear_lower_bound(model, X, y, weights)
    assert bound <= found <= bound * (1 + 2e-4)


def test_l1_takes_features_that_no_row_near_the_margin_has():
    X, y = samples.documents(800, 60, 3)
    model = LinearSVC(penalty="l1", C=1e4).fit(X, y)
    assert naive.linear_objective(model, X, y) <= 1.0002 * naive.linear_lower_bound(model, X, y)


def test_l1_on_wide_text_meets_its_optimality_conditions_in_few_steps():
    X, y = samples.documents(8000, 20_000, 40)
    model = LinearSVC(penalty="l1", tol=1e-6).fit(X, y)
    signs = 2.0 * y - 1
    pull = X.T @ (2 * signs * np.maximum(0, 1 - signs * model.decision_function(X)))
    used = model.coef_[0] != 0
    assert used.sum() > 1024
    assert model.n_iter_ <= 12
    assert np.abs(pull).max() <= 1 + 1e-4
    assert np.abs(pull[used] - np.sign(model.coef_[0, used])).max() <= 1e-4


@pytest.mark.parametrize("data", [samples.blobs(400, 6, 3), samples.documents(400, n_classes=3)])
@pytest.mark.parametrize(
    "params", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
)
def test_a_warm_start_ends_at_the_same_optimum(params, data):
    (X, y), model = data, LinearSVC(warm_start=True, tol=1e-8, **params)
    model.fit(X[:300] * 50, y[:300][::-1]).fit(X[:300], y[:300]).set_params(C=3).fit(X, y)
    cold = LinearSVC(C=3, tol=1e-8, **params).fit(X, y)
    # With the L1 penalty, values beyond the margin differ between optima.
    assert_allclose(*(own.decision_function(X).clip(-1, 1) for own in (model, cold)), atol=5e-3)


@pytest.mark.parametrize("data", [samples.blobs(400, 6), samples.documents(400)])
def test_a_warm_start_saves_steps(data):
    model = LinearSVC(warm_start=True).fit(*data)
    assert model.n_iter_ > model.fit(*data).n_iter_


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_classes_that_share_their_passes_end_as_they_do_alone(loss):
    X, y = samples.documents(800, n_classes=37)
    joint = LinearSVC(loss=loss, tol=1e-7).fit(X, y)
    for label in 0, 20, 36:
        alone = LinearSVC(loss=loss, tol=1e-7).fit(X, y == label)
        assert_allclose(joint.coef_[label], alone.coef_[0], atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("params", [{}, {"multi_class": "crammer_singer"}])
def test_probabilities_are_calibrated_on_unseen_rows(params, n_classes):
    X, y = samples.documents(1600, n_classes=n_classes)
    model = LinearSVC(probability=True, C=10, **params).fit(X[:600], y[:600])
    chances = model.predict_proba(X[600:])
    assert_allclose(chances.sum(axis=1), 1)
    assert (model.predict(X[600:]) == chances.argmax(axis=1)).all()
    assert chances.max(axis=1).mean() == pytest.approx(model.score(X[600:], y[600:]), abs=0.08)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_few_wide_rows_are_solved_in_their_own_span(loss, storage):
    X, y = samples.blobs(60, 3000, separation=4)
    X = np.abs(X[np.r_[0:58, 0:2]])  # far from the origin, and with copies
    model = LinearSVC(loss=loss).fit(storage(X), y)
    peer = svm.LinearSVC(loss=loss, tol=1e-9, max_iter=10**6).fit(X[:58], y[:58])
    assert model.score(X, y) >= peer.score(X, y)
    model.fit(storage(X[:58]), y[:58])
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)
    assert model.n_iter_ < 5
