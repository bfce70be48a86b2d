"""An estimator that holds a `KernelModel`: its public attributes, and prediction in batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.state import Stored
from fastsmo._estimators.validation import check_rows, public_sparse
from fastsmo._models.model import KernelModel
from fastsmo._solvers.matrix import Matrix
from fastsmo._solvers.workers import Workers

BATCH_VALUES = 2**21  # decision values that prediction holds at a time


class KernelPredictor(Stored):
    """Knows nothing of how its model was trained."""

    kernel: Any
    n_jobs: int | None
    _takes_any_width = False  # as a LIBSVM model does: features that it lacks are zero

    @property
    def coef_(self) -> Matrix:
        """The weights of the features, of shape (n_problems, n_features). Linear kernel only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        coef = self._model.coef.copy()
        coef = coef if isinstance(coef, np.ndarray) else public_sparse(coef)
        (coef if isinstance(coef, np.ndarray) else coef.data).flags.writeable = False
        return coef

    def _adopt(self, model: KernelModel) -> None:
        """Takes `model` as the fitted model, and shows it as scikit-learn's attributes."""
        self._model = model
        self.support_ = model.support.astype(np.int32)
        self.support_vectors_ = model.vectors
        self.dual_coef_ = self._dual_coef(model)
        self.intercept_ = model.intercept.copy()
        n_classes = len(getattr(self, "classes_", [0]))
        self.n_support_ = np.bincount(model.labels, minlength=n_classes).astype(np.int32)
        if sp.issparse(model.vectors):
            self.support_vectors_ = public_sparse(model.vectors)
            self.dual_coef_ = public_sparse(self.dual_coef_)

    def _dual_coef(self, model: KernelModel) -> NDArray:
        return model.coefficients.toarray()

    def _rows_to_predict(self, X: Any) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if not self._takes_any_width:
            return check_rows(self, X, reset=False)
        X, model = sp.csr_array(check_rows(BaseEstimator(), X, reset=True)), self._model
        n_features = max(X.shape[1], model.vectors.shape[1])
        if n_features > model.vectors.shape[1]:
            self._model = replace(model, vectors=_widened(model.vectors, n_features))
        return _widened(X, n_features)

    def _in_batches(self, X: Any, answer: Callable[[Matrix, Workers], NDArray]) -> NDArray:
        """Checks X, and joins the answers for its rows, taken a bounded batch at a time."""
        X = self._rows_to_predict(X)
        first, *later = self._batches(X.shape[0])
        with Workers(self.n_jobs) as workers:
            if not later:
                return answer(X, workers)
            answers = answer(X[first], workers)
            answers = np.resize(answers, (X.shape[0], *answers.shape[1:]))
            for span in later:
                answers[span] = answer(X[span], workers)
        return answers

    def _batches(self, n_rows: int) -> list[slice]:
        model = self._model
        width = max(len(model.intercept), 0 if model.kernel else len(model.support))
        step = max(64, BATCH_VALUES // (width + 8))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def _values(self, X: Any) -> NDArray:
        """The decision values of a model with one machine."""
        return self._in_batches(X, lambda rows, workers: self._model.decide(rows, workers)[0])

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _widened(X: sp.csr_array, n_features: int) -> sp.csr_array:
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], n_features))
