"""Candidates fitted and scored on folds, in an order that lets them share their work.

Trials on the same rows share those rows' dot products. Trials with the same kernel share its matrix.
Trials that differ only in C or nu form a path, on which each starts from the one before.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import _safe_split

from fastsmo._estimators import validation
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.progress import Progress
from fastsmo._search.matrices import Matrices
from fastsmo._solvers.gram import Gram
from fastsmo._solvers.kernel import KINDS, Kernel
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.workers import Workers

Item = TypeVar("Item")
ALONG_PATH = ("C", "nu")


@dataclass
class Trial:
    """One candidate on one fold, and what came of it."""

    params: dict[str, Any]
    fold: int
    test_scores: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    error: str | None = None
    converged: bool = True


@dataclass(frozen=True)
class Study:
    """What all trials have in common. It travels to other processes."""

    estimator: Any
    X: Any
    y: Any
    weights: NDArray | None
    folds: list[tuple[NDArray, NDArray]]
    scorer: Callable[..., Any]
    score_weights: NDArray | None
    scores_last_step: bool  # the scorer only predicts, so earlier steps need not run again for it
    n_jobs: int | None

    def run(self, trials: list[Trial], progress: Progress | None = None) -> list[Trial]:
        """Fills in the trials."""
        with Workers(self.n_jobs) as workers, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solver terminated|No margin|The RBF kernel is")
            run = _Run(self, workers, progress or Progress())
            for group in grouped(trials, lambda trial: self._rows_key(trial)):
                run.attempt(group, run.on_rows, group)
        return trials

    def model_for(self, trial: Trial) -> Any:
        return clone(self.estimator).set_params(**clone(trial.params, safe=False))

    def _rows_key(self, trial: Trial) -> Hashable:
        if not isinstance(self.estimator, Pipeline):
            kernel = trial.params.get("kernel", self.estimator.kernel)
            return () if _is_built_in(kernel) else (trial.fold, id(kernel))
        last = self.estimator.steps[-1][0]
        earlier = {k: v for k, v in trial.params.items() if not k.startswith(f"{last}__")}
        return (
            trial.fold,
            identity(earlier),
            id(trial.params.get(f"{last}__kernel"))
            * (not _is_built_in(trial.params.get(f"{last}__kernel", "rbf"))),
        )


def last_step(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def identity(params: dict[str, Any], without: Sequence[str] = ()) -> Hashable:
    """Equal for equal settings. Objects count as equal only to themselves."""
    return tuple(
        (name, value if isinstance(value, str | int | float | None) else id(value))
        for name, value in sorted(params.items())
        if name.rpartition("__")[2] not in without
    )


def _is_built_in(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel in KINDS


@dataclass
class _Rows:
    """The rows that some trials train on, as their last step sees them."""

    X: Matrix
    facts: dict[str, Any]  # what validation has learned of them
    steps: list[tuple[str, Any]]  # the fitted earlier steps, with the last step's name
    trains: dict[int, NDArray]  # by fold: places in X
    tests: dict[int, Any] = field(default_factory=dict)  # by fold: what the scorer gets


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

    def on_rows(self, trials: list[Trial]) -> None:
        first = self.study.model_for(trials[0])
        svm = last_step(first)
        # A subclass of Pipeline may resample its rows, and so has to run its own fit.
        is_plain = type(first) is Pipeline or first is svm
        if not (is_plain and isinstance(svm, KernelSVM) and _is_built_in(svm.kernel)):
            for trial in trials:
                self.attempt([trial], self._on_its_own, trial)
            return
        rows, kernels = self._prepare(first, trials), {}
        models = [(t, m) for t in trials if (m := self.attempt([t], self._model, t, rows, kernels))]
        by_kernel = grouped(models, lambda pair: pair[1][1])
        # Threads share a kernel's matrix if it has paths for them all, and else take one each.
        is_shared = len(grouped(by_kernel[0], _path_key)) > 1 if by_kernel else True
        n_at_once = 1 if is_shared else self.workers.n_threads
        matrices = Matrices(rows.X, svm.cache_size * 2**20, n_at_once, self.workers)

        def on_kernel(group: list) -> None:
            self.attempt([trial for trial, _ in group], self._on_kernel, group, rows, matrices)

        self.workers.map(on_kernel, by_kernel, in_turn=is_shared)

    def _prepare(self, model: Any, trials: list[Trial]) -> _Rows:
        study, svm, folds = self.study, last_step(model), sorted({trial.fold for trial in trials})
        X, steps = study.X, []
        trains = {fold: study.folds[fold][0] for fold in folds}
        tests = {fold: _safe_indexing(X, study.folds[fold][1]) for fold in folds}
        if model is not svm:
            (fold,), steps = folds, model.steps
            X = _safe_indexing(X, trains[fold])
            if len(model) > 1:
                earlier = model[:-1]
                X = earlier.fit_transform(X, _safe_indexing(study.y, trains[fold]))
                steps = [*earlier.steps, model.steps[-1]]
                tests[fold] = (
                    earlier.transform(tests[fold]) if study.scores_last_step else tests[fold]
                )
            trains[fold] = np.arange(len(trains[fold]))
        before = set(vars(svm))
        X = svm._training_rows(X)
        return _Rows(
            X, {k: v for k, v in vars(svm).items() if k not in before}, steps, trains, tests
        )

    def _model(self, trial: Trial, rows: _Rows, kernels: dict) -> tuple[KernelSVM, Kernel]:
        svm = last_step(self.study.model_for(trial))
        validation.check_parameters(svm)
        vars(svm).update(rows.facts)
        by_fold = svm.gamma == "scale" and svm.kernel != "linear"
        key = svm.kernel, svm.gamma, svm.degree, svm.coef0, trial.fold if by_fold else None
        if key not in kernels:
            kernels[key] = svm._resolve_kernel(
                rows.X[rows.trains[trial.fold]] if by_fold else rows.X
            )
        return svm, kernels[key]

    def _on_kernel(self, group: list, rows: _Rows, matrices: Matrices) -> None:
        gram, paths = None, grouped(group, _path_key)
        for trial, (svm, kernel) in group:  # any trial that can be set up shows the problems' sizes
            if gram is None and (labelled := self.attempt([trial], self._label, trial, svm, rows)):
                gram = matrices.gram(
                    kernel, svm._tasks(*labelled), min(m.tol for _, (m, _) in group)
                )
        n_at_once = matrices.n_at_once * min(len(paths), self.workers.n_threads)

        def follow(path: list) -> None:
            last = None
            for trial, (svm, kernel) in sorted(path, key=_place_on_path):
                svm.cache_size /= n_at_once
                given = trial, svm, kernel, gram, last, rows, matrices
                last = self.attempt([trial], self._fit_and_score, *given) or last

        if gram is not None:
            self.workers.map(follow, paths)

    def _label(self, trial: Trial, svm: KernelSVM, rows: _Rows) -> tuple[NDArray, NDArray]:
        """Targets and weights for all the rows. Those outside the fold's training set weigh zero."""
        study, own, n_rows = self.study, rows.trains[trial.fold], rows.X.shape[0]
        train = study.folds[trial.fold][0]
        weights = None if study.weights is None else study.weights[train]
        weights = validation.check_weights(weights, len(own))
        own_targets = svm._learn_targets(_safe_indexing(study.y, train), weights)
        targets = np.zeros(n_rows, own_targets.dtype)
        targets[own] = own_targets
        return targets, np.bincount(own, weights, n_rows)

    def _fit_and_score(
        self,
        trial: Trial,
        svm: KernelSVM,
        kernel: Kernel,
        gram: Gram,
        last: Any,
        rows: _Rows,
        matrices: Matrices,
    ) -> Any:
        """Returns the seeds for the next trial on the path."""
        start = time.perf_counter()
        targets, weights = self._label(trial, svm, rows)
        machines = svm._solve(
            gram, svm._tasks(targets, weights), targets, weights, last, Progress()
        )
        svm._publish(rows.X, kernel, matrices.layout, machines, targets, weights)
        trial.fit_time, svm.n_jobs = time.perf_counter() - start, 1
        model = svm
        if rows.steps and not self.study.scores_last_step:
            model = Pipeline([*rows.steps[:-1], (rows.steps[-1][0], svm)])
        self._score(trial, model, rows.tests[trial.fold])
        seeds = svm._seeds()
        del svm._model, svm.support_vectors_  # or all the trials' vectors would pile up
        return seeds

    def _on_its_own(self, trial: Trial) -> None:
        """An ordinary fit, for kernels that are not built in and for other estimators."""
        study, start = self.study, time.perf_counter()
        model, (train, test) = study.model_for(trial), study.folds[trial.fold]
        name = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        given = {} if study.weights is None else {f"{name}sample_weight": study.weights[train]}
        model.fit(*_safe_split(model, study.X, study.y, train), **given)
        trial.fit_time = time.perf_counter() - start
        self._score(trial, model, _safe_split(model, study.X, study.y, test, train)[0])

    def _score(self, trial: Trial, model: Any, X: Any) -> None:
        study, start = self.study, time.perf_counter()
        test = study.folds[trial.fold][1]
        given = {} if study.score_weights is None else {"sample_weight": study.score_weights[test]}
        trial.test_scores = study.scorer(model, X, _safe_indexing(study.y, test), **given)
        trial.score_time = time.perf_counter() - start
        trial.converged = not getattr(last_step(model), "fit_status_", 0)
        self.progress.finish()


def _path_key(pair: tuple[Trial, Any]) -> Hashable:
    return pair[0].fold, identity(pair[0].params, without=ALONG_PATH)


def _place_on_path(pair: tuple[Trial, Any]) -> tuple[float, float]:
    """From the most regularised model to the least."""
    svm = pair[1][0]
    return -getattr(svm, "nu", 0), getattr(svm, "C", 0)
