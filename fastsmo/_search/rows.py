"""The rows that some trials train and test on, as the SVM sees them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from fastsmo._estimators import validation
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.reserve import stack
from fastsmo._search.study import Study, last_step
from fastsmo._solvers.matrix import Matrix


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
            fitted = earlier.fit_transform(_safe_indexing(X, train), _safe_indexing(study.y, train))
            held_out = earlier.transform(_safe_indexing(X, test))
            X = stack(
                [svm._training_rows(fitted), validation.check_rows(svm, held_out, reset=False)]
            )
            folds = {fold: (np.arange(len(train)), len(train) + np.arange(len(test)))}
            steps = [*earlier.steps, steps[-1]]
        else:
            X = svm._training_rows(X)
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

    def teach(self, svm: KernelSVM, fold: int) -> tuple[NDArray, NDArray]:
        """Shows `svm` the fold's targets. Returns all rows' targets, and weights: 0 outside it."""
        study, own, n_rows = self.study, self.folds[fold][0], self.X.shape[0]
        train = study.folds[fold][0]
        weights = study.sliced({"weights": self.weights}, train)["weights"]
        weights = validation.check_weights(weights, len(own))
        svm.__dict__.update(self.facts)
        own_targets = svm._learn_targets(_safe_indexing(study.y, train), weights)
        targets = np.zeros(n_rows, own_targets.dtype)
        targets[own] = own_targets
        return targets, np.bincount(own, weights, n_rows)

    def model_around(self, svm: KernelSVM) -> Any:
        return Pipeline([*self.steps[:-1], (self.steps[-1][0], svm)]) if self.steps else svm
