"""Whole pipelines, in files and as ONNX."""

import io
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

from fastsmo import SVC, SVR, load, save
from fastsmo.io import to_onnx
from tests import samples
from tests.io import zoo

RANDOM, (X, y) = np.random.default_rng(0), samples.blobs(400, 3, 3)
GAPPY = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)
FRAME = pd.DataFrame({"time stamp": 1.7e9 + GAPPY[:, 0], "size": GAPPY[:, 1].astype(np.float32)})
FRAME["count"], FRAME["flag"] = (3 * X[:, 2]).astype(int), X[:, 0] > 0
FRAME["town"] = pd.Series(np.array(["Ely", "Köln", "Rye"])[y]).where(RANDOM.random(400) < 0.3)
FRAME["kind"] = pd.Categorical(RANDOM.choice(["a", "b"], 400))
NUMBERS = (
    make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    ["time stamp", "size", "count"],
)
FILLED = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["town"]
TABLES = {
    "imputed strings": make_column_transformer(NUMBERS, FILLED, ("passthrough", ["flag"])),
    "missing as a category": make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town", "kind", "count"]), NUMBERS
    ),
    "a constant": make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder()), ["town", "kind"]),
        NUMBERS,
    ),
}


def run(exported, inputs):
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, inputs)


def round_trip(model, **options):
    save(model, file := io.BytesIO())
    file.seek(0)
    return load(file, **options)


@pytest.mark.parametrize("name", TABLES)
def test_a_table(name):
    model = make_pipeline(TABLES[name], SVC()).fit(FRAME[:200], y[:200])
    assert_array_equal(round_trip(model).decision_function(FRAME), model.decision_function(FRAME))
    inputs = {name: np.asarray(FRAME[name])[:, None] for name in FRAME}
    inputs |= {name: inputs[name].astype(str).astype(object) for name in ("town", "kind")}
    labels, scores = run(to_onnx(model, FRAME), inputs)
    assert_array_equal(labels, model.predict(FRAME))
    assert_allclose(scores, model.decision_function(FRAME), atol=1e-4)
    with pytest.raises(ValueError, match="needs X"):
        to_onnx(model)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(), StandardScaler(), "passthrough", PCA(2)],
        [SimpleImputer(keep_empty_features=True, strategy="median"), MaxAbsScaler()],
        [StandardScaler(), SimpleImputer()],
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_array_with_an_empty_column(steps):
    rows = np.c_[GAPPY + 1e7, np.full(400, np.nan)]
    model = make_pipeline(*steps, SVR(gamma=1)).fit(rows[:200], X[:200, 0])
    assert_array_equal(round_trip(model).predict(rows), model.predict(rows))
    assert_allclose(run(to_onnx(model, rows), {"X": rows})[0], model.predict(rows), atol=1e-5)


@pytest.mark.skipif("clip" not in MaxAbsScaler().get_params(), reason="needs scikit-learn 1.8")
def test_clipping_is_kept():
    model, rows = make_pipeline(MaxAbsScaler(clip=True), SVR()).fit(X / 3, y), X.astype(np.float32)
    assert_allclose(run(to_onnx(model), {"X": rows})[0], model.predict(rows), atol=1e-5)


@pytest.mark.parametrize("name", [name for name in zoo.NAMES if name != "frame"])
def test_skl2onnx_takes_our_estimators(name):
    model, rows = zoo.fitted(name), zoo.ROWS.astype(np.float32)
    outputs = run(skl2onnx.to_onnx(model, rows), {"X": rows})
    for actual, wanted in zip(outputs, zoo.answers(model, zoo.ROWS).values(), strict=True):
        if actual.dtype == np.float32:
            assert_allclose(actual, wanted, atol=1e-4)
        else:
            assert_array_equal(actual, wanted)


def test_skl2onnx_takes_a_kernel_with_a_loop():
    model, rows = make_pipeline(StandardScaler(), SVC(kernel="laplacian")).fit(X, y), X[:9]
    exported = skl2onnx.to_onnx(model, rows, options={"zipmap": False})
    assert_array_equal(run(exported, {"X": rows})[0], model.predict(rows))


def test_a_string_that_is_missing_as_none():
    frame = pd.DataFrame({"town": np.array(["Ely", None, "Rye"])[y]}, dtype=object)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), SVC()).fit(frame, y)
    towns = np.array([["Ely"], ["nan"], ["Rye"]], object)
    assert_allclose(
        run(to_onnx(model, frame), {"town": towns})[1][y], model.decision_function(frame), atol=1e-5
    )


def test_a_step_that_has_only_float32():
    model, rows = make_pipeline(PolynomialFeatures(), Normalizer(), SVR()).fit(X, y), X.astype("f")
    assert_allclose(run(to_onnx(model), {"X": rows})[0], model.predict(rows), atol=1e-4)


def halve(rows):
    return rows / 2


def test_an_unknown_type_needs_trust():
    model = make_pipeline(FunctionTransformer(halve), SVC()).fit(X, y)
    with pytest.raises(ValueError, match=r"not trusted.*halve"):
        round_trip(model)
    assert_array_equal(round_trip(model, trusted=[halve]).predict(X), model.predict(X))


def test_a_generator_of_trusted_types_serves_every_step():
    model = make_pipeline(FunctionTransformer(halve), FunctionTransformer(halve), SVC()).fit(X, y)
    loaded = round_trip(model, trusted=(own for own in [halve]))
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("between", [[], [MaxAbsScaler()], ["passthrough"], [MaxAbsScaler(), None]])
@pytest.mark.parametrize("mean", [[0, np.nan, 0], [0, np.inf, 0], [0, 0]])
def test_a_scaler_is_checked_through_scalers_and_empty_steps(between, mean):
    model = make_pipeline(StandardScaler(), *between, SVC()).fit(X, y)
    assert_array_equal(round_trip(model).decision_function(X), model.decision_function(X))
    vars(model[0]).update(mean_=np.array(mean, float), n_features_in_=len(mean))
    with pytest.raises(ValueError, match="a scaler's mean_"):
        round_trip(model)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # scikit-learn's, about the empty column
def test_a_scaler_may_hold_nan_before_a_step_that_mends_it():
    rows = np.column_stack([X, np.full(len(X), np.nan)])
    imputer = SimpleImputer(keep_empty_features=True)
    model = make_pipeline(StandardScaler(), MaxAbsScaler(), imputer, SVC()).fit(rows, y)
    loaded = round_trip(model)
    assert np.isnan(loaded[0].mean_[-1])
    assert_array_equal(loaded.decision_function(rows), model.decision_function(rows))
    model[0].mean_[-1] = np.inf
    with pytest.raises(ValueError, match="a scaler's mean_"):
        round_trip(model)


def test_a_missing_extra_is_named(monkeypatch):
    model = make_pipeline(PCA(), SVC()).fit(X, y)
    for module, work in ("skops.io", round_trip), ("skl2onnx", to_onnx), ("onnx", to_onnx):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=f"pip install {module.split('.')[0]}"):
            work(model)
    assert len(round_trip(zoo.fitted("standard"))) == 2
