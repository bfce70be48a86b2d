import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsmo
from fastsmo import from_sklearn, to_sklearn
from tests import samples
from tests.io import zoo

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Labels can change")
MODELS = [
    ("SVC", {}),
    ("SVC", {"probability": True, "class_weight": {"c1": 3}}),
    ("SVC", {"kernel": "poly", "coef0": 1, "degree": 2, "decision_function_shape": "ovo"}),
    ("SVC", {"kernel": "linear", "break_ties": True}),
    ("SVC", {"kernel": rbf_kernel}),
    ("NuSVC", {"probability": True, "kernel": "sigmoid", "gamma": 0.05}),
    ("SVR", {"gamma": "auto"}),
    ("SVR", {"epsilon": 100}),
    ("NuSVR", {"kernel": "linear"}),
    ("OneClassSVM", {}),
    ("LinearSVC", {}),
    ("LinearSVC", {"fit_intercept": False, "penalty": "l1"}),
    ("LinearSVR", {"loss": "squared_epsilon_insensitive"}),
]


def assert_same(converted, source, rows, has_same_labels=True):
    actual, expected = zoo.answers(converted, rows), zoo.answers(source, rows)
    assert actual.keys() == expected.keys()
    for method, wanted in expected.items():
        if wanted.dtype.kind == "f":  # LIBSVM stops early in coupling its probabilities
            assert_allclose(actual[method], wanted, atol=6e-3 if "proba" in method else 1e-6)
        elif has_same_labels:
            assert_array_equal(actual[method], wanted)


@pytest.mark.filterwarnings("ignore:epsilon")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("name", "params"), MODELS)
def test_both_ways(name, params, storage, n_classes):
    X, labels = samples.blobs(400, 4, n_classes)
    y = np.char.add("c", labels[:120].astype(str)) if name.endswith("SVC") else X[:120, 0] ** 2
    train, rows = storage(X[:120]), storage(X[120:])
    theirs, ours = (getattr(module, name)(**params).fit(train, y) for module in (svm, fastsmo))
    converted = pickle.loads(pickle.dumps(from_sklearn(theirs)))
    assert type(converted) is type(ours)
    assert_same(converted, theirs, rows)
    assert_same(to_sklearn(converted), theirs, rows)
    converted = pickle.loads(pickle.dumps(to_sklearn(ours)))
    assert type(converted) is type(theirs)
    assert_same(converted, ours, rows, has_same_labels=name != "NuSVC")


def test_a_pipeline_keeps_its_names_and_can_be_saved(tmp_path):
    frame = pd.DataFrame(zoo.TRAIN).add_prefix("x")
    source = make_pipeline(
        StandardScaler().set_output(transform="pandas"), svm.SVC(probability=True)
    )
    fastsmo.save(from_sklearn(source.fit(frame, zoo.y)), tmp_path / "model")
    model = fastsmo.load(tmp_path / "model")
    for converted in model, to_sklearn(model):
        assert_same(converted, source, frame)
        assert_array_equal(converted[-1].feature_names_in_, frame.columns)


def test_a_precomputed_kernel_and_a_kernel_object():
    gram = rbf_kernel(zoo.TRAIN)
    source = svm.SVC(kernel="precomputed").fit(gram, zoo.y)
    assert_same(to_sklearn(from_sklearn(source)), source, gram)
    source = fastsmo.SVC(kernel=fastsmo.kernels.Polynomial(0.3, 1, 2)).fit(zoo.TRAIN, zoo.y)
    assert_same(to_sklearn(source), source, zoo.ROWS)


@pytest.mark.parametrize("name", ["compressed", "streamed", "far origin", "sparsified", "words"])
def test_other_models_convert(name):
    assert_same(to_sklearn(zoo.fitted(name)), zoo.fitted(name), zoo.ROWS)


@pytest.mark.parametrize("name", ["probabilities", "dag"])
def test_another_label_rule_warns(name):
    with pytest.warns(UserWarning, match="Labels can change"):
        to_sklearn(zoo.fitted(name))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ovr", "ovr"),
        ("sum", "Cosine"),
        ("outputs", "several columns"),
        ("NystroemSVC", "NystroemSVC"),
        ("linear probabilities", "probabilities for LinearSVC"),
        ("silent class", "no weight"),
    ],
)
def test_what_cannot_be_expressed_is_named(name, cause):
    with pytest.raises(ValueError, match=cause):
        to_sklearn(zoo.fitted(name))
    with pytest.raises(ValueError, match=r"sklearn\.svm"):
        from_sklearn(zoo.fitted(name))


def test_patching():
    original = svm.SVC().fit(zoo.TRAIN, zoo.y)
    try:
        fastsmo.patch_sklearn()
        fastsmo.patch_sklearn()
        from sklearn.svm import SVC

        assert SVC is fastsmo.SVC
        models = [SVC().fit(zoo.TRAIN, zoo.y), original]
        assert type(to_sklearn(models[0])) is type(original)
        data = pickle.dumps(models)
    finally:
        fastsmo.unpatch_sklearn()
    assert svm.SVC is type(original)
    code = "import pickle, sys; [m.predict([[0] * 4]) for m in pickle.load(sys.stdin.buffer)]"
    subprocess.run([sys.executable, "-c", code], input=data, check=True)
