import numpy as np
import pytest
from numba import njit

from fastsmo._compiled.simd import load, rough_reciprocal, store, width


@njit
def reciprocals(values):
    for at in range(0, len(values), width(values)):
        store(values, at, rough_reciprocal(load(values, at)))
    return values


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rough_reciprocal_is_within_an_eighth(dtype):
    values = np.geomspace(1e-30, 1e30, 4096).astype(dtype)
    products = reciprocals(values.copy()) * values / 2
    assert 1 <= products.min() <= products.max() <= 1.125
    assert not reciprocals(np.full(32, np.inf, dtype)).any()
