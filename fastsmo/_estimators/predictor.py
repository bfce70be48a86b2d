"""An estimator whose model has a kernel: its parameters, its input, and its public attributes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from fastsmo._estimators.base import FEATURES, SVM, Classifier, model_of
from fastsmo._estimators.validation import check_rows, public_sparse
from fastsmo._matrix import MOST_FEATURES, Matrix, read_only, with_width
from fastsmo._training.model import Model
from fastsmo.kernels import Kernel, make_kernel
from fastsmo.kernels._given import Function, Items

REPORTED = {name: f"{name}_" for name in ("n_iter", "fit_status", "kkt_gap", "objective")}
REPORTED |= {"gap_history": "gap_history_", "training_shape": "shape_fit_"}


def is_function(kernel: Any) -> bool:
    """Whether the `kernel` parameter is the user's own function. Our kernels are callable too."""
    return callable(kernel) and not isinstance(kernel, Kernel)


@dataclass(eq=False, repr=False, kw_only=True)
class KernelPredictor(SVM):
    """Knows nothing of how its model was trained."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0

    @property
    def coef_(self) -> Matrix:
        """The weights of the features, of shape (n_problems, n_features). Linear kernel only."""
        if not (self.kernel == "linear" or getattr(self.kernel, "is_linear", False)):
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = model_of(self).decision.coef
        return read_only(coef) if isinstance(coef, np.ndarray) else public_sparse(coef)

    def _kernel(self) -> Kernel:
        return make_kernel(self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)

    def _fitted_kernel(self, X: Matrix, earlier: Kernel | None = None) -> Kernel:
        return self._kernel().fitted(X, getattr(self, "feature_names_in_", None), earlier)

    def _training_rows(self, X: Any) -> Any:
        if is_function(self.kernel):
            for name in FEATURES.values():
                self.__dict__.pop(name, None)
            return Items(X)
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
        X = super()._training_rows(X)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be a square matrix, but X is {X.shape}.")
        return X

    def _new_rows(self, X: Any, model: Model) -> Any:
        if isinstance(model.decision.kernel, Function):
            return Items(X)
        if not model.decision.any_width:
            model.decision.kernel.check_rows(X := super()._new_rows(X, model))
            return X
        X, n_features = check_rows(BaseEstimator(), X, reset=True), self.n_features_in_
        if model.decision.base_in_doubt and isinstance(X, np.ndarray) and X.shape[1] > n_features:
            raise base_in_doubt(n_features, X.shape[1])
        return with_width(X, n_features if X.shape[1] <= n_features else MOST_FEATURES)

    def _adopt(self, model: Model) -> None:
        self._model, decision, coding = model, model.decision, model.coding
        self.kernel_, self.support_ = decision.kernel, decision.support.astype(np.int32)
        self.support_vectors_ = _locked(decision.vectors)
        self.intercept_ = decision.intercept.copy()
        self.dual_coef_ = coding.dual_coef(decision.coefficients, decision.labels)
        self.n_support_ = np.bincount(decision.labels, minlength=coding.n_classes).astype(np.int32)
        if sp.issparse(decision.vectors):
            self.dual_coef_ = public_sparse(self.dual_coef_)
        for name, attribute in REPORTED.items():
            if (value := getattr(model.report, name)) is not None:
                setattr(self, attribute, value)
        if isinstance(self, Classifier):
            self.classes_, self.class_weight_ = coding.public_classes, coding.class_weight
        elif np.size(model.report.n_iter) == 1 and np.ndim(model.report.n_iter):
            self.n_iter_ = int(model.report.n_iter[0])

    def _fitted_model(self) -> Model:
        coding = self._coding(self._model.coding)
        return self._model if coding is self._model.coding else replace(self._model, coding=coding)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.positive_only = self.kernel in ("chi2", "intersection", "minmax")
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
