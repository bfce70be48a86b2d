"""Trials on one fold that differ only in C or nu. Each starts from the one before."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier

from fastsmo._estimators.base import with_model
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._operators.base import Operator, weights_of
from fastsmo._operators.prediction import BATCH_VALUES
from fastsmo._sklearn import take_items
from fastsmo._training.codings import Targets
from fastsmo._training.fit import Specification, assemble, folds_of, solve
from fastsmo._training.machines import NO_STATES, Machines
from fastsmo._training.warm_starts import PathWarmStart
from fastsmo.model_selection._shared import Matrices, SharedRows
from fastsmo.model_selection._stand_ins import StandInClassifier, StandInRegressor
from fastsmo.model_selection._study import Trial, TrialRecorder


class Fit(NamedTuple):
    trial: Trial
    svm: KernelSVM  # not fitted; a copy is
    spec: Specification

    def looseness(self) -> tuple[float, float]:
        """Rises from the most regularised model to the least."""
        return -getattr(self.svm, "nu", 0), getattr(self.svm, "C", 0)


@dataclass(frozen=True)
class Path:
    fits: list[Fit]
    operator: Operator
    rows: SharedRows
    matrices: Matrices
    recorder: TrialRecorder

    def follow(self) -> None:
        self.recorder.attempt([fit.trial for fit in self.fits], self._follow)

    def _follow(self) -> None:
        fits, recorder, start = sorted(self.fits, key=Fit.looseness), self.recorder, None
        (train, test), first = self.rows.folds[fits[0].trial.fold], fits[0]
        targets = self.rows.fold_targets(first.svm, first.trial.fold)
        problems = targets.coding.problems(targets.values, targets.weights)
        if first.spec.random is not None:
            folds = folds_of(self.rows.X, targets, first.spec, self.operator, train)
            problems = problems.with_folds(folds)
        n_bytes = self.matrices.bytes_left / recorder.workers.n_threads
        settings = replace(first.spec.settings, cache_bytes=n_bytes, keeps_states=True)
        waiting: list[tuple[Fit, Machines]] = []
        for fit in fits:
            given, began = (problems, fit.spec.formulation, settings, start), time.perf_counter()
            if machines := recorder.attempt([fit.trial], solve, self.operator, *given):
                start = PathWarmStart(machines.states, fit.spec.formulation.C)
                waiting.append((fit, machines._replace(states=NO_STATES)))
            fit.trial.fit_time = time.perf_counter() - began
            n_values = len(test) * len(waiting) * len(problems.sizes)
            may_wait = recorder.study.scorer_only_predicts and n_values < BATCH_VALUES
            if waiting and (fit is fits[-1] or not may_wait):
                self._score(waiting, targets)
                waiting = []

    def _score(self, waiting: list[tuple[Fit, Machines]], targets: Targets) -> None:
        study, fold, began = self.recorder.study, waiting[0][0].trial.fold, time.perf_counter()
        if study.scorer_only_predicts:  # the fits have most vectors in common, so one pass serves
            every = Machines.join([machines for _, machines in waiting])
            support, matrix = every.matrix()
            test, workers = self.rows.folds[fold][1], self.recorder.workers
            sums = self.operator.matmat(support, weights_of(matrix), test, workers)
            sums += every.intercepts[:, None]
            inputs = [own.T.copy() for own in np.split(sums, len(waiting))]
            models = [_stand_in(*pair, targets) for pair in waiting]
        else:
            inputs = [take_items(study.X, study.folds[fold][1])] * len(waiting)
            models = [self._whole_model(*pair, targets) for pair in waiting]
        seconds = (time.perf_counter() - began) / len(waiting)
        for (fit, machines), model, X in zip(waiting, models, inputs, strict=True):
            fit.trial.score_time, fit.trial.converged = seconds, not machines.stops.any()
            self.recorder.attempt([fit.trial], self.recorder.score, fit.trial, model, X)

    def _whole_model(self, fit: Fit, machines: Machines, targets: Targets) -> object:
        train, place_of = self.rows.folds[fit.trial.fold][0], np.empty(len(targets.values), np.intp)
        place_of[train] = np.arange(len(train))
        own = machines._replace(
            support=place_of[machines.support], bounded=place_of[machines.bounded]
        )
        targets = Targets(targets.coding, targets.values[train], targets.weights[train])
        svm = with_model(
            fit.svm, assemble(self.rows.X[train], targets, fit.spec, own, self.operator.origin)
        )
        vars(svm).update(self.rows.facts)
        return self.rows.model_around(svm)


def _stand_in(fit: Fit, machines: Machines, targets: Targets) -> object:
    if not is_classifier(fit.svm):
        return StandInRegressor(targets.coding)
    return StandInClassifier(targets.coding.with_sigmoids(machines.sigmoids))
