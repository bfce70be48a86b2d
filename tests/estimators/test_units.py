"""Data in unusual units, far from zero, or with a wild value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from fastsmo import SVC, SVR, LinearSVR, NuSVC, NuSVR, NystroemSVC, NystroemSVR, OneClassSVM
from tests import naive, samples


@pytest.mark.parametrize("n_rows", [200, 2000])
@pytest.mark.parametrize(
    "model", [SVR(C=1e-4, epsilon=1e-5), NuSVR(C=1e-4), NystroemSVR(C=1e-4, epsilon=1e-5)]
)
def test_small_targets(model, n_rows):
    X, y = samples.sine(n_rows)
    assert model.fit(X, 1e-4 * y).score(X, 1e-4 * y) > 0.975


def test_small_targets_at_the_default_c_or_mostly_equal():
    X, y = samples.sine()
    assert NuSVR().fit(X, 1e-4 * y).score(X, 1e-4 * y) > 0.975
    y = 1e-4 * np.maximum(X[:, 0] - 2, 0)  # its quartiles are equal
    assert SVR(C=1e-2, epsilon=1e-7).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("n_rows", [500, 2500])
def test_small_rows(n_rows):
    X = np.random.default_rng(0).normal(3, 1, (n_rows, 5))
    model = OneClassSVM(kernel="linear", nu=0.1)
    assert_array_equal(model.fit_predict(X / 1e3), model.fit_predict(X))


@pytest.mark.parametrize("model", [SVR(), LinearSVR(epsilon=0.1), NystroemSVR()])
def test_a_tube_wider_than_the_targets_is_named(model):
    X, y = samples.sine()
    with pytest.warns(UserWarning, match=r"epsilon=0.1 .* Try epsilon=0.001"):
        model.fit(X, y / 100)


@pytest.mark.parametrize("wild", [99_999, -1e12])
@pytest.mark.parametrize("model", [SVR(), NuSVR(), LinearSVR(), NystroemSVR(n_components=50)])
def test_past_the_tube_a_targets_size_does_not_matter(model, wild):
    X, y = samples.sine(500)
    mild, far = (
        model.fit(X, np.r_[first, y[1:]]).predict(X) for first in (9 * np.sign(wild), wild)
    )
    assert_allclose(far, mild, atol=5e-3)
    assert isinstance(model, LinearSVR) or model.score(X[1:], y[1:]) > 0.975


@pytest.mark.parametrize("outlier", [1e3, 1e5])
@pytest.mark.parametrize("kind", [NuSVC, NystroemSVC])
def test_one_outlier(kind, outlier):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5))
    y, X[0, 0] = X[:, 1] + X[:, 2] + random.normal(0, 0.3, 400) > 0, outlier
    assert kind(kernel="poly", gamma=0.2).fit(X, y).score(X, y) >= 0.92


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("kind", [NystroemSVC, NystroemSVR])
def test_a_far_column(kind, column):
    X, y = make_moons(1000, noise=0.2, random_state=0)
    X[:, column] += 1e5
    assert np.mean((kind(kernel="linear").fit(X, y).predict(X) > 0.5) == y) > 0.85


def test_landmarks_of_a_kernel_with_negative_eigenvalues_all_count():
    X, y = make_moons(500, noise=0.1, random_state=0)
    assert (
        NystroemSVC(kernel="sigmoid", gamma=1, C=100, n_components=50).fit(X, y).score(X, y) > 0.97
    )


@pytest.mark.parametrize("nu", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("n_levels", [2, 1000])
def test_at_most_nu_of_the_rows_are_outliers(n_levels, n_rows, nu):
    X = np.random.default_rng(0).integers(n_levels, size=(n_rows, 3))
    model = OneClassSVM(nu=nu).fit(X)
    assert np.mean(model.predict(X) < 0) <= nu
    assert_array_equal(model.predict(X) > 0, model.decision_function(X) > 0)
    assert max(naive.kkt_gap(model, X), model.kkt_gap_[0]) <= 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_the_gap_includes_what_rounding_may_hide(seed):
    random = np.random.default_rng(seed)
    X = random.integers(1, 6, (60, 1)).astype(float)
    y = X[:, 0] + random.normal(size=60) > 3

    def loss(unit, C):
        model = SVC(kernel="linear", C=C).fit(unit * X, y)
        return np.maximum(0, 1 - (2 * y - 1) * model.decision_function(unit * X)).sum(), model

    best = loss(1, 1e3)[0]
    assert loss(3e4, 10)[0] == pytest.approx(best, abs=60e-3)
    with pytest.warns(ConvergenceWarning, match="cannot resolve"):
        found, model = loss(3e5, 10)
    assert 1e-3 < model.kkt_gap_[0] < 0.1
    assert found <= best + 60 * model.kkt_gap_[0]


def test_large_values_that_float64_resolves_do_not_warn():
    X, y = samples.blobs(200, 2)
    assert SVC(C=1e9, gamma=1e-6).fit(X, y).kkt_gap_ <= 1e-3
    X, y = samples.sine()
    expected = SVR().fit(X, y).predict(X)
    assert_allclose(SVR().fit(X, y + 1.7e12).predict(X) - 1.7e12, expected, atol=2e-3)
    assert_allclose(SVR().fit(X + 1.7e12, y).predict(X + 1.7e12), expected, atol=2e-3)


def test_a_linear_kernel_keeps_the_digits_of_wide_time_stamps():
    X, y = samples.blobs(1000, 2)
    X = np.round(1e3 * X)
    near, far = (
        SVC(kernel="linear").fit(rows, y).decision_function(rows) for rows in (X, X + 1.7e9)
    )
    assert_allclose(far, near, atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_closed_tube_keeps_the_digits_of_small_coefficients(kernel):
    X, y = samples.curve(200, 300)
    model = NuSVR(kernel=kernel, C=1e6).fit(X, y / 1e6)
    assert abs(model.dual_coef_.sum()) < 1e-12 * np.abs(model.dual_coef_).sum()
    assert_allclose(1e6 * model.predict(X), y, atol=2e-3)


def test_weights_too_wide_for_float64_warn():
    random, (X, y) = np.random.default_rng(0), samples.curve(300)
    with pytest.warns(ConvergenceWarning):
        NuSVR(C=1e6, nu=0.01, gamma=1e-4).fit(X, y / 1e6, 10 ** random.uniform(-6, 6, 300))


@pytest.mark.parametrize("n_rows", [60, 2000])
@pytest.mark.parametrize("model", [SVC(), SVR(), OneClassSVM()])
def test_a_kernel_matrix_that_is_not_symmetric_is_refused(model, n_rows):
    X, y = samples.blobs(n_rows)
    model, K = clone(model).set_params(kernel="precomputed"), rbf_kernel(X)
    model.fit(K * (1 + 2e-7 * np.random.default_rng(0).normal(size=K.shape)), y)
    for order in np.random.default_rng(0).permutation(n_rows), np.r_[0:7, 8, 7, 9:n_rows]:
        with pytest.raises(ValueError, match="not symmetric"):
            model.fit(K[:, order], y)
    with pytest.raises(ValueError, match="not symmetric"):
        model.set_params(kernel=lambda A, B: A @ B[::-1].T).fit(X, y)
    with pytest.raises(ValueError, match="1 class"):
        SVC(kernel="precomputed").fit(K[:, ::-1], 0 * y)
