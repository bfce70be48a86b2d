import pickle
import tracemalloc

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV

import fastsmo
from fastsmo import SVC, SVR, NuSVC, NuSVR, NystroemSVC, OneClassSVM, SVMSearchCV
from fastsmo.kernels import (
    RBF,
    Chi2,
    Cosine,
    Laplacian,
    Learned,
    Linear,
    MinMax,
    Polynomial,
    Tanimoto,
    Tasks,
    make_kernel,
)
from tests import naive, samples

NAMES = list(naive.OTHER_KERNELS)


def counts(n_rows, n_classes=2, seed=0):
    """Column 0 is a task. Some rows are empty."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    X = random.poisson(random.gamma(0.7, 1.5, (n_classes, 9))[y]) * random.uniform(
        0.9, 1.1, (n_rows, 9)
    )
    X[:, 0] = random.integers(3, size=n_rows)
    X[::41] = 0
    return X.astype(np.float32).astype(float), np.where(random.random(n_rows) < 0.1, 0, y)


def tasks(A, B):
    return np.where(A[:, :1] == B[:, 0], 1, 0.8)


CASES = {
    **{
        name: (make_kernel(name, gamma=0.1), lambda A, B, name=name: naive.kernel(name, A, B, 0.1))
        for name in NAMES
    },
    "sum": (
        0.5 * RBF(0.1, columns=slice(0, 4)) + Tanimoto(columns=[8, 4, -2]) + 2,
        lambda A, B: (
            0.5 * naive.kernel("rbf", A[:, :4], B[:, :4], 0.1)
            + naive.kernel("tanimoto", A[:, [4, 7, 8]], B[:, [4, 7, 8]])
            + 2
        ),
    ),
    "tasks": (
        Tasks(0, 0.8)
        * (Laplacian(0.2, columns=slice(1, None)) + Linear(columns=slice(1, 9, 2)) * 0.1)
        * 3,
        lambda A, B: (
            3
            * tasks(A, B)
            * (naive.kernel("laplacian", A[:, 1:], B[:, 1:], 0.2) + 0.1 * A[:, 1::2] @ B[:, 1::2].T)
        ),
    ),
}


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", CASES)
def test_values_are_the_oracles(case, seed, storage):
    (kernel, oracle), X, Z = CASES[case], counts(70, seed=seed)[0], counts(131, seed=9)[0]
    X[5] += 1e6 * (seed == 1)
    assert_allclose(kernel(storage(X), storage(Z)), oracle(X, Z), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("name", ["laplacian", "chi2", "cosine"])
def test_formulas_are_scikit_learns(name):
    X = counts(50)[0]
    expected = pairwise.pairwise_kernels(X, metric=name, filter_params=True, gamma=0.3)
    assert_allclose(make_kernel(name, gamma=0.3)(X), expected, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("unit", "origin"), [(1e-20, 0), (1e20, 0), (1, 1e7)])
def test_units_and_far_origins(name, unit, origin):
    X, y = counts(1100)
    X = X * unit + origin
    kernel = make_kernel(name).fitted(X)
    K = naive.kernel(name, X[:40], X, getattr(kernel, "gamma", 1))
    assert_allclose(kernel(X[:40], X), K, rtol=1e-7, atol=1e-9 * (name != "intersection"))
    if origin == 0 and name != "intersection":
        scaled, plain = (
            SVC(kernel=name).fit(own, y).decision_function(own) for own in (X, X / unit)
        )
        assert_allclose(scaled, plain, atol=5e-3)


@pytest.mark.parametrize(("n_rows", "cache_size"), [(300, 512), (1800, 512), (1800, 2)])
@pytest.mark.parametrize("case", CASES)
def test_fits_are_optimal_in_float64(case, n_rows, cache_size):
    (kernel, oracle), (X, y) = CASES[case], counts(n_rows)
    model = SVC(C=3, kernel=kernel, cache_size=cache_size).fit(X, y)
    beta, signs = np.bincount(model.support_, model.dual_coef_[0], n_rows), 2 * y - 1
    output = model.dual_coef_[0] @ oracle(X[model.support_], X)
    top, bottom = naive.extremes(
        signs - output, beta, np.minimum(0, 3 * signs), np.maximum(0, 3 * signs)
    )
    assert top - bottom <= 1e-3
    for rows in slice(None), slice(3):
        assert_allclose(
            model.decision_function(sp.csr_array(X[rows])),
            output[rows] + model.intercept_,
            atol=2.5e-4,
        )


@pytest.mark.parametrize("kind", [NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("case", ["minmax", "tasks"])
def test_every_estimator(kind, case):
    (kernel, oracle), (X, y) = CASES[case], counts(150, 3)
    theirs = getattr(sklearn.svm, kind.__name__)(kernel="precomputed", tol=1e-7).fit(
        K := oracle(X, X), y
    )
    method = "predict" if "SVR" in kind.__name__ else "decision_function"
    ours = getattr(kind(kernel=kernel, tol=1e-7).fit(X, y), method)(X)
    assert_allclose(ours, getattr(theirs, method)(K), atol=2e-3)


EVERY_KIND = [
    *NAMES,
    CASES["sum"][0],
    Tasks() * Chi2(columns=range(1, 9)),
    Learned([RBF(), MinMax()]),
]


@pytest.mark.parametrize("kernel", EVERY_KIND, ids=str)
def test_it_works_wherever_rbf_does(kernel, tmp_path):
    X, y = counts(150, 3)
    model = SVC(kernel=kernel, probability=True).fit(X, y)
    chances = model.predict_proba(X)
    fastsmo.save(model, tmp_path / "model")
    for twin in (
        fastsmo.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(X, y),
    ):
        assert_array_equal(twin.predict_proba(X), chances)
        assert twin.kernel_ == model.kernel_
    session = onnxruntime.InferenceSession(fastsmo.io.to_onnx(model).SerializeToString())
    assert_allclose(
        session.run(["probabilities"], {"X": X.astype(np.float32)})[0], chances, atol=1e-5
    )
    assert fastsmo.diagnose(model, X, y).kkt_gap <= 1e-3
    assert np.mean(fastsmo.compress(model, X, 60).predict(X) == model.predict(X)) > 0.9
    ours, theirs = (
        kind(SVC(kernel=kernel, tol=1e-6), {"C": [0.3, 3]}).fit(X, y)
        for kind in (SVMSearchCV, GridSearchCV)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    stream = SVC(kernel=kernel).partial_fit(X[:70], y[:70], [0, 1, 2]).partial_fit(X[70:], y[70:])
    assert np.mean(stream.predict(X) == SVC(kernel=kernel).fit(X, y).predict(X)) > 0.97
    if isinstance(kernel, Learned):
        with pytest.raises(ValueError, match="Learned"):
            NystroemSVC(kernel=kernel).fit(X, y)
    else:
        assert NystroemSVC(kernel=kernel).fit(X, y).score(X, y) > model.score(X, y) - 0.05
    with pytest.raises(
        ValueError, match=type(model.kernel_).__name__ if isinstance(kernel, str) else "RBF|Chi2"
    ):
        fastsmo.io.write_libsvm_model(model, tmp_path / "model")


def test_parameters_nest_and_names_pick_columns():
    X, y = counts(120)
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    kernel = Tasks("a") * (RBF(columns=["c", "b"]) + 2 * Cosine(columns=frame.columns[3:]))
    search = SVMSearchCV(
        SVC(kernel=kernel),
        {"kernel__k2__k1__gamma": [0.01, "scale"], "kernel__k1__shared": [0, 0.9]},
    )
    theirs = GridSearchCV(search.estimator, search.param_grid).fit(frame, y)
    assert_allclose(
        search.fit(frame, y).cv_results_["mean_test_score"],
        theirs.cv_results_["mean_test_score"],
        atol=0.01,
    )
    fitted = SVC(kernel=kernel).fit(frame, y).kernel_
    assert fitted.k2.k1.gamma == pytest.approx(1 / (2 * X[:, 1:3].var()))
    assert kernel.k2.k1.gamma == "scale"
    assert repr(np.float64(0.5) * (RBF(2) + Tanimoto())) == "0.5 * (RBF(gamma=2) + Tanimoto())"
    learned = clone(Learned([RBF(), Linear()])).set_params(k1__gamma=3, k2=Cosine())
    assert learned.kernels == [RBF(3), Cosine()]


@pytest.mark.parametrize("name", ["laplacian", "chi2"])
@pytest.mark.parametrize("density", [0.003, 1])
def test_scale_suits_the_kernels_own_distance(name, density):
    X = 1e3 * sp.random(60, 3000, density, "csr", random_state=0)
    assert 0.05 < np.median(make_kernel(name)(X)) < 0.7


def test_a_new_task_gets_the_shared_part():
    assert_array_equal(Tasks(shared=0.25)([[7], [1]], [[1], [2]]), [[0.25, 0.25], [1, 0.25]])


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (RBF(columns=[9]), "column 9"),
        (RBF(columns=["a"]), "no names"),
        (RBF(columns=slice(9, None)), "at least one"),
        (RBF(columns=[1, 1]), "twice"),
        (RBF(gamma=-1), "gamma"),
        (Tasks(shared=2), "shared"),
        (Learned([]), "at least one"),
        (Learned([RBF()], p=0.5), "'p'"),
        (Learned([RBF()]) + RBF(), "cannot be a part"),
    ],
)
def test_bad_kernels_are_named(kernel, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(kernel=kernel).fit(*counts(30))


@pytest.mark.parametrize(
    "kernel", ["chi2", "intersection", "minmax", RBF() + MinMax(columns=[1])], ids=str
)
def test_negative_values_are_refused_in_fit_and_predict(kernel):
    X, y = counts(30)
    for call in (
        lambda: SVC(kernel=kernel).fit(-X, y),
        lambda: SVC(kernel=kernel).fit(X, y).predict(-X),
    ):
        with pytest.raises(ValueError, match="Negative values"):
            call()
    with pytest.raises(ValueError, match="positive numbers"):
        -1 * RBF()


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, OneClassSVM])
@pytest.mark.parametrize("cache_size", [512, 0.1])
@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_learned_weights_close_the_duality_gap(p, cache_size, kind):
    X, y = samples.blobs(200, 4, separation=2)
    X[:, 2:] = np.random.default_rng(1).normal(size=(200, 2))
    terms = [
        RBF(0.5, columns=[0]),
        RBF(0.5, columns=[1]),
        RBF(0.01, columns=[2]),
        Polynomial(0.01, 1, 2),
    ]
    model = kind(kernel=Learned(terms, p=p), tol=1e-6, cache_size=cache_size).fit(X, y)
    weights, beta, vectors = model.kernel_.weights, model.dual_coef_[0], model.support_vectors_
    q = np.array([beta @ term(vectors) @ beta for term in terms])
    gap = (np.linalg.norm(q, p / (p - 1) if p > 1 else np.inf) - weights @ q) / 2
    assert np.linalg.norm(weights, p) == pytest.approx(1)
    assert gap <= (1e-2 if p == 1 else 2e-4) * abs(model.objective_[0])
    if p == 1 and kind is SVC:
        assert weights[2] == 0
        assert len(model.kernel_.terms()) < 4


def test_a_function_gets_blocks_and_then_only_the_support_vectors():
    (X, y), shapes = samples.blobs(4000, 3, separation=2), []

    def function(A, B):
        shapes.append((len(A), len(B)))
        return pairwise.rbf_kernel(A, B, 0.3)

    SVC(kernel=function, cache_size=5).fit(X[:2000], y[:2000])  # compiles
    tracemalloc.start()
    model = SVC(kernel=function, cache_size=5, probability=True).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 2
    assert max(a * b for a, b in shapes) < 4000**2 / 20
    assert_allclose(
        model.decision_function(X[:9]), SVC(gamma=0.3).fit(X, y).decision_function(X[:9]), atol=5e-3
    )
    assert shapes[-1] == (9, len(model.support_))
