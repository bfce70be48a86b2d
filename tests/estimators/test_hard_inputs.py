"""Inputs on which SVM libraries are known to hang, or to be wrong without a word."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from tests import naive, samples

KERNEL_MODELS = [SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM()]
MODELS = [*KERNEL_MODELS, SVC(kernel="linear"), LinearSVC(), LinearSVR()]
XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_a_huge_polynomial_ends_and_is_right():
    X = [[1, 99999], [2, 99999]]
    assert_array_equal(SVC(kernel="poly", degree=2, gamma="auto").fit(X, [0, 1]).predict(X), [0, 1])


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(kernel="linear"), XOR),
        (SVC(kernel="linear"), samples.blobs(3000)),
        (SVC(kernel="poly", degree=2), samples.blobs(400, 2)),
        (SVC(), ([[0], [0], [1]], [0, 1, 1])),
        (SVC(kernel="sigmoid"), samples.blobs(200)),
        (SVR(kernel="linear"), samples.curve(100)),
    ],
)
def test_a_hard_margin_that_does_not_exist_is_refused(model, data):
    with pytest.raises(ValueError, match="not separable"):
        clone(model).set_params(C=np.inf).fit(*data)


def test_a_hard_margin_that_exists_is_found():
    assert_allclose(SVC(C=np.inf).fit(*XOR).decision_function(XOR[0]), [-1, -1, 1, 1], atol=1e-3)
    X, y = load_breast_cancer(return_X_y=True)
    assert SVC(C=np.inf, kernel="linear").fit((X - X.mean(0)) / X.std(0), y).kkt_gap_ <= 1e-3


@pytest.mark.parametrize("model", KERNEL_MODELS)
def test_a_kernel_that_overflows_is_named(model):
    with pytest.raises(ValueError, match="poly kernel overflows"):
        clone(model).set_params(kernel="poly", degree=60, gamma=1).fit(
            *load_breast_cancer(return_X_y=True)
        )


@pytest.mark.parametrize(
    "params", [{"kernel": "linear", "C": 100}, {"C": 1e5}, {"kernel": "poly", "C": 1e3}]
)
def test_an_unscaled_table_converges(params):
    X, y = load_breast_cancer(return_X_y=True)
    assert naive.kkt_gap(SVC(**params).fit(X, y), X, y) <= 1e-3


def test_a_tol_that_float64_cannot_reach_warns():
    with pytest.warns(ConvergenceWarning, match="raise tol"):
        model = SVC(tol=1e-20).fit(*samples.blobs())
    assert model.kkt_gap_ < 1e-12


@pytest.mark.parametrize("n_rows", [100, 3000])
@pytest.mark.parametrize("model", KERNEL_MODELS)
def test_max_iter_counts_pair_updates_and_warns(model, n_rows):
    with pytest.warns(ConvergenceWarning, match=r"max_iter=7.*StandardScaler.*raise max_iter"):
        model = clone(model).set_params(max_iter=7).fit(*samples.blobs(n_rows))
    assert (model.n_iter_, model.fit_status_) == (7, 1)
    assert model.kkt_gap_ > model.tol


@pytest.mark.parametrize("params", [{}, {"gamma": 1}, {"kernel": "poly"}])
def test_twins_have_no_margin(params):
    X = np.array([1, 2]) + np.random.default_rng(0).uniform(-1e-9, 1e-9, (6, 1))
    with pytest.raises(ValueError, match="No margin exists at this nu"):
        NuSVC(**params).fit(
            X[np.argsort(X[:, 0])], [0, 1, 1, 0, 0, 1] if params else [0, 0, 0, 1, 1, 1]
        )


def test_overlap_beyond_nu_warns_and_a_thin_margin_is_found():
    X, y = samples.blobs(200, 3, separation=1)
    with pytest.warns(ConvergenceWarning, match="No margin was found"):
        NuSVC(kernel="linear", nu=0.1).fit(X, y)
    assert NuSVC(nu=0.05).fit(X, y).score(X, y) >= 0.95


@pytest.mark.filterwarnings("ignore:.*identity")
def test_an_identity_kernel_does_not_stall():
    X, y = np.random.default_rng(0).normal(size=(12000, 20)), np.arange(12000) % 2
    model = SVC(gamma=100).fit(X, y)
    assert (len(model.support_), model.score(X, y)) == (12000, 1.0)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("dtype", [int, float, str])
@pytest.mark.parametrize("model", [SVC(), NuSVC(), LinearSVC()])
def test_a_class_for_each_row_suggests_regression(model, dtype):
    with pytest.raises(ValueError, match="regression"):
        model.fit(np.zeros((47000, 2)), np.arange(47000).astype(dtype))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_rows", [300, 2500])
@pytest.mark.parametrize("model", [*KERNEL_MODELS, SVC(kernel="linear"), SVR(kernel="linear")])
def test_time_stamps_lose_no_digits(model, n_rows, storage):
    X, y = make_moons(n_rows, noise=0.2, random_state=0)
    near, far = (
        values(clone(model).set_params(gamma=1).fit(rows, y), rows)
        for rows in (X, storage(X + 1.7e9))
    )
    assert_allclose(far, near, atol=0.01)


def test_flat_targets_need_no_vectors():
    with pytest.warns(UserWarning, match="epsilon"):
        model = SVR().fit([[0], [1], [2], [3]], [0.04, 0.04, 0.10, 0.16])
    assert model.support_vectors_.shape == (0, 1)
    assert_allclose(model.predict([[0], [9]]), 0.10)


@pytest.mark.parametrize("nu", [0.02, 1e-5])
def test_a_tiny_nu_scales_tol_down(nu):
    X = [[3.0], [3.1], [3.2]]
    model = OneClassSVM(nu=nu, gamma=1).fit(X)
    assert (model.predict(X)[1], model.score_samples(X).argmax()) == (1, 1)


def test_a_nu_of_one_has_a_finite_offset():
    X = samples.blobs(30)[0]
    assert 0 < OneClassSVM(nu=1).fit(X).decision_function(X).max() == pytest.approx(1e-3 / 4)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("model", [*KERNEL_MODELS, SVC(kernel="linear")])
def test_repeats_constant_columns_and_empty_rows(model, storage):
    X, y = samples.blobs(60, 3)
    X, y = np.c_[np.r_[X, X[:20]], np.full(80, 4.0), np.zeros(80)], np.r_[y, y[:10], 1 - y[10:20]]
    X[5] = 0
    assert naive.kkt_gap(clone(model).fit(storage(X), y), X, y) <= 1e-3


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), SVR(), OneClassSVM(), LinearSVC()])
@pytest.mark.parametrize("X", [np.zeros((6, 2)), np.full((6, 2), 0.1), sp.csr_matrix((6, 2))])
def test_rows_that_are_all_alike_give_a_constant(model, X):
    assert np.ptp(values(clone(model).fit(X, [0, 1, 0, 1, 1, 1]), X)) == 0


@pytest.mark.parametrize("model", KERNEL_MODELS)
def test_rows_without_weight_keep_their_place(model):
    X, y = load_iris(return_X_y=True)
    model = clone(model).fit(X, y, np.tile([1, 0, 1, -2], 38)[:150])
    assert_array_equal(X[model.support_], model.support_vectors_)
    assert np.all(model.support_ % 2 == 0)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "dag"])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_class_without_weight_is_never_predicted(kind, multiclass):
    X, y = load_iris(return_X_y=True)
    model = kind(probability=True, multiclass=multiclass).fit(X, y, y > 0)
    chances = model.predict_proba(X)
    assert chances.shape == (150, 3)
    assert not chances[:, 0].any()
    assert_array_equal(model.predict(X[[60, 120]]), [1, 2])
    assert model.set_params(probability=False).predict(X).min() == 1


@pytest.mark.parametrize("model", MODELS)
def test_no_weight_left(model):
    X, y = samples.blobs(20)
    with pytest.raises(ValueError, match="zero or negative weights"):
        clone(model).fit(X, y, np.zeros(20))
    if hasattr(model, "class_weight"):
        with pytest.raises(ValueError, match="same class"):
            clone(model).fit(X, y, y)
        with pytest.raises(ValueError, match="same class"):
            clone(model).set_params(class_weight={0: 0}).fit(X, y)


def test_class_weights_move_a_nu_classifier():
    X, y = samples.blobs(400, 2, separation=1)
    plain, weighted = (NuSVC(nu=0.7, class_weight=w).fit(X, y) for w in (None, {0: 1, 1: 10}))
    assert weighted.predict(X).sum() > plain.predict(X).sum()
    assert naive.kkt_gap(weighted, X, y) <= 1e-3


@pytest.mark.parametrize("model", KERNEL_MODELS)
def test_weights_are_copies(model):
    X, y = samples.blobs(80, 3, 3)
    counts = np.random.default_rng(0).integers(0, 4, 80)
    model = clone(model).set_params(gamma=0.5, tol=1e-8)
    weighted = values(model.fit(X, y, counts), X)
    assert_allclose(
        values(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X), weighted, atol=1e-6
    )


def with_64_bit_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_repeats(X):
    X = sp.csr_matrix(X[:, ::-1])
    parts = X.data.repeat(2) / 2, (X.shape[1] - 1 - X.indices).repeat(2), 2 * X.indptr
    return sp.csr_matrix(parts, X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "frame": lambda X: pd.DataFrame(X).add_prefix("gene "),
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "64-bit": with_64_bit_indices,
    "unsorted": unsorted_with_repeats,
    **{t.__name__: t for t in (np.float32, np.float16, np.int8, np.uint64, np.bool_)},
    **{
        f"{form}_{kind}": getattr(sp, f"{form}_{kind}")
        for form in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
        for kind in ("matrix", "array")
    },
}


@pytest.mark.parametrize("model", [SVC(), SVR(kernel="linear"), LinearSVC()])
@pytest.mark.parametrize("form", FORMS)
def test_data_as_people_hold_it(form, model):
    X, y = samples.blobs(40, 6)
    X = 1.0 * (X > 0)
    held = FORMS[form](X)
    expected = values(clone(model).fit(X, y), X)
    assert_allclose(values(clone(model).fit(held, y), held), expected, atol=1e-9)
    assert_array_equal(naive.dense(held), X)


def test_the_callers_arrays_are_left_alone(tmp_path):
    X, y = samples.blobs(40, 6)
    np.save(tmp_path / "X.npy", X)
    mapped, unsorted = np.load(tmp_path / "X.npy", mmap_mode="r"), unsorted_with_repeats(X)
    indices, weights = unsorted.indices.copy(), np.r_[-1.0, np.ones(39)]
    assert_allclose(*(values(SVC().fit(rows, y, weights), rows) for rows in (mapped, unsorted)))
    assert_array_equal(unsorted.indices, indices)
    assert weights[0] == -1


@pytest.mark.parametrize("model", [SVC(), LinearSVC()])
@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pd.Categorical])
def test_labels_and_column_names(model, hold):
    X, y = samples.blobs(40, 2, separation=20)
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), np.array(["no", "yes"])[y].tolist()
    model = clone(model).fit(frame, hold(labels))
    assert list(model.predict(frame)) == labels
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


def broken_csr():
    X = sp.csr_matrix(np.eye(2))
    X.indices[1] = 99
    return X


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.array([[np.nan, 0], [1, 1]]), "NaN"),
        (np.array([[np.inf, 0], [-np.inf, 1]]), "infinity"),
        (sp.csr_matrix([[np.nan, 0], [1, 1]]), "NaN"),
        (np.zeros((0, 2)), "0 sample"),
        (np.zeros(2), "2D"),
        ([["a", "b"], ["c", "d"]], "string"),
        (broken_csr(), "not a valid sparse matrix"),
    ],
)
def test_bad_rows_are_named_and_nothing_is_lost(model, X, cause):
    good, y = samples.blobs(20, 2, separation=5)
    model = clone(model).fit(good, y)
    before = values(model, good)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, [0, 1])
    with pytest.raises(ValueError, match=cause):
        model.predict(X)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(np.zeros((1, 3)))
    assert_array_equal(values(model, good), before)


@pytest.mark.parametrize(
    ("model", "y", "weights", "cause"),
    [
        (SVC(), [1, 1, 1], None, "1 class"),
        (LinearSVC(), [1, 1, 1], None, "1 class"),
        (SVC(), [0.5, 1.5, 2.5], None, "continuous"),
        (SVC(), ["a", None, "b"], None, "missing"),
        (SVC(), [0, 1], None, "X has 3 and y has 2"),
        (SVR(), [0, np.nan, 1], None, "NaN"),
        (SVR(), [0, 1e308, -1e308], None, "overflow"),
        (SVC(), [0, 1, 1], [1, np.nan, 1], "sample_weight contains NaN"),
        (SVC(), [0, 1, 1], [1, 1], "sample_weight has shape"),
        (SVC(class_weight={0: -1}), [0, 1, 1], None, "class_weight"),
        (NuSVC(nu=0.9), [0, 1, 1], None, "nu is infeasible"),
        (SVC(C=0), [0, 1, 1], None, "'C' parameter"),
        (SVC(gamma=np.nan), [0, 1, 1], None, "'gamma' parameter"),
        (SVC(n_jobs=0), [0, 1, 1], None, "'n_jobs' parameter"),
        (NuSVR(C=np.inf), [0, 1, 1], None, "'C' parameter"),
        (SVC(kernel="precomputed"), [0, 1, 1], None, "square"),
        (SVC(kernel=lambda A, B: A), [0, 1, 1], None, "kernel function gave shape"),
    ],
)
def test_other_faults_are_named(model, y, weights, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(np.array([[0.0], [1.0], [2.0]]), y, weights)
    assert not hasattr(model, "n_features_in_")
