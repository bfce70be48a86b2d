"""The float64 KKT conditions, over random formulations, kernels, weights and storage."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsmo
from tests import naive, samples

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


@st.composite
def fits(draw, sizes):
    random = np.random.default_rng(seed := draw(st.integers(0, 10**6)))
    name, n_rows = draw(st.sampled_from(NAMES)), draw(sizes)
    n_features, n_classes = draw(st.sampled_from([1, 3, 12, 110])), draw(st.integers(2, 3))
    X, y = samples.blobs(n_rows, n_features, n_classes, seed, separation=3)
    X *= random.random(X.shape) < draw(st.sampled_from([1, 0.5, 0.1]))
    if draw(st.booleans()):
        X = X.round()  # makes copies of rows, some with other labels
    y = y + random.normal(0, 0.3, n_rows) if name.endswith("SVR") else y
    weights = random.choice([0, 0.5, 1, 2], n_rows) if draw(st.booleans()) else np.ones(n_rows)
    weights[np.unique(y, return_index=True)[1][:n_classes]] = 1
    model = getattr(fastsmo, name)(
        kernel=draw(st.sampled_from(["rbf", "linear", "poly", "sigmoid"])),
        gamma=draw(st.sampled_from([0.1, 1, 3])) / n_features,
        coef0=draw(st.sampled_from([0, 1])),
        shrinking=draw(st.booleans()),
        tol=draw(st.sampled_from([1e-3, 1e-5])),
        cache_size=draw(st.sampled_from([1, 512])),
    )
    choices = {
        "C": [0.01, 1, 30],
        "nu": [0.2, 0.5],
        "epsilon": [0, 0.2],
        "multiclass": ["ovo", "ovr"],
    }
    for key in sorted(choices.keys() & model.get_params().keys()):
        model.set_params(**{key: draw(st.sampled_from(choices[key]))})
    if name == "NuSVC":  # keeps nu feasible
        model.nu *= 3 * np.bincount(y, weights).min() / weights.sum()
    return model, draw(st.sampled_from([np.asarray, sp.csr_matrix]))(X), y, weights


def check(model, X, y, weights):
    try:
        model.fit(X, y, weights)
    except ValueError as error:
        if "No margin exists" not in str(error):
            raise
        return
    if model.fit_status_:  # it has warned of no margin; any other warning is an error here
        return
    assert naive.kkt_gap(model, X, y, weights) <= model.tol
    assert model.kkt_gap_.max() <= model.tol
    if hasattr(model, "classes_"):
        model.set_params(decision_function_shape="ovo")
    values = getattr(model, "decision_function", model.predict)(X[:50])
    expected = naive.decision_values(model, X[:50], X)
    rounding = 1e-14 * np.abs(naive.dense(model.dual_coef_)).sum()
    assert np.abs(values.reshape(expected.shape) - expected).max() <= model.tol / 4 + rounding


@pytest.mark.filterwarnings("ignore:No margin was found", "ignore:.*identity")
@settings(max_examples=250)
@given(fits(st.integers(8, 150)))
def test_small_fits_are_optimal(fit):
    check(*fit)


@pytest.mark.filterwarnings("ignore:No margin was found", "ignore:.*identity")
@settings(max_examples=40)
@given(fits(st.sampled_from([1100, 2300])))
def test_large_fits_are_optimal(fit):
    check(*fit)
