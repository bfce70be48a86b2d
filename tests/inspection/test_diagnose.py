import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, compress, diagnose
from tests import naive, samples

pytestmark = pytest.mark.filterwarnings(
    "ignore:Solver terminated", "ignore:.*identity", "ignore:eps"
)
X, y = samples.blobs(400, 4, separation=2)
NOISE = samples.blobs(300, 2, separation=0)
RARE = samples.blobs(1000, 3, 20, separation=0.5)


def codes(model, *data):
    return {finding.code for finding in diagnose(model.fit(*data), *data).findings}


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize(
    "model", [SVC(), NuSVC(nu=0.3), SVC(kernel="linear", C=0.1), OneClassSVM(nu=0.1)]
)
def test_a_healthy_model_has_no_findings(model, name):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert codes(make_pipeline(StandardScaler(), model), *data) == set()


def test_healthy_regressors_and_text():
    assert codes(SVR(C=30), *datasets.load_diabetes(return_X_y=True)) == set()
    assert codes(SVC(), *datasets.load_digits(return_X_y=True)) == set()
    assert codes(SVC(), *samples.documents(600)) == set()


@pytest.mark.parametrize(
    ("code", "model", "data"),
    [
        ("not-converged", SVC(max_iter=5), (X, y)),
        ("unscaled-features", SVC(), (X * [1, 1000, 1, 1], y)),
        ("unscaled-features", SVR(), datasets.load_breast_cancer(return_X_y=True)),
        ("gamma-too-large", SVC(gamma=100), (X, y)),
        ("gamma-too-small", SVC(gamma=1e-5), (X, y)),
        ("c-too-small", SVC(C=1e-3), (X, y)),
        ("c-too-small", SVR(), datasets.load_diabetes(return_X_y=True)),
        ("epsilon-too-large", SVR(), (samples.sine()[0], samples.sine()[1] / 100)),
        ("c-too-large", SVC(C=1e4), (X, y)),
        ("one-class-predicted", SVC(C=0.01), (RARE[0], RARE[1] == 0)),
        ("imbalanced", SVC(), (RARE[0], RARE[1] == 0)),
        ("fragile-margin", SVC(C=1e4, gamma=30), NOISE),
        ("kernel-not-psd", SVC(kernel="sigmoid", gamma=1), (X, y)),
        ("kernel-not-psd", SVC(kernel="precomputed"), (np.tanh(X @ X.T), y)),
    ],
)
def test_each_finding(code, model, data):
    assert code in codes(model, *data)


@pytest.mark.parametrize("max_iter", [-1, 30])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_the_gap_is_the_oracles(kind, kernel, max_iter):
    X, y = samples.blobs(200, 3, 3, separation=5)
    X, weights = X + 3, np.arange(200) % 3
    model = kind(kernel=kernel, max_iter=max_iter).fit(X, y, weights)
    report = diagnose(model, X, y, weights)
    if max_iter < 0 or kind not in (NuSVC, NuSVR):  # their two levels are defined only at the end
        assert report.kkt_gap == pytest.approx(naive.kkt_gap(model, X, y, weights), abs=1e-8)
    assert (sum(report.violations.values()) > 0) == (report.kkt_gap > 2e-3)
    assert report.duality_gap > -1e-9


def test_the_figures_of_a_linear_model():
    model = SVC(kernel="linear", max_iter=150).fit(X, y)
    report, alphas, w = diagnose(model, X, y), np.abs(model.dual_coef_[0]), model.coef_[0]
    primal = w @ w / 2 + np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    assert report.margin == pytest.approx(2 / np.linalg.norm(w))
    assert report.duality_gap == pytest.approx(primal - (alphas.sum() - w @ w / 2))
    assert (report.n_free, report.n_bounded) == (np.sum(alphas < 1), np.sum(alphas == 1))
    assert report.support_share == len(alphas) / 400
    assert report.score == model.score(X, y)


def test_many_classes_get_the_whole_models_figures():
    X, y = datasets.load_digits(return_X_y=True)
    report = diagnose(model := SVC().fit(X, y), X, y)
    assert report.support_share == len(model.support_) / len(X) == pytest.approx(0.416, abs=0.003)
    assert report.n_bounded == np.sum(np.abs(model.dual_coef_).max(axis=0) == 1)
    assert report.n_free + report.n_bounded == len(model.support_)
    coefficients, vectors = naive.machine_coefficients(model), model.support_vectors_
    norms = np.sum(coefficients @ naive.model_kernel(model, vectors, vectors, X) * coefficients, 1)
    first, second = (side[norms.argmax()] for side in np.triu_indices(10, 1))
    assert f"{report.margin:.3g} ({first} against {second})" in repr(report)


def test_scores_with_the_largest_coefficients():
    model = SVC(C=np.inf, gamma=2).fit(X, y)
    largest = np.argsort(-np.abs(model.dual_coef_[0]))[: int(np.ceil(len(model.support_) / 10))]
    values = (
        naive.kernel("rbf", X, model.support_vectors_[largest], 2) @ model.dual_coef_[0, largest]
    )
    assert diagnose(model, X, y).truncated_scores[0.1] == np.mean(
        (values + model.intercept_ > 0) == y
    )


def test_users_text_stays_text():
    frame = pd.DataFrame(RARE[0] * [1e4, 1, 1], columns=["<script>", "b", "c"])
    labels = np.where(RARE[1] == 0, "<img>", "a&b")
    report = diagnose(SVC().fit(frame, labels), frame, labels)
    for text in "<script>", "<img>":
        assert text in repr(report)
        assert text not in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()


def test_what_it_cannot_judge_is_refused():
    model = SVC().fit(X, y)
    for given, cause in [
        ((model, X[::-1], y), "training rows"),
        ((model, X, 1 - y), "training labels"),
        ((model, X), "requires y"),
        ((StandardScaler().fit(X), X, y), "one of fastsmo's estimators"),
        ((compress(model, X, 10), X, y), "compressed"),
    ]:
        with pytest.raises(ValueError, match=cause):
            diagnose(*given)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_fit_warns_once_of_an_identity_kernel(n_classes):
    with pytest.warns(UserWarning, match=r"identity.*Try gamma=0\.[12]") as caught:
        SVC(gamma=1e3).fit(*samples.blobs(200, 4, n_classes))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "params", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
)
def test_a_linear_classifier(params):
    X, y = samples.blobs(300, 5, 3, separation=4)
    report = diagnose(model := LinearSVC(**params).fit(X, y), X, y)
    assert report.findings == []
    assert report.score == model.score(X, y)
    assert report.margin == pytest.approx(2 / np.linalg.norm(model.coef_, axis=1).max())
    model.coef_ *= 0.8
    assert "not-converged" in repr(diagnose(model, X, y))


def test_a_linear_regressor():
    X, y = samples.curve()
    report = diagnose(model := LinearSVR(epsilon=0.1).fit(X, y), X, y)
    assert report.kkt_gap <= model.tol
    assert report.support_share == pytest.approx(
        np.mean(abs(model.predict(X) - y) > 0.099), abs=0.01
    )
    assert "unscaled" in repr(diagnose(model.fit(X * [1e3, 1, 1, 1], y), X * [1e3, 1, 1, 1], y))
