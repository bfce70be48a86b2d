import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastsmo._solvers import tiling
from fastsmo._solvers.gram import ComputedGram
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.layout import Layout
from fastsmo._solvers.workers import Workers
from tests import naive, samples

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


def whole(X, kernel, dtype, n_jobs=2):
    with Workers(n_jobs) as workers:
        gram = ComputedGram(X, Layout.of(X), kernel, dtype, workers)
        return gram, gram.stored().matrix[:, : X.shape[0]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("shape", SHAPES)
def test_entries_are_within_their_stated_rounding(shape, name, dtype):
    X = SHAPES[shape]()
    parameters = {"gamma": 1 / max(1, np.square(naive.dense(X)).sum(axis=1).mean()), "coef0": 0.5}
    gram, matrix = whole(X, Kernel(name, **parameters), dtype)
    exact = naive.kernel(name, X, X, **parameters)
    bound = np.outer(gram.sizes, gram.units)
    assert np.all(np.abs(matrix - exact) <= 3 * np.maximum(bound, bound.T))
    assert bound.max() <= 200 * np.finfo(dtype).eps * max(1, np.abs(exact).max())
    assert_allclose(gram.diagonal, exact.diagonal(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_products_use_the_very_same_entries(shape, dtype):
    X, random = SHAPES[shape](), np.random.default_rng(0)
    gram, matrix = whole(X, Kernel("rbf", 0.01), dtype, n_jobs=1)
    rows, columns = random.integers(X.shape[0], size=261), random.integers(X.shape[0], size=77)
    weights = random.normal(size=len(rows))
    expected = weights @ matrix[np.ix_(rows, columns)].astype(float)
    assert_allclose(gram.product(rows, weights, columns), expected, rtol=0, atol=1e-12)
    assert_allclose(gram.stored().product(rows, weights, columns), expected, rtol=0, atol=1e-12)
    exact = weights @ naive.kernel("rbf", X[rows], X[columns], 0.01)
    assert_allclose(gram.exact_product(rows, weights, columns), exact, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("shape", ["several chunks", "one-hot", "text", "full csr"])
def test_any_kernel_follows_from_anothers_dot_products(shape, name, dtype):
    X = SHAPES[shape]()
    parameters = {"gamma": 1 / np.square(naive.dense(X)).sum(axis=1).mean(), "coef0": 0.5}
    first, gram = (
        ComputedGram(X, Layout.of(X), kernel, dtype, Workers())
        for kernel in (Kernel("rbf", 0.003), Kernel(name, **parameters))
    )
    matrix = gram.stored_from(first.dot_products()).matrix[:, : X.shape[0]]
    bound = np.outer(gram.sizes, gram.units)
    error = np.abs(matrix - naive.kernel(name, X, X, **parameters))
    assert np.all(error <= 3 * np.maximum(bound, bound.T))
    assert_array_equal(matrix, matrix.T)


@pytest.mark.parametrize("shape", ["narrow", "one-hot", "half empty", "text", "shifted text"])
def test_storage_does_not_change_a_single_bit(shape):
    X = naive.dense(SHAPES[shape]())
    as_dense, as_csr = (whole(M, Kernel("rbf", 0.1), np.float64)[1] for M in (X, sp.csr_matrix(X)))
    assert_array_equal(as_dense, as_csr)


@pytest.mark.parametrize("shape", ["text", "hashed text", "shifted text", "only rare words"])
def test_wide_rows_have_rare_features(shape):
    layout = Layout.of(SHAPES[shape]())
    assert layout.n_slotted < layout.n_features / 10


@pytest.mark.parametrize("shape", ["narrow", "text"])
def test_many_panels_and_short_calls_give_the_same_entries(shape, monkeypatch):
    X = samples.documents(700)[0] if shape == "text" else samples.blobs(700, 3)[0]
    expected = whole(X, Kernel("rbf", 0.1), np.float32)[1]
    monkeypatch.setattr(tiling, "WIDEST_PANEL", 192)
    monkeypatch.setattr(tiling, "LONGEST_CALL", 1e-6)
    gram, matrix = whole(X, Kernel("rbf", 0.1), np.float32)
    assert_array_equal(matrix, expected)
    gram.workers, rows, weights = Workers(1), np.arange(700), np.cos(np.arange(700))
    assert_allclose(gram.product(rows, weights, rows), weights @ expected, rtol=0, atol=1e-12)


def test_standardised_categories_count_as_sparse():
    assert Layout.of(samples.one_hot(2000)[0]).row_size == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_far_from_the_origin_keep_their_distance(dtype):
    X = samples.blobs(60, 2)[0]
    X[::2] += 1e3 if dtype == np.float32 else 1e9
    matrix = whole(X, Kernel("rbf", 1.0), dtype)[1]
    assert_allclose(matrix, naive.kernel("rbf", X, X), atol=1e-3 if dtype == np.float32 else 1e-6)


@pytest.mark.parametrize("degree", [0, 1, 2, 5, 8])
def test_every_degree(degree):
    X = samples.blobs(20, 3)[0]
    matrix = whole(X, Kernel("poly", 0.3, degree, -1.0), np.float64)[1]
    assert_allclose(matrix, naive.kernel("poly", X, X, 0.3, degree, -1.0), atol=1e-10)


def test_sigmoid_saturates():
    X = np.array([[1e3], [-1e3], [0.0]])
    assert_allclose(whole(X, Kernel("sigmoid"), np.float64)[1], np.sign(X @ X.T), atol=1e-12)
