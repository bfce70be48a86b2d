"""Candidates fitted and scored on folds, in an order that lets them share their work.

Trials on the same rows share those rows' dot products, and with the same kernel also its matrix.
"""

import copy
import hashlib
import time
import warnings
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import specification_of
from fastsmo._estimators.exact import SVC, SVR, NuSVC, NuSVR
from fastsmo._estimators.linear import LinearSVC, LinearSVR
from fastsmo._estimators.nystroem import NystroemSVC, NystroemSVR
from fastsmo._matrix import cut_by_size
from fastsmo._planner import count_workspaces, folds_at_once
from fastsmo._progress import Progress
from fastsmo._sklearn import split_fold
from fastsmo._threads import Workers
from fastsmo.model_selection._leave_out import FullSolution, lack_few_rows
from fastsmo.model_selection._path import Fit, KernelPaths, follow_linear
from fastsmo.model_selection._shared import Matrices, SharedRows
from fastsmo.model_selection._study import (
    ALONG_PATH,
    Fold,
    Study,
    Trial,
    TrialRecorder,
    grouped,
    identity,
    last_step,
    prefix_of,
)

EXACT = (SVC, NuSVC, SVR, NuSVR)
LINEAR = (LinearSVC, LinearSVR)
NYSTROEM = (NystroemSVC, NystroemSVR)
# What a trial warns of is reported once for them all, or is for the refit to say.
OWN_WARNINGS = r"Solver terminated|No margin|The \w+ kernel is all|epsilon="


def run_trials(study: Study, trials: list[Trial], progress: Progress | None = None) -> list[Trial]:
    """Fills in the trials."""
    with Workers(study.n_jobs) as workers, warnings.catch_warnings():
        warnings.filterwarnings("ignore", OWN_WARNINGS)
        recorder, groups = TrialRecorder(study, workers, progress or Progress()), defaultdict(list)
        for own in grouped(trials, lambda trial: id(trial.params)):
            model = study.model_for(params := own[0].params)
            is_shared, prefix = can_share(study, model), prefix_of(model)
            earlier = identity({k: v for k, v in params.items() if not k.startswith(prefix)})
            for trial in own:
                if is_shared and not _shows_repeats(study, trial.fold):
                    rows = (trial.fold, earlier) if prefix else ()
                    groups[type(last_step(model)), rows].append((trial, model))
                else:
                    recorder.attempt([trial], _fit_alone, trial, recorder)
        for group in groups.values():
            recorder.attempt([trial for trial, _ in group], _share_rows, group, recorder)
    return trials


def can_share(study: Study, model: Any) -> bool:
    svm = last_step(model)
    # A subclass may resample or reweight its rows, and so has to run its own fit.
    if not (
        (model is svm or type(model) is Pipeline) and type(svm) in (*EXACT, *LINEAR, *NYSTROEM)
    ):
        return False
    with suppress(ValueError, TypeError, AttributeError):  # a fit on its own reports bad parameters
        svm.check_parameters()
        spec = specification_of(svm, Workers())
        # With several optima, a start or a rounding error can lead to another model than `fit`'s.
        has_one_optimum = type(svm) not in EXACT or (
            spec.kernel.is_psd and not spec.kernel.is_learned
        )
        return has_one_optimum and study.weights_for(model)[0]
    return False


def _shows_repeats(study: Study, fold: int) -> bool:
    """Whether a scorer could tell a row that is listed twice from one of twice the weight."""
    return not study.scorer_only_predicts and np.bincount(study.folds[fold].train).max() > 1


def _fit_alone(trial: Trial, recorder: TrialRecorder) -> None:
    study, start = recorder.study, time.perf_counter()
    (train, _, y), model = study.folds[trial.fold], study.model_for(trial.params)
    X_train, y_train = split_fold(model, study.X, y, train)
    model.fit(X_train, *[y_train] * (y is not None), **study.sliced(study.fit_params, train))
    trial.fit_time = time.perf_counter() - start
    trial.converged = not getattr(last_step(model), "fit_status_", 0)
    inputs = [
        split_fold(model, study.X, None, rows, train)[0] for rows in study.scored_rows(trial.fold)
    ]
    recorder.score(trial, model, inputs)


def _share_rows(group: list[tuple[Trial, Any]], recorder: TrialRecorder) -> None:
    (first, model), workers = group[0], recorder.workers
    rows, fits = SharedRows.of(recorder.study, first.fold, model), []
    for pairs in grouped(group, lambda pair: id(pair[1])):
        vars(svm := copy.copy(last_step(pairs[0][1]))).update(rows.facts)
        spec = specification_of(svm, workers)
        fits += [Fit(trial, svm, spec) for trial, _ in pairs]
    if type(svm) in EXACT:
        is_plain = is_classifier(svm) and not rows.steps
        return _share_kernels(fits, rows.sorted_by_class() if is_plain else rows, recorder)

    def follow(path: list[Fit]) -> None:
        recorder.attempt([fit.trial for fit in path], follow_linear, path, rows, recorder)

    paths = [path for family in _families(fits) for path in family]
    workers.map(follow, paths, in_turn=type(svm) in NYSTROEM)  # those hold much memory
    return None


def _families(fits: list[Fit]) -> list[list[list[Fit]]]:
    """For each run of candidates that differ only in C or nu: for each fold, its path."""
    candidates = sorted(grouped(fits, lambda fit: id(fit.svm)), key=lambda own: own[0].looseness())
    families = grouped(candidates, lambda own: identity(own[0].trial.params, ALONG_PATH))
    paths = (grouped(chain(*family), lambda fit: fit.trial.fold) for family in families)
    return [
        alike
        for own in paths
        for alike in grouped(own, lambda path: tuple(id(f.svm) for f in path))
    ]


def _share_kernels(fits: list[Fit], rows: SharedRows, recorder: TrialRecorder) -> None:
    fit_kernel = partial(_with_fitted_kernel, rows=rows, memo={})
    found = (recorder.attempt([fit.trial], fit_kernel, fit) for fit in fits)
    if not (waiting := grouped(filter(None, found), lambda fit: id(fit.spec.kernel))):
        return
    n_bytes = waiting[0][0].svm.cache_size * 2**20
    matrices = Matrices(rows.X, len(waiting), n_bytes, recorder.workers)
    while waiting:
        matrices.start_wave()
        jobs: list[KernelPaths] = []
        while waiting and not matrices.is_full:
            given = (own := waiting.pop()), len(fits), rows, matrices, recorder
            jobs += recorder.attempt([fit.trial for fit in own], _jobs, *given) or []
        spare = matrices.bytes_left + matrices.n_bytes / 4
        recorder.workers.limit_workspaces(count_workspaces(2 * rows.X.shape[0], spare))
        recorder.workers.map(KernelPaths.follow, jobs)


def _with_fitted_kernel(fit: Fit, rows: SharedRows, memo: dict[Hashable, Any]) -> Fit:
    """Kernels that come out equal are one object."""
    kernel, train = fit.spec.kernel, None
    if kernel.depends_on_rows:
        train = rows.training(rows.study.folds[fit.trial.fold])
    seen = None if train is None else hashlib.sha256(train.tobytes()).digest()
    if (key := (id(fit.spec), seen)) not in memo:
        if (kernel, seen) not in memo:
            X = rows.X if train is None else rows.X[train]
            fitted = kernel.fitted(X, rows.facts.get("feature_names_in_"))
            memo[kernel, seen] = memo.setdefault(fitted, fitted)
        memo[key] = replace(fit.spec, kernel=memo[kernel, seen])
    return Fit(fit.trial, fit.svm, memo[key])


def _jobs(
    fits: list[Fit], n_sharing: int, rows: SharedRows, matrices: Matrices, recorder: TrialRecorder
) -> list[KernelPaths]:
    """The paths of one kernel, with a matrix that suits problems of their size."""
    found = (recorder.attempt([fit.trial], _sizes, fit, rows) for fit in fits)
    if (sizes := next((own for own in found if own is not None), None)) is None:
        return []
    study, strictest, jobs = rows.study, min(fits, key=lambda fit: fit.svm.tol).spec, []
    operator = matrices.operator(strictest, np.tile(sizes, n_sharing), len(fits))
    at_once = (
        folds_at_once(strictest.formulation.n_sides * sizes) if study.scorer_only_predicts else 1
    )
    for paths in _families([fit for fit in fits if fit.trial.error is None]):
        job = KernelPaths(paths, operator, rows, matrices, recorder)
        folds = [study.folds[p[0].trial.fold] for p in paths]
        whole_jobs = [job]
        if lack_few_rows(folds, rows.X.shape[0], len(sizes)):
            whole_jobs = [
                _from_all_rows(job, [[f] for f in own]) for own in zip(*paths, strict=True)
            ]
        spans = cut_by_size(len(paths), at_once)
        jobs += [replace(own, paths=own.paths[span]) for own in whole_jobs for span in spans]
    return jobs


def _from_all_rows(job: KernelPaths, paths: list[list[Fit]]) -> KernelPaths:
    """One candidate's folds, each starting from its solution on all the rows."""
    (trial, svm, spec), rows, full = paths[0][0], job.rows, None
    everything = np.arange(rows.X.shape[0])
    with suppress(ValueError):  # the folds may fare better
        targets = rows.fold_targets(
            svm, Fold(everything, everything, rows.study.folds[trial.fold].y)
        )
        spec = replace(spec, settings=replace(spec.settings, cache_bytes=job.matrices.bytes_left))
        is_balanced = getattr(svm, "class_weight", None) == "balanced"
        full = FullSolution.of(job.operator, targets, spec, is_balanced)
    return replace(job, paths=paths, full=full)


def _sizes(fit: Fit, rows: SharedRows) -> NDArray:
    return rows.fold_targets(fit.svm, rows.study.folds[fit.trial.fold]).problems().sizes
