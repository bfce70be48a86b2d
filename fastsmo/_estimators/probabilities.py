"""`predict_proba`, for the classifiers that have `probability`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastsmo._docstrings import documented
from fastsmo._estimators.base import Classifier, model_of
from fastsmo._training.codings import LabelRule
from fastsmo._training.model import Model


def _has_probabilities(estimator: "ProbabilisticClassifier") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class ProbabilisticClassifier(Classifier):
    probability: bool = False
    random_state: int | np.random.RandomState | None = None

    @available_if(_has_probabilities)
    @documented
    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each class. Needs ``probability=True``.

        {rows}
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`. With several labels, each has a column.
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

    def _random(self) -> np.random.RandomState | None:
        return check_random_state(self.random_state or 0) if self.probability else None

    def _rule(self) -> LabelRule:
        return LabelRule(bool(self.probability))

    def _coding(self, fitted: Any = None) -> Any:
        rule = self._rule()
        return fitted if fitted is None or fitted.rule == rule else replace(fitted, rule=rule)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)  # type: ignore[safe-super]
        self.probA_, self.probB_ = (model.coding.sigmoids * model.coding.libsvm_signs()).T.copy()
