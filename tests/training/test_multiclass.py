import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.multiclass import OneVsRestClassifier

from fastsmo import SVC, NuSVC
from fastsmo._operators import prediction
from fastsmo._operators.tiles import Tiles
from fastsmo._training import multiclass
from fastsmo._training.codings import Decisions, LabelRule, OneVsOne
from tests import samples


@pytest.mark.parametrize("estimator", [SVC(tol=1e-8), NuSVC(nu=0.35, tol=1e-8)])
def test_one_vs_rest_is_a_machine_for_each_class(estimator):
    X, y = samples.blobs(200, 4, 4)
    apart = OneVsRestClassifier(estimator).fit(X, y)
    together = estimator.set_params(multiclass="ovr").fit(X, y)
    assert together.dual_coef_.shape == (4, len(together.support_))
    assert_allclose(together.decision_function(X), apart.decision_function(X), atol=1e-5)
    assert_array_equal(together.predict(X), apart.predict(X))


@pytest.mark.parametrize("cache_size", [512, 9.5])
def test_one_vs_rest_shares_its_kernel_values(monkeypatch, cache_size):
    X, y = samples.blobs(1600, 100, 6)
    entries, write = [], Tiles.write

    def counting(self, out, left, right, *rest, **options):
        entries.append(len(left[1]) * len(right[1]))
        write(self, out, left, right, *rest, **options)

    monkeypatch.setattr(Tiles, "write", counting)
    SVC(multiclass="ovr", cache_size=cache_size).fit(X, y)
    together = sum(entries)
    OneVsRestClassifier(SVC(cache_size=cache_size)).fit(X, y)
    assert 2 * together < sum(entries) - together


@pytest.mark.parametrize("entries_per_node", [0, np.inf])
def test_the_dag_knocks_out_one_class_at_a_time(monkeypatch, entries_per_node):
    monkeypatch.setattr(prediction, "ENTRIES_PER_CALL", entries_per_node)
    X, y = samples.blobs(300, 3, 5)
    model = SVC(multiclass="dag", decision_function_shape="ovo").fit(X, y)
    pairs = [(a, b) for a in range(5) for b in range(a + 1, 5)]
    for values, predicted in zip(model.decision_function(X), model.predict(X), strict=True):
        left = list(range(5))
        while len(left) > 1:
            left.pop(-1 if values[pairs.index((left[0], left[-1]))] > 0 else 0)
        assert predicted == left[0]


def test_the_dag_asks_for_one_pair_fewer_than_there_are_classes():
    asked, decisions, ones = [], Decisions(None), np.ones(7)
    decisions.chooser = lambda: (lambda pairs: asked.append(pairs) or np.ones(3), np.zeros(3, int))
    OneVsOne(np.arange(7), ones, ones > 0, True, rule=LabelRule(is_dag=True)).predict(decisions)
    assert len(asked) == 6


def test_the_dual_layout_converts_both_ways():
    labels, dual = np.repeat(np.arange(4), 3), np.random.default_rng(0).normal(size=(3, 12))
    by_pair = multiclass.from_dual_coef(dual, labels, 4)
    assert_array_equal(multiclass.to_dual_coef(by_pair, labels, 4), dual)
