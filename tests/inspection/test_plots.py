import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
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
