"""Candidates fitted and scored on folds, in an order that lets them share their work.

Trials on the same rows share those rows' dot products, and with the same kernel also its matrix.
"""

import copy
import time
import warnings
from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import _safe_split

from fastsmo._estimators import validation
from fastsmo._estimators.classifiers import SVC, NuSVC
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._estimators.regressors import SVR, NuSVR
from fastsmo._models.progress import Progress
from fastsmo._models.training import limit_blocks
from fastsmo._search.ledger import Ledger
from fastsmo._search.matrices import Matrices
from fastsmo._search.path import Fit, Path
from fastsmo._search.rows import SharedRows
from fastsmo._search.study import Study, Trial, grouped, identity, last_step, prefix_of
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.workers import Workers


def run_trials(study: Study, trials: list[Trial], progress: Progress | None = None) -> list[Trial]:
    """Fills in the trials."""
    with Workers(study.n_jobs) as workers, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver terminated|No margin|The RBF kernel is|epsilon=")
        ledger = Ledger(study, workers, progress or Progress())
        pairs = []
        for own in grouped(trials, lambda trial: identity(trial.params)):
            model = study.model_for(own[0].params)
            pairs += [(trial, model) for trial in own]
        for group in grouped(pairs, lambda pair: _rows_key(*pair, study)):
            if _rows_key(*group[0], study) is not None:
                ledger.attempt([trial for trial, _ in group], _share_rows, group, ledger)
                continue
            for trial, _ in group:
                ledger.attempt([trial], _fit_alone, trial, ledger)
    return trials


def _rows_key(trial: Trial, model: Any, study: Study) -> Hashable:
    """Equal where the SVM sees the same rows, and None where nothing can be shared."""
    svm = last_step(model)
    # A subclass may resample or reweight its rows, and so has to run its own fit.
    is_plain = (model is svm or type(model) is Pipeline) and type(svm) in (SVC, NuSVC, SVR, NuSVR)
    if not (is_plain and _has_one_optimum(svm) and study.weights_for(model)[0]):
        return None
    train = study.folds[trial.fold][0]
    # The folds behind probabilities follow the rows' order, which sharing would undo.
    if getattr(svm, "probability", False) and (train[1:] <= train[:-1]).any():
        return None
    if not study.scorer_only_predicts and np.bincount(train).max() > 1:
        return None  # a scorer could tell a row that is listed twice from one of twice the weight
    earlier = {k: v for k, v in trial.params.items() if not k.startswith(prefix_of(model))}
    return () if model is svm else (trial.fold, identity(earlier))


def _has_one_optimum(svm: KernelSVM) -> bool:
    """With other kernels, a seed or a rounding error can lead to another model than `fit` gives."""
    if (kernel := str(svm.kernel)) == "poly":
        return isinstance(svm.coef0, Real) and svm.coef0 >= 0
    return kernel in ("linear", "rbf")


def _fit_alone(trial: Trial, ledger: Ledger) -> None:
    study, start, (train, test) = ledger.study, time.perf_counter(), ledger.study.folds[trial.fold]
    model = study.model_for(trial.params)
    given = study.sliced(study.fit_params, train)
    model.fit(*_safe_split(model, study.X, study.y, train), **given)
    trial.fit_time = time.perf_counter() - start
    ledger.score(trial, model, _safe_split(model, study.X, study.y, test, train)[0])


def _share_rows(group: list[tuple[Trial, Any]], ledger: Ledger) -> None:
    rows = SharedRows.of(ledger.study, group[0][0].fold, group[0][1])
    svms = [last_step(model) for _, model in group]
    if not rows.steps and is_classifier(svms[0]) and not any(svm.probability for svm in svms):
        rows = rows.sorted_by_class()  # with probabilities, the order must stay
    kernels: dict[Hashable, Kernel] = {}
    fits = [ledger.attempt([t], _set_up, t, last_step(model), rows, kernels) for t, model in group]
    waiting = grouped(filter(None, fits), lambda fit: fit.kernel)
    if not waiting:
        return
    matrices = Matrices(rows.X, len(waiting), waiting[0][0].svm.cache_size * 2**20, ledger.workers)
    while waiting:
        matrices.start_wave()
        paths: list[Path] = []
        while waiting and not matrices.is_full:
            own = waiting.pop()
            trials = [fit.trial for fit in own]
            paths += ledger.attempt(trials, _paths, own, len(group), rows, matrices, ledger) or []
        limit_blocks(
            ledger.workers, 2 * rows.X.shape[0], matrices.bytes_left + matrices.n_bytes / 4
        )
        ledger.workers.map(Path.follow, paths)


def _set_up(trial: Trial, svm: KernelSVM, rows: SharedRows, kernels: dict) -> Fit:
    validation.check_parameters(svm)
    by_fold = svm.gamma == "scale" and svm.kernel != "linear"
    key = svm.kernel, svm.gamma, svm.degree, svm.coef0, trial.fold if by_fold else None
    if key not in kernels:
        kernels[key] = svm._resolve_kernel(rows.X[rows.folds[trial.fold][0]] if by_fold else rows.X)
    return Fit(trial, svm, kernels[key])


def _paths(
    fits: list[Fit], n_sharing: int, rows: SharedRows, matrices: Matrices, ledger: Ledger
) -> list[Path]:
    """The paths of one kernel, with a matrix that suits problems of their size."""
    found = (ledger.attempt([fit.trial], _sizes, fit, rows) for fit in fits)
    if (sizes := next((own for own in found if own is not None), None)) is None:
        return []
    tol = min(fit.svm.tol for fit in fits)
    gram = matrices.gram(fits[0].kernel, np.tile(sizes, n_sharing), tol)
    paths = grouped(fits, lambda fit: fit.trial.path)
    return [Path(own, gram, rows, matrices, ledger) for own in paths]


def _sizes(fit: Fit, rows: SharedRows) -> NDArray:
    svm = copy.copy(fit.svm)
    return svm._tasks(*rows.teach(svm, fit.trial.fold)).sizes
