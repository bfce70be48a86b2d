import numpy as np
import pytest

from fastsmo._compiled.selection import BINS, Variables, choose_violators, find_extremes


@pytest.mark.parametrize("spread", [0.0, 0.5, 0.9])
@pytest.mark.parametrize("idle_share", [0.0, 0.5, 0.95])
def test_a_block_gets_its_quota_and_the_worst_pair(idle_share, spread):
    random, size, quota = np.random.default_rng(0), 20_000, 100
    signs, active = random.choice([-1.0, 1.0], size), np.arange(size)
    residual = signs * np.where(random.random(size) < idle_share, -50, random.random(size))
    lower, upper, zeros = np.minimum(signs, 0), np.maximum(signs, 0), np.zeros(size)
    variables = Variables(residual, lower, upper, np.zeros(size, np.int8), zeros, zeros)
    extremes, chosen = np.empty((1, 2)), np.zeros(size, bool)
    find_extremes(variables, active, extremes)
    scratch = np.empty(size, np.uint16), np.zeros((2, BINS + 1)), np.zeros((2, 2))
    choose_violators(variables, active, extremes, quota, spread, *scratch, chosen)
    for side in -1, 1:
        own = chosen & (signs == side)
        assert 0.9 * quota <= own.sum() <= quota + 2  # a drawn one may also be among the worst
        assert (side * residual[own]).max() > 0.99
