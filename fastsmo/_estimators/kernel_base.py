"""What the five exact kernel estimators share, and what the two classifiers do."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastsmo._constraints import CONSTRAINTS, MINUS_ONE_OR_MORE, one_of
from fastsmo._docstrings import documented
from fastsmo._estimators.base import Classifier, model_of
from fastsmo._estimators.predictor import KernelPredictor
from fastsmo._matrix import Matrix
from fastsmo._solvers.decomposition import Settings
from fastsmo._solvers.formulations import Formulation
from fastsmo._threads import Workers
from fastsmo._training.codings import LabelRule, Targets
from fastsmo._training.fit import Specification, fit
from fastsmo._training.model import Model
from fastsmo._training.warm_starts import WarmStart
from fastsmo.kernels import BY_NAME


@dataclass(eq=False, repr=False, kw_only=True)
class KernelSVM(KernelPredictor):
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 512
    max_iter: int = -1
    warm_start: bool = False
    constraints = CONSTRAINTS | {
        "kernel": [*one_of(*BY_NAME), callable],
        "max_iter": MINUS_ONE_OR_MORE,
    }

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    def _random(self) -> np.random.RandomState | None:
        return None

    def _specification(self, workers: Workers) -> Specification:
        limits = float(self.tol), int(self.max_iter), bool(self.shrinking), self.cache_size * 2**20
        settings = Settings(*limits, workers=workers)
        return Specification(
            self._kernel(), self._formulation(), settings, self._random(), self._title()
        )

    def _fit(self, X: Matrix, targets: Targets, workers: Workers) -> Model:
        start, spec = None, replace(self._specification(workers), kernel=self._fitted_kernel(X))
        if self.warm_start and self.__sklearn_is_fitted__():
            decision, cost = self._model.decision, self._model.report.cost
            start = WarmStart(decision.support, decision.coefficients, cost or 1.0)
        return fit(X, targets, spec, start)


def _has_probabilities(estimator: "KernelClassifier") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class KernelClassifier(Classifier, KernelSVM):
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    multiclass: str = "ovo"
    random_state: int | np.random.RandomState | None = None

    def predict(self, X: Any) -> NDArray:
        if self.break_ties and self.decision_function_shape == "ovo":
            model_of(self)
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return super().predict(X)

    predict.__doc__ = Classifier.predict.__doc__

    @available_if(_has_probabilities)
    @documented
    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each class. Needs ``probability=True``.

        {rows}
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        if not model_of(self).coding.has_probabilities:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._answer(Model.probabilities, X)

    @available_if(_has_probabilities)
    @documented
    def predict_log_proba(self, X: Any) -> NDArray:
        """The logarithm of `predict_proba`.

        {rows}
        ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _is_paired(self) -> bool:
        return self.multiclass != "ovr"

    def _random(self) -> np.random.RandomState | None:
        return check_random_state(self.random_state or 0) if self.probability else None

    def _coding(self, fitted: Any = None) -> Any:
        choices = self.multiclass == "dag", self.decision_function_shape == "ovo"
        rule = LabelRule(bool(self.probability), self.break_ties, *choices)
        return fitted if fitted is None or fitted.rule == rule else replace(fitted, rule=rule)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.probA_, self.probB_ = (model.coding.sigmoids * model.coding.libsvm_signs()).T.copy()
