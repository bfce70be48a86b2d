import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsmo import SVC, SVR, NuSVC
from fastsmo._models.progress import Progress
from fastsmo._models.seeds import Trail
from fastsmo._models.tasks import Tasks
from fastsmo._solvers.batch import EXTRA_STEPS, LARGEST_SMALL, STEPS_PER_VARIABLE
from fastsmo._solvers.gram import StoredGram
from fastsmo._solvers.workers import Workers
from tests import naive, samples


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_runs_cover_all_tasks_and_mix_no_kinds(seed, batched):
    sizes = np.random.default_rng(seed).choice([0, 0, 2, 40, 900, LARGEST_SMALL, 5000], 60)
    runs = Tasks(sizes, np.zeros(60), None).runs(batched=batched, n_helpers=seed % 3)
    assert [at for run in runs for at in range(60)[run]] == list(range(60))
    for own in (sizes[run] for run in runs):
        is_batch = batched and own.min() > 0 and own.max() <= LARGEST_SMALL
        assert len(own) == 1 or is_batch or not own.any()


@pytest.mark.parametrize(
    ("model", "later"), [(SVC(), {"C": 8}), (NuSVC(), {"nu": 0.3}), (SVR(), {"C": 8})]
)
def test_outputs_carried_along_a_path_stay_true(model, later):
    X, y = samples.blobs(240, 3, 4, separation=3)
    K, weights = naive.kernel("rbf", X, X, 0.5), np.ones(240)
    model.set_params(kernel="precomputed").fit(K, y)
    gram, targets, seeds = StoredGram(K, Workers()), model._learn_targets(y, weights), None
    for params in {}, later:
        tasks = model.set_params(**params)._tasks(targets, weights)
        machines = model._solve(gram, tasks, targets, weights, seeds, Progress(), keeps_states=True)
        seeds = Trail(machines.states, model._fitted_cost)
    states = machines.states
    for index in range(len(tasks.sizes)):
        rows = tasks.set_up(slice(index, index + 1)).whole.samples
        own, states = np.split(states, [len(rows)])
        assert np.count_nonzero(own[:, 0]) == machines.n_vectors[index]
        assert_allclose(own[:, 1], K[rows][:, rows] @ own[:, 0], atol=1e-9)
        run = slice(*machines.starts[index : index + 2])
        coefficients, support = machines.coefficients[run], machines.support[run]
        margin = own[:, 0].max() / coefficients.max() if isinstance(model, NuSVC) else 1
        assert_allclose(own[:, 1] / margin, coefficients @ K[support][:, rows], atol=1e-9)
    assert len(states) == 0
    assert_allclose(machines.objectives, model.fit(K, y).objective_, rtol=1e-3)


def test_a_slow_small_problem_keeps_its_whole_history():
    model = SVC(C=1e4).fit(*samples.blobs(200, 2))
    steps, gaps = model.gap_history_.T
    assert model.n_iter_[0] > STEPS_PER_VARIABLE * 200 + EXTRA_STEPS
    assert (steps[0], steps[-1], gaps[0]) == (0, model.n_iter_[0], 2)
    assert np.all(np.diff(steps) >= 0)
    assert gaps[-1] == model.kkt_gap_[0]
