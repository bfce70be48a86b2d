import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsmo._matrix import rows_of
from fastsmo._operators.design import RowDesign
from fastsmo._solvers.linear import crammer_singer, loss, methods, systems
from fastsmo._solvers.linear.interior import interior_point
from fastsmo._solvers.linear.systems import RunningHessian
from fastsmo._threads import Workers
from tests import naive, samples


def design_of(X):
    return RowDesign(rows_of(X), X.shape[1], 2.0, Workers())


LOSSES = {
    "hinge": lambda X, y, c: loss.RowLoss(X, loss.make_terms(2.0 * (y > 0) - 1, c), c),
    "squared": lambda X, y, c: loss.RowLoss(
        X, loss.make_terms(2.0 * (y > 0) - 1, c, squared=True), c
    ),
    "tube": lambda X, y, c: loss.RowLoss(X, loss.make_terms(y, c, epsilon=0.2), c),
    "joint": lambda X, y, c: crammer_singer.JointLoss(X, y, 3, c),
}


@pytest.mark.parametrize("X", [samples.blobs(70, 9)[0], samples.documents(70, 90)[0]])
def test_products_match_numpy(X):
    design, full = design_of(X), np.c_[naive.dense(X), np.full(70, 2.0)]
    random = np.random.default_rng(0)
    weights, factors = random.normal(size=design.width), random.random(70)
    assert_allclose(design.dot(weights), full @ weights)
    assert_allclose(design.combine(factors), factors @ full)
    assert_allclose(design.norms, (full**2).sum(axis=1))
    hessian, wanted = RunningHessian(design, factors), random.random(70) < 0.6
    for _ in range(5):
        wanted ^= random.random(70) < 0.1
        assert_allclose(hessian.over(wanted), full.T * factors * wanted @ full, atol=1e-12)


@pytest.mark.parametrize("name", LOSSES)
def test_all_methods_agree(name, monkeypatch):
    X, y = samples.documents(150, 60, n_classes=3)
    costs, goal = np.random.default_rng(0).uniform(0.2, 1, 150), methods.Stopping(1e-9, 10**5)

    def newton():
        problem = LOSSES[name](design_of(X), y, costs)
        return methods.newton(problem, goal, methods.Outcome(np.zeros(problem.width), 0, False))

    outcomes = [methods.descend(LOSSES[name](design_of(X), y, costs), goal), newton()]
    if name != "joint":
        problem = LOSSES[name](design_of(X), y, costs)
        outcomes.append(interior_point(problem, goal, methods.Outcome(np.zeros(61), 0, False)))
    for module in systems, crammer_singer:
        monkeypatch.setattr(module, "WIDEST_EXPLICIT", 0)
    for outcome in *outcomes, newton():
        assert outcome.converged
        assert_allclose(outcome.weights, outcomes[1].weights, atol=2e-4)
