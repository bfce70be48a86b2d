import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastsmo import _planner
from fastsmo._operators import tiles
from fastsmo._operators.layout import Layout
from fastsmo._threads import Workers
from fastsmo.kernels import make_kernel
from tests import naive, samples

SERIAL = Workers()
SHAPES = {
    "narrow": lambda: samples.blobs(131, 3)[0],
    "several chunks": lambda: samples.blobs(201, 250)[0],
    "one-hot": lambda: samples.one_hot(150)[0],
    "half empty": lambda: np.maximum(samples.blobs(90, 400)[0], 0.3) - 0.3,
    "text": lambda: samples.documents(170)[0],
    "hashed text": lambda: spaced_out(samples.documents(100)[0], 16),
    "shifted text": lambda: samples.documents(120, 900, 8)[0].toarray() + np.arange(900) % 3 / 8,
    "only rare words": lambda: sp.random(150, 4000, 0.003, "csr", random_state=0),
    "full csr": lambda: sp.csr_matrix(samples.blobs(70, 9)[0] + 3),
    "one row": lambda: np.array([[1.0, 2.0]]),
    "all zero": lambda: sp.csr_matrix((5, 700)),
}


def spaced_out(X, step):
    return sp.csr_matrix((X.data, X.indices * step, X.indptr), (X.shape[0], X.shape[1] * step))


def kernel_of(name, gamma=1.0, degree=3, coef0=0.0):
    return make_kernel(name, gamma=gamma, degree=degree, coef0=coef0)


def computed(X, kernel, dtype):
    return kernel.evaluator(X).in_precision(dtype).operator(X, SERIAL)


def whole(X, kernel, dtype, n_jobs=2):
    with Workers(n_jobs) as workers:
        operator = computed(X, kernel, dtype)
        return operator, operator.stored(workers).matrix[:, : X.shape[0]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("shape", SHAPES)
def test_entries_are_within_their_stated_rounding(shape, name, dtype):
    X = SHAPES[shape]()
    parameters = {"gamma": 1 / max(1, np.square(naive.dense(X)).sum(axis=1).mean()), "coef0": 0.5}
    operator, matrix = whole(X, kernel_of(name, **parameters), dtype)
    exact = naive.kernel(name, X, X, **parameters)
    bound = np.outer(operator.row_error, operator.column_error)
    assert np.all(np.abs(matrix - exact) <= 3 * np.maximum(bound, bound.T))
    assert bound.max() <= 200 * np.finfo(dtype).eps * max(1, np.abs(exact).max())
    assert_allclose(operator.diagonal, exact.diagonal(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_products_use_the_very_same_entries(shape, dtype):
    X, random = SHAPES[shape](), np.random.default_rng(0)
    operator, matrix = whole(X, kernel_of("rbf", 0.01), dtype, n_jobs=1)
    rows, columns = random.integers(X.shape[0], size=261), random.integers(X.shape[0], size=77)
    weights = random.normal(size=len(rows))
    expected = weights @ matrix[np.ix_(rows, columns)].astype(float)
    assert_allclose(operator.matvec(rows, weights, columns, SERIAL), expected, rtol=0, atol=1e-12)
    assert_allclose(
        operator.stored(SERIAL).matvec(rows, weights, columns, SERIAL), expected, rtol=0, atol=1e-12
    )
    exact = weights @ naive.kernel("rbf", X[rows], X[columns], 0.01)
    assert_allclose(
        operator.exact_matvec(rows, weights, columns, SERIAL), exact, rtol=0, atol=1e-12
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("shape", ["several chunks", "one-hot", "text", "full csr"])
def test_any_kernel_follows_from_anothers_dot_products(shape, name, dtype):
    X = SHAPES[shape]()
    parameters = {"gamma": 1 / np.square(naive.dense(X)).sum(axis=1).mean(), "coef0": 0.5}
    first, operator = (
        computed(X, kernel, dtype)
        for kernel in (kernel_of("rbf", 0.003), kernel_of(name, **parameters))
    )
    first.stored(SERIAL, memo := {})
    assert memo
    matrix = operator.stored(SERIAL, memo).matrix[:, : X.shape[0]]
    bound = np.outer(operator.row_error, operator.column_error)
    error = np.abs(matrix - naive.kernel(name, X, X, **parameters))
    assert np.all(error <= 3 * np.maximum(bound, bound.T))
    assert_array_equal(matrix, matrix.T)


@pytest.mark.parametrize("shape", ["narrow", "one-hot", "half empty", "text", "shifted text"])
def test_storage_does_not_change_a_single_bit(shape):
    X = naive.dense(SHAPES[shape]())
    as_dense, as_csr = (
        whole(M, kernel_of("rbf", 0.1), np.float64)[1] for M in (X, sp.csr_matrix(X))
    )
    assert_array_equal(as_dense, as_csr)


@pytest.mark.parametrize("shape", ["text", "hashed text", "shifted text", "only rare words"])
def test_wide_rows_have_rare_features(shape):
    layout = Layout.of(SHAPES[shape]())
    assert layout.n_slotted < layout.n_features / 10


@pytest.mark.parametrize("shape", ["narrow", "text"])
def test_many_panels_and_short_calls_give_the_same_entries(shape, monkeypatch):
    X = samples.documents(700)[0] if shape == "text" else samples.blobs(700, 3)[0]
    expected = whole(X, kernel_of("rbf", 0.1), np.float32)[1]
    monkeypatch.setattr(tiles, "WIDEST_PANEL", 192)
    monkeypatch.setattr(_planner, "LONGEST_CALL_SECONDS", 1e-6)
    operator, matrix = whole(X, kernel_of("rbf", 0.1), np.float32)
    assert_array_equal(matrix, expected)
    rows, weights = np.arange(700), np.cos(np.arange(700))
    assert_allclose(
        operator.matvec(rows, weights, rows, SERIAL), weights @ expected, rtol=0, atol=1e-12
    )


def test_standardised_categories_count_as_sparse():
    assert Layout.of(samples.one_hot(2000)[0]).row_size == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_far_from_the_origin_keep_their_distance(dtype):
    X = samples.blobs(60, 2)[0]
    X[::2] += 1e3 if dtype == np.float32 else 1e9
    matrix = whole(X, kernel_of("rbf", 1.0), dtype)[1]
    assert_allclose(matrix, naive.kernel("rbf", X, X), atol=1e-3 if dtype == np.float32 else 1e-6)


@pytest.mark.parametrize("degree", [0, 1, 2, 5, 8])
def test_every_degree(degree):
    X = samples.blobs(20, 3)[0]
    matrix = whole(X, kernel_of("poly", 0.3, degree, -1.0), np.float64)[1]
    assert_allclose(matrix, naive.kernel("poly", X, X, 0.3, degree, -1.0), atol=1e-10)


def test_sigmoid_saturates():
    X = np.array([[1e3], [-1e3], [0.0]])
    assert_allclose(whole(X, kernel_of("sigmoid"), np.float64)[1], np.sign(X @ X.T), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", naive.OTHER_KERNELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_other_sums_are_within_their_stated_rounding(shape, name, dtype):
    X = SHAPES[shape]()
    X = abs(X) if name in ("chi2", "intersection", "minmax") else X
    gamma = 1 / max(1, np.abs(naive.dense(X)).sum(axis=1).mean())
    operator, matrix = whole(X, kernel_of(name, gamma), dtype)
    rows = np.arange(0, X.shape[0], 9)
    exact = naive.kernel(name, X[rows], X, gamma)
    bound = np.outer(operator.row_error, operator.column_error)
    assert np.all(np.abs(matrix[rows] - exact) <= 3 * np.maximum(bound, bound.T)[rows])
    assert bound.max() <= 200 * np.finfo(dtype).eps * max(1, np.abs(matrix).max())
    assert_allclose(operator.diagonal, matrix.diagonal(), rtol=1e-5, atol=1e-6)
