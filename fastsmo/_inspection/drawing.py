"""A model's regions, tube and vectors, drawn in a plane through its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_array

from fastsmo._estimators.base import SVM, model_of
from fastsmo._inspection.pipelines import unwrap
from fastsmo._matrix import as_dense, spread_evenly

GRID_SIDE, COARSEST_SIDE, GRID_VALUES = 200, 40, 10**7  # wide rows get a coarser grid
PIECE_VALUES = 2**21
PCA_ROWS = 2000
# Okabe and Ito's palette, for any common colour blindness. Its yellow is darkened to show on white.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C7A00", "#555555"]
MARKERS = "o^sDvP*"
MOST_IN_LEGEND = 12


@dataclass(frozen=True)
class Plane:
    """The rows' own one or two features, or else their first two principal components."""

    model: Any  # takes what `lift` gives
    points: NDArray
    names: list[str]
    lift: Callable[[NDArray], Any]
    n_features: int
    note: str = ""

    @classmethod
    def of(cls, model: Any, X: Any) -> "Plane":
        if len(shape := np.shape(X)) != 2 or shape[1] > 2:
            model, X = unwrap(model, X)
        rows = check_array(X, accept_sparse="csr", dtype=float)
        columns = getattr(X, "columns", None)

        def like_X(values: NDArray) -> Any:
            return values if columns is None else type(X)(values, columns=columns)

        if (n_features := rows.shape[1]) <= 2:
            numbered = [f"feature {at}" for at in range(n_features)]
            names = numbered if columns is None else [*map(str, columns)]
            return cls(model, as_dense(rows), names, like_X, n_features)
        from sklearn.decomposition import PCA  # its package is slow to import

        solver = "arpack" if sp.issparse(rows) else "randomized"
        pca = PCA(2, svd_solver=solver, random_state=0).fit(
            rows[spread_evenly(rows.shape[0], PCA_ROWS)]
        )
        names = [
            f"principal component {at + 1} ({share:.0%} of the variance)"
            for at, share in enumerate(pca.explained_variance_ratio_)
        ]
        note = f"{n_features:,} features projected by PCA; regions are those in that plane"
        points = pca.transform(rows)
        return cls(
            model, points, names, lambda p: like_X(pca.inverse_transform(p)), n_features, note
        )

    def grid(self) -> list[NDArray]:
        side = int(np.clip(np.sqrt(GRID_VALUES / self.n_features), COARSEST_SIDE, GRID_SIDE))
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        rim = 0.08 * np.where(high > low, high - low, 1.0)
        return list(np.meshgrid(*np.linspace(low - rim, high + rim, side).T))

    def evaluate(self, method: str, grid: list[NDArray]) -> NDArray:
        points = np.column_stack([axis.ravel() for axis in grid])
        pieces = np.array_split(
            points, min(len(points), 1 + len(points) * self.n_features // PIECE_VALUES)
        )
        values = np.concatenate([getattr(self.model, method)(self.lift(piece)) for piece in pieces])
        return values.reshape(grid[0].shape)


def palette(n_colours: int) -> list[str]:
    """All different, and dark enough to show on a tint of themselves."""
    if n_colours <= len(COLOURS):
        return COLOURS[:n_colours]
    from matplotlib.colors import hsv_to_rgb, to_hex

    shades = cycle([(0.95, 0.55), (0.75, 0.85)])
    return [to_hex(tuple(hsv_to_rgb([at / n_colours, *next(shades)]))) for at in range(n_colours)]


def literal(text: Any) -> str:
    return str(text).replace("$", r"\$")  # or matplotlib would read it as a formula


def kinds_of_vector(svm: Any) -> list[tuple[str, NDArray, str]]:
    if (is_bounded := model_of(svm).report.bounded if isinstance(svm, SVM) else None) is None:
        return [("vector", np.ones(len(svm.support_), bool), "o")]
    kinds = ("free vector", ~is_bounded, "o"), ("bounded vector", is_bounded, "x")
    return [kind for kind in kinds if kind[1].any()]


def draw_regions(ax: Any, plane: Plane, svm: Any, labels: NDArray) -> NDArray:
    classes = getattr(svm, "classes_", np.array([-1, 1]))
    names = (
        [f"class {literal(c)}" for c in classes] if is_classifier(svm) else ["outlier", "inlier"]
    )
    colours = palette(len(classes))
    grid, points = plane.grid(), plane.points
    regions = classes.searchsorted(plane.evaluate("predict", grid))
    values = plane.evaluate("decision_function", grid) if len(classes) == 2 else None
    if len(grid) == 1:  # one feature: each class gets a row of its own
        points = np.c_[points, classes.searchsorted(labels)]
        grid = list(np.meshgrid(grid[0], [-0.5, len(classes) - 0.5]))
        regions = np.tile(regions, (2, 1))
        values = None if values is None else np.tile(values, (2, 1))
        ax.set_yticks(range(len(classes)), names)
    size = np.clip(400 / np.sqrt(len(points)), 3, 20)
    for at, (label, colour, marker) in enumerate(
        zip(classes, colours, cycle(MARKERS), strict=False)
    ):
        inside = (regions == at) - 0.5 if values is None else values * (2 * at - 1)
        if inside.max() > 0:
            ax.contourf(*grid, inside, [0, np.inf], colors=colour, alpha=0.18)
        name = names[at] if len(classes) <= MOST_IN_LEGEND else None
        style = {"marker": marker, "linewidths": 0, "zorder": 3}  # above the support vectors' marks
        ax.scatter(*points[labels == label].T, size, colour, label=name, **style)
    lines = [("boundary", [0], "-"), ("margins", [-1, 1], "--")][: 1 + is_classifier(svm)]
    for name, levels, dashes in lines if values is not None else []:
        ax.contour(*grid, values, levels, colors="black", linestyles=dashes, linewidths=1)
        ax.plot([], [], dashes, color="black", linewidth=1, label=name)
    ax.set(xlabel=literal(plane.names[0]), ylabel=literal([*plane.names, "class"][1]))
    ax.set_title(f"{type(svm).__name__}\n{plane.note}".strip(), fontsize="medium")
    return points


def draw_tube(ax: Any, model: Any, X: Any, y: NDArray) -> NDArray:
    svm, predicted = unwrap(model)[0], model.predict(X)
    width = getattr(svm, "epsilon", None)
    if width is None:  # NuSVR's is the error of its free vectors, or the least of its bounded ones
        errors = np.abs(y - predicted)
        is_training = getattr(svm, "shape_fit_", [0])[0] == len(y) and len(svm.support_)
        width = errors[svm.support_].min() if is_training else np.quantile(errors, 1 - svm.nu)
    if np.shape(X)[1:] == (1,):
        plane = Plane.of(model, X)
        (line,), across, name, note = plane.grid(), plane.points[:, 0], plane.names[0], ""
        curve = plane.evaluate("predict", [line])
    else:
        across, name, note = predicted, "prediction", "each row is projected on its prediction"
        line = curve = np.array([predicted.min(), predicted.max()])
    style = {"color": COLOURS[1], "alpha": 0.35, "label": f"tube, ±{width:.3g}"}
    ax.fill_between(line, curve - width, curve + width, **style)
    ax.plot(line, curve, color=COLOURS[5], label="prediction")
    ax.scatter(
        across, y, np.clip(400 / np.sqrt(len(y)), 3, 20), COLOURS[0], linewidths=0, label="rows"
    )
    ax.set(xlabel=literal(name), ylabel="target")
    ax.set_title(f"{type(svm).__name__}\n{note}".strip(), fontsize="medium")
    return np.c_[across, y]


def draw_vectors(ax: Any, svm: Any, points: NDArray) -> None:
    size = np.clip(2000 / np.sqrt(len(points)), 12, 90)
    styles = {
        "o": {"s": size, "facecolors": "none", "edgecolors": "black"},
        "x": {"s": size / 4, "color": "black"},
    }
    for name, own, marker in kinds_of_vector(svm):
        places = points[svm.support_[own]].T
        ax.scatter(*places, marker=marker, linewidths=0.8, label=name, **styles[marker])
