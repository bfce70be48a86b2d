"""Pictures of fitted models. They need matplotlib, which the `plot` extra installs."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from fastsmo._inspection.pipelines import unwrap, unwrap_kernel_model
from fastsmo._inspection.planes import Plane
from fastsmo._solvers.matrix import as_dense

__all__ = ["boundary", "coefficients", "convergence", "search", "weights"]

# Okabe and Ito's palette, which stays distinct with any common colour blindness.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555"]
MARKERS = "o^sDvP*"  # seven, so that 56 classes have a look of their own
MOST_IN_LEGEND, MOST_WRITTEN_CELLS = 12, 100


def boundary(model: Any, X: Any, y: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """Draw the decision regions, margins and support vectors; for a regressor, its tube.

    Parameters
    ----------
    model : estimator or Pipeline
    X, y
        The training rows and targets. Over two features are projected, and the title says how.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    svm = unwrap(model)[0]
    if (
        callable(kernel := getattr(svm, "kernel", None)) and len(np.shape(X)) != 2
    ) or kernel == "precomputed":
        raise ValueError(
            "boundary needs a model of feature vectors, and not of a Gram matrix or objects."
        )
    if y is None and (is_classifier(svm) or is_regressor(svm)):
        raise ValueError("boundary needs y for a classifier or a regressor.")
    ax = _axes(ax)
    if is_regressor(svm):
        points = _draw_tube(ax, model, X, np.ravel(y))  # type: ignore[arg-type]
    else:
        labels = np.ravel(y) if is_classifier(svm) else model.predict(X)  # type: ignore[arg-type]
        points = _draw_regions(ax, Plane.of(model, X), svm, labels)
    if getattr(svm, "shape_fit_", [0])[0] == len(points):
        size = np.clip(2000 / np.sqrt(len(points)), 12, 90)
        for name, own, marker in _kinds_of_vector(svm):
            style = (
                {"facecolors": "none", "edgecolors": "black"}
                if marker == "o"
                else {"color": "black"}
            )
            ax.scatter(
                *points[svm.support_[own]].T,
                size if marker == "o" else size / 4,
                marker=marker,
                linewidths=0.8,
                label=name,
                **style,
            )
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1.01, 1))
    return ax


def coefficients(model: Any, *, ax: Any = None) -> Any:
    """Draw the sizes of the dual coefficients, from the largest down.

    Parameters
    ----------
    model : kernel estimator or Pipeline
        With many classes, each vector shows its largest coefficient.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    svm, ax = unwrap_kernel_model(model, None, "coefficients")[0], _axes(ax)
    sizes = np.abs(as_dense(svm.dual_coef_)).max(axis=0)
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    for (name, own, marker), colour in zip(_kinds_of_vector(svm), COLOURS, strict=False):
        ax.scatter(ranks[own], sizes[own], 14, colour, marker=marker, label=name)
    ax.set(xlabel="support vector, by rank", ylabel="size of dual coefficient", ylim=(0, None))
    ax.set_title(f"{len(sizes):,} support vectors")
    if len(sizes):
        ax.legend()
    return ax


def convergence(model: Any, *, ax: Any = None) -> Any:
    """Draw the KKT gap against the solver's steps, for the problem that took the most.

    Parameters
    ----------
    model : kernel estimator or Pipeline
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    svm = unwrap_kernel_model(model, None, "convergence")[0]
    if not hasattr(svm, "gap_history_"):
        raise ValueError(
            "This model has no history: it is compressed, imported or a Nyström model."
        )
    ax, (steps, gaps) = _axes(ax), svm.gap_history_.T
    ax.semilogy(
        steps,
        np.maximum(gaps, svm.tol / 1e3),
        "o-",
        color=COLOURS[0],
        markersize=4,
        label="KKT gap",
    )
    ax.axhline(svm.tol, color=COLOURS[1], linestyle="--", label=f"tol = {svm.tol:g}")
    ax.set(xlabel="pair updates", ylabel="KKT gap", title="Convergence")
    ax.legend()
    return ax


def search(search: Any, *, ax: Any = None) -> Any:
    """Draw a search's mean scores, as a heat map of C (or nu) against gamma.

    Parameters
    ----------
    search : SVMSearchCV or GridSearchCV
        Fitted. A cell shows its best score over any other parameters.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    check_is_fitted(search)
    results = search.cv_results_
    columns = [name for name in results if name.startswith("mean_test_")]
    column = f"mean_test_{search.refit}" if f"mean_test_{search.refit}" in columns else columns[0]
    settings = [{k.rpartition("__")[2]: v for k, v in own.items()} for own in results["params"]]
    strength = "C" if any("C" in own for own in settings) else "nu"
    cells = [
        (
            own.get(strength, "default"),
            "linear" if own.get("kernel") == "linear" else own.get("gamma", "default"),
        )
        for own in settings
    ]
    ys, xs = (
        sorted(set(side), key=lambda v: (isinstance(v, str), v))
        for side in zip(*cells, strict=True)
    )
    table = np.full((len(ys), len(xs)), np.nan)
    for (y, x), score in zip(cells, results[column], strict=True):
        table[ys.index(y), xs.index(x)] = np.fmax(table[ys.index(y), xs.index(x)], score)

    ax = _axes(ax)
    image = ax.imshow(table, cmap="viridis", origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=column.replace("_", " "))
    for (row, at), score in np.ndenumerate(
        table if table.size <= MOST_WRITTEN_CELLS else table[:0]
    ):
        if np.isfinite(score):
            shade = "black" if image.norm(score) > 0.6 else "white"
            ax.text(at, row, f"{score:.3f}", ha="center", va="center", fontsize=7, color=shade)
    row, at = np.unravel_index(np.nanargmax(table), table.shape)
    ax.plot(
        at + 0.5 * np.array([-1, 1, 1, -1, -1]),
        row + 0.5 * np.array([-1, -1, 1, 1, -1]),
        color=COLOURS[5],
        linewidth=2.5,
        label="best",
    )
    ax.set_xticks(
        range(len(xs)), [v if isinstance(v, str) else f"{v:.3g}" for v in xs], rotation=45
    )
    ax.set_yticks(range(len(ys)), [v if isinstance(v, str) else f"{v:.3g}" for v in ys])
    ax.set(xlabel="gamma", ylabel=strength, title="Cross-validated score")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def weights(
    model: Any, feature_names: Sequence[str] | None = None, *, top: int = 20, ax: Any = None
) -> Any:
    """Draw the largest weights of a linear model.

    Parameters
    ----------
    model : estimator with `coef_`, or Pipeline
        With many classes, each feature shows its largest weight.
    feature_names : sequence of str, default=None
        By default, the columns that the estimator was fitted on, or their numbers.
    top : int, default=20
        How many features to show.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    svm = unwrap(model)[0]
    if not hasattr(svm, "coef_"):
        raise ValueError('weights needs a linear model: LinearSVC, LinearSVR or kernel="linear".')
    coef = np.atleast_2d(as_dense(svm.coef_))
    names = list(
        getattr(svm, "feature_names_in_", range(coef.shape[1]))
        if feature_names is None
        else feature_names
    )
    if len(names) != coef.shape[1]:
        raise ValueError(f"There are {len(names)} feature names for {coef.shape[1]} features.")
    ax, largest = _axes(ax), coef[np.abs(coef).argmax(axis=0), np.arange(coef.shape[1])]
    shown = np.argsort(-np.abs(largest), kind="stable")[
        : max(1, min(top, np.count_nonzero(largest)))
    ][::-1]
    meanings = ["negative", "positive"]
    if len(getattr(svm, "classes_", ())) == 2:
        meanings = [f"towards {_literal(label)}" for label in svm.classes_]
    for is_positive, meaning in enumerate(meanings):
        places = np.flatnonzero((largest[shown] > 0) == is_positive)
        if len(places):
            ax.barh(places, largest[shown[places]], color=COLOURS[is_positive], label=meaning)
    ax.set_yticks(range(len(shown)), [_literal(names[at]) for at in shown])
    ax.set(xlabel="weight" if len(coef) == 1 else "largest weight in any problem", ylabel="feature")
    ax.set_title(f"The {len(shown)} largest of {np.count_nonzero(largest):,} non-zero weights")
    ax.legend()
    return ax


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from None
    return pyplot.subplots(layout="constrained", figsize=(7.5, 4.8))[1]


def _literal(text: Any) -> str:
    return str(text).replace("$", r"\$")  # or matplotlib would read it as a formula


def _kinds_of_vector(svm: Any) -> list[tuple[str, NDArray, str]]:
    if not hasattr(svm, "_is_bounded"):
        return [("vector", np.ones(len(svm.support_), bool), "o")]
    kinds = ("free vector", ~svm._is_bounded, "o"), ("bounded vector", svm._is_bounded, "x")
    return [kind for kind in kinds if kind[1].any()]


def _draw_regions(ax: Any, plane: Plane, svm: Any, labels: NDArray) -> NDArray:
    classes = getattr(svm, "classes_", np.array([-1, 1]))
    names = (
        [f"class {_literal(c)}" for c in classes] if is_classifier(svm) else ["outlier", "inlier"]
    )
    colours = [colour for colour, _ in zip(cycle(COLOURS), classes, strict=False)]
    grid, points = plane.grid(), plane.points
    regions = classes.searchsorted(plane.evaluate("predict", grid))
    values = plane.evaluate("decision_function", grid) if len(classes) == 2 else None
    if len(grid) == 1:  # one feature: each class gets a row of its own
        points = np.c_[points, classes.searchsorted(labels)]
        grid, regions = (
            list(np.meshgrid(grid[0], [-0.5, len(classes) - 0.5])),
            np.tile(regions, (2, 1)),
        )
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
        ax.scatter(
            *points[labels == label].T, size, colour, marker=marker, linewidths=0, label=name
        )
    lines = [("boundary", [0], "-"), ("margins", [-1, 1], "--")][: 1 + is_classifier(svm)]
    for name, levels, style in lines if values is not None else []:
        ax.contour(*grid, values, levels, colors="black", linestyles=style, linewidths=1)
        ax.plot([], [], style, color="black", linewidth=1, label=name)
    ax.set(xlabel=_literal(plane.names[0]), ylabel=_literal([*plane.names, "class"][1]))
    ax.set_title(f"{type(svm).__name__}\n{plane.note}".strip(), fontsize="medium")
    return points


def _draw_tube(ax: Any, model: Any, X: Any, y: NDArray) -> NDArray:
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
    ax.fill_between(
        line,
        curve - width,
        curve + width,
        color=COLOURS[1],
        alpha=0.35,
        label=f"tube, ±{width:.3g}",
    )
    ax.plot(line, curve, color=COLOURS[5], label="prediction")
    ax.scatter(
        across, y, np.clip(400 / np.sqrt(len(y)), 3, 20), COLOURS[0], linewidths=0, label="rows"
    )
    ax.set(xlabel=_literal(name), ylabel="target")
    ax.set_title(f"{type(svm).__name__}\n{note}".strip(), fontsize="medium")
    return np.c_[across, y]
