import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastsmo import SVC, SVR
from fastsmo._operators import prediction
from tests import naive, samples


@pytest.mark.parametrize(
    "params",
    [{}, {"C": 2000}, {"kernel": "poly", "coef0": 1}, {"kernel": "sigmoid"}, {"tol": 1e-6}],
)
def test_values_are_within_a_quarter_of_tol_for_outliers_too(params):
    X, y = samples.one_hot(1500)
    rows = np.vstack([X[:200], 30 * X[:50], X[:50] + 1e3])
    model = SVC(**params).fit(X, y)
    exact = naive.decision_values(model, rows, X)[:, 0]
    assert_allclose(model.decision_function(rows), exact, rtol=1e-10, atol=model.tol / 4)
    assert_array_equal(model.predict(rows), exact > 0)


@pytest.mark.parametrize("data", [samples.blobs(1500, 20, 3), samples.documents(1500, n_classes=3)])
def test_a_rows_value_does_not_depend_on_its_batch(data):
    X, y = data
    model = SVC(decision_function_shape="ovo").fit(X, y)
    whole = model.decision_function(X[:100])
    for size in 1, 5, 33:
        assert_allclose(model.decision_function(X[:size]), whole[:size], rtol=0, atol=1e-11)


def test_long_inputs_are_taken_in_batches(monkeypatch):
    X, y = samples.blobs(500, 3, 3)
    model = SVC(probability=True).fit(X, np.array(["a", "bb", "ccc"])[y])
    labels, chances = model.predict(X), model.predict_proba(X)
    monkeypatch.setattr(prediction, "BATCH_VALUES", 1)
    assert_array_equal(model.predict(X), labels)
    assert_allclose(model.predict_proba(sp.csr_matrix(X)), chances)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_dense_and_sparse_models_take_either_kind_of_row(kernel):
    X, y = samples.documents(200)
    values = [
        SVR(kernel=kernel).fit(train[:150], y[:150]).predict(test[150:])
        for train in (X, X.toarray())
        for test in (X, X.toarray())
    ]
    assert_allclose(values, [values[0]] * 4, atol=1e-10)


@pytest.mark.parametrize("kernel", ["poly", "linear"])
def test_rows_that_overflow_are_refused(kernel):
    X, y = samples.blobs(50)
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel=kernel).fit(X / 100, y).fit(X, y).predict(np.sign(X) * 1.79e308)
