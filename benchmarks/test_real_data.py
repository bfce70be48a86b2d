"""Real data, beside scikit-learn and, where it is installed, oneDAL."""

import importlib
import importlib.util
import warnings
from functools import cache, partial

import joblib
import numpy as np
import pytest
from joblib.externals.loky import ProcessPoolExecutor
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastsmo
from benchmarks import real
from benchmarks.conftest import best_time

HAS_ONEDAL = importlib.util.find_spec("sklearnex") is not None
START_SECONDS = 4  # for a peer's process to import and to receive its data
CASES = {
    "adult": ("adult", 25_000, "SVC", {}),
    "adult, C=100": ("adult", 12_000, "SVC", {"C": 100}),
    "adult, linear kernel": ("adult", 12_000, "SVC", {"kernel": "linear"}),
    "adult, LinearSVC": ("adult", 25_000, "LinearSVC", {}),
    "diamonds, SVR": ("diamonds", 20_000, "SVR", {}),
    "fashion": ("fashion", 10_000, "SVC", {"C": 10}),
    "letter": ("letter", 15_000, "SVC", {"C": 10}),
    "shuttle": ("shuttle", 45_000, "SVC", {"C": 10}),
    "reviews": ("reviews", 8_000, "SVC", {}),
    "reviews, LinearSVC": ("reviews", 20_000, "LinearSVC", {}),
    "myoblasts": ("myoblasts", 200, "SVC", {"C": 10}),
    "leukemia": ("leukemia", 100, "SVC", {"kernel": "linear"}),
}


def time_peer(module, estimator, params, X, y, X_test):
    warnings.simplefilter("ignore")
    model = getattr(importlib.import_module(module), estimator)(**params)
    return best_time(lambda: model.fit(X, y)), best_time(lambda: model.predict(X_test))


@cache
def peer_times(folder, case):
    """Each peer runs in a process of its own, which is stopped once it has clearly lost."""
    name, n_train, estimator, params = CASES[case]
    modules = {"oneDAL": "sklearnex.svm"} if HAS_ONEDAL and "Linear" not in estimator else {}
    times, patience = {}, None
    for peer, module in (modules | {"scikit-learn": "sklearn.svm"}).items():
        pool = ProcessPoolExecutor(1)
        job = pool.submit(
            time_peer, module, estimator, params, *real.load(folder, name, n_train)[:3]
        )
        try:
            times[peer] = job.result(patience)
            patience = START_SECONDS + sum(times[peer])
        except TimeoutError:
            pass
        finally:
            pool.shutdown(kill_workers=True)
    return times


@pytest.mark.parametrize("job", ["fit", "predict"])
@pytest.mark.parametrize("case", CASES)
def test_real(race, folder, case, job):
    name, n_train, estimator, params = CASES[case]
    X, y, X_test, _ = real.load(folder, name, n_train)
    model = getattr(fastsmo, estimator)(**params).fit(X, y)
    peers = {peer: times[job == "predict"] for peer, times in peer_times(folder, case).items()}
    work = (lambda: model.fit(X, y)) if job == "fit" else (lambda: model.predict(X_test))
    race(f"{case} ({n_train:,} rows): {job}", work, **peers)


def test_real_search(race, folder):
    X, y = real.load(folder, "adult", 4000)[:2]
    grid = {"C": [0.1, 1, 10], "gamma": [0.003, 0.03]}
    peers = {"scikit-learn": lambda: GridSearchCV(svm.SVC(), grid, n_jobs=-1).fit(X, y)}
    if HAS_ONEDAL:
        peers["oneDAL"] = lambda: GridSearchCV(
            importlib.import_module("sklearnex.svm").SVC(), grid
        ).fit(X, y)
    race(
        "adult (4,000 rows): search",
        lambda: fastsmo.SVMSearchCV(fastsmo.SVC(), grid).fit(X, y),
        **peers,
    )


@pytest.mark.parametrize("case", ["adult", "letter", "fashion"])
def test_real_stream(limit, target, folder, case):
    name, n_train, _, params = CASES[case]
    X, y, X_test, y_test = real.load(folder, name, n_train)
    whole, streams = fastsmo.SVC(**params).fit(X, y), []

    def stream():
        streams.append(fastsmo.SVC(**params))
        for rows in np.array_split(np.arange(len(y)), 20):
            streams[-1].partial_fit(X[rows], y[rows], np.unique(y))

    stream()
    lost = 100 * (whole.score(X_test, y_test) - streams[-1].score(X_test, y_test))
    limit(f"{case}: accuracy, 20 batches against one fit", abs(lost), "pt", at_most=0.5)
    ratio = best_time(stream) / best_time(lambda: whole.fit(X, y))
    target(f"{case}: time, 20 batches against one fit", ratio, "x", at_most=6)


def test_real_nystroem(race, limit, target, folder):
    X, y, X_test, y_test = real.load(folder, "adult", 25_000)
    model, peer = fastsmo.NystroemSVC(), make_pipeline(Nystroem(n_components=1000), svm.LinearSVC())
    ratio = race(
        "adult (25,000 rows): NystroemSVC",
        lambda: model.fit(X, y),
        **{"scikit-learn": lambda: peer.fit(X, y)},
    )
    lost = 100 * (fastsmo.SVC().fit(X, y).score(X_test, y_test) - model.score(X_test, y_test))
    limit("adult: accuracy, NystroemSVC against SVC", abs(lost), "pt", at_most=0.5)
    target("adult: NystroemSVC over Nystroem and LinearSVC", ratio, "x", at_least=5)


def test_real_compression(limit, target, folder):
    X, y, X_test, _ = real.load(folder, "adult", 25_000)
    model = fastsmo.SVC().fit(X, y)
    small = fastsmo.compress(model, X, len(model.support_) // 10)
    kept = 100 * np.mean(small.predict(X_test) == model.predict(X_test))
    limit("adult: predictions that a tenth of the vectors keep", kept, "%", at_least=99)
    ratio = best_time(lambda: model.predict(X_test)) / best_time(lambda: small.predict(X_test))
    target("adult: prediction with a tenth of the vectors", ratio, "x", at_least=5)


def linear_objective(model, X, y, loss):
    signs = np.where(y == y.max(), 1, -1)
    hinges = np.maximum(0, 1 - signs * (X @ np.ravel(model.coef_) + model.intercept_))
    penalty = np.square(model.coef_).sum() + np.square(model.intercept_).sum()
    return penalty / 2 + model.C * (hinges ** (2 if "squared" in loss else 1)).sum()


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize(
    ("name", "n_train", "C"),
    [
        ("adult", 25_000, 1),
        ("fashion", 10_000, 0.01),
        ("reviews", 20_000, 1),
        ("myoblasts", 200, 1),
        ("leukemia", 100, 1),
    ],
)
def test_snap_ml(race, limit, folder, name, n_train, C, loss):
    snapml = pytest.importorskip("snapml")
    X, y = real.load(folder, name, n_train)[:2]
    y = np.unique(y, return_inverse=True)[1] % 2
    ours = fastsmo.LinearSVC(C=C, loss=loss)
    peers = [
        snapml.SupportVectorMachine(loss, regularizer=1 / C, fit_intercept=True, n_jobs=n_jobs)
        for n_jobs in (1, joblib.cpu_count())
    ]
    fits = {f"Snap ML, {peer.n_jobs} threads": partial(peer.fit, X, y) for peer in peers}
    race(f"{name}, LinearSVC, {loss} ({n_train:,} rows): fit", lambda: ours.fit(X, y), **fits)
    peers[0].C = C
    excess = linear_objective(ours, X, y, loss) / linear_objective(peers[0], X, y, loss)
    limit(f"{name}, {loss}: objective over Snap ML's", excess, "x", at_most=1 + ours.tol)
