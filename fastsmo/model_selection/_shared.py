"""What trials share: their rows as the SVM sees them, and those rows' kernel matrices."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastsmo._estimators import validation
from fastsmo._estimators.base import SVM, Classifier, rows_for, targets_for, with_model
from fastsmo._matrix import Matrix, stack
from fastsmo._operators.base import Operator
from fastsmo._planner import bytes_worth_storing
from fastsmo._sklearn import take_items
from fastsmo._threads import Workers
from fastsmo._training.codings import Targets
from fastsmo._training.fit import Specification
from fastsmo._training.model import Model
from fastsmo.model_selection._study import Fold, Study, last_step


class SharedRows(NamedTuple):
    study: Study
    X: Matrix
    facts: dict[str, Any]  # what validation has learned of them
    steps: list[tuple[str, Any]]  # a pipeline's, with the earlier ones fitted
    weights: Any  # of the study's rows
    labels: dict[int, validation.EncodedLabels | None]  # of each y that the folds have, by its id
    place_of: NDArray | None = None  # each of the study's rows in X, if they were sorted

    @classmethod
    def of(cls, study: Study, fold: int, model: Any) -> "SharedRows":
        """All folds' rows; or that one's, if a pipeline's earlier steps learn from it."""
        svm, steps = last_step(model := clone(model)), getattr(model, "steps", [])
        weights, X, before = study.weights_for(model)[1], study.X, set(vars(svm))
        if len(steps) > 1:
            (train, _, y), earlier = study.folds[fold], model[:-1]
            fitted = earlier.fit_transform(take_items(X, train), take_items(y, train))
            parts, steps = [rows_for(svm, fitted, reset=True)], [*earlier.steps, steps[-1]]
            for rows in study.scored_rows(fold):  # `fit_transform` may differ from `transform`
                transformed = earlier.transform(take_items(X, rows))
                parts.append(validation.check_rows(svm, transformed, reset=False))
            X = stack(parts)
        else:
            X = rows_for(svm, X, reset=True)
        facts = {name: value for name, value in vars(svm).items() if name not in before}
        return cls(study, X, facts, steps, weights, {})

    def sorted_by_class(self) -> "SharedRows":
        """In order of class and then of fold, a pair of classes reads runs of the matrix."""
        folds, y = self.study.folds, self.study.folds[0].y
        if validation.has_columns(y) or any(fold.y is not y for fold in folds):
            return self
        classes, labels = validation.find_classes(np.ravel(y))
        if len(classes) <= 2:
            return self
        fold_of = np.zeros(len(labels), np.intp)
        for at, fold in enumerate(folds):
            fold_of[fold.test] = at
        order = np.lexsort([fold_of, labels])
        return self._replace(X=self.X[order], place_of=np.argsort(order))

    def training(self, fold: Fold) -> NDArray:
        """The places in X of a fold's training rows."""
        return np.arange(len(fold.train)) if len(self.steps) > 1 else self._places(fold.train)

    def scored(self, fold: int) -> list[NDArray]:
        """The same for the study's `scored_rows`."""
        if len(self.steps) <= 1:
            return [*map(self._places, self.study.scored_rows(fold))]
        train, test, _ = self.study.folds[fold]
        places = np.arange(len(train), self.X.shape[0])
        return np.split(places, [len(test)])[: 1 + self.study.scores_training]

    def own_targets(self, svm: SVM, fold: Fold) -> Targets:
        """Of the fold's training rows."""
        weights = self.weights
        if weights is not None:
            weights = self.study.sliced({"weights": weights}, fold.train)["weights"]
        weights = validation.check_weights(weights, len(fold.train))
        if id(fold.y) not in self.labels:
            self.labels[id(fold.y)] = _labels(svm, fold.y)
        if (labels := self.labels[id(fold.y)]) is None:
            return targets_for(svm, take_items(fold.y, fold.train), weights)
        return targets_for(svm, labels.take(fold.train), weights)

    def fold_targets(self, svm: SVM, fold: Fold) -> Targets:
        """For all rows, with weights of zero outside the fold."""
        (coding, own_values, weights), own = self.own_targets(svm, fold), self.training(fold)
        values = np.zeros((self.X.shape[0], *own_values.shape[1:]), own_values.dtype)
        values[own] = own_values
        return Targets(coding, values, np.bincount(own, weights, len(values)))

    def whole_model(self, svm: SVM, model: Model) -> Any:
        """The estimator, or its pipeline, as `fit` would have left it."""
        vars(svm := with_model(svm, model)).update(self.facts)
        return Pipeline([*self.steps[:-1], (self.steps[-1][0], svm)]) if self.steps else svm

    def given_rows(self, fold: int) -> list[Any]:
        """What a whole model takes for the study's `scored_rows`."""
        return [take_items(self.study.X, rows) for rows in self.study.scored_rows(fold)]

    def _places(self, rows: NDArray) -> NDArray:
        return rows if self.place_of is None else self.place_of[rows]


def _labels(svm: SVM, y: Any) -> validation.EncodedLabels | None:
    """None unless y is one column of classes."""
    with suppress(ValueError, TypeError):  # each fold's own check will name the fault
        if isinstance(svm, Classifier) and not validation.has_columns(y):
            return validation.find_classes(validation.check_targets(svm, y, len(y), None))
    return None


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

    def operator(self, spec: Specification, sizes: NDArray, n_fits: int) -> Operator:
        """The matrix for `n_fits` of the problems to come, which have these numbers of rows."""
        self._n_to_come, self._n_made = self._n_to_come - 1, self._n_made + 1
        operator = spec.operator(self.X, sizes)
        has_enough = self._n_made >= 2 * self.workers.n_threads  # each holds a copy of X
        if not 0 < (size := bytes_worth_storing(operator, n_fits)) <= self.bytes_left:
            self.is_full = operator.is_expensive or has_enough
            return operator
        may_share = self._memo or (self._n_to_come and 2 * size <= self.bytes_left)
        operator = operator.stored(self.workers, self._memo if may_share else None)
        self.bytes_left -= size
        if self._memo and not self._memo_bytes:
            self._memo_bytes, self.bytes_left = size, self.bytes_left - size
        self.is_full = self.bytes_left < size or has_enough
        return operator
