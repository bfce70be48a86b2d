"""`warm_start` and `partial_fit`."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import log_loss

from fastsmo import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from tests import naive, samples

MODELS = [SVC(), NuSVC(nu=0.7), SVR(), NuSVR(), OneClassSVM()]


def data_for(model, n_rows, seed=0):
    is_regressor = isinstance(model, SVR | NuSVR)
    return samples.curve(n_rows, 2, seed) if is_regressor else samples.blobs(n_rows, 2, 2, seed, 3)


def stream(model, X, y, n_batches=10):
    classes = np.unique(y) if isinstance(model, SVC) else None
    for rows in np.array_split(np.arange(len(y)), n_batches):
        model.partial_fit(X[rows], y[rows], classes)
    return model


@pytest.mark.parametrize("n_rows", [600, 3000])
@pytest.mark.parametrize("model", MODELS)
def test_a_warm_start_after_appending_rows_saves_steps(model, n_rows):
    X, y = data_for(model, n_rows)
    cold = clone(model).set_params(gamma=0.5).fit(X, y)
    warm = clone(cold).set_params(warm_start=True).fit(X[:-10], y[:-10]).fit(X, y)
    assert naive.kkt_gap(warm, X, y) <= 1e-3
    assert warm.n_iter_ < 0.75 * cold.n_iter_


@pytest.mark.parametrize("C", [0.7, 1.5])
@pytest.mark.parametrize("model", [SVC(), SVR(), NuSVR()])
def test_a_warm_start_after_a_change_of_c_saves_steps(model, C):
    X, y = data_for(model, 3000)
    cold = clone(model).set_params(C=C).fit(X, y)
    warm = clone(model).set_params(warm_start=True).fit(X, y).set_params(C=C).fit(X, y)
    assert_allclose(warm.objective_, cold.objective_, rtol=1e-5)
    assert warm.n_iter_ < 0.75 * cold.n_iter_


@pytest.mark.parametrize("model", MODELS)
def test_a_warm_start_on_unrelated_data_is_still_right(model):
    model = clone(model).set_params(warm_start=True)
    for X, y in samples.blobs(500, 5, 3), data_for(model, 100), data_for(model, 300, seed=1):
        assert naive.kkt_gap(model.fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_a_stream_ends_near_one_fit(multiclass, is_sorted):
    X, y = samples.blobs(7000, 5, 3, separation=4)
    order = np.argsort(y[:4000]) if is_sorted else np.arange(4000)
    whole = SVC(gamma=0.2, multiclass=multiclass).fit(X[order], y[order])
    streamed = stream(clone(whole), X[order], y[order])
    assert streamed.score(X[4000:], y[4000:]) > whole.score(X[4000:], y[4000:]) - 0.005
    assert_array_equal(X[order][streamed.support_], streamed.support_vectors_)


def test_a_regressor_continues_after_fit_on_either_storage():
    X, y = samples.curve(3000)
    model = SVR(epsilon=0.3).fit(X[:500], y[:500])
    stream(model, sp.csr_matrix(X[500:]), y[500:])
    assert model.score(X, y) > SVR(epsilon=0.3).fit(X, y).score(X, y) - 0.005
    assert_allclose(model.predict(X), naive.decision_values(model, X, X)[:, 0], atol=1e-3)


def test_memory_follows_the_model_and_not_the_stream():
    X, y = samples.blobs(40_000, 3, separation=30)
    early, late = (
        len(pickle.dumps(stream(SVC(), X[:n], y[:n], n // 1000))) for n in (4000, 40_000)
    )
    assert late < 1.5 * early


@pytest.mark.parametrize("probability", [False, True])
def test_a_first_batch_of_one_class(probability):
    model = SVC(probability=probability, gamma=1).partial_fit(
        [[0], [1]], ["b", "b"], ["a", "b", "c"]
    )
    assert list(model.predict([[0], [9]])) == ["b", "b"]
    model.partial_fit([[8], [9]], ["c", "c"])
    assert list(model.predict([[0], [9]])) == ["b", "c"]


def test_probabilities_and_balance_count_the_rows_that_were_dropped():
    X, y = samples.blobs(9000, 4, 6, separation=3)
    y = y == 0
    whole = SVC(probability=True, class_weight="balanced").fit(X[:6000], y[:6000])
    streamed = stream(clone(whole), X[:6000], y[:6000])
    assert_allclose(streamed.class_weight_, whole.class_weight_)
    assert np.abs(streamed.predict_proba(X) - whole.predict_proba(X)).mean() < 0.02
    plain = [
        SVC(probability=True).fit(X[:6000], y[:6000]),
        stream(SVC(probability=True), X[:6000], y[:6000]),
    ]
    losses = [log_loss(y[6000:], model.predict_proba(X[6000:])) for model in plain]
    assert losses[1] < 1.05 * losses[0]


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (([[0, np.nan]], [0]), "NaN"),
        (([[0, 0, 0]], [0]), "3 features"),
        (([[0, 0]], [7]), "not among the classes"),
        (([[0, 0]], [0], [0, 1, 2]), "not the same"),
        (([[1e200, 0]], [0]), "overflow"),
    ],
)
def test_a_bad_batch_leaves_the_model_as_it_was(batch, cause):
    model = stream(SVC(), *samples.blobs(100, 2))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(*batch)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_spike_in_the_first_batch_does_not_fix_gamma(start):
    X, y = make_moons(2000, noise=0.2, random_state=0)
    X[0] = 1000, 0
    model = getattr(SVC(), start)(X[:100], y[:100], *[[0, 1]] * (start != "fit"))
    model = stream(pickle.loads(pickle.dumps(model)), X[100:], y[100:], 19)
    assert model.score(X, y) == pytest.approx(SVC().fit(X, y).score(X, y), abs=0.005)
    assert model.score(X, y) > 0.82
    assert_allclose(model.decision_function(X), naive.decision_values(model, X, X)[:, 0], atol=1e-3)


@pytest.mark.parametrize("params", [{"gamma": 3}, {"gamma": "scale"}, {"degree": 2}, {"coef0": 2}])
def test_a_new_shape_takes_effect_in_a_stream(params):
    X, y = samples.blobs(200, 2)
    model = stream(SVC(kernel="poly", gamma=0.1), X[:100], y[:100], 2).set_params(**params)
    model.partial_fit(X[100:], y[100:])
    assert naive.kkt_gap(model, X, y) <= 1e-3


def test_a_warm_nu_regressor_takes_no_more_steps_than_a_cold_one():
    X, y = samples.curve(300, 400)  # the tube closes, and its two sides share rows
    model = NuSVR(kernel="poly", degree=1, coef0=1, C=1e4)
    cold, other = (clone(model).fit(X[::step], y[::step]).n_iter_ for step in (1, -1))
    model.set_params(warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ <= cold / 10
    assert model.fit(X[::-1], y[::-1]).n_iter_ <= other
    assert naive.kkt_gap(model, X[::-1], y[::-1]) <= 1e-3


def test_where_partial_fit_is_not_to_be_had():
    assert not hasattr(SVC(kernel="precomputed"), "partial_fit")
    with pytest.raises(ValueError, match="classes must be passed"):
        SVC().partial_fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("n_rows", [20, 40])
def test_rounding_in_a_warm_start_does_not_choose_the_intercept(n_rows):
    X, y = samples.curve(n_rows)
    warm = NuSVR(tol=1e-9, warm_start=True)
    for C in 0.001, 0.003, 0.01:  # no vector is free, so a whole range of intercepts is optimal
        cold = NuSVR(C=C, tol=1e-9).fit(X, y)
        assert_allclose(np.abs(cold.dual_coef_), C)
        assert_allclose(warm.set_params(C=C).fit(X, y).intercept_, cold.intercept_, atol=1e-8)


def test_a_window_follows_a_boundary_that_turns():
    random, model = np.random.default_rng(0), SVC(window=1500)
    for angle in np.linspace(0, np.pi, 60):
        X = random.normal(size=(500, 2))
        y = X @ [np.cos(angle), np.sin(angle)] > 0
        score = model.score(X, y) if angle else None
        model.partial_fit(X, y, [False, True])
    assert score > 0.93
    assert model.support_.min() >= 57 * 500


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", [SVC(class_weight="balanced"), SVR(), OneClassSVM(nu=0.2)])
def test_a_window_is_one_fit_on_its_rows(model, storage):
    (X, y), weights = samples.blobs(700, 4, 3), np.arange(700) % 3
    stream = (
        clone(model).set_params(window=150, tol=1e-7).fit(storage(X[:200]), y[:200], weights[:200])
    )
    for rows in np.split(np.arange(200, 700), [40, 300, 420]):
        stream = pickle.loads(pickle.dumps(stream))
        stream.partial_fit(storage(X[rows]), y[rows], sample_weight=weights[rows])
        last = slice(rows[-1] - 149, rows[-1] + 1)
        alone = clone(stream).fit(X[last], y[last], weights[last])
        method = "predict" if isinstance(model, SVR) else "decision_function"
        assert_allclose(getattr(stream, method)(X), getattr(alone, method)(X), atol=1e-4)


def test_one_class_streams_keep_their_share_of_outliers():
    X, model = samples.blobs(6000, 3)[0], OneClassSVM(nu=0.1)
    for rows in np.split(X, 12):
        model.partial_fit(rows)
    assert np.mean(model.predict(X) < 0) == pytest.approx(0.1, abs=0.02)
    assert np.mean(model.predict(X) == clone(model).fit_predict(X)) > 0.98
