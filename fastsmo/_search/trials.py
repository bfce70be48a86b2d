"""Candidates fitted and scored on folds, in an order that lets them share their work.

Trials on the same rows share those rows' dot products, and with the same kernel also its matrix.
Trials that differ only in C or nu form a path, on which each starts from the one before.
"""

import copy
import time
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import _safe_split

from fastsmo._estimators import validation
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.model import Trained
from fastsmo._models.progress import Progress
from fastsmo._models.reserve import stack
from fastsmo._models.seeds import Seeds
from fastsmo._search.held_out import HeldOut
from fastsmo._search.matrices import Matrices
from fastsmo._search.study import Item, Study, Trial, grouped, identity, last_step, prefix_of
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.kernel import KINDS, Kernel
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.workers import Workers


def run_trials(study: Study, trials: list[Trial], progress: Progress | None = None) -> list[Trial]:
    """Fills in the trials."""
    with Workers(study.n_jobs) as workers, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver terminated|No margin|The RBF kernel is")
        run = _Run(study, workers, progress or Progress())
        models = [(trial, study.model_for(trial.params)) for trial in trials]
        for group in grouped(models, lambda pair: _rows_key(*pair)):
            if _rows_key(*group[0]) is not None:
                run.attempt([trial for trial, _ in group], run.share_rows, group)
                continue
            for trial, _ in group:
                run.attempt([trial], run.fit_alone, trial)
    return trials


def _rows_key(trial: Trial, model: Any) -> Hashable:
    """Equal where the SVM sees the same rows, and None where nothing can be shared."""
    svm = last_step(model)
    # A subclass of Pipeline may resample its rows, and so has to run its own fit.
    is_plain = model is svm or type(model) is Pipeline
    if not (is_plain and isinstance(svm, KernelSVM) and str(svm.kernel) in KINDS):
        return None
    earlier = {k: v for k, v in trial.params.items() if not k.startswith(prefix_of(model))}
    return () if model is svm else (trial.fold, identity(earlier))


class _Rows(NamedTuple):
    """The rows that some trials train and test on, as the SVM sees them."""

    X: Matrix
    facts: dict[str, Any]  # what validation has learned of them
    folds: dict[int, tuple[NDArray, NDArray]]  # places in X
    steps: list[tuple[str, Any]]  # a pipeline's, with the earlier ones fitted

    def sorted_by(self, labels: NDArray) -> "_Rows":
        """With each class together, a pair of classes reads runs of the matrix, and not specks."""
        place_of = np.argsort(order := np.argsort(labels, kind="stable"))
        folds = {at: (place_of[train], place_of[test]) for at, (train, test) in self.folds.items()}
        return self._replace(X=self.X[order], folds=folds) if labels.max() > 1 else self


class _Fit(NamedTuple):
    trial: Trial
    svm: KernelSVM  # not fitted; a copy is
    kernel: Kernel

    def looseness(self) -> tuple[float, float]:
        """Rises from the most regularised model to the least."""
        return -getattr(self.svm, "nu", 0), getattr(self.svm, "C", 0)


@dataclass(frozen=True)
class _Run:
    study: Study
    workers: Workers
    progress: Progress

    def attempt(self, trials: list[Trial], work: Callable[..., Item], *given: Any) -> Item | None:
        """A failure is noted in the trials that it leaves without a score, and the others go on."""
        try:
            return work(*given)
        except Exception as error:
            self.workers.check()
            for trial in trials:
                if trial.test_scores is None and trial.error is None:
                    trial.error = f"{type(error).__name__}: {error}"
                    self.progress.finish()
            return None

    def fit_alone(self, trial: Trial) -> None:
        study, start, (train, test) = self.study, time.perf_counter(), self.study.folds[trial.fold]
        model = study.model_for(trial.params)
        name = f"{prefix_of(model)}sample_weight"
        given = {} if study.weights is None else {name: study.weights[train]}
        model.fit(*_safe_split(model, study.X, study.y, train), **given)
        trial.fit_time = time.perf_counter() - start
        study.score(trial, model, _safe_split(model, study.X, study.y, test, train)[0])
        self.progress.finish()

    def share_rows(self, group: list[tuple[Trial, Any]]) -> None:
        rows = self._prepare(*group[0])
        svms = [last_step(model) for _, model in group]
        # The folds behind probabilities follow the rows' order, which must then stay.
        if not rows.steps and is_classifier(svms[0]) and not any(svm.probability for svm in svms):
            rows = rows.sorted_by(validation.find_classes(np.ravel(self.study.y))[1])
        kernels: dict[Hashable, Kernel] = {}
        fits = [self.attempt([t], self._set_up, t, last_step(m), rows, kernels) for t, m in group]
        waiting = grouped(filter(None, fits), lambda fit: fit.kernel)
        if not waiting:
            return
        matrices = Matrices(rows.X, waiting[0][0].svm.cache_size * 2**20, self.workers)
        while waiting:
            matrices.start_wave()
            paths: list[tuple[Gram, list[_Fit]]] = []
            while waiting and not matrices.is_full:
                own = waiting.pop()
                trials = [fit.trial for fit in own]
                paths += self.attempt(trials, self._paths, own, len(group), rows, matrices) or []
            self.workers.map(lambda path: self._follow(*path, rows, matrices), paths)

    def _prepare(self, trial: Trial, model: Any) -> _Rows:
        study, svm, steps = self.study, copy.copy(last_step(model)), getattr(model, "steps", [])
        X, folds, before = study.X, dict(enumerate(study.folds)), set(vars(svm))
        if len(steps) > 1:
            (train, test), earlier = folds[trial.fold], model[:-1]
            fitted = earlier.fit_transform(_safe_indexing(X, train), _safe_indexing(study.y, train))
            held_out = earlier.transform(_safe_indexing(X, test))
            X = stack(
                [svm._training_rows(fitted), validation.check_rows(svm, held_out, reset=False)]
            )
            folds = {trial.fold: (np.arange(len(train)), len(train) + np.arange(len(test)))}
            steps = [*earlier.steps, steps[-1]]
        else:
            X = svm._training_rows(X)
        return _Rows(X, {k: v for k, v in vars(svm).items() if k not in before}, folds, steps)

    def _set_up(self, trial: Trial, svm: KernelSVM, rows: _Rows, kernels: dict) -> _Fit:
        validation.check_parameters(svm)
        svm.__dict__.update(rows.facts)
        by_fold = svm.gamma == "scale" and svm.kernel != "linear"
        key = svm.kernel, svm.gamma, svm.degree, svm.coef0, trial.fold if by_fold else None
        if key not in kernels:
            kernels[key] = svm._resolve_kernel(
                rows.X[rows.folds[trial.fold][0]] if by_fold else rows.X
            )
        return _Fit(trial, svm, kernels[key])  # type: ignore[arg-type]

    def _label(self, trial: Trial, svm: KernelSVM, rows: _Rows) -> tuple[NDArray, NDArray]:
        """Targets and weights for all the rows. Those outside the training fold weigh zero."""
        study, own, n_rows = self.study, rows.folds[trial.fold][0], rows.X.shape[0]
        train = study.folds[trial.fold][0]
        weights = None if study.weights is None else study.weights[train]
        weights = validation.check_weights(weights, len(own))
        own_targets = svm._learn_targets(_safe_indexing(study.y, train), weights)
        targets = np.zeros(n_rows, own_targets.dtype)
        targets[own] = own_targets
        return targets, np.bincount(own, weights, n_rows)

    def _sizes(self, fit: _Fit, rows: _Rows) -> NDArray:
        return fit.svm._tasks(*self._label(fit.trial, fit.svm, rows)).sizes

    def _paths(self, fits: list[_Fit], n_sharing: int, rows: _Rows, matrices: Matrices) -> list:
        found = (self.attempt([fit.trial], self._sizes, fit, rows) for fit in fits)
        if (sizes := next((own for own in found if own is not None), None)) is None:
            return []
        tol = min(fit.svm.tol for fit in fits)
        gram = matrices.gram(fits[0].kernel, np.tile(sizes, n_sharing), tol)
        return [(gram, path) for path in grouped(fits, lambda fit: fit.trial.path)]

    def _follow(self, gram: Gram, path: list[_Fit], rows: _Rows, matrices: Matrices) -> None:
        held_out, seeds = HeldOut(gram, rows.folds[path[0].trial.fold][1]), None
        for fit in sorted(path, key=_Fit.looseness):
            found = self.attempt([fit.trial], self._try, fit, held_out, seeds, rows, matrices)
            seeds = found or seeds

    def _try(
        self, fit: _Fit, held_out: HeldOut, seeds: Seeds | None, rows: _Rows, matrices: Matrices
    ) -> Seeds | None:
        study, trial, svm, start = self.study, fit.trial, copy.copy(fit.svm), time.perf_counter()
        targets, weights = self._label(trial, svm, rows)
        svm.cache_size, svm.n_jobs = matrices.bytes_left / 2**20 / self.workers.n_threads, 1
        tasks = svm._tasks(targets, weights)
        machines = svm._solve(
            held_out.gram, tasks, targets, weights, seeds, Progress(), keeps_outputs=True
        )
        kernel = None if study.scorer_only_predicts else fit.kernel
        svm._publish(Trained(rows.X, kernel, matrices.layout, targets, weights, machines))
        trial.fit_time, seeds = time.perf_counter() - start, svm._seeds()
        seeds = seeds and replace(seeds, outputs=machines.outputs)
        if kernel is None:
            study.score(trial, svm, held_out.stand_in(svm, machines))
        else:
            model = Pipeline([*rows.steps[:-1], (rows.steps[-1][0], svm)]) if rows.steps else svm
            study.score(trial, model, _safe_indexing(study.X, study.folds[trial.fold][1]))
        self.progress.finish()
        return seeds
