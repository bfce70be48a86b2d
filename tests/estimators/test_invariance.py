"""What must not change an answer, for every estimator, on seeded random problems."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier, is_regressor

import fastsmo as f
from tests import samples

KERNEL_MODELS = [
    kind(kernel=kernel, gamma=0.2, coef0=1, degree=2, tol=1e-5, **params)
    for kernel in ("rbf", "linear", "poly")
    for kind, params in [
        (f.SVC, {"decision_function_shape": "ovo", "class_weight": "balanced"}),
        (f.SVC, {"multiclass": "ovr"}),
        (f.NuSVC, {"decision_function_shape": "ovo", "nu": 0.7}),
        (f.SVR, {}),
        (f.NuSVR, {}),
        (f.OneClassSVM, {"nu": 0.313}),
    ]
]
LINEAR_MODELS = [
    f.LinearSVC(class_weight="balanced"),
    f.LinearSVC(loss="hinge"),
    f.LinearSVC(penalty="l1"),
    f.LinearSVC(multi_class="crammer_singer"),
    f.LinearSVR(epsilon=0.1),
]
NYSTROEM_MODELS = [
    kind(kernel=kernel, gamma=0.2, n_components=30)
    for kernel in ("rbf", "linear")
    for kind in (f.NystroemSVC, f.NystroemSVR)
]
EXACT = KERNEL_MODELS + LINEAR_MODELS
ALL = EXACT + NYSTROEM_MODELS


def over(models):
    def mark(test):
        sized = pytest.mark.parametrize(("seed", "n_rows"), [(0, 90), (1, 150), (2, 1700)])(test)
        return pytest.mark.parametrize("model", models, ids=lambda m: type(m).__name__)(sized)

    return mark


def problem(model, seed, n_rows):
    if is_regressor(model):
        return samples.curve(n_rows, 4, seed)
    X, y = samples.blobs(n_rows, 4, 3, seed, separation=3.5)
    return (X if is_classifier(model) else X + 2), y


def values(model, X, y, weights=None, rows=None, **params):
    model = clone(model).set_params(**params).fit(X, y, weights)
    return getattr(model, "decision_function", model.predict)(X if rows is None else rows)


def assert_same(actual, expected):
    assert np.abs(actual - expected).max() <= 0.005 * max(1, np.abs(expected).max() / 5)


@over([model for model in KERNEL_MODELS + NYSTROEM_MODELS + LINEAR_MODELS if is_regressor(model)])
@pytest.mark.parametrize("unit", [1e-7, 1e5])
def test_the_unit_of_y(model, seed, n_rows, unit):
    X, y = problem(model, seed, n_rows)
    params = {
        name: unit * getattr(model, name) for name in ("C", "epsilon") if hasattr(model, name)
    }
    assert_same(values(model, X, unit * y, **params) / unit, values(model, X, y))


@over([model for model in KERNEL_MODELS + NYSTROEM_MODELS if is_regressor(model)])
def test_the_origin_of_y(model, seed, n_rows):
    X, y = problem(model, seed, n_rows)
    assert_same(values(model, X, y + 1e10) - 1e10, values(model, X, y))


@over(KERNEL_MODELS + NYSTROEM_MODELS[:2])
@pytest.mark.parametrize("unit", [1e-8, 1e-3, 1e2])
def test_the_unit_of_x(model, seed, n_rows, unit):
    (X, y), params, scale = problem(model, seed, n_rows), {"gamma": 0.2 / unit**2}, 1.0
    if model.kernel == "linear":  # there, C takes gamma's place, or the values scale
        params = {"C": 1 / unit**2} if hasattr(model, "C") else {}
        scale = unit**2 if isinstance(model, f.OneClassSVM) else 1.0
    assert_same(values(model, unit * X, y, **params) / scale, values(model, X, y))


@over(
    [
        model
        for model in KERNEL_MODELS + NYSTROEM_MODELS
        if model.kernel == "rbf"
        or (model.kernel == "linear" and not isinstance(model, f.OneClassSVM))
    ]
)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_the_origin_of_x(model, seed, n_rows, storage):
    X, y = problem(model, seed, n_rows)
    assert_same(values(model, storage(X + np.array([1e9, -3, 0, 1e4])), y), values(model, X, y))


@over(EXACT)
def test_the_order_of_the_rows(model, seed, n_rows):
    X, y = problem(model, seed, n_rows)
    order = np.argsort(y + X[:, 0] / 99)
    assert_same(values(model, X[order], y[order], rows=X), values(model, X, y))


@over(ALL)
def test_the_order_of_the_columns_the_storage_and_the_threads(model, seed, n_rows):
    X, y = problem(model, seed, n_rows)
    X[np.abs(X) < 0.5] = 0
    expected = values(model, X, y, n_jobs=1)
    assert_same(values(model, X[:, [2, 0, 3, 1]], y), expected)
    assert_same(values(model, sp.csr_array(X), y), expected)
    assert np.array_equal(values(model, X, y, n_jobs=5), expected)


@over([model for model in ALL if is_classifier(model)])
def test_the_names_of_the_classes(model, seed, n_rows):
    X, y = problem(model, seed, n_rows)
    sign = -1 if getattr(model, "decision_function_shape", "") == "ovo" else 1
    assert_same(sign * values(model, X, np.array(list("cba"))[y])[:, ::-1], values(model, X, y))


@over(EXACT)
def test_weights_are_repeated_rows(model, seed, n_rows):
    X, y = problem(model, seed, n_rows)
    counts = np.random.default_rng(seed).integers(0, 3, n_rows) * (1 + (y > 1))
    rows = np.arange(n_rows).repeat(counts)
    params = {"nu": 0.55} if isinstance(model, f.NuSVC) else {}
    assert_same(
        values(model, X[rows], y[rows], **params), values(model, X, y, counts, X[rows], **params)
    )


@over(KERNEL_MODELS)
@pytest.mark.parametrize("earlier", ["same", "looser", "other rows"])
def test_a_warm_start(model, seed, n_rows, earlier):
    X, y = problem(model, seed, n_rows)
    looser = {"C": 30} if hasattr(model, "C") else {"nu": 0.9 * model.nu}
    warm = clone(model).set_params(warm_start=True, **looser if earlier == "looser" else {})
    warm.fit(*problem(model, seed + (earlier == "other rows"), n_rows))
    warm.set_params(**model.get_params() | {"warm_start": True}).fit(X, y)
    assert_same(getattr(warm, "decision_function", warm.predict)(X), values(model, X, y))
