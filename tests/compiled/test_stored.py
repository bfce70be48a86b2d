import numpy as np
import pytest
import scipy.sparse as sp
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from fastsmo._compiled.stored import gather
from fastsmo._matrix import read_only
from fastsmo._operators.base import weights_of
from fastsmo._operators.stored import matmat_stored
from fastsmo._threads import Workers

COLUMNS = {
    "runs": np.r_[700:777, 3:150, 990:1000],
    "a shuffled run with its ends in place": np.r_[0, 2, 1, 3:64],
    "specks": np.random.default_rng(0).integers(1000, size=333),
    "one": np.r_[999],
}


@njit
def gathered(row, columns, out):
    gather(row, columns, out)
    return out


@pytest.mark.parametrize("dtypes", ["ff", "fd", "dd"])
@pytest.mark.parametrize("name", COLUMNS)
def test_gathering_is_indexing(name, dtypes):
    row, columns = np.arange(1000, dtype=dtypes[0]), COLUMNS[name]
    assert_array_equal(gathered(row, columns, np.empty(len(columns), dtypes[1])), columns)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 20, 300])
@pytest.mark.parametrize("name", COLUMNS)
def test_weighted_sums_of_stored_rows(name, n_outputs, dtype):
    random, columns = np.random.default_rng(0), COLUMNS[name]
    matrix, rows = random.normal(size=(400, 1000)).astype(dtype), random.integers(400, size=1500)
    weights = sp.csr_array(random.normal(size=(n_outputs, 1500)) * (random.random(1500) < 0.3))
    with Workers(2) as workers:
        sums = matmat_stored(read_only(matrix), rows, weights_of(weights), columns, workers)
    assert_allclose(sums, weights @ matrix[np.ix_(rows, columns)], rtol=0, atol=1e-12)
