import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info

from fastsmo import SVC, NuSVC
from fastsmo._compiled.platt import fit_sigmoid
from fastsmo._training.multiclass import couple
from tests import samples


def test_the_sigmoid_is_a_logistic_regression():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=200), random.random(200)
    y = random.random(200) < expit(2 * values + 1)
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (np.sum(~y) + 2))
    both_ways = np.tile(values, 2)[:, None], np.repeat([1, 0], 200)
    peer = LogisticRegression(C=1e12, tol=1e-10)
    peer.fit(*both_ways, np.tile(weights, 2) * np.r_[targets, 1 - targets])
    fitted = fit_sigmoid(values, y, weights, np.ones(200))
    assert_allclose(fitted, [peer.coef_[0, 0], peer.intercept_[0]], atol=1e-3)


def test_coupling_recovers_consistent_probabilities():
    chances = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    assert_allclose(
        couple(chances[:, first] / (chances[:, first] + chances[:, second]), 5), chances
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("name", "params"), [("SVC", {}), ("SVC", {"C": 100}), ("SVC", {"C": 0.02}), ("NuSVC", {})]
)
def test_log_loss_is_as_good_as_libsvms(name, params, n_classes):
    X, y = samples.blobs(4000, 8, n_classes, separation=2)
    losses = [
        log_loss(y[1200:], model.fit(X[:1200], y[:1200]).predict_proba(X[1200:]))
        for kind in ({"SVC": SVC, "NuSVC": NuSVC}[name], getattr(svm, name))
        for model in [kind(probability=True, random_state=0, **params)]
    ]
    assert losses[0] <= 1.02 * losses[1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_probabilities_never_run_backwards(kernel, seed):
    X, y = np.arange(10.0)[:, None], np.arange(10) >= 5
    model = SVC(C=0.01, kernel=kernel, probability=True, random_state=seed).fit(X, y)
    order = np.argsort(model.decision_function(X))
    assert np.all(np.diff(model.predict_proba(X)[order, 1]) > 0)
    assert_array_equal(model.predict(X), y)


def test_labels_that_are_noise_give_the_classes_shares():
    random = np.random.default_rng(3)
    X, y = random.normal(size=(400, 10)), random.random(400) < 0.3
    model = SVC(C=100, probability=True).fit(X, y)
    assert model.probA_[0] < 0
    assert np.abs(model.predict_proba(X)[:, 1] - 0.3).max() < 0.15


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "params", [{}, {"break_ties": True}, {"multiclass": "ovr"}, {"multiclass": "dag"}]
)
def test_predict_is_the_most_probable_class(params, n_classes):
    X, y = samples.blobs(300, 3, n_classes, separation=1)
    model = SVC(probability=True, **params).fit(X, y)
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), chances)
    assert_array_equal(model.predict(X), chances.argmax(axis=1))


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("n_rare", [1, 2])
@pytest.mark.parametrize("n_common", [1, 2])
def test_a_rare_class_has_finite_probabilities(n_common, n_rare, multiclass):
    X, y = samples.blobs(60, 3, n_common)
    y[:n_rare] = n_common
    chances = SVC(probability=True, multiclass=multiclass).fit(X, y).predict_proba(X)
    assert np.all(chances > 0)
    assert_allclose(chances.sum(axis=1), 1)


def test_sample_weights_reach_the_probabilities_and_class_weights_the_labels():
    X, y = samples.blobs(600, 3, separation=1)
    plain = SVC(probability=True).fit(X, y).predict_proba(X)[:, 1]
    by_class = SVC(probability=True, class_weight={1: 5}).fit(X, y)
    by_row = SVC(probability=True).fit(X, y, 1 + 4 * y).predict_proba(X)[:, 1]
    assert by_row.mean() > plain.mean() + 0.15
    assert by_class.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.02)
    assert_array_equal(by_class.predict(X), SVC(class_weight={1: 5}).fit(X, y).predict(X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_kinds", [2, 3])
def test_balanced_probabilities_match_the_real_frequencies(n_kinds):
    X, y = samples.blobs(6000, 5, 10, separation=2)
    y, params = np.minimum(y, n_kinds - 1), {"probability": True, "class_weight": "balanced"}
    ours, theirs = (
        kind(**params, random_state=0).fit(X[:1500], y[:1500]) for kind in (SVC, svm.SVC)
    )
    chances = ours.predict_proba(X[1500:])
    assert log_loss(y[1500:], chances) <= 1.02 * log_loss(y[1500:], theirs.predict_proba(X[1500:]))
    assert chances[:, 0].mean() == pytest.approx(0.1, abs=0.015)
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.995


@pytest.mark.parametrize("form", ["dense", "csr", "precomputed"])
@pytest.mark.parametrize("everything", [False, True])
def test_copies_of_a_row_calibrate_like_weights(everything, form):
    X, y = samples.blobs(400, 10, 10)
    y = y == 0
    counts = np.full(400, 3) if everything else 1 + 8 * y
    model = SVC(C=10, gamma=0.1, tol=1e-6, probability=True)
    expected, rows = model.fit(X, y, counts).predict_proba(X), np.arange(400).repeat(counts)
    given = sp.csr_array(X[rows]) if form == "csr" else X[rows]
    if form == "precomputed":
        given, X = rbf_kernel(given, gamma=0.1), rbf_kernel(X, given, gamma=0.1)
        model.set_params(kernel="precomputed")
    assert np.abs(model.fit(given, y[rows]).predict_proba(X) - expected).mean() < 0.01


@pytest.mark.parametrize("n_bits", [1, 6])
def test_rows_that_repeat_by_nature_are_calibrated_on_their_own(n_bits):
    X = np.random.default_rng(0).integers(2, size=(1500, n_bits))
    y = X.sum(axis=1) % 2
    model = SVC(C=100, gamma=1, probability=True).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 0.05


def test_coupling_many_classes_holds_blas_to_one_thread(monkeypatch):
    X, y = samples.blobs(200, 5, 40, separation=5)
    model, solve, seen = SVC(probability=True).fit(X, y), np.linalg.solve, set()

    def watching(*given):
        seen.update(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")
        return solve(*given)

    monkeypatch.setattr(np.linalg, "solve", watching)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert seen == {1}
