import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsmo._operators.stored import CachedOperator
from fastsmo._solvers import block, formulations
from fastsmo._solvers.decomposition import Decomposition, Settings
from fastsmo._solvers.problem import Solutions, Stack, Stop
from fastsmo._threads import Workers
from fastsmo._training.machines import Machines
from fastsmo.kernels import RBF, Linear
from tests import naive, samples

SERIAL = Workers()
FORMULATIONS = {
    "C": formulations.Classification(),
    "nu": formulations.NuClassification(0.5),
    "epsilon": formulations.Regression(0.1),
    "nu-regression": formulations.NuRegression(0.4),
    "one-class": formulations.OneClass(0.3),
}


def problem_of(name, rows, y, costs):
    return FORMULATIONS[name].problem(rows, y > 0 if name in ("C", "nu") else y, costs, costs)


def computed(X, kernel, dtype=np.float32):
    return kernel.evaluator(X).in_precision(dtype).operator(X, SERIAL)


def run(X, problem, kernel, dtype=np.float32, **settings):
    with Workers(2) as workers:
        operator = computed(X, kernel, dtype)
        solver = Decomposition(operator, problem, Settings(workers=workers, **settings))
        return solver, solver.solve()


def true_gap(X, kernel, problem, solution):
    coefficients = problem.per_sample(solution.beta)
    rows, support = X[problem.samples], coefficients != 0
    K = naive.kernel(kernel.name, rows, rows[support], getattr(kernel, "gamma", 1.0))
    residual = problem.target - np.resize(K @ coefficients[support], len(problem.target))
    gaps = []
    for own in (problem.group == group for group in range(problem.n_groups)):
        assert solution.beta[own].sum() == pytest.approx(problem.start[own].sum(), abs=1e-7)
        ends = naive.extremes(
            residual[own], solution.beta[own], problem.lower[own], problem.upper[own]
        )
        gaps.append(ends[0] - ends[1])
    return max(gaps)


def classification(y, C=1.0):
    return problem_of("C", np.arange(len(y)), y, np.full(len(y), C))


@pytest.mark.parametrize("name", FORMULATIONS)
def test_reaches_the_oracles_optimum(name):
    X, y = samples.curve(90)
    rows = np.arange(10, 80)
    problem = problem_of(name, rows, y[rows], np.random.default_rng(0).uniform(0.5, 2, len(rows)))
    _, solution = run(X, problem, RBF(gamma=0.7), np.float64, tol=1e-9)
    beta, objective = naive.solve(naive.kernel("rbf", X, X, 0.7), problem)
    assert_allclose(problem.per_sample(solution.beta), problem.per_sample(beta), atol=1e-6)
    solved = Solutions.of(Stack.of(problem), solution)
    machines, scale = Machines.of(solved), solved.margins()[0] ** 2
    assert machines.objectives[0] * scale == pytest.approx(objective, abs=1e-9)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("name", FORMULATIONS)
def test_many_blocks_with_and_without_shrinking(name, shrinking):
    X, y = samples.curve(4000)
    problem, kernel = problem_of(name, np.arange(4000), y, np.ones(4000)), RBF(gamma=0.3)
    solver, solution = run(X, problem, kernel, shrinking=shrinking)
    assert len(solution.history) > 3
    assert (solver.shrinker.n_parked > 0) == shrinking
    assert true_gap(X, kernel, problem, solution) <= 1e-3


@pytest.mark.parametrize("megabytes", [1e-4, 1, 4, 3000])
def test_the_cache_evicts_only_when_it_is_small(megabytes):
    X, y = samples.blobs(2500, 120, separation=2.5)
    problem, kernel = classification(y, 3), RBF(gamma=1 / 120)
    solver, solution = run(X, problem, kernel, cache_bytes=megabytes * 2**20)
    assert isinstance(solver.operator, CachedOperator)
    assert (solver.operator.n_evicted > 0) == (1 <= megabytes <= 4)
    assert (solver.operator.n_hits > 0) == (megabytes >= 1)
    assert true_gap(X, kernel, problem, solution) <= 1e-3


def test_a_full_cache_takes_rows_that_are_listed_twice():
    X, everything = samples.blobs(200, 80)[0], np.arange(200)
    operator = computed(X, RBF(gamma=0.01), np.float32)
    cache = CachedOperator(operator, everything, 30 * 256 * 4, SERIAL)
    for rows in everything[:30], np.r_[0:30, 0:30, 100:200], np.r_[50:55, 50:55]:
        expected = operator.matvec(rows, np.cos(rows), everything, SERIAL)
        assert_allclose(cache.matvec(rows, np.cos(rows), everything, SERIAL), expected, atol=1e-12)
    assert cache.n_evicted == 5


def test_the_cache_narrows_and_widens_with_the_active_samples():
    X, random = samples.blobs(600, 80)[0], np.random.default_rng(0)
    operator = computed(X, RBF(gamma=0.01), np.float32)
    cache, lengths = CachedOperator(operator, np.arange(600), 50 * 640 * 4, SERIAL), []
    for active in np.arange(600), np.arange(0, 600, 3), np.arange(0, 600, 6), np.arange(500):
        for _ in range(4):
            cache.focus(active, SERIAL)
            rows, weights = random.choice(active, 40, replace=False), random.normal(size=40)
            for columns in active, np.arange(100, 600):
                expected = operator.matvec(rows, weights, columns, SERIAL)
                assert_allclose(cache.matvec(rows, weights, columns, SERIAL), expected, atol=1e-12)
        lengths.append(len(cache.columns))
    assert lengths[:2] == [600, 200]
    assert lengths[-1] == 500


@pytest.mark.parametrize("C", [100, 3000])
def test_float32_is_corrected_until_the_float64_gap_holds(C):
    X, y = samples.blobs(3000, 6)
    problem, kernel = classification(y, C), RBF(gamma=0.1)
    solver, solution = run(X, problem, kernel)
    assert solver.operator.dtype == np.float32
    assert true_gap(X, kernel, problem, solution) <= 1e-3
    if C > 100:
        assert true_gap(X, kernel, problem, run(X, problem, kernel, verified=False)[1]) > 1e-3


def test_copies_of_a_row_do_not_hide_their_shared_rounding():
    X, y = samples.blobs(12, 3)
    X, y = np.repeat(X, 400, axis=0), np.repeat(y, 400)
    problem, kernel = classification(y, 20), RBF(gamma=0.003)
    assert true_gap(X, kernel, problem, run(X, problem, kernel)[1]) <= 1e-3


def test_float64_takes_over_where_float32_is_too_coarse():
    X, y = samples.blobs(1200, 2)
    problem, kernel = classification(y, 1e6), RBF(gamma=0.1)
    solver, solution = run(X, problem, kernel)
    assert (solver.operator.dtype, solution.stop) == (np.float64, Stop.CONVERGED)
    assert true_gap(X, kernel, problem, solution) <= 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_float64_takes_over_a_thin_hard_margin_while_samples_are_parked(seed):
    X = samples.blobs(5000, 2, seed=seed)[0]
    side = np.sin(X[:, 0]) - X[:, 1]
    X, problem = X[abs(side) > 0.004], classification(side[abs(side) > 0.004], np.inf)
    solver, solution = run(X, problem, kernel := RBF(gamma=0.5))
    assert (solver.operator.dtype, solution.stop) == (np.float64, Stop.CONVERGED)
    assert true_gap(X, kernel, problem, solution) <= 1e-3


def test_newton_steps_cut_a_crawl_short(monkeypatch):
    X, y = samples.blobs(300, 4)
    X, problem = X * [1, 30, 0.1, 5], classification(y, 10)
    _, helped = run(X, problem, Linear(), np.float64)
    monkeypatch.setattr(block, "MOST_FREE", 0)
    _, alone = run(X, problem, Linear(), np.float64)
    assert true_gap(X, Linear(), problem, helped) <= 1e-3
    assert 10 * helped.n_steps < alone.n_steps


@pytest.mark.parametrize("name", FORMULATIONS)
def test_any_guess_becomes_a_feasible_start(name):
    random = np.random.default_rng(0)
    problem = problem_of(name, np.arange(50), random.normal(size=50), random.uniform(1, 2, 50))
    for scale in 0, 0.1, 10:
        guess = scale * random.normal(size=len(problem.start))
        start = Stack.of(problem).starting_near(guess).whole.start
        assert np.all((problem.lower <= start) & (start <= problem.upper))
        sums = [np.bincount(problem.group, beta) for beta in (start, problem.start)]
        assert_allclose(*sums, atol=1e-12)


@pytest.mark.parametrize("name", ["C", "nu", "one-class"])
def test_large_blocks_are_solved_within_a_stored_matrix(name, monkeypatch):
    X, y = samples.documents(3500)
    rows, kernel, sizes = np.random.default_rng(0).permutation(3500)[:3000], RBF(gamma=1.0), []
    problem = problem_of(name, rows, y[rows], np.ones(3000))
    take_steps = block.take_steps

    def counting(variables, own, *rest):
        sizes.append(len(own.members))
        return take_steps(variables, own, *rest)

    monkeypatch.setattr(block, "take_steps", counting)
    operator = computed(X, kernel, np.float32).stored(SERIAL)
    before = operator.matrix.copy()
    solution = Decomposition(operator, problem, Settings()).solve()
    assert 3500 in sizes
    assert true_gap(X, kernel, problem, solution) <= 1e-3
    assert np.array_equal(operator.matrix, before)


def test_two_regression_problems_cannot_share_a_stack():
    problem = problem_of("epsilon", np.arange(5), np.arange(5.0), np.ones(5))
    with pytest.raises(ValueError, match="alone in a stack"):
        Stack.of(problem, problem)
