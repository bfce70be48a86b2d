"""Memory follows the non-zeros. Allocations are counted, whether or not they are ever touched."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastsmo import SVC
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


def test_hashed_features_add_only_a_few_bytes_each():
    X, y = samples.documents(300)
    wide = sp.csr_matrix((X.data, X.indices * 1000, X.indptr), (300, 2**22))
    assert peak_megabytes(lambda: SVC().fit(wide, y).predict(wide)) < 10 + 32 * 2**22 / 1e6
