"""Every public feature, on a small and a large generated input, beside scikit-learn."""

import io
import pickle
import shutil
import subprocess
import sys
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_digits
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsmo
from tests import samples

pytestmark = pytest.mark.parametrize("n", [500, 5000])
PEER = "scikit-learn"


def table(n, n_classes=2):
    return samples.blobs(n, 30, n_classes, separation=2 if n_classes < 10 else 4)


def held_as(convert):
    return lambda n: (convert(table(n)[0]), table(n)[1])


def text(n):
    return samples.documents(n, 20_000, 40)


# Each case: its data, the estimator, and parameters.
CASES = {
    "rbf": (table, "SVC", {}),
    "poly": (table, "SVC", {"kernel": "poly", "coef0": 1}),
    "sigmoid": (table, "SVC", {"kernel": "sigmoid", "gamma": 0.005}),
    "linear kernel": (table, "SVC", {"kernel": "linear"}),
    "precomputed": (held_as(rbf_kernel), "SVC", {"kernel": "precomputed"}),
    "kernel function": (table, "SVC", {"kernel": rbf_kernel}),
    "class weights": (table, "SVC", {"class_weight": {0: 5}}),
    "probabilities": (lambda n: table(n, 3), "SVC", {"probability": True}),
    "100 classes": (lambda n: table(n, 100), "SVC", {}),
    "digits": (lambda n: tuple(part[:n] for part in load_digits(return_X_y=True)), "SVC", {}),
    "pandas": (held_as(pd.DataFrame), "SVC", {}),
    "float32": (held_as(np.float32), "SVC", {}),
    "CSR text": (text, "SVC", {}),
    "CSC text": (lambda n: (text(n)[0].tocsc(), text(n)[1]), "SVC", {}),
    "NuSVC": (table, "NuSVC", {}),
    "SVR": (samples.curve, "SVR", {}),
    "NuSVR": (samples.curve, "NuSVR", {}),
    "OneClassSVM": (table, "OneClassSVM", {}),
    "LinearSVC": (lambda n: table(4 * n), "LinearSVC", {}),
    "LinearSVC, text": (lambda n: text(4 * n), "LinearSVC", {}),
    "LinearSVC, L1": (lambda n: text(4 * n), "LinearSVC", {"penalty": "l1"}),
    "Crammer-Singer": (lambda n: table(n, 5), "LinearSVC", {"multi_class": "crammer_singer"}),
    "LinearSVR": (lambda n: samples.curve(4 * n), "LinearSVR", {}),
}


@cache
def pair(case, n):
    """fastsmo's model and scikit-learn's. Whichever benchmark comes first fits them."""
    _, name, params = CASES[case]
    return [getattr(module, name)(**params) for module in (fastsmo, svm)]


def fitted_pair(case, n):
    X, y = CASES[case][0](n)
    return X, *(
        model if hasattr(model, "intercept_") else model.fit(X, y) for model in pair(case, n)
    )


@pytest.mark.parametrize("case", CASES)
def test_fit(race, case, n):
    (X, y), (ours, theirs) = CASES[case][0](n), pair(case, n)
    race(f"{case}: fit {len(y)}", lambda: ours.fit(X, y), **{PEER: lambda: theirs.fit(X, y)})


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("case", CASES)
def test_predict(race, case, n):
    X, ours, theirs = fitted_pair(case, n)
    X, method = X[:2000], "predict_proba" if case == "probabilities" else "predict"
    name = f"{case}: {method} {n}"
    race(name, lambda: getattr(ours, method)(X), **{PEER: lambda: getattr(theirs, method)(X)})


def test_sample_weights(race, n):
    data = *table(n), np.random.default_rng(0).uniform(0.1, 3, n)
    race(
        f"sample weights: fit {n}",
        lambda: fastsmo.SVC().fit(*data),
        **{PEER: lambda: svm.SVC().fit(*data)},
    )


@pytest.mark.parametrize("job", ["fit", "predict"])
@pytest.mark.parametrize("scheme", ["ovr", "dag"])
def test_multiclass(race, scheme, job, n):
    X, y = table(n, 10)
    ours = fastsmo.SVC(multiclass=scheme)
    theirs = OneVsRestClassifier(svm.SVC()) if scheme == "ovr" else svm.SVC()
    given = (X, y) if job == "fit" else (X[:1000],)
    for model in (ours, theirs) if job == "predict" else ():
        model.fit(X, y)
    race(
        f"{scheme}: {job} {n}",
        lambda: getattr(ours, job)(*given),
        **{PEER: lambda: getattr(theirs, job)(*given)},
    )


def test_sparse_model_on_dense_rows(race, n):
    X, ours, theirs = fitted_pair("CSR text", n)
    rows = X[:500].toarray()
    race(
        f"sparse model, dense rows: predict {n}",
        lambda: ours.predict(rows),
        **{PEER: lambda: theirs.predict(rows)},
    )


def test_dense_model_on_sparse_rows(race, n):
    X, ours, theirs = fitted_pair("rbf", n)
    rows = sp.csr_matrix(X[:2000])
    peer = {PEER: lambda: theirs.predict(rows.toarray())}  # it refuses sparse rows
    race(f"dense model, sparse rows: predict {n}", lambda: ours.predict(rows), **peer)


@pytest.mark.parametrize("case", ["rbf", "NuSVC", "CSR text"])
def test_one_row(race, target, case, n):
    X, ours, theirs = fitted_pair(case, n)
    row, name = X[:1], f"{case}: 100 single rows {n}"
    ratio = race(
        name,
        lambda: [ours.predict(row) for _ in range(100)],
        **{PEER: lambda: [theirs.predict(row) for _ in range(100)]},
    )
    if len(ours.support_) > 2000:
        target(name, ratio, "x", at_least=2)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_pipeline(race, n_jobs, n):
    def run(module):
        return lambda: cross_val_score(
            make_pipeline(StandardScaler(), module.SVC()), *table(n), n_jobs=n_jobs
        )

    race(
        f"pipeline, {'joblib workers' if n_jobs else 'in process'}: 5 folds {n}",
        run(fastsmo),
        **{PEER: run(svm)},
    )


@pytest.mark.parametrize("kind", ["no grid", "pipeline"])
def test_search(race, kind, n):
    X, y = table(n // 2)
    wrap = (
        (lambda model: make_pipeline(StandardScaler(), model))
        if kind == "pipeline"
        else (lambda model: model)
    )
    grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.01, 0.1]} if kind == "pipeline" else None
    search = fastsmo.SVMSearchCV(wrap(fastsmo.SVC()), grid)
    tried = [{k: [v] for k, v in own.items()} for own in search.fit(X, y).cv_results_["params"]]
    peer = GridSearchCV(wrap(svm.SVC()), tried, n_jobs=-1)
    race(
        f"search, {kind}: fit {len(y)}", lambda: search.fit(X, y), **{PEER: lambda: peer.fit(X, y)}
    )


def test_partial_fit(race, n):
    X, y = table(n)

    def stream():
        model = fastsmo.SVC()
        for rows in np.array_split(np.arange(n), 10):
            model.partial_fit(X[rows], y[rows], [0, 1])

    race(f"partial_fit: 10 batches {n}", stream)


def test_nystroem(race, n):
    X, y = table(4 * n)
    ours = fastsmo.NystroemSVC(n_components=500)
    theirs = make_pipeline(Nystroem(n_components=500), svm.LinearSVC())
    race(f"Nystroem: fit {len(y)}", lambda: ours.fit(X, y), **{PEER: lambda: theirs.fit(X, y)})


@pytest.mark.parametrize(
    "tool", ["diagnose", "compress", "to_onnx", "write_libsvm_model", "read_libsvm_model"]
)
def test_tools_without_a_peer(race, tmp_path, tool, n):
    X, y = table(n)
    model, path = fastsmo.SVC().fit(X, y), tmp_path / "model"
    fastsmo.io.write_libsvm_model(model, path)
    tools = {
        "diagnose": lambda: fastsmo.diagnose(model, X, y),
        "compress": lambda: fastsmo.compress(model, X, 100),
        "to_onnx": lambda: fastsmo.io.to_onnx(model),
        "write_libsvm_model": lambda: fastsmo.io.write_libsvm_model(model, path),
        "read_libsvm_model": lambda: fastsmo.io.read_libsvm_model(path),
    }
    race(f"{tool} {n}", tools[tool])


def test_save_and_load(race, tmp_path, n):
    (_, ours, theirs), path = fitted_pair("rbf", n), tmp_path / "model"
    peer = {"joblib": lambda: joblib.dump(theirs, path) and joblib.load(path)}
    race(f"save and load {n}", lambda: fastsmo.save(ours, path) or fastsmo.load(path), **peer)


def test_pickle(race, n):
    _, ours, theirs = fitted_pair("rbf", n)
    race(
        f"pickle and unpickle {n}",
        lambda: pickle.loads(pickle.dumps(ours)),
        **{PEER: lambda: pickle.loads(pickle.dumps(theirs))},
    )


def draw(plot):
    plot((figure := Figure()).subplots())
    figure.savefig(io.BytesIO())


def test_boundary_plot(race, n):
    X, y = samples.blobs(n, 2)
    ours, theirs = fastsmo.SVC().fit(X, y), svm.SVC().fit(X, y)

    def peer(ax):
        DecisionBoundaryDisplay.from_estimator(theirs, X, grid_resolution=200, ax=ax).ax_.scatter(
            *X.T, c=y
        )

    race(
        f"boundary plot {n}",
        lambda: draw(lambda ax: fastsmo.plots.boundary(ours, X, y, ax=ax)),
        **{PEER: lambda: draw(peer)},
    )


@pytest.mark.parametrize("plot", ["coefficients", "convergence", "search", "weights"])
def test_other_plots(race, plot, n):
    X, model, _ = fitted_pair("LinearSVC, text" if plot == "weights" else "rbf", n)
    if plot == "search":
        model = fastsmo.SVMSearchCV(fastsmo.SVC()).fit(X[: n // 2], table(n)[1][: n // 2])
    race(f"{plot} plot {n}", lambda: draw(lambda ax: getattr(fastsmo.plots, plot)(model, ax=ax)))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's tools")
@pytest.mark.parametrize("job", ["train", "predict"])
def test_command_line(race, tmp_path, job, n):
    dump_svmlight_file(*table(3 * n), str(tmp_path / "data"), zero_based=False)

    def run(*command):
        files = ["data", "model", "output"][: 2 + ("predict" in command[-1])]
        return lambda: subprocess.run([*command, "-q", *files], cwd=tmp_path, check=True)

    run(sys.executable, "-m", "fastsmo", "train")()
    race(
        f"command line: {job} {3 * n}",
        run(sys.executable, "-m", "fastsmo", job),
        LIBSVM=run(f"svm-{job}"),
    )
