"""Candidates fitted and scored on folds, in an order that lets them share their work.

Trials on the same rows share those rows' dot products, and with the same kernel also its matrix.
"""

import time
import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import specification_of
from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._planner import count_workspaces
from fastsmo._progress import Progress
from fastsmo._sklearn import split_fold
from fastsmo._threads import Workers
from fastsmo.kernels import Kernel
from fastsmo.model_selection._path import Fit, Path
from fastsmo.model_selection._shared import Matrices, SharedRows
from fastsmo.model_selection._study import (
    Study,
    Trial,
    TrialRecorder,
    grouped,
    identity,
    last_step,
    prefix_of,
)


def run_trials(study: Study, trials: list[Trial], progress: Progress | None = None) -> list[Trial]:
    """Fills in the trials."""
    with Workers(study.n_jobs) as workers, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver terminated|No margin|The RBF kernel is|epsilon=")
        recorder = TrialRecorder(study, workers, progress or Progress())
        pairs = []
        for own in grouped(trials, lambda trial: identity(trial.params)):
            model = study.model_for(own[0].params)
            pairs += [(trial, model) for trial in own]
        for group in grouped(pairs, lambda pair: _rows_key(*pair, study)):
            if _rows_key(*group[0], study) is not None:
                recorder.attempt([trial for trial, _ in group], _share_rows, group, recorder)
                continue
            for trial, _ in group:
                recorder.attempt([trial], _fit_alone, trial, recorder)
    return trials


def _rows_key(trial: Trial, model: Any, study: Study) -> Hashable:
    """Equal where the SVM sees the same rows, and None where nothing can be shared."""
    svm = last_step(model)
    # A subclass may resample or reweight its rows, and so has to run its own fit.
    is_plain = (model is svm or type(model) is Pipeline) and type(svm) in (SVC, NuSVC, SVR, NuSVR)
    if not (is_plain and _has_one_optimum(svm) and study.weights_for(model)[0]):
        return None
    train = study.folds[trial.fold][0]
    if not study.scorer_only_predicts and np.bincount(train).max() > 1:
        return None  # a scorer could tell a row that is listed twice from one of twice the weight
    earlier = {k: v for k, v in trial.params.items() if not k.startswith(prefix_of(model))}
    return () if model is svm else (trial.fold, identity(earlier))


def _has_one_optimum(svm: KernelSVM) -> bool:
    """With other kernels, a seed or a rounding error can lead to another model than `fit` gives."""
    with suppress(ValueError, TypeError, AttributeError):  # a fit on its own reports bad parameters
        svm.check_parameters()
        kernel = specification_of(svm, Workers()).kernel
        return kernel.is_psd and not kernel.is_learned
    return False


def _fit_alone(trial: Trial, recorder: TrialRecorder) -> None:
    study, start = recorder.study, time.perf_counter()
    train, test = study.folds[trial.fold]
    model = study.model_for(trial.params)
    given = study.sliced(study.fit_params, train)
    model.fit(*split_fold(model, study.X, study.y, train), **given)
    trial.fit_time = time.perf_counter() - start
    trial.converged = not getattr(last_step(model), "fit_status_", 0)
    recorder.score(trial, model, split_fold(model, study.X, study.y, test, train)[0])


def _share_rows(group: list[tuple[Trial, Any]], recorder: TrialRecorder) -> None:
    rows = SharedRows.of(recorder.study, group[0][0].fold, group[0][1])
    if not rows.steps and is_classifier(group[0][1]):
        rows = rows.sorted_by_class()
    kernels: dict[Hashable, Kernel] = {}
    fits = [
        recorder.attempt([t], _set_up, t, last_step(model), rows, kernels, recorder.workers)
        for t, model in group
    ]
    waiting = grouped(filter(None, fits), lambda fit: fit.spec.kernel)
    if not waiting:
        return
    matrices = Matrices(
        rows.X, len(waiting), waiting[0][0].svm.cache_size * 2**20, recorder.workers
    )
    while waiting:
        matrices.start_wave()
        paths: list[Path] = []
        while waiting and not matrices.is_full:
            own = waiting.pop()
            trials = [fit.trial for fit in own]
            paths += (
                recorder.attempt(trials, _paths, own, len(group), rows, matrices, recorder) or []
            )
        spare = matrices.bytes_left + matrices.n_bytes / 4
        recorder.workers.limit_workspaces(count_workspaces(2 * rows.X.shape[0], spare))
        recorder.workers.map(Path.follow, paths)


def _set_up(trial: Trial, svm: KernelSVM, rows: SharedRows, kernels: dict, workers: Workers) -> Fit:
    spec = specification_of(svm, workers)
    by_fold = spec.kernel.depends_on_rows
    if (key := (spec.kernel, trial.fold if by_fold else None)) not in kernels:
        X = rows.X[rows.folds[trial.fold][0]] if by_fold else rows.X
        kernels[key] = spec.kernel.fitted(X, rows.facts.get("feature_names_in_"))
    return Fit(trial, svm, replace(spec, kernel=kernels[key]))


def _paths(
    fits: list[Fit], n_sharing: int, rows: SharedRows, matrices: Matrices, recorder: TrialRecorder
) -> list[Path]:
    """The paths of one kernel, with a matrix that suits problems of their size."""
    found = (recorder.attempt([fit.trial], _sizes, fit, rows) for fit in fits)
    if (sizes := next((own for own in found if own is not None), None)) is None:
        return []
    strictest = min(fits, key=lambda fit: fit.svm.tol)
    operator = matrices.operator(strictest.spec, np.tile(sizes, n_sharing))
    paths = grouped(fits, lambda fit: fit.trial.path)
    return [Path(own, operator, rows, matrices, recorder) for own in paths]


def _sizes(fit: Fit, rows: SharedRows) -> NDArray:
    coding, values, weights = rows.fold_targets(fit.svm, fit.trial.fold)
    return coding.problems(values, weights).sizes
