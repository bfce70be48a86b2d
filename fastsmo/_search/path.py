"""Trials on one fold that differ only in C or nu. Each starts from the one before."""

import copy
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.batches import BATCH_VALUES
from fastsmo._models.machines import NO_STATES, Machines
from fastsmo._models.model import Trained
from fastsmo._models.progress import Progress
from fastsmo._models.seeds import Trail
from fastsmo._search.held_out import sums_of, take_sums
from fastsmo._search.ledger import Ledger
from fastsmo._search.matrices import Matrices, Shared
from fastsmo._search.rows import SharedRows
from fastsmo._search.study import ALONG_PATH, Trial
from fastsmo._solvers.kernel import Kernel


class Fit(NamedTuple):
    trial: Trial
    svm: KernelSVM  # not fitted; a copy is
    kernel: Kernel

    def looseness(self) -> tuple[float, float]:
        """Rises from the most regularised model to the least."""
        return -getattr(self.svm, "nu", 0), getattr(self.svm, "C", 0)


class _Solved(NamedTuple):
    trial: Trial
    svm: KernelSVM
    machines: Machines


@dataclass(frozen=True)
class Path:
    fits: list[Fit]
    gram: Shared
    rows: SharedRows
    matrices: Matrices
    ledger: Ledger

    def follow(self) -> None:
        self.ledger.attempt([fit.trial for fit in self.fits], self._follow)

    def _follow(self) -> None:
        fits, ledger, trail = sorted(self.fits, key=Fit.looseness), self.ledger, None
        fold, taught = fits[0].trial.fold, copy.copy(fits[0].svm)
        labelled, n_held_out = self.rows.teach(taught, fold), len(self.rows.folds[fold][1])
        taught.cache_size = self.matrices.bytes_left / 2**20 / ledger.workers.n_threads
        taught.n_jobs = 1
        waiting: list[_Solved] = []
        for fit in fits:
            if solved := ledger.attempt([fit.trial], self._solve, fit, taught, trail, *labelled):
                trail = Trail(solved.machines.states, solved.svm._fitted_cost)
                waiting.append(solved._replace(machines=solved.machines._replace(states=NO_STATES)))
            n_values = n_held_out * sum(len(one.machines.intercepts) for one in waiting)
            may_wait = ledger.study.scorer_only_predicts and n_values < BATCH_VALUES
            if waiting and (fit is fits[-1] or not may_wait):
                self._score(waiting, fold)
                waiting = []

    def _solve(
        self, fit: Fit, taught: KernelSVM, trail: Trail | None, targets: NDArray, weights: NDArray
    ) -> _Solved:
        svm, start = copy.copy(taught), time.perf_counter()
        for name in vars(svm).keys() & ALONG_PATH:
            setattr(svm, name, getattr(fit.svm, name))
        tasks = svm._tasks(targets, weights)
        machines = svm._solve(
            self.gram, tasks, targets, weights, trail, Progress(), keeps_states=True
        )
        if self.ledger.study.scorer_only_predicts:
            take_sums(svm, machines)
        else:
            train, place_of = self.rows.folds[fit.trial.fold][0], np.empty(len(weights), np.intp)
            place_of[train], X = np.arange(len(train)), self.rows.X[train]
            own = machines._replace(
                support=place_of[machines.support], bounded=place_of[machines.bounded]
            )
            svm.shape_fit_, layout = X.shape, self.matrices.layout
            svm._publish(Trained(X, fit.kernel, layout, targets[train], weights[train], own))
        fit.trial.fit_time = time.perf_counter() - start
        return _Solved(fit.trial, svm, machines)

    def _score(self, waiting: list[_Solved], fold: int) -> None:
        study, start = self.ledger.study, time.perf_counter()
        if study.scorer_only_predicts:
            models = [one.svm for one in waiting]
            inputs = sums_of([one.machines for one in waiting], self.gram, self.rows.folds[fold][1])
        else:
            models = [self.rows.model_around(one.svm) for one in waiting]
            inputs = [_safe_indexing(study.X, study.folds[fold][1])] * len(waiting)
        seconds = (time.perf_counter() - start) / len(waiting)
        for (trial, _, _), model, X in zip(waiting, models, inputs, strict=True):
            trial.score_time = seconds
            self.ledger.attempt([trial], self.ledger.score, trial, model, X)
