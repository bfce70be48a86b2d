"""What `diagnose` measures on a linear estimator, which keeps no duals."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmo._estimators.base import model_of, rows_for, specification_of, targets_for
from fastsmo._estimators.validation import check_weights
from fastsmo._inspection.measurements import (
    Measurements,
    Optimality,
    largest_share,
    training_targets,
)
from fastsmo._matrix import as_dense
from fastsmo._solvers.linear.loss import Stopping
from fastsmo._threads import Workers
from fastsmo.kernels import Kernel, Linear

ON_MARGIN = 1e-3  # of the margin, or of the targets' spread
REFIT = Stopping(tol=1e-7, max_iter=2000)


class LinearMeasurements(Measurements):
    """Its gaps are the distance of the objective from that of a much tighter fit."""

    @classmethod
    def of(cls, svm: Any, X: Any, y: Any, sample_weight: Any, workers: Workers) -> Measurements:
        X = rows_for(svm, X, reset=False)
        weights = check_weights(sample_weight, X.shape[0])
        operator = Linear().exact_operator(X, 0, workers)
        return cls(
            svm, model_of(svm), X, training_targets(svm, y, weights), weights, operator, workers
        )

    @property
    def kernel(self) -> Kernel:
        return Linear()

    @property
    def tol(self) -> float:
        return self.svm.tol

    @property
    def violations(self) -> dict[str, int]:
        return {}

    @property
    def machine_names(self) -> list[str]:
        return self.model.coding.machine_names()

    @property
    def bounded(self) -> NDArray:
        worst = self._losses.max(axis=0)
        return worst[worst >= -ON_MARGIN] > ON_MARGIN

    @cached_property
    def machines(self) -> list[Optimality]:
        spec = replace(specification_of(self.svm, self.workers), stopping=REFIT, title="")
        y = self.targets if self.model.coding.is_regression else self.svm.classes_[self.targets]
        targets = targets_for(self.svm, y, self.weights)
        (rows, design), start = spec.design(self.X, targets), spec.solved(self.model)
        best = spec.solve(design, targets.take(rows), start, self.X, rows)[0]
        losses = (make() for make in spec.losses(design, targets.take(rows)))
        ours, least = np.transpose(
            [
                [loss.objective(own, is_l1=spec.is_l1) for own in pair]
                for loss, *pair in zip(losses, start.weights, best.weights, strict=True)
            ]
        )
        gaps = np.resize(np.maximum(ours - least, 0.0), len(self._losses))
        shares = gaps / np.resize(np.where(ours, ours, 1.0), len(gaps))
        norms = np.square(as_dense(self.model.decision.coef)).sum(axis=1)
        n_free = (np.abs(self._losses) <= ON_MARGIN).sum(axis=1)
        n_bounded = (self._losses > ON_MARGIN).sum(axis=1)
        figures = zip(shares, gaps, norms, n_free, n_bounded, self._values.std(axis=1), strict=True)
        return [Optimality._make([share, 0, 0, *rest, len(rows)]) for share, *rest in figures]

    @cached_property
    def predictions(self) -> NDArray:
        return self._predict(self.model, self.X)

    def truncated_score(self, share: float) -> float:
        fewer = replace(self.model.decision, coef=largest_share(self.model.decision.coef, share))
        return self.score(self._predict(replace(self.model, decision=fewer), self.X))

    @cached_property
    def _values(self) -> NDArray:
        return self.model.decision.decisions(self.X, self.workers).exact()[:, self.weights > 0]

    @cached_property
    def _losses(self) -> NDArray:
        """(machines, rows): how far each row is within the margin, or outside the tube."""
        values, targets = self._values, self.targets[self.weights > 0]
        if self.model.coding.is_regression:
            return (np.abs(values - targets) - self.svm.epsilon) / self.target_spread
        is_own = targets == (np.arange(len(values))[:, None] if len(values) > 1 else 1)
        if self.svm.multi_class == "crammer_singer" and len(values) > 1:
            return np.where(is_own, -1.0, 1 + values - (values * is_own).sum(axis=0))
        return 1 - np.where(is_own, values, -values)
