"""The estimators' own scores, which leave out the targets that are unknown."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from fastsmo._estimators.validation import as_columns


class Accuracy(ClassifierMixin):
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that are predicted right: with several labels, in all that are known.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        if predicted.ndim == 2:
            is_known = ~np.isnan(labels := as_columns(y, predicted.shape))
            is_right = ((predicted == labels) | ~is_known).all(axis=1)
            weights = is_known.any(axis=1) * np.asarray(
                1.0 if sample_weight is None else sample_weight
            )
            return float(np.average(is_right, weights=weights))
        is_plain = type(y) is np.ndarray and y.shape == predicted.shape and sample_weight is None
        if is_plain and y.dtype.kind == predicted.dtype.kind in "biuU":  # type: ignore[union-attr]
            return np.count_nonzero(predicted == y) / len(predicted)  # nothing to validate
        return accuracy_score(y, predicted, sample_weight=sample_weight)


class RSquared(RegressorMixin):
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R². With several outputs, the mean of each one's R² on the rows where it is known.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        if predicted.ndim == 1:
            return r2_score(y, predicted, sample_weight=sample_weight)
        weights = np.broadcast_to(1.0 if sample_weight is None else sample_weight, len(predicted))
        targets = as_columns(y, predicted.shape).T
        scores = [
            r2_score(wanted[known], own[known], sample_weight=weights[known])
            for wanted, own, known in zip(targets, predicted.T, ~np.isnan(targets), strict=True)
            if known.any()
        ]
        return float(np.mean(scores))
