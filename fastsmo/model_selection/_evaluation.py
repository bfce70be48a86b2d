"""A study's trials, run here or spread over joblib's workers, and what went wrong in them."""

import warnings
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed

from fastsmo._estimators.base import SVM
from fastsmo._matrix import cut
from fastsmo._progress import Progress
from fastsmo.model_selection._study import ALONG_PATH, Study, Trial, grouped, identity, last_step
from fastsmo.model_selection._trials import run_trials

PARTS_PER_WORKER = 2  # fewer share more work, and more end closer together


def evaluate(study: Study, candidates: list[dict], progress: Progress) -> list[Trial]:
    """A trial for each candidate and fold, in that order."""
    for params in candidates:  # a name that is misspelt is an error, and not a poor candidate
        study.model_for(params)
    trials = [Trial(params, fold) for params in candidates for fold in range(len(study.folds))]
    is_ours = isinstance(last_step(study.estimator), SVM)
    n_processes = None if is_ours else study.n_jobs  # ours take `n_jobs` as threads
    if (n_workers := effective_n_jobs(n_processes)) == 1:
        return run_trials(study, trials, progress)
    # Each task is a run of whole paths. Paths that can share a matrix are next to each other.
    families = grouped(trials, lambda trial: identity(trial.params, ALONG_PATH))
    paths = [path for family in families for path in grouped(family, lambda trial: trial.fold)]
    spans = (
        cut(len(paths), PARTS_PER_WORKER * n_workers) if is_ours else cut(len(paths), len(paths))
    )
    parts = [[*chain(*paths[span])] for span in spans]
    tasks = (delayed(run_trials)(*_own_share(study, part)) for part in parts)
    for part, done in zip(parts, Parallel(n_processes, batch_size=1)(tasks), strict=True):
        for trial, result in zip(part, done, strict=True):
            vars(trial).update(vars(result), params=trial.params, fold=trial.fold)
        progress.finish(len(part))
    return trials


def _own_share(study: Study, trials: list[Trial]) -> tuple[Study, list[Trial]]:
    """A task carries only its own folds, and takes its worker's share of the cores."""
    place_of = {fold: at for at, fold in enumerate(sorted({trial.fold for trial in trials}))}
    own = replace(study, folds=[study.folds[fold] for fold in place_of], n_jobs=None)
    return own, [Trial(trial.params, place_of[trial.fold]) for trial in trials]


def report_failures(trials: list[Trial], error_score: Any, *, warns: bool = True) -> None:
    errors = Counter(trial.error for trial in trials if trial.error)
    causes = "".join(f"\n{count} × {error}" for error, count in errors.most_common())
    if errors.total() == len(trials):
        kind = TypeError if all(error.startswith("TypeError") for error in errors) else ValueError
        raise kind(f"All the {len(trials)} fits failed:{causes}")
    if errors and warns:
        message = f"{errors.total()} fits failed out of a total of {len(trials)}, and score"
        warnings.warn(f"{message} {error_score}:{causes}", FitFailedWarning, stacklevel=3)


def score_rows(trials: list[Trial], error_score: Any) -> list[dict[str, Any]]:
    """Each trial's figures. One that failed has `error_score` for each of its scores."""
    example = next(trial.test_scores for trial in trials if not trial.error)
    missing = dict.fromkeys(example, error_score) if isinstance(example, dict) else error_score
    failed = {"test_scores": missing, "train_scores": missing}
    return [vars(trial) | (failed if trial.error else {}) for trial in trials]
