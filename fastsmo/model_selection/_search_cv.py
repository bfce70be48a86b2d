"""SVMSearchCV."""

import time
import warnings
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from fastsmo._constraints import CONSTRAINTS
from fastsmo._docstrings import documented
from fastsmo._estimators import validation
from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR
from fastsmo._matrix import cut
from fastsmo._progress import Progress
from fastsmo._sklearn import Search, count_rows
from fastsmo.model_selection._proposals import FINE_ROUNDS, Proposals, is_tried
from fastsmo.model_selection._study import (
    ALONG_PATH,
    Study,
    Trial,
    grouped,
    identity,
    last_step,
    prefix_of,
)
from fastsmo.model_selection._trials import run_trials

PARTS_PER_WORKER = 2  # fewer share more work, and more end closer together


@documented
@dataclass(eq=False, repr=False)
class SVMSearchCV(Search):
    """`GridSearchCV` for the kernel estimators, with work shared between the fits.

    Folds and candidates share their kernel values, within the estimator's `cache_size`, and each
    fit starts from that with the next smaller C. A candidate that fails scores NaN, with a warning.
    Inside ``joblib.parallel_config``, the fits are spread over that backend's workers.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR, NuSVR, or a Pipeline that ends in one
        Earlier steps are fitted on each fold's training rows.
    param_grid : dict or list of dicts, default=None
        The values to try, as for `GridSearchCV`. With None, the search chooses between the RBF and
        the linear kernel, and finds gamma and C (nu for `NuSVC`), from coarse to fine. An
        `epsilon` that is the default, or too wide, becomes a tenth of the targets' spread.
    cv : int, splitter or iterable, default=5
        The folds.
    scoring : str, callable, list or dict, default=None
        What to maximise. None is the estimator's `score`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several scores, the name of one.
    {n_jobs}
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    cv_results_ : dict of ndarrays
        A row for each candidate, with `GridSearchCV`'s columns.
    best_params_, best_score_, best_index_
        The best candidate, its mean score, and its row.
    best_estimator_ : estimator
        That candidate, refitted. `predict` and the like use it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsmo import SVC, SVMSearchCV
    >>> SVMSearchCV(SVC(), {"C": [0.01, 10]}).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    constraints = Search.constraints | {
        "param_grid": [dict, list, None],
        "n_jobs": CONSTRAINTS["n_jobs"],
    }
    error_score, return_train_score = np.nan, False  # the base class reads these

    estimator: Any
    param_grid: dict | list[dict] | None = None
    _: KW_ONLY
    cv: Any = 5
    scoring: Any = None
    refit: Any = True
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: Any, y: ArrayLike | None = None, **params: Any) -> Self:
        """Try every candidate on every fold, and refit the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        **params
            Passed on as `GridSearchCV` does, with or without metadata routing: `groups` to the
            splitter, and `sample_weight` or any other to the estimator and the scorer. Without
            routing, a pipeline's `sample_weight` goes to its last step.

        Returns
        -------
        self
        """
        self.check_parameters()
        with validation.all_or_nothing(self):
            scorer, metric = self._scorer_and_metric()
            study = self._study(X, y, params, scorer)
            self.n_splits_ = len(study.folds)
            with Progress(self.verbose, type(self).__name__, 0, "fit") as progress:
                trials = self._search(study, progress)
            _report_failures(trials, were_asked_for=self.param_grid is not None)
            self.cv_results_ = self._results(trials)
            if self.multimetric_ and callable(self.scoring):
                self._check_refit(next(t for t in trials if not t.error).test_scores)
                metric = self.refit
            if self.refit or not self.multimetric_:
                self._choose(study, trials, metric)
        return self

    def _study(self, X: Any, y: Any, params: dict, scorer: Any) -> Study:
        svm = last_step(self.estimator)
        if not isinstance(svm, SVC | NuSVC | SVR | NuSVR):
            raise ValueError(
                "SVMSearchCV needs fastsmo's SVC, NuSVC, SVR or NuSVR, or a Pipeline that ends in "
                f"one, but got {type(svm).__module__}.{type(svm).__name__}. Use GridSearchCV."
            )
        X, y = indexable(X, y)
        validation.check_targets(self, y, count_rows(X), None)
        routed = self._route(X, params)
        fit_params = dict(routed.estimator.fit)
        if "sample_weight" in fit_params and not get_config()["enable_metadata_routing"]:
            fit_params[f"{prefix_of(self.estimator)}sample_weight"] = fit_params.pop(
                "sample_weight"
            )
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        folds = [
            tuple(map(_indices, fold)) for fold in splitter.split(X, y, **routed.splitter.split)
        ]
        if not folds:
            raise ValueError("cv gave no folds. An iterator can be used only once.")
        is_named = all(isinstance(one, str | None) for one in _listed(self.scoring))
        score_params = dict(routed.scorer.score)
        n_jobs = self.n_jobs or svm.n_jobs
        return Study(
            self.estimator, X, y, fit_params, folds, scorer, score_params, is_named, n_jobs
        )  # type: ignore[arg-type]

    def _search(self, study: Study, progress: Progress) -> list[Trial]:
        if self.param_grid is not None:
            return _evaluate(study, list(ParameterGrid(self.param_grid)), progress)
        proposals = Proposals(study)
        trials = _evaluate(study, proposals.coarse(), progress)
        for _ in range(FINE_ROUNDS if any(not trial.error for trial in trials) else 0):
            results = self._results(trials)
            ranks = [name for name in results if name.startswith("rank_test_")]
            name = f"rank_test_{self.refit}" if f"rank_test_{self.refit}" in ranks else ranks[0]
            nearby = proposals.around(results["params"][results[name].argmin()])
            trials += _evaluate(
                study, [c for c in nearby if not is_tried(c, results["params"])], progress
            )
        return trials

    def _results(self, trials: list[Trial]) -> dict[str, Any]:
        example = next(trial.test_scores for trial in trials if not trial.error)
        self.multimetric_ = isinstance(example, dict)
        missing = dict.fromkeys(example, np.nan) if self.multimetric_ else np.nan

        def numbers(scores: Any) -> Any:  # a scorer that fails among several leaves its traceback
            if isinstance(scores, dict):
                return {name: numbers(score) for name, score in scores.items()}
            return np.nan if isinstance(scores, str) else scores

        rows = [
            vars(t) | {"test_scores": missing if t.error else numbers(t.test_scores)}
            for t in trials
        ]
        candidates = [trial.params for trial in trials[:: self.n_splits_]]
        with warnings.catch_warnings():
            if any(trial.error for trial in trials):  # there is a warning that says why
                warnings.filterwarnings("ignore", "One or more of the test scores")
            return self._tabulate(candidates, rows)

    def _choose(self, study: Study, trials: list[Trial], metric: str) -> None:
        self.best_index_ = self._best_row(metric)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        own_trials = trials[self.best_index_ * self.n_splits_ :][: self.n_splits_]
        if not all(trial.converged for trial in own_trials):
            message = f"The best candidate, {self.best_params_}, did not converge on every fold."
            warnings.warn(
                f"{message} Scale the data, or raise max_iter.", ConvergenceWarning, stacklevel=3
            )
        if self.refit:
            start, best = time.perf_counter(), study.model_for(self.best_params_)
            svm = last_step(best)
            own, svm.n_jobs = svm.n_jobs, study.n_jobs
            self.best_estimator_ = best.fit(study.X, study.y, **study.fit_params)
            svm.n_jobs, self.refit_time_ = own, time.perf_counter() - start
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_


def _evaluate(study: Study, candidates: list[dict], progress: Progress) -> list[Trial]:
    """A trial for each candidate and fold, in that order."""
    for params in candidates:  # a name that is misspelt is an error, and not a poor candidate
        study.model_for(params)
    trials = [Trial(params, fold) for params in candidates for fold in range(len(study.folds))]
    progress.expect(len(trials))
    if (n_workers := effective_n_jobs(None)) == 1:
        return run_trials(study, trials, progress)
    # Each task is a run of whole paths. Paths that can share a matrix are next to each other.
    families = grouped(range(len(trials)), lambda at: identity(trials[at].params, ALONG_PATH))
    paths = [path for family in families for path in grouped(family, lambda at: trials[at].fold)]
    parts = [[*chain(*paths[span])] for span in cut(len(paths), PARTS_PER_WORKER * n_workers)]
    tasks = (delayed(run_trials)(study, [trials[at] for at in part]) for part in parts)
    for part, done in zip(parts, Parallel(batch_size=1)(tasks), strict=True):
        for at, trial in zip(part, done, strict=True):
            trial.params, trials[at] = trials[at].params, trial
        progress.finish(len(part))
    return trials


def _report_failures(trials: list[Trial], *, were_asked_for: bool) -> None:
    if not trials:
        raise ValueError("param_grid holds no candidate.")
    errors = Counter(trial.error for trial in trials if trial.error)
    causes = "".join(f"\n{count} × {error}" for error, count in errors.most_common())
    if errors.total() == len(trials):
        kind = TypeError if all(error.startswith("TypeError") for error in errors) else ValueError
        raise kind(f"All the {len(trials)} fits failed:{causes}")
    if errors and were_asked_for:
        message = f"{errors.total()} fits failed out of a total of {len(trials)}, and score NaN:"
        warnings.warn(message + causes, FitFailedWarning, stacklevel=3)


def _indices(rows: Any) -> Any:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def _listed(scoring: Any) -> list:
    if isinstance(scoring, dict):
        return list(scoring.values())
    return list(scoring) if isinstance(scoring, list | tuple | set) else [scoring]
