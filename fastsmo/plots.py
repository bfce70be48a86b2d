"""Pictures of fitted models. They need matplotlib, which the `plot` extra installs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.base import SVM, model_of
from fastsmo._estimators.validation import has_columns
from fastsmo._inspection import pipelines
from fastsmo._inspection.drawing import (
    COLOURS,
    Plane,
    draw_regions,
    draw_tube,
    draw_vectors,
    kinds_of_vector,
    literal,
)
from fastsmo._inspection.pipelines import unwrap, unwrap_kernel_model
from fastsmo._inspection.score_maps import draw_search
from fastsmo._matrix import as_dense

__all__ = ["boundary", "coefficients", "convergence", "search", "weights"]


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
    kernel = getattr(svm, "kernel", None)
    if kernel == "precomputed" or (callable(kernel) and len(np.shape(X)) != 2):
        raise ValueError(
            "boundary needs a model of feature vectors, and not of a Gram matrix or objects."
        )
    if y is None and (is_classifier(svm) or is_regressor(svm)):
        raise ValueError("boundary needs y for a classifier or a regressor.")
    if has_columns(y):
        raise ValueError("boundary needs a model of one column of y.")
    ax, targets = _axes(ax), np.asarray(y).ravel()
    if is_regressor(svm):
        points = draw_tube(ax, model, X, targets)
    else:
        labels = targets if is_classifier(svm) else model.predict(X)
        points = draw_regions(ax, Plane.of(model, X), svm, labels)
    if getattr(svm, "shape_fit_", [0])[0] == len(points):
        draw_vectors(ax, svm, points)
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
    for (name, own, marker), colour in zip(kinds_of_vector(svm), COLOURS, strict=False):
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
    gaps = np.maximum(gaps, svm.tol / 1e3)
    ax.semilogy(steps, gaps, "o-", color=COLOURS[0], markersize=4, label="KKT gap")
    ax.axhline(svm.tol, color=COLOURS[1], linestyle="--", label=f"tol = {svm.tol:g}")
    ax.set(xlabel="pair updates", ylabel="KKT gap", title="Convergence")
    ax.legend()
    return ax


def search(search: Any, *, ax: Any = None) -> Any:
    """Draw a search's mean scores, as a heat map of C (or nu) against gamma, or as curves.

    Parameters
    ----------
    search : SVMSearchCV or GridSearchCV
        Fitted. Unless both C and gamma vary, it gets a curve for each kernel. A cell or a point
        shows its best score over any other parameters.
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
    return draw_search(_axes(ax), settings, results[column], column.replace("_", " "))


def weights(
    model: Any, feature_names: Sequence[str] | None = None, *, top: int = 20, ax: Any = None
) -> Any:
    """Draw the largest weights of a linear model.

    Parameters
    ----------
    model : estimator with `coef_`, or Pipeline
        With many classes, each feature shows its largest weight, and the class that has it.
    feature_names : sequence of str, default=None
        By default, the names that reach the estimator through the pipeline, or their numbers.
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
    names, machines = pipelines.feature_names(model, feature_names), np.abs(coef).argmax(axis=0)
    ax, largest = _axes(ax), coef[machines, np.arange(coef.shape[1])]
    n_shown = max(1, min(top, int(np.count_nonzero(largest))))
    shown = np.argsort(-np.abs(largest), kind="stable")[:n_shown][::-1]
    meanings = ["negative", "positive"]
    if len(coef) == 1 and hasattr(svm, "classes_"):
        meanings = [f"towards {literal(label)}" for label in svm.classes_]
    for is_positive, meaning in enumerate(meanings):
        places = np.flatnonzero((largest[shown] > 0) == is_positive)
        if len(places):
            ax.barh(places, largest[shown[places]], color=COLOURS[is_positive], label=meaning)
    machine_names = (
        model_of(svm).coding.machine_names() if isinstance(svm, SVM) else [""] * len(coef)
    )
    titles = [f" ({name})" if name else "" for name in machine_names]
    ax.set_yticks(
        range(len(shown)), [literal(f"{names[at]}{titles[machines[at]]}") for at in shown]
    )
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
