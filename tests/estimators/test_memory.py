"""Memory follows the non-zeros. Allocations are counted, whether or not they are ever touched."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastsmo import SVC, LinearSVC
from tests import samples
from tests.samples import peak_megabytes


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    ("n_rows", "n_features", "length"), [(500, 20_000, 2000), (2000, 10**6, 100)]
)
def test_wide_sparse_rows_stay_sparse(n_rows, n_features, length, kernel):
    random = np.random.default_rng(0)
    X = sp.random_array(
        (n_rows, n_features), density=length / n_features, format="csr", random_state=random
    )
    assert peak_megabytes(lambda: SVC(kernel=kernel, n_jobs=2).fit(X, np.arange(n_rows) % 2)) < 100


def test_prediction_needs_little_beyond_its_output():
    X, y = samples.blobs(300, 8, 10)
    model, rows = SVC(n_jobs=2).fit(X, y), np.tile(X, (2000, 1))
    assert peak_megabytes(lambda: model.predict(rows)) < 80


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_hashed_features_cost_nothing(kernel):
    X, y = samples.documents(400, length=10)
    wide = sp.csr_matrix((X.data, X.indices * 20_000, X.indptr), (400, 2**26))
    model = SVC(kernel=kernel, gamma=1)
    expected = model.fit(X[:200], y[:200]).decision_function(X)
    assert peak_megabytes(lambda: model.fit(wide[:200], y[:200]).predict(wide)) < 5
    assert_allclose(model.decision_function(wide), expected, atol=1e-9)
    if kernel == "linear":
        assert_allclose((wide @ model.coef_.T).toarray()[:, 0] + model.intercept_, expected)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_many_classes_are_predicted_a_few_rows_at_a_time():
    X, y = samples.blobs(2000, 10, 1000, separation=8)
    model = SVC().fit(X, y)
    model.predict(X[:1])
    assert peak_megabytes(lambda: model.predict(X[:70]), warm_up=False) < 100
    model, rows = LinearSVC().fit(X, y % 100), np.tile(X, (150, 1))
    assert peak_megabytes(lambda: model.predict(rows)) < 100


@pytest.mark.parametrize(
    ("shape", "params"),
    [((12_000, 10, 8), {"n_jobs": 16}), ((10**6, 10), {"kernel": "linear", "n_jobs": 2})],
)
def test_a_fit_keeps_to_its_limit_with_many_threads_or_rows(shape, params):
    (X, y), model = samples.blobs(*shape), SVC(cache_size=64, **params)
    model.fit(X[:12_000], y[:12_000])
    used = peak_megabytes(lambda: model.fit(X, y), warm_up=False)
    assert used < (64 * 2**20 + 2 * X.nbytes) / 1e6 + 100
