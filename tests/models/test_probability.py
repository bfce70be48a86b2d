import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fastsmo import SVC, NuSVC
from fastsmo._compiled.platt import fit_sigmoid
from fastsmo._models.probability import couple
from tests import samples


def test_the_sigmoid_is_a_logistic_regression():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=200), random.random(200)
    y = random.random(200) < expit(2 * values + 1)
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (np.sum(~y) + 2))
    both_ways = np.tile(values, 2)[:, None], np.repeat([1, 0], 200)
    peer = LogisticRegression(C=1e12, tol=1e-10)
    peer.fit(*both_ways, np.tile(weights, 2) * np.r_[targets, 1 - targets])
    fitted = fit_sigmoid(values, y, weights)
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


def test_weights_reach_the_probabilities():
    X, y = samples.blobs(600, 3, separation=1)
    plain = SVC(probability=True).fit(X, y).predict_proba(X)[:, 1]
    by_class = SVC(probability=True, class_weight={1: 5}).fit(X, y).predict_proba(X)[:, 1]
    by_row = SVC(probability=True).fit(X, y, 1 + 4 * y).predict_proba(X)[:, 1]
    assert_allclose(by_class, by_row)
    assert by_class.mean() > plain.mean() + 0.15
