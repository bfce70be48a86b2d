import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm

from fastsmo import SVC, SVR, NystroemSVC, NystroemSVR
from fastsmo._operators import landmarks
from tests import naive, samples


@pytest.mark.parametrize("held_bytes", [0, 2**29])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
def test_it_is_a_linear_svm_on_nystroems_features(monkeypatch, storage, held_bytes):
    monkeypatch.setattr(landmarks, "HELD_BYTES", held_bytes)
    X, y = samples.blobs(600, 6, 3)
    weights = np.random.default_rng(0).uniform(0.5, 2, 600)
    model = NystroemSVC(n_components=40, gamma=0.2).fit(storage(X), y, weights)
    chosen = X[model.support_]
    root = np.linalg.cholesky(naive.kernel("rbf", chosen, chosen, 0.2))
    features = np.linalg.solve(root, naive.kernel("rbf", chosen, X, 0.2)).T
    peer = svm.LinearSVC(tol=1e-9).fit(features, y, weights)
    assert_allclose(model.decision_function(X), peer.decision_function(features), atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_it_is_near_the_exact_models(kernel):
    X, y = samples.curve(3000)
    for exact, rough, targets in (SVR, NystroemSVR, y + 1000), (SVC, NystroemSVC, y > 0):
        models = exact(kernel=kernel), rough(kernel=kernel, n_components=150)
        scores = [m.fit(X[:2000], targets[:2000]).score(X[2000:], targets[2000:]) for m in models]
        assert scores[1] > scores[0] - 0.02


def test_repeated_landmarks_do_no_harm():
    X, y = np.tile([[0.0], [1.0], [2.0]], (50, 1)), np.tile([0, 1, 0], 50)
    assert NystroemSVC().fit(X, y).score(X, y) == 1


def test_the_rows_by_landmarks_matrix_is_never_held_when_large(monkeypatch):
    monkeypatch.setattr(landmarks, "HELD_BYTES", 2**20)
    X, y = samples.blobs(40_000, 5)
    used = samples.peak_megabytes(lambda: NystroemSVC(n_components=250, n_jobs=2).fit(X, y))
    assert used < 40_000 * 250 * 8 / 1e6 / 2
