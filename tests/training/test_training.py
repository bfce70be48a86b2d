import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsmo import SVC
from fastsmo._operators.stored import StoredOperator
from fastsmo._planner import LARGEST_SMALL, group_problems
from fastsmo._solvers.batch import EXTRA_STEPS, STEPS_PER_VARIABLE
from fastsmo._solvers.decomposition import Settings
from fastsmo._solvers.formulations import Classification, NuClassification, Regression
from fastsmo._threads import Workers
from fastsmo._training.codings import Coding, OneVsOne, Targets
from fastsmo._training.fit import Specification, fit, solve
from fastsmo._training.warm_starts import PathWarmStart
from fastsmo.kernels import RBF
from tests import naive, samples


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_runs_cover_all_tasks_and_mix_no_kinds(seed, batched):
    sizes = np.random.default_rng(seed).choice([0, 0, 2, 40, 900, LARGEST_SMALL, 5000], 60)
    runs = group_problems(sizes, LARGEST_SMALL * batched, seed % 3)
    assert [at for run in runs for at in range(60)[run]] == list(range(60))
    for own in (sizes[run] for run in runs):
        is_batch = batched and own.min() > 0 and own.max() <= LARGEST_SMALL
        assert len(own) == 1 or is_batch or not own.any()


def test_fitting_needs_no_estimator():
    X, y = samples.blobs(120, 3, 3)
    targets = Targets(OneVsOne.of(np.arange(3), np.ones(3), np.bincount(y)), y, np.ones(120))
    model = fit(X, targets, Specification(RBF().fitted(X), Classification(2.0), Settings()))
    assert_allclose(model.scores(X, Workers()), SVC(C=2).fit(X, y).decision_function(X))
    with pytest.raises(AttributeError):
        model.coding = None


@pytest.mark.parametrize(
    "path",
    [
        (Classification(1), Classification(8)),
        (NuClassification(0.5), NuClassification(0.3)),
        (Regression(0.1, 1), Regression(0.1, 8)),
    ],
)
def test_outputs_carried_along_a_path_stay_true(path):
    X, y = samples.blobs(240, 3, 4, separation=3)
    K, start = naive.kernel("rbf", X, X, 0.5), None
    coding = OneVsOne.of(np.arange(4), np.ones(4), np.bincount(y))
    problems = (Coding() if path[0].n_sides == 2 else coding).problems(y, np.ones(240))
    for form in path:
        machines = solve(StoredOperator(K), problems, form, Settings(keeps_states=True), start)
        start = PathWarmStart(machines.states, form.C)
    states = machines.states
    for index in range(len(problems.sizes)):
        rows = problems.subsets(slice(index, index + 1)).samples
        own, states = np.split(states, [len(rows)])
        assert np.count_nonzero(own[:, 0]) == machines.n_vectors[index]
        assert_allclose(own[:, 1], K[rows][:, rows] @ own[:, 0], atol=1e-9)
        run = slice(*machines.starts[index : index + 2])
        coefficients, support = machines.coefficients[run], machines.support[run]
        margin = own[:, 0].max() / coefficients.max() if isinstance(form, NuClassification) else 1
        assert_allclose(own[:, 1] / margin, coefficients @ K[support][:, rows], atol=1e-9)
    assert len(states) == 0
    assert_allclose(
        machines.objectives,
        solve(StoredOperator(K), problems, form, Settings()).objectives,
        rtol=1e-3,
    )


def test_a_slow_small_problem_keeps_its_whole_history():
    model = SVC(C=1e4).fit(*samples.blobs(200, 2))
    steps, gaps = model.gap_history_.T
    assert model.n_iter_[0] > STEPS_PER_VARIABLE * 200 + EXTRA_STEPS
    assert (steps[0], steps[-1], gaps[0]) == (0, model.n_iter_[0], 2)
    assert np.all(np.diff(steps) >= 0)
    assert gaps[-1] == model.kkt_gap_[0]
