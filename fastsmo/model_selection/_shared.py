"""What trials share: their rows as the SVM sees them, and those rows' kernel matrices."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastsmo._estimators import validation
from fastsmo._estimators.base import rows_for, targets_for
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._matrix import Matrix, stack
from fastsmo._operators.base import Operator
from fastsmo._sklearn import take_items
from fastsmo._threads import Workers
from fastsmo._training.codings import Targets
from fastsmo._training.fit import Specification
from fastsmo.model_selection._study import Study, last_step


class SharedRows(NamedTuple):
    study: Study
    X: Matrix
    facts: dict[str, Any]  # what validation has learned of them
    folds: dict[int, tuple[NDArray, NDArray]]  # places in X
    steps: list[tuple[str, Any]]  # a pipeline's, with the earlier ones fitted
    weights: Any  # of the study's rows

    @classmethod
    def of(cls, study: Study, fold: int, model: Any) -> "SharedRows":
        """All folds' rows; or that one's, if a pipeline's earlier steps learn from it."""
        svm, steps = last_step(model := clone(model)), getattr(model, "steps", [])
        weights = study.weights_for(model)[1]
        X, folds, before = study.X, dict(enumerate(study.folds)), set(vars(svm))
        if len(steps) > 1:
            (train, test), earlier = folds[fold], model[:-1]
            fitted = earlier.fit_transform(take_items(X, train), take_items(study.y, train))
            fitted = rows_for(svm, fitted, reset=True)
            held_out = earlier.transform(take_items(X, test))
            X = stack([fitted, validation.check_rows(svm, held_out, reset=False)])
            folds = {fold: (np.arange(len(train)), len(train) + np.arange(len(test)))}
            steps = [*earlier.steps, steps[-1]]
        else:
            X = rows_for(svm, X, reset=True)
        facts = {name: value for name, value in vars(svm).items() if name not in before}
        return cls(study, X, facts, folds, steps, weights)

    def sorted_by_class(self) -> "SharedRows":
        """In order of class and then of fold, a pair of classes reads runs of the matrix."""
        classes, labels = validation.find_classes(np.ravel(self.study.y))
        if len(classes) <= 2:
            return self
        fold_of = np.zeros(len(labels), np.intp)
        for fold, (_, test) in self.folds.items():
            fold_of[test] = fold
        place_of = np.argsort(order := np.lexsort([fold_of, labels]))
        folds = {at: (place_of[train], place_of[test]) for at, (train, test) in self.folds.items()}
        return self._replace(X=self.X[order], folds=folds)

    def fold_targets(self, svm: KernelSVM, fold: int) -> Targets:
        """For all rows, with weights of zero outside the fold."""
        study, own, n_rows = self.study, self.folds[fold][0], self.X.shape[0]
        train = study.folds[fold][0]
        weights = study.sliced({"weights": self.weights}, train)["weights"]
        weights = validation.check_weights(weights, len(own))
        coding, own_values, _ = targets_for(svm, take_items(study.y, train), weights)
        values = np.zeros(n_rows, own_values.dtype)
        values[own] = own_values
        return Targets(coding, values, np.bincount(own, weights, n_rows))

    def model_around(self, svm: KernelSVM) -> Any:
        return Pipeline([*self.steps[:-1], (self.steps[-1][0], svm)]) if self.steps else svm


class Matrices:
    """Hands out kernel matrices of `X` in waves. Those of one wave take `n_bytes` at most."""

    def __init__(self, X: Matrix, n_kernels: int, n_bytes: float, workers: Workers) -> None:
        self.X, self.workers, self.n_bytes, self.bytes_left = X, workers, n_bytes, n_bytes
        self.is_full = False  # whether the wave is
        self._n_to_come, self._n_made = n_kernels, 0
        self._memo: dict = {}
        self._memo_bytes = 0

    def start_wave(self) -> None:
        self.bytes_left = self.n_bytes - self._memo_bytes
        self.is_full, self._n_made = False, 0

    def operator(self, spec: Specification, sizes: NDArray) -> Operator:
        """The matrix for all the problems to come, which have these numbers of rows."""
        self._n_to_come, self._n_made = self._n_to_come - 1, self._n_made + 1
        operator = spec.operator(self.X, sizes)
        has_enough = self._n_made >= 2 * self.workers.n_threads  # each holds a copy of X
        if not 0 < (size := operator.bytes_to_store) <= self.bytes_left:
            self.is_full = operator.is_expensive or has_enough
            return operator
        may_share = self._memo or (self._n_to_come and 2 * size <= self.bytes_left)
        operator = operator.stored(self.workers, self._memo if may_share else None)
        self.bytes_left -= size
        if self._memo and not self._memo_bytes:
            self._memo_bytes, self.bytes_left = size, self.bytes_left - size
        self.is_full = self.bytes_left < size or has_enough
        return operator
