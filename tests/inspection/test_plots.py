import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, SVR, LinearSVC, NuSVR, NystroemSVC, OneClassSVM, SVMSearchCV, plots
from tests import samples

X, y = samples.blobs(120, 2)
VECTORS = {"free vector", "bounded vector"}


def drawn(plot, *given):
    """The axes and their legend, once they have been rendered."""
    ax = Figure().subplots()
    assert plot(*given, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    return ax, {text.get_text() for text in ax.get_legend().get_texts()}


@pytest.mark.parametrize(
    ("model", "data", "entries", "title"),
    [
        (SVC(), (X, y), {"boundary", "margins", "class 0", *VECTORS}, ""),
        (
            make_pipeline(StandardScaler(), SVC()),
            (pd.DataFrame(X, columns=["$a^$", "b"]), y),
            VECTORS,
            "",
        ),
        (SVC(), (X[:, :1], y), VECTORS, ""),
        (SVC(), samples.blobs(120, 6, 4), {"class 3", *VECTORS}, "PCA"),
        (SVC(), samples.documents(80, 300), {"boundary"}, "PCA"),
        (LinearSVC(), (X, y), {"margins"}, ""),
        (NystroemSVC(), (X, y), {"margins"}, ""),
        (OneClassSVM(), (X, None), {"inlier", "outlier", "boundary"}, ""),
        (SVR(), samples.curve(80, 1), {"tube, ±0.1", *VECTORS}, ""),
        (NuSVR(), samples.curve(80, 3), VECTORS, "projected"),
    ],
)
def test_boundary(model, data, entries, title):
    ax, legend = drawn(plots.boundary, model.fit(*data), *data)
    assert entries <= legend
    assert title in ax.get_title()


def test_coefficients_tell_free_from_bounded():
    ax, legend = drawn(plots.coefficients, SVC(C=3).fit(X, y))
    free, bounded = (points.get_offsets()[:, 1] for points in ax.collections)
    assert (legend, free.max() < 3, set(bounded)) == (VECTORS, True, {3})


@pytest.mark.parametrize("n_rows", [200, 4000])
def test_convergence_ends_at_the_final_gap(n_rows):
    model = SVC(C=10).fit(*samples.blobs(n_rows))
    points = drawn(plots.convergence, model)[0].lines[0].get_xydata()
    assert len(points) > 4
    assert_allclose(points[[0, -1]], [[0, 2], [model.n_iter_[0], model.kkt_gap_[0]]])


def test_search():
    search = SVMSearchCV(SVC(), {"C": [10, 1], "gamma": [0.1, 1, "scale"]}).fit(X, y)
    table = drawn(plots.search, search)[0].images[0].get_array()
    assert_allclose(table, search.cv_results_["mean_test_score"].reshape(2, 3)[::-1])


def test_weights():
    model = LinearSVC().fit(X, y)
    ax = drawn(plots.weights, model, ["a", "b"])[0]
    assert ax.get_yticklabels()[-1].get_text() == "ab"[np.abs(model.coef_).argmax()]
    with pytest.raises(ValueError, match="linear model"):
        plots.weights(SVC().fit(X, y))


def test_weights_name_the_columns_and_the_class_of_each_bar():
    X, y = samples.blobs(200, 6, 3)
    frame, labels = pd.DataFrame(X).add_prefix("gene "), np.array(list("abc"))[y]
    model = make_pipeline(SelectKBest(k=3), LinearSVC()).fit(frame, labels)
    classes = model.classes_[np.abs(model[-1].coef_).argmax(axis=0)]
    names = zip(frame.columns[model[0].get_support()], classes, strict=True)
    shown = {text.get_text() for text in drawn(plots.weights, model)[0].get_yticklabels()}
    assert shown == {f"{name} ({label} against the rest)" for name, label in names}


def test_each_of_many_classes_has_a_colour_that_shows():
    X, y = samples.blobs(200, 2, 10, separation=5)
    ax = drawn(plots.boundary, SVC().fit(X, y), X, y)[0]
    classes = [own for own in ax.collections if own.get_label().startswith("class")]
    colours = {tuple(own.get_facecolor()[0, :3]) for own in classes}
    assert len(colours) == 10
    assert max(np.dot(colour, [0.3, 0.6, 0.1]) for colour in colours) < 0.75


@pytest.mark.parametrize(
    ("grid", "n_curves"),
    [
        ({"C": [1, 9, 99]}, 1),
        ({"C": [1, 9, 99], "kernel": ["rbf", "poly"]}, 2),
        ({"kernel": ["linear", "poly", "rbf"]}, 1),
    ],
)
def test_a_search_without_two_scales_is_drawn_as_curves(grid, n_curves):
    search = SVMSearchCV(SVC(), grid).fit(X, y)
    ax = drawn(plots.search, search)[0]
    assert (len(ax.images), len(ax.lines)) == (0, n_curves)
    drawn_scores = np.concatenate([line.get_ydata() for line in ax.lines])
    assert_allclose(np.sort(drawn_scores), np.sort(search.cv_results_["mean_test_score"]))


def test_missing_extras_say_what_to_install():
    code = """
import sys
sys.modules["matplotlib"] = sys.modules["onnx"] = None
import fastsmo
model = fastsmo.LinearSVC().fit([[0], [1]], [0, 1])
for tool in fastsmo.plots.weights, fastsmo.io.to_onnx:
    try:
        tool(model)
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "pip install matplotlib" in printed
    assert "pip install onnx" in printed
