import _thread
import io
import pickle
import threading
from itertools import pairwise, product

import clarabel
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from fastsmo import LinearSVC, SequenceSVC, StructuredSVM, SVMSearchCV, load, save
from tests import samples

X, y = samples.chains(12, longest=3)
MANY = samples.chains(300, longest=8)


class Chain:
    """The features that SequenceSVC documents, decoded by trying every answer."""

    def features(self, x, y):
        emissions, pairs = np.eye(3)[y].T @ x, np.zeros((3, 3))
        for before, after in pairwise(y):
            pairs[before, after] += 1
        return np.r_[emissions.ravel(), pairs.ravel(), pairs.sum(axis=0), pairs.sum(axis=1)]

    def loss(self, y, other):
        return np.sum(y != other)

    def answers(self, x):
        return np.array([*product(range(3), repeat=len(x))])

    def decode(self, x, w, y=None):
        def score(other):
            return w @ self.features(x, other) + (0 if y is None else self.loss(y, other))

        return max(self.answers(x), key=score)


class SparseChain(Chain):
    def features(self, x, y):
        return sp.csr_matrix(super().features(x, y))

    def decode(self, *given):
        return Chain().decode(*given)


def optimum(costs):
    """From a general solver, with a constraint for every answer."""
    chain, rows, losses = Chain(), [], []
    for at, (x, truth) in enumerate(zip(X, y, strict=True)):
        for other in chain.answers(x):
            rows.append(np.r_[chain.features(x, truth) - chain.features(x, other), np.eye(12)[at]])
            losses.append(chain.loss(truth, other))
    width, settings = len(rows[0]) - 12, clarabel.DefaultSettings()
    settings.verbose = False
    objective = (
        sp.diags(np.r_[np.ones(width), np.zeros(12)], format="csc"),
        np.r_[np.zeros(width), costs],
    )
    limits = -sp.csc_matrix(rows), -np.array(losses, float), [clarabel.NonnegativeConeT(len(rows))]
    return clarabel.DefaultSolver(*objective, *limits, settings).solve().obj_val


MODELS = [SequenceSVC(), StructuredSVM(Chain()), StructuredSVM(SparseChain())]


@pytest.mark.parametrize(("C", "tol"), [(0.1, 0.01), (3, 0.01), (3, 1e-6)])
@pytest.mark.parametrize("model", MODELS)
def test_the_objective_is_a_general_solvers(model, C, tol):
    weights = np.arange(12) % 3
    model, least = clone(model).set_params(C=C, tol=tol).fit(X, y, weights), optimum(C * weights)
    assert model.duality_gap_ <= tol
    assert -1e-7 <= 1 - least / model.objective_ <= model.duality_gap_ + 1e-7


@pytest.mark.parametrize("n_labels", [2, 3, 17])
def test_viterbi_equals_brute_force(n_labels):
    random, model = np.random.default_rng(n_labels), SequenceSVC().fit(X, y)
    model.classes_, model.coef_ = np.arange(n_labels), random.normal(size=(n_labels, 4))
    model.transitions_ = random.normal(size=(n_labels, n_labels))
    for x, found in zip(X, model.predict(X), strict=True):
        every = np.array([*product(range(n_labels), repeat=len(x))])
        scores = (x @ model.coef_.T)[np.arange(len(x)), every].sum(axis=1)
        scores += model.transitions_[every[:, :-1], every[:, 1:]].sum(axis=1)
        assert_array_equal(found, every[scores.argmax()])


def test_single_positions_are_crammer_and_singers_problem():
    rows, labels = samples.blobs(200, 5, 4)
    model = SequenceSVC(tol=1e-5).fit(rows[:, None], labels[:, None])
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-7).fit(rows, labels)
    scores = peer.decision_function(rows) - np.eye(4)[labels]
    losses = scores.max(axis=1) - scores[np.arange(200), labels]
    assert model.objective_ == pytest.approx(np.square(peer.coef_).sum() / 2 + losses.sum(), 2e-5)


def test_neighbours_help():
    (X, y), singles = MANY, [np.concatenate(own)[:, None] for own in MANY]
    assert SequenceSVC().fit(X, y).score(X, y) > SequenceSVC().fit(*singles).score(*singles) + 0.05


@pytest.mark.parametrize(
    "hold",
    [sp.csr_array, sp.csc_matrix, np.ndarray.tolist, lambda x: pd.DataFrame(x).add_prefix("x")],
)
def test_sequences_as_users_hold_them(hold):
    expected, names = SequenceSVC(tol=1e-6).fit(X, y), np.array(["a", "bb", "c"])
    held, words = [*map(hold, X), []], [*(names[own].tolist() for own in y), []]
    model = SequenceSVC(tol=1e-6, n_jobs=3).fit(held, words)
    assert_allclose(model.coef_, expected.coef_, atol=1e-2)
    assert [own.tolist() for own in model.predict(held)][-2:] == [
        names[expected.predict(X)[-1]].tolist(),
        [],
    ]
    assert model.predict([]) == []
    assert model.predict([[]])[0].shape == (0,)


@pytest.mark.parametrize("model", MODELS[:2])
def test_a_warm_start(model):
    warm = clone(model).set_params(warm_start=True, tol=1e-5).fit(X, y)
    assert warm.fit(X, y).n_iter_ == 0
    for data in (X, y), (X, [2 - own for own in y]), (X[:7], y[:7]):
        cold = clone(model).set_params(C=2, tol=1e-5).fit(*data)
        assert warm.set_params(C=2).fit(*data).objective_ == pytest.approx(cold.objective_, 2e-5)


@pytest.mark.parametrize("model", MODELS[:2])
def test_searches_pickles_and_progress(model, capfd):
    for kind in GridSearchCV, SVMSearchCV:
        search = kind(model, {"C": [0.01, 1]}, cv=2).fit(X, y)
        assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert pickle.loads(pickle.dumps(search)).score(X, y) == search.score(X, y)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        clone(model).set_params(max_iter=1, verbose=True).fit(X, y)
    assert "gap=" in capfd.readouterr().err


def test_save():
    model, file = SequenceSVC(warm_start=True).fit(X, y), io.BytesIO()
    save(model, file)
    loaded = load(io.BytesIO(file.getvalue()))
    assert_array_equal(*(np.concatenate(own.predict(MANY[0])) for own in (model, loaded)))
    assert loaded.duality_gap_ == model.duality_gap_


def test_ctrl_c_leaves_the_model_as_it_was():
    model = SequenceSVC().fit(*MANY)
    before = model.coef_
    with samples.hearing_ctrl_c(), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.3, _thread.interrupt_main).start()
        model.set_params(C=1e6, tol=1e-300, max_iter=10**9).fit(*MANY)
    assert model.coef_ is before


def broken(**methods):
    return StructuredSVM(type("Broken", (Chain,), methods)())


@pytest.mark.parametrize(
    ("model", "X", "y", "cause"),
    [
        (SequenceSVC(), X, y[1:], "12 examples and y has 11"),
        (SequenceSVC(), [np.ones((2, 4))], [[0]], "2 positions, but 1 labels"),
        (SequenceSVC(), [*X, np.ones((1, 5))], [*y, [0]], "Sequence 12 has shape"),
        (SequenceSVC(), [*X, np.full((1, 4), np.nan)], [*y, [0]], "NaN"),
        (SequenceSVC(), [*X, np.ones((1, 4))], [*y, ["a"]], "mixes types"),
        (SequenceSVC(), [x * 1e200 for x in X], y, "overflow"),
        (SequenceSVC(), *samples.blobs(9), "a row for each position"),
        (broken(decode=lambda _, x, w, y: Chain().decode(x, -w - 1e-9)), X, y, "worse answer"),
        (broken(features=lambda _, x, y: x.ravel()), X, y, "must not change"),
        (broken(features=lambda *_: [np.nan]), X, y, "NaN"),
        (broken(loss=lambda *_: 1), X, y, "must be 0"),
        (StructuredSVM(object()), X, y, "'structure' parameter"),
    ],
)
def test_mistakes_are_named(model, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
