"""scikit-learn's functions for cross-validation, on the engine that shares work between folds."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import get_config, model_selection
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, indexable

from fastsmo._docstrings import documented
from fastsmo._estimators.validation import find_classes, has_columns
from fastsmo._progress import Progress
from fastsmo._sklearn import count_rows, take_items, to_all_classes, validated_like
from fastsmo.model_selection._evaluation import evaluate, report_failures, score_rows
from fastsmo.model_selection._study import (
    Fold,
    Study,
    Trial,
    last_step,
    only_predicts,
    splitter_for,
    with_error_score,
)
from fastsmo.model_selection._trials import can_share

WAVE_ROWS = 2**23  # indices in the folds that are held at a time: 64 MB


@documented
@validated_like(model_selection.cross_validate)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict | None = None,
    pre_dispatch: Any = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Fit and score on each fold, as scikit-learn's function does, with the work shared.

    Parameters
    ----------
    {validation}
    scoring, pre_dispatch, return_train_score, return_estimator, return_indices, error_score
        As in scikit-learn. With `return_estimator`, each fold is a plain fit.

    Returns
    -------
    dict
        An array of each kind of score, and of the times.
    """
    given = dict(locals())
    if return_estimator or not (study := _study(estimator, X, y, groups, n_jobs, params, scoring)):
        return model_selection.cross_validate(**given)
    scorer = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
    study = replace(study, scorer=with_error_score(scorer, error_score), error_score=error_score)
    splitter = splitter_for(cv, y, is_classifier(estimator))
    folds: Iterable[Fold] = _folds(splitter, X, y, groups)
    folds = list(folds) if return_indices else folds
    n_folds = verbose and splitter.get_n_splits(X, y, groups)
    trials = _run(replace(study, scores_training=return_train_score), folds, n_folds)
    report_failures(trials, error_score)
    rows = score_rows(trials, error_score)
    results: dict[str, Any] = {
        key: np.array([row[key] for row in rows]) for key in ("fit_time", "score_time")
    }
    if return_indices:
        train, test, _ = zip(*folds, strict=True)
        results["indices"] = {"train": train, "test": test}
    for side in ("test", "train")[: 1 + return_train_score]:
        scores = [
            own if isinstance(own := row[f"{side}_scores"], dict) else {"score": own}
            for row in rows
        ]
        results |= {f"{side}_{name}": np.array([own[name] for own in scores]) for name in scores[0]}
    return results


@documented
@validated_like(model_selection.cross_val_score)
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict | None = None,
    pre_dispatch: Any = "2*n_jobs",
    error_score: float | str = np.nan,
) -> NDArray:
    """The score on each fold, as scikit-learn's function gives it, with the work shared.

    Parameters
    ----------
    {validation}
    scoring, pre_dispatch, error_score
        As in scikit-learn.

    Returns
    -------
    ndarray of shape (n_folds,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsmo import SVC
    >>> from fastsmo.model_selection import cross_val_score
    >>> cross_val_score(SVC(), *load_iris(return_X_y=True), cv=3)
    array([0.96, 0.98, 0.94])
    """
    return cross_validate(**locals())["test_score"]


@documented
@validated_like(model_selection.cross_val_predict)
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict | None = None,
    pre_dispatch: Any = "2*n_jobs",
    method: str = "predict",
) -> NDArray:
    """Each row's answer from the fold that held it out, as in scikit-learn, with the work shared.

    Parameters
    ----------
    {validation}
    pre_dispatch, method
        As in scikit-learn.

    Returns
    -------
    ndarray
        What `method` gives for X.
    """
    given = dict(locals())
    if not (
        hasattr(estimator, method) and (study := _study(estimator, X, y, groups, n_jobs, params))
    ):
        return model_selection.cross_val_predict(**given)
    splitter, tests = splitter_for(cv, y, is_classifier(estimator)), []

    def folds() -> Iterator[Fold]:
        n_left = n_rows = count_rows(X)
        for fold in _folds(splitter, X, y, groups):
            tests.append(fold.test)
            if (n_left := n_left - len(fold.test)) < 0:
                break
            yield fold
        if not (tests and np.array_equal(np.sort(np.concatenate(tests)), np.arange(n_rows))):
            raise ValueError("cross_val_predict only works for partitions")

    classes = None if method == "predict" or has_columns(y) else find_classes(np.ravel(y))[0]
    study = replace(study, scorer=partial(_answer, method, classes))
    trials = _run(study, folds(), verbose and splitter.get_n_splits(X, y, groups))
    return np.concatenate([trial.test_scores for trial in trials])[np.concatenate(tests).argsort()]


@documented
@validated_like(model_selection.permutation_test_score)
def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict | None = None,
) -> tuple[float, NDArray, float]:
    """How often shuffled targets score as well, as in scikit-learn, with the work shared.

    Parameters
    ----------
    {validation}
    n_permutations, random_state, scoring
        As in scikit-learn. The same `random_state` gives the same permutations.

    Returns
    -------
    score : float
        The mean over the folds, for the real targets.
    permutation_scores : ndarray of shape (n_permutations,)
    pvalue : float
    """
    given = dict(locals())
    if not (study := _study(estimator, X, y, groups, n_jobs, params, scoring)):
        return model_selection.permutation_test_score(**given)
    study = replace(study, scorer=with_error_score(check_scoring(estimator, scoring), "raise"))
    splitter = splitter_for(cv, y, is_classifier(estimator))
    random = check_random_state(random_state)
    counts = []

    def folds() -> Iterator[Fold]:
        shuffled = (take_items(y, order) for order in _orders(count_rows(y), groups, random))
        for at, targets in enumerate(chain([y], islice(shuffled, n_permutations))):
            for fold in _folds(splitter, X, targets, groups):
                counts.append(at)
                yield fold

    n_folds = verbose and (1 + n_permutations) * splitter.get_n_splits(X, y, groups)
    scores = np.array([trial.test_scores for trial in _run(study, folds(), n_folds)])
    means = np.array([*map(np.mean, np.split(scores, np.bincount(counts).cumsum()[:-1]))])
    return means[0], means[1:], (1 + np.sum(means[1:] >= means[0])) / (1 + n_permutations)


def _study(
    estimator: Any,
    X: Any,
    y: Any,
    groups: Any,
    n_jobs: int | None,
    params: Any,
    scoring: Any = None,
) -> Study | None:
    """It has no folds and no scorer yet. None if scikit-learn's function must do the work."""
    if y is None or (get_config()["enable_metadata_routing"] and (params or groups is not None)):
        return None
    n_jobs = n_jobs or getattr(last_step(estimator), "n_jobs", None)
    study = Study(
        estimator, indexable(X, y)[0], [], None, only_predicts(scoring), n_jobs, params or {}
    )
    return study if can_share(study, estimator) else None


def _folds(splitter: Any, X: Any, y: Any, groups: Any) -> Iterator[Fold]:
    y = y.tocsr() if sp.issparse(y) else y
    return (Fold.of(split, y) for split in splitter.split(X, y, groups))


def _orders(n_rows: int, groups: Any, random: np.random.RandomState) -> Iterator[NDArray]:
    """Endless permutations of the rows. Each group is shuffled on its own, in sorted order."""
    labels = np.zeros(n_rows) if groups is None else np.asarray(groups)
    members = [np.flatnonzero(labels == group) for group in np.unique(labels)]
    back = np.concatenate(members).argsort()
    while True:
        yield np.concatenate([random.permutation(own) for own in members])[back]


def _run(study: Study, folds: Iterable[Fold], n_shown: int) -> list[Trial]:
    """A trial for each fold. With `n_shown` folds, there is a progress bar."""
    with Progress(n_shown > 0, type(last_step(study.estimator)).__name__, n_shown, "fit") as bar:
        trials = [
            t for wave in _waves(folds) for t in evaluate(replace(study, folds=wave), [{}], bar)
        ]
    if not trials:
        raise ValueError("cv gave no folds. An iterator can be used only once.")
    if n_short := sum(not trial.converged for trial in trials):
        message = f"{n_short} of the {len(trials)} fits did not converge."
        warnings.warn(
            f"{message} Scale the data, or raise max_iter.", ConvergenceWarning, stacklevel=4
        )
    return trials


def _waves(folds: Iterable[Fold]) -> Iterator[list[Fold]]:
    """Leave-one-out would otherwise hold rows² indices."""
    wave, size = [], 0
    for fold in folds:
        wave.append(fold)
        if (size := size + len(fold.train) + len(fold.test)) > WAVE_ROWS:
            yield wave
            wave, size = [], 0
    if wave:
        yield wave


def _answer(method: str, classes: NDArray | None, model: Any, X: Any, *_: Any) -> NDArray:
    answers = getattr(model, method)(X)
    if classes is None or len(model.classes_) == len(classes):
        return answers
    return to_all_classes(classes.searchsorted(model.classes_), answers, len(classes), method)
