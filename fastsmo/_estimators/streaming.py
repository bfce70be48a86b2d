"""`partial_fit`: learning from batches, in memory that follows the model and not the stream."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from fastsmo._estimators import validation
from fastsmo._estimators.kernel_base import KernelSVM
from fastsmo._models.gamma import Moments
from fastsmo._models.model import Trained
from fastsmo._models.reserve import Kept, choose_reserve, stack
from fastsmo._models.seeds import Seeds
from fastsmo._solvers.kernel import Kernel
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.workers import Workers


def _has_built_in_kernel(estimator: KernelSVM) -> bool:
    if callable(estimator.kernel) or estimator.kernel == "precomputed":
        raise AttributeError("partial_fit needs a built-in kernel, as it keeps some of the rows")
    return True


class Streaming(KernelSVM):
    """Each batch is trained together with the rows that were kept, from the last solution."""

    _kept: Kept | None = None  # None where the vectors' targets are unknown
    _reserve: Matrix
    _moments: Moments | None = None  # of all the rows so far
    _counts: NDArray | float = 1.0  # during a batch: how many rows each training row stands for

    @available_if(_has_built_in_kernel)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch of rows, after `fit` or earlier batches.

        The model keeps its support vectors and a bounded reserve, and forgets the other rows. It
        is exact for the rows that it kept, and so close to one fit on them all. ``gamma="scale"``
        follows all the rows so far, and `support_` counts rows from the start of the stream.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Any batch may lack classes.
        classes : array-like of shape (n_classes,), default=None
            All the labels to come. A classifier needs them with its first batch.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
            The updated estimator. A bad batch raises, and leaves it as it was.
        """
        validation.check_parameters(self)
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers:
            is_first = not self.__sklearn_is_fitted__()
            X = validation.check_rows(self, X, reset=is_first)
            weights = validation.check_weights(sample_weight, n_rows := X.shape[0])
            n_seen = 0 if is_first else self.shape_fit_[0]
            targets = self._batch_targets(y, classes, n_rows)
            rows = Kept(targets, weights, np.ones(n_rows), n_seen + np.arange(n_rows))
            moments, seeds = Moments.of(X), None
            if not is_first:
                self._check_same_kernel()
                model, rows = self._model, self._recall().join(rows)
                moments = self._earlier_moments().join(moments)
                X = stack([model.vectors, self._reserve, X])
                seeds = Seeds(np.arange(len(model.support)), model.coefficients, self._fitted_cost)
            kernel = self._resolve_kernel(X, moments)
            self._counts = rows.counts
            self._rebalance(rows)
            self._train(X, kernel, rows.targets, rows.weights * rows.counts, workers, seeds)
            del self._counts
            kept, model = self._recall(), self._model
            self._kept = kept._replace(positions=rows.positions[kept.positions])
            self._adopt(replace(model, support=rows.positions[model.support]))
            self.shape_fit_ = (n_seen + n_rows, X.shape[1])
        return self

    @abstractmethod
    def _batch_targets(self, y: Any, classes: ArrayLike | None, n_rows: int) -> NDArray: ...

    def _rebalance(self, rows: Kept) -> None:
        """Brings what depends on the whole stream up to date."""

    def _resolve_kernel(self, X: Matrix, moments: Moments | None = None) -> Kernel | None:
        if self.gamma == "scale" and self.kernel in ("rbf", "poly", "sigmoid"):
            moments = moments or Moments.of(X)
        self._moments = moments
        return super()._resolve_kernel(X, moments)

    def _earlier_moments(self) -> Moments:
        """Where a fit has not measured them, the kept rows stand in for all."""
        if self._moments:
            return self._moments
        kept = stack([self._model.vectors, self._reserve])
        _, mean, variance = Moments.of(kept) if kept.shape[0] else Moments(0.0, 0.0, 0.0)
        return Moments(float(self.shape_fit_[0] * self.n_features_in_), mean, variance)

    def _check_same_kernel(self) -> None:
        kernel = self._model.kernel
        if kernel is None or kernel.name != self.kernel:
            raise ValueError("The kernel has changed since the model was fitted. Call fit.")

    def _recall(self) -> Kept:
        if self._kept is None:
            raise ValueError("A compressed or imported model cannot learn any more. Call fit.")
        return self._kept

    def _publish(self, trained: Trained) -> None:
        super()._publish(trained)
        targets, weights = trained.targets, trained.weights
        support, counts = self._model.support, np.broadcast_to(self._counts, len(weights))
        is_spare = (weights > 0) & self._wants_reserve()
        is_spare[support] = False
        spare, reserve_counts = is_spare.nonzero()[0], np.zeros(0)
        if len(spare):
            labels = targets[spare] if hasattr(self, "classes_") else np.zeros(len(spare))
            n_vectors = len(support) if np.all(getattr(self, "_live", True)) else 0
            chosen, reserve_counts = choose_reserve(labels, counts[spare], n_vectors)
            spare = spare[chosen]
        rows = np.concatenate([support, spare])
        self._kept = Kept(
            targets[rows],
            weights[rows] / counts[rows],
            np.concatenate([counts[support], reserve_counts]),
            rows,
        )
        self._reserve = self._model.vectors
        if trained.kernel:
            self._reserve = trained.X[spare].astype(float, copy=False)

    def _wants_reserve(self) -> bool:
        """A plain `fit` keeps one only where later batches could not do without it."""
        is_balanced = getattr(self, "class_weight", None) == "balanced"
        is_needed = is_balanced or getattr(self, "probability", False) or len(self.support_) == 0
        return self._model.kernel is not None and ("_counts" in vars(self) or bool(is_needed))
