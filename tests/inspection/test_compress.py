import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, SVR, NystroemSVC, OneClassSVM, compress
from tests import naive, samples


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (SVC(), 2),
        (SVC(kernel="linear"), 2),
        (SVC(probability=True), 3),
        (SVC(multiclass="ovr"), 3),
        (OneClassSVM(), 2),
        (NystroemSVC(n_components=400), 2),
    ],
)
def test_few_vectors_keep_the_predictions(model, n_classes, dtype):
    X, y = samples.blobs(4000, 4, n_classes)
    before = model.fit(X[:2500], y[:2500]).predict(X[2500:])
    small = compress(model, X[:2500], 150, dtype)
    assert (len(small.support_) <= 150, small.support_vectors_.dtype) == (True, dtype)
    assert np.mean(small.predict(X[2500:]) == before) > 0.98
    assert_array_equal(model.predict(X[2500:]), before)


def test_the_public_attributes_give_its_values():
    X, y = samples.documents(500, n_classes=3)
    small = compress(SVC(decision_function_shape="ovo").fit(X, y), X, 100)
    assert_allclose(small.decision_function(X), naive.decision_values(small, X, X), atol=2.5e-4)


def test_a_regressor_in_a_pipeline():
    X, y = samples.curve(2000)
    model = make_pipeline(StandardScaler(), SVR()).fit(X, y)
    assert np.std(compress(model, X, 150).predict(X) - model.predict(X)) < 0.02
    assert_array_equal(compress(model, X, 10**6).predict(X), model.predict(X))


@pytest.mark.parametrize("params", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1}])
def test_a_kernel_with_negative_eigenvalues(params):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(**params).fit(X := StandardScaler().fit_transform(X), y)
    for size, least in (len(model.support_) - 1, 0.99), (len(model.support_) // 2, 0.97):
        assert np.mean(compress(model, X, size).predict(X) == model.predict(X)) > least


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("origin", [0, 1e6])
@pytest.mark.parametrize(("n_classes", "scheme"), [(2, "ovo"), (4, "ovo"), (4, "ovr")])
def test_a_linear_kernel_needs_one_vector_for_each_machine(
    n_classes, scheme, origin, dtype, storage
):
    X, y = samples.blobs(300, 20, n_classes)
    X = storage(X + origin)
    model = SVC(kernel="linear", multiclass=scheme, decision_function_shape="ovo").fit(X, y)
    small = compress(model, X, 10, dtype)
    assert len(small.support_) == len(model.intercept_)
    assert_allclose(small.decision_function(X), model.decision_function(X), atol=1e-5)
    assert_allclose(
        naive.decision_values(small, X, X).squeeze(), model.decision_function(X), atol=1e-5
    )


def test_mistakes_are_named():
    X, y = samples.blobs(50)
    with pytest.raises(ValueError, match="positive whole number"):
        compress(SVC().fit(X, y), X, 0)
    with pytest.raises(ValueError, match="built-in kernel"):
        compress(SVC(kernel="precomputed").fit(X @ X.T, y), X @ X.T, 5)
    with pytest.raises(ValueError, match="cannot learn any more"):
        compress(SVC().fit(X, y), X, 5).partial_fit(X, y)
