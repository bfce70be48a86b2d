"""An estimator that holds a `KernelModel`: its public attributes, and prediction in batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.state import Stored
from fastsmo._estimators.validation import check_rows, public_sparse
from fastsmo._models.batches import in_batches
from fastsmo._models.model import KernelModel
from fastsmo._solvers.matrix import MOST_FEATURES, Matrix, read_only, with_width
from fastsmo._solvers.workers import Workers


class KernelPredictor(Stored):
    """Knows nothing of how its model was trained."""

    kernel: Any
    n_jobs: int | None
    _takes_any_width = False  # as a LIBSVM model does: features that it lacks are zero
    _base_in_doubt = False  # whether its file may have counted features from 0

    @property
    def coef_(self) -> Matrix:
        """The weights of the features, of shape (n_problems, n_features). Linear kernel only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        coef = self._model.coef
        return read_only(coef) if isinstance(coef, np.ndarray) else public_sparse(coef)

    def _adopt(self, model: KernelModel) -> None:
        """Takes `model` as the fitted model, and shows it as scikit-learn's attributes."""
        self._model = model
        self.support_ = model.support.astype(np.int32)
        self.support_vectors_ = _locked(model.vectors)
        self.dual_coef_ = self._dual_coef(model)
        self.intercept_ = model.intercept.copy()
        n_classes = len(getattr(self, "classes_", [0]))
        self.n_support_ = np.bincount(model.labels, minlength=n_classes).astype(np.int32)
        if sp.issparse(model.vectors):
            self.dual_coef_ = public_sparse(self.dual_coef_)

    def _dual_coef(self, model: KernelModel) -> NDArray:
        return model.coefficients.toarray()

    def _rows_to_predict(self, X: Any) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if not self._takes_any_width:
            return check_rows(self, X, reset=False)
        X, n_features = check_rows(BaseEstimator(), X, reset=True), self.n_features_in_
        if self._base_in_doubt and isinstance(X, np.ndarray) and X.shape[1] > n_features:
            raise base_in_doubt(n_features, X.shape[1])
        return with_width(X, n_features if X.shape[1] <= n_features else MOST_FEATURES)

    def _model_for(self, X: Matrix) -> KernelModel:
        is_wider = self._takes_any_width and X.shape[1] > self.n_features_in_
        return self._model.widest if is_wider else self._model

    def _in_batches(self, X: Any, answer: Callable[[Matrix, Workers], NDArray]) -> NDArray:
        """Checks X, and joins the answers for its rows, taken a bounded batch at a time."""
        X = self._rows_to_predict(X)
        with Workers(self.n_jobs) as workers:
            return in_batches(X, self._width(), lambda rows: answer(rows, workers))

    def _width(self) -> int:
        """How many values prediction holds for each row."""
        model = self._model
        return max(len(model.intercept), 0 if model.kernel else len(model.support))

    def _values(self, X: Any) -> NDArray:
        """The decision values of a model with one machine."""
        return self._in_batches(
            X, lambda rows, workers: self._model_for(rows).decide(rows, workers)[0]
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _locked(vectors: Matrix) -> Matrix:
    """A view that refuses edits, as prediction keeps its own copies of the vectors."""
    if isinstance(vectors, np.ndarray):
        return read_only(vectors)
    public: Any = public_sparse(vectors)
    public.data, public.indices, public.indptr = map(
        read_only, (public.data, public.indices, public.indptr)
    )
    return public


def base_in_doubt(n_features: int, width: int) -> ValueError:
    return ValueError(
        f"The file's features end at {n_features}, but there are {width} columns, so it may count "
        "from 0 or from 1. Pass zero_based=True to read_libsvm_model if the training file came "
        "from dump_svmlight_file's defaults, or zero_based=False if its first column was feature 1."
    )
