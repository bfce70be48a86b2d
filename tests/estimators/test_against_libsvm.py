"""The same answers, layouts and types as scikit-learn's own SVMs."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

import fastsmo
from tests import naive, samples

CASES = {
    "SVC": ("SVC", samples.blobs(150, 4, 2)),
    "SVC, 4 classes": ("SVC", samples.blobs(150, 4, 4)),
    "NuSVC": ("NuSVC", samples.blobs(150, 4, 3, separation=3)),
    "SVR": ("SVR", samples.curve(150)),
    "NuSVR": ("NuSVR", samples.curve(150)),
    "OneClassSVM": ("OneClassSVM", (samples.blobs(150, 4)[0] + 2, None)),
}


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("case", CASES)
def test_attributes_and_answers(case, kernel, storage):
    name, (X, y) = CASES[case]
    X, params = storage(X), {"kernel": kernel, "tol": 1e-8, "coef0": 0.3}
    if kernel == "sigmoid":  # with a small gamma it is all but convex, and has one optimum
        params |= {"gamma": 0.005, "coef0": -0.3}
    ours, theirs = (getattr(module, name)(**params).fit(X, y) for module in (fastsmo, svm))
    assert_array_equal(ours.support_, theirs.support_)
    shared = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "n_iter_"]
    for attribute in shared + ["coef_"] * (kernel == "linear"):
        mine, peer = getattr(ours, attribute), getattr(theirs, attribute)
        assert (type(mine), np.shape(mine)) == (type(peer), np.shape(peer)), attribute
        assert getattr(mine, "dtype", None) == getattr(peer, "dtype", None), attribute
        if attribute != "n_iter_":
            peer = naive.dense(peer)  # LIBSVM's own kernel values are float32
            assert_allclose(naive.dense(mine), peer, atol=2e-2 * max(1, np.abs(peer).max()))
    for method in {"decision_function", "score_samples"} & set(dir(theirs)) or ["predict"]:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=2e-3, rtol=1e-5)
    if name.endswith("SVC"):
        assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 2: 0.5}])
def test_weights(class_weight):
    X, y = samples.blobs(200, 3, 3)
    y[:40] = 1
    weights = np.random.default_rng(0).uniform(0.1, 3, 200)
    params = {"class_weight": class_weight, "tol": 1e-7, "decision_function_shape": "ovo"}
    ours = fastsmo.SVC(**params).fit(X, y, weights)
    if class_weight == "balanced":  # scikit-learn's SVC counts the rows, whatever their weights
        params["class_weight"] = dict(enumerate(weights.sum() / 3 / np.bincount(y, weights)))
    theirs = svm.SVC(**params).fit(X, y, weights)
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties):
    X, y = samples.blobs(120, 2, 4, separation=0.7)
    grid = np.random.default_rng(0).uniform(-3, 3, (3000, 2))
    params = {"break_ties": break_ties, "tol": 1e-7, "C": 5}
    ours, theirs = (module.SVC(**params).fit(X, y) for module in (fastsmo, svm))
    assert_array_equal(ours.predict(grid), theirs.predict(grid))
    assert np.all(ours.predict(grid) == ours.decision_function(grid).argmax(axis=1)) == break_ties


def test_the_objective_has_libsvms_sign():
    model = fastsmo.SVC(kernel="linear").fit([[-1.0], [1.0]], [0, 1])
    assert_allclose(model.objective_, [-0.5])  # ½ |w|² - Σα, with w = 1 and both α = ½


@pytest.mark.parametrize("case", CASES)
def test_a_kernel_may_be_built_in_precomputed_or_a_function(case):
    name, (X, y) = CASES[case]
    kind, gram = getattr(fastsmo, name), naive.kernel("rbf", X, X, 0.2)
    models = [
        (kind(gamma=0.2).fit(X, y), X),
        (kind(kernel="precomputed").fit(gram, y), gram),
        (kind(kernel=lambda A, B: naive.kernel("rbf", A, B, 0.2)).fit(X, y), X),
    ]
    values = [getattr(m, "decision_function", m.predict)(rows[:20]) for m, rows in models]
    assert_allclose(values, [values[0]] * 3, atol=1e-9)


def test_a_kernel_function_may_take_strings():
    def shared_letters(first, second):
        return [[len(set(a) & set(b)) for b in second] for a in first]

    words = ["abc", "abd", "bcd", "xyz", "wxy", "wyz"]
    model = fastsmo.SVC(kernel=shared_letters, probability=True).fit(words, list("aaaxxx"))
    assert list(model.predict(["cab", "zyx"])) == ["a", "x"]
