"""Trials that differ only in C or nu. Each starts from the one before.

Small folds go along their paths together, so that they are solved in batches.
"""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmo._operators.base import Operator, weights_of
from fastsmo._operators.prediction import BATCH_VALUES
from fastsmo._training.codings import Problems, Targets
from fastsmo._training.fit import assemble, problems_with_folds, solve
from fastsmo._training.machines import NO_STATES, Machines
from fastsmo._training.warm_starts import FoldWarmStart, PathWarmStart
from fastsmo.model_selection._leave_out import FullSolution
from fastsmo.model_selection._shared import Matrices, SharedRows
from fastsmo.model_selection._stand_ins import stand_in
from fastsmo.model_selection._study import Trial, TrialRecorder


class Fit(NamedTuple):
    trial: Trial
    svm: Any  # not fitted; a copy is
    spec: Any

    def looseness(self) -> tuple[float, float]:
        """Rises from the most regularised model to the least."""
        return -getattr(self.svm, "nu", 0), getattr(self.svm, "C", 0)


class _Fold(NamedTuple):
    fits: list[Fit]
    targets: Targets
    problems: Problems
    scored: list[NDArray]  # the rows of each score


@dataclass(frozen=True)
class KernelPaths:
    paths: list[list[Fit]]  # for each fold, the same candidates in order of looseness
    operator: Operator
    rows: SharedRows
    matrices: Matrices
    recorder: TrialRecorder
    full: FullSolution | None = None  # if it is the start, there is one candidate

    def follow(self) -> None:
        self.recorder.attempt([fit.trial for path in self.paths for fit in path], self._follow)

    def _follow(self) -> None:
        recorder, began = self.recorder, time.perf_counter()
        found = (
            recorder.attempt((f.trial for f in path), self._set_up, path) for path in self.paths
        )
        if not (folds := [fold for fold in found if fold]):
            return
        problems, start = Problems.join([fold.problems for fold in folds]), self._start(folds)
        n_bytes = self.matrices.bytes_left / recorder.workers.n_threads
        settings = replace(folds[0].fits[0].spec.settings, cache_bytes=n_bytes, keeps_states=True)
        n_scored = sum(len(rows) for fold in folds for rows in fold.scored)
        waiting: list[tuple[int, Machines]] = []
        for step, fits in enumerate(zip(*(fold.fits for fold in folds), strict=True)):
            formulation = fits[0].spec.formulation
            given = self.operator, problems, formulation, settings, start
            if machines := self._solve(fits, given):
                start = PathWarmStart(machines.states, formulation.C)
                waiting.append((step, machines._replace(states=NO_STATES)))
            for fit in fits:
                fit.trial.fit_time = (time.perf_counter() - began) / len(fits)
            n_values = n_scored * len(waiting) * len(problems.sizes)
            may_wait = recorder.study.scorer_only_predicts and n_values < BATCH_VALUES
            if waiting and (step + 1 == len(self.paths[0]) or not may_wait):
                score = self._score if recorder.study.scorer_only_predicts else self._score_whole
                score(waiting, folds)
                waiting = []
            began = time.perf_counter()

    def _set_up(self, path: list[Fit]) -> _Fold | None:
        (trial, svm, spec), rows = path[0], self.rows
        train = rows.training(fold := rows.study.folds[trial.fold])
        scored = rows.scored(trial.fold)
        if self.full and rows.study.scorer_only_predicts and self.full.is_unchanged_by(train):
            inputs = [*map(self.full.values, scored)]
            return self.recorder.score(trial, stand_in(self.full.targets.coding), inputs)  # type: ignore[func-returns-value]
        targets = rows.fold_targets(svm, fold)
        if spec.random is None:
            return _Fold(path, targets, targets.problems(), scored)
        spec = replace(spec, random=copy.deepcopy(spec.random))
        problems = problems_with_folds(rows.X, targets, spec, self.operator, train)
        return _Fold(path, targets, problems, scored)

    def _start(self, folds: list[_Fold]) -> PathWarmStart | FoldWarmStart | None:
        full = self.full
        if full and all(len(fold.problems.sizes) == len(full.intercepts) for fold in folds):
            return full.start([fold.targets for fold in folds])
        return None

    def _solve(self, fits: tuple[Fit, ...], given: tuple) -> Machines | None:
        if len(fits) == 1:
            return self.recorder.attempt([fits[0].trial], solve, *given)
        try:
            return solve(*given)
        except Exception:  # each fold then learns whether it was the one to fail
            self.recorder.workers.check()
        for fit in fits:
            replace(self, paths=[[fit]]).follow()
        return None

    def _score(self, waiting: list[tuple[int, Machines]], folds: list[_Fold]) -> None:
        """The fits have most vectors in common, so one pass gives all their values."""
        began, recorder = time.perf_counter(), self.recorder
        is_wanted = np.zeros(self.rows.X.shape[0], bool)
        is_wanted[np.concatenate([rows for fold in folds for rows in fold.scored])] = True
        every, place_of = Machines.join([own for _, own in waiting]), is_wanted.cumsum() - 1
        support, matrix = every.matrix()
        sums = self.operator.matmat(
            support, weights_of(matrix), is_wanted.nonzero()[0], recorder.workers
        )
        values, stops, end = sums.T + every.intercepts, every.stops.tolist(), 0
        seconds = (time.perf_counter() - began) / (len(waiting) * len(folds))
        for step, _ in waiting:
            for fits, (coding, _, _), problems, scored in folds:
                own, trial = slice(end, end := end + len(problems.sizes)), fits[step].trial
                coding = coding.with_sigmoids(every.sigmoids[own]) if problems.has_folds else coding
                trial.score_time, trial.converged = seconds, not any(stops[own])
                inputs = [values[place_of[side], own] for side in scored]
                recorder.attempt([trial], recorder.score, trial, stand_in(coding), inputs)

    def _score_whole(self, waiting: list[tuple[int, Machines]], folds: list[_Fold]) -> None:
        """For a scorer that may look at anything. Each fold is then on its own."""
        ((step, machines),), ((fits, targets, _, _),), rows = waiting, folds, self.rows
        trial, svm, spec = fits[step]
        train = rows.training(rows.study.folds[trial.fold])
        place_of = np.empty(rows.X.shape[0], np.intp)
        place_of[train], trial.converged = np.arange(len(train)), not machines.stops.any()
        own = machines._replace(
            support=place_of[machines.support], bounded=place_of[machines.bounded]
        )
        model = assemble(rows.X[train], targets.take(train), spec, own, self.operator.origin)
        given = rows.whole_model(svm, model), rows.given_rows(trial.fold)
        self.recorder.attempt([trial], self.recorder.score, trial, *given)


def follow_linear(path: list[Fit], rows: SharedRows, recorder: TrialRecorder) -> None:
    """The path of a linear or a Nyström estimator, on one fold."""
    (first, svm, spec), study, began = path[0], rows.study, time.perf_counter()
    fold, spec = study.folds[first.fold], replace(spec, title="", random=copy.deepcopy(spec.random))
    X, targets = rows.X[rows.training(fold)], rows.own_targets(svm, fold)
    scored = [rows.X[own] for own in rows.scored(first.fold)]
    models = spec.path(X, targets, [fit.spec.C for fit in path])
    for at, (trial, svm, _) in enumerate(path):
        if not (model := recorder.attempt([trial], next, models)):  # the others start afresh
            return follow_linear(path[at + 1 :], rows, recorder) if path[at + 1 :] else None
        trial.fit_time, trial.converged = time.perf_counter() - began, not model.report.fit_status
        if study.scorer_only_predicts:
            inputs = [model.answer(lambda own: own.exact().T, X, spec.workers) for X in scored]
            given = stand_in(model.coding), inputs
        else:
            given = rows.whole_model(svm, model), rows.given_rows(first.fold)
        recorder.attempt([trial], recorder.score, trial, *given)
        began = time.perf_counter()
    return None
