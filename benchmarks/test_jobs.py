"""Whole jobs, on a small and a large generated input, beside what a user would otherwise do."""

import importlib.util
import io
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import skops.io
from sklearn import model_selection, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastsmo
from fastsmo.kernels import RBF, Cosine, Learned, Tasks
from tests import samples

pytestmark = pytest.mark.parametrize("n", [500, 5000])
PEER, GRAM = "scikit-learn", "Gram matrix"


def table(n, n_classes=2):
    return samples.blobs(n, 30, n_classes, separation=2)


def counts(n):
    """Sparse counts, of which the class changes some."""
    random, y = np.random.default_rng(0), np.arange(n) % 2
    return random.poisson(0.1 + 0.05 * y[:, None] * (np.arange(256) < 64)).astype(float), y


def tanimoto(A, B):
    dots = A @ B.T
    return dots / (np.square(A).sum(axis=1)[:, None] + np.square(B).sum(axis=1) - dots)


def overlap(A, B):
    """Σ min and Σ max."""
    totals, distances = A.sum(axis=1)[:, None] + B.sum(axis=1), pairwise.manhattan_distances(A, B)
    return (totals - distances) / 2, (totals + distances) / 2


SUM = RBF(0.01, columns=slice(0, 128)) + 0.5 * Cosine(columns=slice(128, None))
KERNELS = {
    "tanimoto": ("tanimoto", tanimoto),
    "minmax": ("minmax", lambda A, B: np.divide(*overlap(A, B))),
    "intersection": ("intersection", lambda A, B: overlap(A, B)[0]),
    "cosine": ("cosine", pairwise.cosine_similarity),
    "laplacian": ("laplacian", lambda A, B: pairwise.laplacian_kernel(A, B, 0.01)),
    "chi2": ("chi2", lambda A, B: pairwise.chi2_kernel(A, B, 0.01)),
    "sum": (
        SUM,
        lambda A, B: (
            pairwise.rbf_kernel(A[:, :128], B[:, :128], 0.01)
            + 0.5 * pairwise.cosine_similarity(A[:, 128:], B[:, 128:])
        ),
    ),
    "tasks": (
        Tasks(0, 0.8) * RBF(0.01, columns=slice(1, None)),
        lambda A, B: (
            (0.8 + 0.2 * (A[:, :1] == B[:, 0])) * pairwise.rbf_kernel(A[:, 1:], B[:, 1:], 0.01)
        ),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels(race, name, n):
    (X, y), (kernel, function) = counts(n if name != "chi2" else n // 2), KERNELS[name]
    race(
        f"{name} {len(y)}",
        lambda: fastsmo.SVC(kernel=kernel, gamma=0.01).fit(X, y).predict(X[:500]),
        **{GRAM: lambda: svm.SVC(kernel=function).fit(X, y).predict(X[:500])},
    )


@pytest.mark.parametrize(("p", "most"), [(2, 5), (1, 25)])
def test_learned_weights(race, target, p, most, n):
    (X, y), terms = counts(n), [RBF(columns=slice(at, at + 64)) for at in range(0, 256, 64)]
    ratio = race(
        f"learned weights, p={p}, beside one fit on the sum {n}",
        lambda: fastsmo.SVC(kernel=Learned(terms, p)).fit(X, y),
        **{"one fit": lambda: fastsmo.SVC(kernel=0.5 * sum(terms)).fit(X, y)},
    )
    target(f"learned weights, p={p}, {n} rows: plain fits", 1 / ratio, "x", at_most=most)


def test_a_sum_of_kernels_in_a_search(race, n):
    (X, y), grid = counts(n // 2), {"C": [0.1, 1, 10]}
    peer = model_selection.GridSearchCV(svm.SVC(kernel="precomputed"), grid, n_jobs=-1)
    race(
        f"search, sum of kernels {len(y)}",
        lambda: fastsmo.SVMSearchCV(fastsmo.SVC(kernel=SUM), grid).fit(X, y),
        **{GRAM: lambda: peer.fit(KERNELS["sum"][1](X, X), y)},
    )


@pytest.mark.parametrize("job", ["labels", "labels with probabilities", "outputs"])
def test_columns(race, job, n):
    X = table(n if job == "labels" else n // 2)[0]
    Y, options = np.sin(X[:, :12]) + X[:, 12:24] / 2, {"probability": True} if "with" in job else {}
    name, wrap = (
        ("SVR", MultiOutputRegressor) if job == "outputs" else ("SVC", MultiOutputClassifier)
    )
    Y = Y if job == "outputs" else Y > 0.5
    race(
        f"{job} {len(X)}",
        lambda: getattr(fastsmo, name)(**options).fit(X, Y).predict(X[:500]),
        **{PEER: lambda: wrap(getattr(svm, name)(**options), n_jobs=-1).fit(X, Y).predict(X[:500])},
    )


FOLDS = {
    "cross_val_score": ("cross_val_score", 1, {}, {}),
    "leave-one-out": (
        "cross_val_predict",
        5,
        {"gamma": 0.03},
        {"cv": model_selection.LeaveOneOut()},
    ),
    'leave-one-out, gamma="scale"': (
        "cross_val_predict",
        10,
        {},
        {"cv": model_selection.LeaveOneOut()},
    ),
    "permutation test": ("permutation_test_score", 10, {"gamma": 0.03}, {"n_permutations": 50}),
}


@pytest.mark.parametrize("job", FOLDS)
def test_folds(race, job, n):
    function, share, params, options = FOLDS[job]
    X, y = table(n // share)

    def run(library, module):
        return lambda: getattr(library, function)(module.SVC(**params), X, y, n_jobs=-1, **options)

    race(
        f"{job} {len(y)}",
        run(fastsmo.model_selection, fastsmo),
        **{PEER: run(model_selection, svm)},
    )


@pytest.mark.parametrize("job", ["search", "100 classes", "probabilities", "warm start"])
def test_linear_jobs(race, job, n):
    X, y = samples.documents(2 * n, 20_000, 40, 100 if "classes" in job else 2)
    grid, model = {"C": np.logspace(-2, 1, 6)}, fastsmo.LinearSVC()

    def path(model):
        return [model.set_params(C=C).fit(X, y) for C in grid["C"]]

    pairs = {
        "search": (
            fastsmo.SVMSearchCV(model, grid),
            model_selection.GridSearchCV(svm.LinearSVC(), grid, n_jobs=-1),
        ),
        "probabilities": (
            fastsmo.LinearSVC(probability=True),
            CalibratedClassifierCV(svm.LinearSVC(), ensemble=False),
        ),
    }
    ours, theirs = pairs.get(
        job, (model.set_params(warm_start=job == "warm start"), svm.LinearSVC())
    )
    run = path if job == "warm start" else lambda model: model.fit(X, y)
    race(f"LinearSVC, {job} {len(y)}", lambda: run(ours), **{PEER: lambda: run(theirs)})


def test_nystroem_search(race, n):
    (X, y), costs = table(n), [0.1, 1, 10]
    peer = make_pipeline(Nystroem(n_components=300), svm.LinearSVC())
    search = model_selection.GridSearchCV(peer, {"linearsvc__C": costs}, n_jobs=-1)
    race(
        f"search, Nystroem {n}",
        lambda: fastsmo.SVMSearchCV(fastsmo.NystroemSVC(n_components=300), {"C": costs}).fit(X, y),
        **{PEER: lambda: search.fit(X, y)},
    )


@pytest.mark.parametrize("name", ["SVC", "SVC on CSR", "OneClassSVM"])
def test_window(race, name, n):
    X, y = samples.documents(n, 20_000, 40) if "CSR" in name else table(n)
    kind, step = name.split()[0], n // 10

    def stream():
        model = getattr(fastsmo, kind)(window=3 * step)
        for start in range(0, n, step):
            model.partial_fit(
                X[start : start + step], y[start : start + step], *[[0, 1]] * (kind == "SVC")
            )

    def refits():
        for own in (slice(max(0, end - 3 * step), end) for end in range(step, n + 1, step)):
            getattr(svm, kind)().fit(X[own], y[own])

    race(f"window, {name} {n}", stream, **{PEER: refits})


@pytest.mark.parametrize("n_rows", [1, 2000])
def test_a_converted_model(race, n_rows, n):
    X, y = table(n)
    ours, rows = fastsmo.from_sklearn(theirs := svm.SVC().fit(X, y)), X[:n_rows]
    name = "one row" if n_rows == 1 else "predict"
    race(
        f"converted model: {name} {n}",
        lambda: ours.predict(rows),
        **{PEER: lambda: theirs.predict(rows)},
    )


@pytest.mark.parametrize("job", ["convert both ways", "save and load", "export", "onnxruntime"])
def test_a_pipeline_leaves_python(race, job, n):
    X, y = table(n)
    frame = pd.DataFrame(X.astype(np.float32)).add_prefix("x").assign(town=np.array(["a", "b"])[y])
    steps = make_column_transformer((StandardScaler(), [*frame][:-1]), (OneHotEncoder(), ["town"]))
    ours, theirs = (make_pipeline(steps, module.SVC()).fit(frame, y) for module in (fastsmo, svm))

    def save_and_load():
        fastsmo.save(ours, file := io.BytesIO())
        return fastsmo.load(io.BytesIO(file.getvalue()))

    def runner(exported):
        session = onnxruntime.InferenceSession(exported.SerializeToString())
        inputs = {name: np.asarray(frame[name])[:500, None] for name in frame}
        return lambda: session.run(None, inputs)

    if job == "convert both ways":
        work, peers = lambda: fastsmo.to_sklearn(fastsmo.from_sklearn(theirs)), {}
    elif job == "save and load":
        work, peers = save_and_load, {"skops": lambda: skops.io.loads(skops.io.dumps(theirs))}
    elif job == "export":
        work = partial(fastsmo.io.to_onnx, ours, frame)
        peers = {"skl2onnx": lambda: skl2onnx.to_onnx(theirs, frame)}
    else:
        work = runner(fastsmo.io.to_onnx(ours, frame))
        peers = {"skl2onnx": runner(skl2onnx.to_onnx(theirs, frame))}
    race(f"table pipeline: {job} {n}", work, **peers)


def crfsuite(X, y, path):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    for x, labels in zip(X, y, strict=True):
        trainer.append(
            [dict(zip(map(str, range(len(row))), row, strict=True)) for row in x],
            [*map(str, labels)],
        )
    trainer.train(str(path))


def test_sequences(race, tmp_path, n):
    X, y = samples.chains(n, 12, 10, 20)
    has_peer = importlib.util.find_spec("pycrfsuite")
    peers = {"CRFsuite": lambda: crfsuite(X, y, tmp_path / "model")} if has_peer else {}
    race(f"SequenceSVC: fit {n}", lambda: fastsmo.SequenceSVC(C=0.1).fit(X, y), **peers)


class Classes:
    def features(self, x, y):
        return np.outer(np.arange(4) == y, x).ravel()

    def loss(self, y, other):
        return float(y != other)

    def decode(self, x, w, y=None):
        return (w.reshape(4, -1) @ x - (np.arange(4) == y)).argmax()


def test_a_structure(race, n):
    X, y = table(n, 4)
    race(f"StructuredSVM: fit {n}", lambda: fastsmo.StructuredSVM(Classes(), C=0.1).fit(X, y))
