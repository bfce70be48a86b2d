"""SVMSearchCV."""

import time
import warnings
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import indexable

from fastsmo._constraints import CONSTRAINTS, POSITIVE_COUNT
from fastsmo._docstrings import documented
from fastsmo._estimators import validation
from fastsmo._estimators.base import SVM, Classifier, Regressor
from fastsmo._progress import Progress
from fastsmo._sklearn import Search, count_rows
from fastsmo.model_selection._evaluation import evaluate, report_failures, score_rows
from fastsmo.model_selection._proposals import FINE_ROUNDS, Proposals, is_tried
from fastsmo.model_selection._study import (
    Fold,
    Study,
    Trial,
    last_step,
    only_predicts,
    prefix_of,
    splitter_for,
    with_error_score,
)


@documented
@dataclass(eq=False, repr=False)
class SVMSearchCV(Search):
    """`GridSearchCV` and `RandomizedSearchCV`, with work shared between the fits.

    Folds and candidates share their kernel values, within the estimator's `cache_size`, and each
    fit starts from that with the next smaller C.
    Inside ``joblib.parallel_config``, the fits are spread over that backend's workers.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Any that `GridSearchCV` takes. fastsmo's classifiers and regressors share work, also at the
        end of a pipeline, whose earlier steps are fitted on each fold's training rows.
    param_grid : dict or list of dicts, default=None
        Lists of values to try, or distributions. With None, the search chooses between the RBF and
        the linear kernel, and finds gamma and C (nu for `NuSVC`), from coarse to fine. An
        `epsilon` that is the default, or too wide, becomes a tenth of the targets' spread.
    cv : int, splitter or iterable, default=5
        The folds.
    scoring : str, callable, list or dict, default=None
        What to maximise. None is the estimator's `score`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several scores, the name of one.
    n_iter : int, default=None
        How many candidates to draw at random. None is the whole grid, or 10 with distributions.
    random_state : int or RandomState, default=None
        Seeds those draws. None is a fixed seed.
    error_score : float or "raise", default=np.nan
        The score of a fit that fails, which also warns.
    return_train_score : bool, default=False
        Whether `cv_results_` has the scores on the training rows too.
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
        "n_iter": [*POSITIVE_COUNT, None],
        **{name: CONSTRAINTS[name] for name in ("n_jobs", "random_state")},
    }

    estimator: Any
    param_grid: dict | list[dict] | None = None
    _: KW_ONLY
    cv: Any = 5
    scoring: Any = None
    refit: Any = True
    n_iter: int | None = None
    random_state: int | np.random.RandomState | None = None
    error_score: float | str = np.nan
    return_train_score: bool = False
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
            report_failures(trials, self.error_score, warns=self.param_grid is not None)
            self.cv_results_ = self._results(trials)
            if self.multimetric_ and callable(self.scoring):
                self._check_refit(next(t for t in trials if not t.error).test_scores)
                metric = self.refit
            if self.refit or not self.multimetric_:
                self._choose(study, trials, metric)
        return self

    def _study(self, X: Any, y: Any, params: dict, scorer: Any) -> Study:
        svm, (X, y) = last_step(self.estimator), indexable(X, y)
        if isinstance(svm, Classifier | Regressor) and not validation.has_columns(y):
            validation.check_targets(self, y, count_rows(X), None)
        routed = self._route(X, params)
        fit_params = dict(routed.estimator.fit)
        if "sample_weight" in fit_params and not get_config()["enable_metadata_routing"]:
            fit_params[f"{prefix_of(self.estimator)}sample_weight"] = fit_params.pop(
                "sample_weight"
            )
        splitter = splitter_for(self.cv, y, is_classifier(self.estimator))
        folds = [Fold.of(split, y) for split in splitter.split(X, y, **routed.splitter.split)]
        if not folds:
            raise ValueError("cv gave no folds. An iterator can be used only once.")
        return Study(
            self.estimator,
            X,
            folds,
            with_error_score(scorer, self.error_score),
            only_predicts(self.scoring),
            self.n_jobs or (svm.n_jobs if isinstance(svm, SVM) else None),
            fit_params,
            dict(routed.scorer.score),
            self.error_score,
            self.return_train_score,
        )

    def _candidates(self, grids: Any) -> list[dict]:
        values = chain(*(grid.values() for grid in ([grids] if isinstance(grids, dict) else grids)))
        if self.n_iter or any(hasattr(one, "rvs") for one in values):
            return list(
                ParameterSampler(grids, self.n_iter or 10, random_state=self.random_state or 0)
            )
        if not (candidates := list(ParameterGrid(grids))):
            raise ValueError("param_grid holds no candidate.")
        return candidates

    def _search(self, study: Study, progress: Progress) -> list[Trial]:
        if self.param_grid is not None:
            return _evaluate(study, self._candidates(self.param_grid), progress)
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
        rows = score_rows(trials, self.error_score)
        self.multimetric_ = isinstance(rows[0]["test_scores"], dict)
        candidates = [trial.params for trial in trials[:: self.n_splits_]]
        with warnings.catch_warnings():
            if any(trial.error for trial in trials):  # there is a warning that says why
                warnings.filterwarnings("ignore", "One or more of the (test|train) scores")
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
            svm, y = last_step(best), study.folds[0].y
            own = {"n_jobs": svm.n_jobs} if isinstance(svm, SVM) else {}
            vars(svm).update(dict.fromkeys(own, study.n_jobs))
            best.fit(study.X, *[y] * (y is not None), **study.fit_params)
            vars(svm).update(own)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_


def _evaluate(study: Study, candidates: list[dict], progress: Progress) -> list[Trial]:
    progress.expect(len(candidates) * len(study.folds))
    return evaluate(study, candidates, progress)
