"""A new function of the dot product is one class."""

import pickle

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose

import fastsmo
from fastsmo._operators.tiles import Tiles
from fastsmo.kernels import DotProductKernel
from tests import samples


class Exponential(DotProductKernel):
    def function(self, t):
        return np.exp(t)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_rows", [200, 2000])
def test_it_trains_and_predicts_through_the_tiles(n_rows, storage, monkeypatch):
    X, y = samples.blobs(n_rows, 4)
    calls, encode = [], Tiles.encode
    monkeypatch.setattr(Tiles, "encode", lambda *given: calls.append(1) or encode(*given))
    model = fastsmo.SVC(kernel=Exponential(gamma=0.1, coef0=-1), tol=1e-5).fit(storage(X), y)
    n_calls, K = len(calls), np.exp(0.1 * X @ X.T - 1)
    expected = sklearn.svm.SVC(kernel="precomputed", tol=1e-7).fit(K, y).decision_function(K)
    assert_allclose(model.decision_function(storage(X)), expected, atol=1e-3)
    assert 0 < n_calls < len(calls)


def test_it_pickles_and_exports_but_is_taken_for_no_other(tmp_path):
    X, y = samples.blobs(100, 4)
    model, rows = fastsmo.SVC(kernel=Exponential()).fit(X, y), X.astype(np.float32)
    expected = model.decision_function(rows)
    assert_allclose(pickle.loads(pickle.dumps(model)).decision_function(rows), expected)
    session = onnxruntime.InferenceSession(fastsmo.io.to_onnx(model).SerializeToString())
    assert_allclose(session.run(["scores"], {"X": rows})[0], expected, atol=1e-5)
    for write in fastsmo.save, fastsmo.io.write_libsvm_model:
        with pytest.raises(ValueError, match="Exponential"):
            write(model, tmp_path / "model")


@pytest.mark.parametrize(
    "function",
    [
        lambda t: 1 / (2 + np.abs(t)) - np.minimum(t, 0.3) ** 2,
        lambda t: np.sqrt(1 + np.square(t)) * (np.tanh(-t) + np.exp2(t) / (3 + t * t)),
    ],
)
def test_every_operation_matches_numpy(function, monkeypatch):
    monkeypatch.setattr(Exponential, "function", lambda _, t: function(t))
    X, y = samples.curve(60)
    model = fastsmo.SVR(kernel=Exponential(gamma=0.2)).fit(X, y)
    expected = model.dual_coef_ @ function(0.2 * model.support_vectors_ @ X.T) + model.intercept_
    assert_allclose(model.predict(X), expected[0], atol=1e-9)


def test_an_operation_that_tiles_lack_is_named(monkeypatch):
    monkeypatch.setattr(Exponential, "function", lambda _, t: np.sin(t))
    with pytest.raises(ValueError, match="cannot use sin"):
        fastsmo.SVR(kernel=Exponential()).fit(*samples.curve(60))
