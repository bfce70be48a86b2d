"""What all estimators share: the course of a fit, prediction from the model, and pickles.

Other packages reach an estimator's insides only through the functions at the end.
"""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsmo._constraints import CONSTRAINTS
from fastsmo._docstrings import documented
from fastsmo._estimators import state, validation
from fastsmo._estimators.scores import Accuracy, RSquared
from fastsmo._estimators.warnings import warn_about
from fastsmo._matrix import Matrix
from fastsmo._sklearn import Estimator
from fastsmo._threads import Workers
from fastsmo._training.codings import Coding, Targets
from fastsmo._training.columns import Outputs
from fastsmo._training.model import Model

FEATURES = {"n_features": "n_features_in_", "feature_names": "feature_names_in_"}


@dataclass(eq=False, repr=False, kw_only=True)
class SVM(Estimator, metaclass=ABCMeta):
    verbose: bool | int = False
    n_jobs: int | None = None
    constraints = CONSTRAINTS

    @documented
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        With ``kernel="precomputed"``, X is the Gram matrix of the training rows. With a kernel
        function, it is any sequence that the function accepts.

        {fit}
        """
        self.check_parameters()
        with validation.all_or_nothing(self), Workers(self.n_jobs) as workers:
            X = self._training_rows(X)
            targets = self._targets(y, validation.check_weights(sample_weight, X.shape[0]))
            self._adopt(model := self._fit(X, targets, workers))
            warn_about(self, model, X, targets)
        return self

    def _training_rows(self, X: Any) -> Matrix:
        return validation.check_rows(self, X, reset=True)

    def _new_rows(self, X: Any, model: Model) -> Matrix:
        return validation.check_rows(self, X, reset=False)

    @abstractmethod
    def _targets(self, y: Any, weights: NDArray) -> Targets: ...

    @abstractmethod
    def _specification(self, workers: Workers) -> Any: ...

    @abstractmethod
    def _fit(self, X: Matrix, targets: Targets, workers: Workers) -> Model: ...

    @abstractmethod
    def _adopt(self, model: Model) -> None:
        """Takes `model` as the fitted one, and shows it as scikit-learn's attributes."""

    @abstractmethod
    def _fitted_model(self) -> Model: ...

    def _coding(self, fitted: Any = None) -> Any:
        """The `fitted` coding as the parameters now have it, or else one that needs no fit."""
        return fitted or Coding()

    def _random(self) -> np.random.RandomState | None:
        """What deals the folds, if probabilities are wanted."""
        return None

    def _title(self) -> str:
        return type(self).__name__ if self.verbose else ""

    def _answer(self, method: Callable[[Model, Matrix, Workers], NDArray], X: Any) -> NDArray:
        X = self._new_rows(X, model := model_of(self))
        with Workers(self.n_jobs) as workers:
            return method(self._predictor(model, X.shape[0]), X, workers)

    def _predictor(self, model: Model, n_rows: int) -> Model:
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "intercept_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = isinstance(self, Classifier | Regressor)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        own = state_of(self)
        known = own["params"].keys() | (state.ATTRIBUTES if own["fitted"] else ())
        return own | {"other": {k: v for k, v in vars(self).items() if k not in known}}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        stored = state.upgraded(stored)
        self.__init__(**stored["params"])  # type: ignore[misc]
        if fitted := stored["fitted"]:
            self.__dict__.update(
                {FEATURES[name]: fitted[name] for name in FEATURES.keys() & fitted}
            )
            self._adopt(state.model_from(fitted, self._coding()))
        self.__dict__.update(stored.get("other", {}))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(Accuracy, SVM):
    class_weight: dict | str | None = None

    @documented
    def decision_function(self, X: Any) -> NDArray:
        """Signed distances from the decision boundaries, in margins.

        {rows}
        ndarray
            With two classes, shape (n_samples,), and positive for ``classes_[1]``. With more, a
            column for each class, or for each pair if ``decision_function_shape="ovo"``. With
            several labels, a column for each.
        """
        return self._answer(Model.scores, X)

    @documented
    def predict(self, X: Any) -> NDArray:
        """The class of each row.

        {rows}
        ndarray of shape (n_samples,), or (n_samples, n_columns) where y had columns
        """
        return self._answer(Model.predict, X)

    def _targets(self, y: Any, weights: NDArray) -> Targets:
        if validation.has_columns(y):
            coding, labels, _ = validation.check_labels(self, y, weights)
        else:
            coding, labels, _ = validation.check_classes(self, y, weights, self._is_paired())
        return Targets(self._coding(coding), labels, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _is_paired(self) -> bool:
        return False


class Regressor(RSquared, SVM):
    @documented
    def predict(self, X: Any) -> NDArray:
        """The predicted target of each row.

        {rows}
        ndarray of shape (n_samples,), or (n_samples, n_columns) where y had columns
        """
        return self._answer(Model.predict, X)

    def _targets(self, y: Any, weights: NDArray) -> Targets:
        if validation.has_columns(y):
            values = validation.check_columns(y, weights)
            return Targets(Outputs(values.shape[1]), values, weights)
        return Targets(
            Coding(), validation.check_targets(self, y, len(weights), np.float64), weights
        )


def model_of(estimator: SVM) -> Model:
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)
    return estimator._fitted_model()  # noqa: SLF001 - the one way out for a model


def with_model(estimator: SVM, model: Model) -> Any:
    """A copy of the estimator that holds `model`."""
    twin = copy.copy(estimator)
    for name in state.ATTRIBUTES - set(FEATURES.values()):
        twin.__dict__.pop(name, None)
    twin._adopt(model)  # noqa: SLF001 - the one way in for a model
    return twin


def rows_for(estimator: SVM, X: Any, *, reset: bool) -> Matrix:
    """X as the model takes it. With `reset`, the estimator learns its features as in `fit`."""
    if reset:
        return estimator._training_rows(X)  # noqa: SLF001 - a search validates X once
    return estimator._new_rows(X, model_of(estimator))  # noqa: SLF001 - as `predict` does


def targets_for(estimator: SVM, y: Any, weights: NDArray) -> Targets:
    return estimator._targets(y, weights)  # noqa: SLF001 - a search fits without `fit`


def specification_of(estimator: SVM, workers: Workers) -> Any:
    return estimator._specification(workers)  # noqa: SLF001 - likewise


def state_of(estimator: SVM) -> dict[str, Any]:
    own, fitted = vars(estimator), {}
    if estimator.__sklearn_is_fitted__():
        fitted = {name: own[attribute] for name, attribute in FEATURES.items() if attribute in own}
        fitted |= state.plain_data(model_of(estimator))
    return {"format": state.FORMAT, "params": estimator.get_params(deep=False), "fitted": fitted}
